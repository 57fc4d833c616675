package search

import (
	"context"
	"maps"
	"math"
	"slices"
)

// Asking FTS5 is needless for a common word, since the first few sessions fill the limit. So a lookup
// reads stored messages in order for as long as that keeps finding hits. These are the terms of
// that, in bytes of text read.
const (
	firstAllowance  = 48 << 10
	allowancePerHit = 24 << 10
	costPerMessage  = 512
)

const (
	// A session that is more than nearPulls candidates ahead is out of order, as an old one is that
	// was prompted again. It is read instead, on a second allowance.
	nearPulls = 4
	// For at most fewSessions, it pays to tell FTS5 which ids they span.
	fewSessions = 256
)

// lookup is one query's use of the index.
type lookup struct {
	searcher  *Searcher
	query     Query
	allowance int
	// candidates is nil until the first allowance is spent.
	candidates *candidates
	leads      []lead
	// room is how many more hits the query's limit needs.
	room int
}

// lookUp returns the leads that have hits or are incomplete, as far as the query's limit needs them.
// It needs indexMu.
func (s *Searcher) lookUp(ctx context.Context, q Query) ([]lead, error) {
	l := &lookup{searcher: s, query: q, allowance: s.allowance, room: q.Limit}
	defer func() {
		if l.candidates != nil {
			l.candidates.close()
		}
	}()
	for place := range l.places {
		if err := l.visit(ctx, place); err != nil {
			return nil, err
		}
		if l.room <= 0 {
			break
		}
	}
	return l.leads, nil
}

// places yields each place in turn until all the candidates are known, and then skips the sessions
// that the index rules out.
func (l *lookup) places(yield func(int) bool) {
	next := 0
	for ; l.candidates == nil || !l.candidates.exhausted(); next++ {
		if next == l.query.Sessions.Len() || !yield(next) {
			return
		}
	}
	var rest []int
	for _, id := range l.notRuledOut() {
		if place, found := l.query.Sessions.PlaceOf(id); found && place >= next {
			rest = append(rest, place)
		}
	}
	slices.Sort(rest)
	slices.Values(slices.Compact(rest))(yield)
}

// notRuledOut returns the sessions that have a candidate, or of which the index may lack something.
func (l *lookup) notRuledOut() []string {
	s := l.searcher
	s.mu.Lock()
	ids, version := slices.Collect(maps.Keys(s.behind)), s.version
	s.mu.Unlock()
	for _, id := range l.candidates.ids {
		ids = append(ids, s.index.named[id>>ordinalBits])
	}
	return append(ids, l.query.Sessions.AddedSince(version)...)
}

func (l *lookup) visit(ctx context.Context, place int) error {
	visited := l.searcher.leadAt(l.query, place)
	if err := l.findHits(ctx, &visited); err != nil {
		return err
	}
	// The hits of a session that is behind may not last: its log may be gone.
	if visited.complete {
		l.room -= len(visited.hits)
	}
	if !visited.complete || len(visited.hits) > 0 {
		l.leads = append(l.leads, visited)
	}
	return nil
}

// findHits gives a lead the hits among its stored messages.
func (l *lookup) findHits(ctx context.Context, session *lead) (err error) {
	next, end := session.stored.firstID(), session.stored.endID()
	wanted := func() bool { return err == nil && next < end && len(session.hits) < l.query.PerSession }
	for pulls := 0; l.candidates != nil && l.candidates.reached < next && pulls < nearPulls && wanted(); pulls++ {
		err = l.candidates.pull()
	}
	if wanted() && l.allowance > 0 && (l.candidates == nil || l.candidates.reached < next) {
		err = l.searcher.index.eachMessage(ctx, next, end, func(m Message) bool {
			if l.allowance -= len(m.Text) + costPerMessage; session.collect(l.query, m) {
				l.allowance += allowancePerHit
			}
			next++
			return l.allowance > 0 && wanted()
		})
	}
	if wanted() && l.candidates == nil {
		err = l.ask(ctx)
	}
	for wanted() {
		switch ids := l.candidates.within(next, end); {
		case len(ids) > 0:
			next = ids[0] + 1
			err = l.searcher.index.eachMessage(ctx, ids[0], next, func(m Message) bool {
				session.collect(l.query, m)
				return true
			})
		case l.candidates.reached < end:
			err = l.candidates.pull()
		default:
			return nil
		}
	}
	return err
}

// ask turns to FTS5.
func (l *lookup) ask(ctx context.Context) (err error) {
	x, sessions := l.searcher.index, l.query.Sessions
	first, end := int64(0), int64(math.MaxInt64)
	if sessions.Len() <= fewSessions {
		first, end = end, first
		for place := range sessions.Len() {
			if stored := x.entries[sessions.At(place)]; stored.count > 0 {
				first, end = min(first, stored.firstID()), max(end, stored.endID())
			}
		}
	}
	l.allowance = l.searcher.allowance
	l.candidates, err = x.candidates(ctx, l.query.Text, first, end)
	return err
}
