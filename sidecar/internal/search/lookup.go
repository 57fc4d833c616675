package search

import (
	"context"
	"math"
	"slices"
)

// Listing every message that holds a common word is slow, and needless: the first few sessions fill
// the limit. So a lookup reads stored messages in order for as long as that keeps finding hits, and
// only then asks FTS5. These are the terms of that, in bytes of text read.
const (
	firstAllowance  = 48 << 10
	allowancePerHit = 24 << 10
	costPerMessage  = 512
)

// lookup is one query's use of the index.
type lookup struct {
	index     *index
	query     Query
	allowance int
	// first and end span the ids of all the sessions searched.
	first, end int64
	candidates []int64
	asked      bool
}

// lookUp fills in the leads' hits, as far as the query's limit needs them. It needs indexMu.
func (s *Searcher) lookUp(ctx context.Context, q Query, leads []lead) error {
	l := lookup{index: s.index, query: q, allowance: s.allowance, first: math.MaxInt64}
	for i := range leads {
		if stored := leads[i].stored; stored.count > 0 {
			l.first, l.end = min(l.first, stored.firstID()), max(l.end, stored.endID())
		}
	}
	counted := map[int64]bool{}
	for i, room := 0, q.Limit; i < len(leads) && room > 0; i++ {
		stored := leads[i].stored
		if stored.count == 0 || counted[stored.number] {
			continue
		}
		hits, err := l.hitsIn(ctx, stored)
		if err != nil {
			return err
		}
		leads[i].hits = hits
		// The hits of a session that is behind may not last: its log may be gone.
		if leads[i].complete && len(hits) > 0 {
			counted[stored.number] = true
			room -= len(hits)
		}
	}
	return nil
}

func (l *lookup) hitsIn(ctx context.Context, stored entry) (hits []Hit, err error) {
	next := stored.firstID()
	wanted := func() bool { return err == nil && next < stored.endID() && len(hits) < l.query.PerSession }
	if !l.asked {
		err = l.index.eachMessage(ctx, next, stored.endID(), func(m Message) bool {
			before := len(hits)
			hits = l.query.collect(hits, m)
			l.allowance += (len(hits)-before)*allowancePerHit - len(m.Text) - costPerMessage
			next++
			return l.allowance > 0 && wanted()
		})
	}
	if !l.asked && wanted() {
		l.asked = true
		l.candidates, err = l.index.candidates(ctx, l.query.Text, l.first, l.end)
	}
	for i, _ := slices.BinarySearch(l.candidates, next); i < len(l.candidates); i++ {
		if next = l.candidates[i]; !wanted() {
			break
		}
		err = l.index.eachMessage(ctx, next, next+1, func(m Message) bool {
			hits = l.query.collect(hits, m)
			return true
		})
	}
	return hits, err
}
