package search

import (
	"context"
	"errors"
	"math"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/textmatch"
	"dsh-mcp/sidecar/internal/fault"
)

// scanTime is how long one search reads sessions that the index has yet to take in.
const scanTime = 2 * time.Second

// Sessions are distinct sessions in the order to search them, which gives each its place. A search
// looks at few of a long list, so they are not a slice.
type Sessions interface {
	Len() int
	At(place int) (id string)
	PlaceOf(id string) (place int, found bool)
	// AddedSince returns ids that include all those which the [Inventory] of that version lacked.
	AddedSince(version int64) []string
}

// Query is a search for Text in messages.
type Query struct {
	Text     string
	Sessions Sessions
	// PerSession and Limit bound the hits of one session and of all. Zero is no bound.
	PerSession, Limit int
	SnippetChars      int
}

// Hit is a message that holds the text.
type Hit struct {
	// Place is that of its session.
	Place         int
	Seq           int64
	Role, Snippet string
}

// Result is what a search found, up to the session at which it reached its limit.
type Result struct {
	// Hits has one for each message, by place and then oldest first.
	Hits []Hit
	// Unsearched counts sessions that the index lacks and that could not be read in time.
	Unsearched int
	// Unreadable lists sessions that the index lacks and whose read failed.
	Unreadable []string
	// Gone lists sessions that turned out not to exist.
	Gone []string
}

// lead is what the index contributes to the search of one session.
type lead struct {
	id    string
	place int
	// stored is the zero entry if the index has nothing of the session that can be trusted.
	stored entry
	hits   []Hit
	// complete means that the log has nothing more; urgent, that it is read however long that takes.
	complete, urgent bool
}

// collect adds message to the lead's hits if it is one and there is room.
func (l *lead) collect(q Query, message Message) (added bool) {
	if len(l.hits) == q.PerSession {
		return false
	}
	snippet, added := textmatch.Snippet(message.Text, q.Text, q.SnippetChars)
	if added {
		l.hits = append(l.hits, Hit{l.place, message.Seq, message.Role, snippet})
	}
	return added
}

// Find searches the messages of q.Sessions. It sees all that [Searcher.Touch] has announced.
func (s *Searcher) Find(ctx context.Context, q Query) (Result, error) {
	if q.Text == "" {
		return Result{}, fault.New(fault.Invalid, "the query is empty; give the text to look for")
	}
	if q.Limit <= 0 {
		q.Limit = math.MaxInt
	}
	if q.PerSession <= 0 || q.PerSession > q.Limit {
		q.PerSession = q.Limit
	}
	leads, err := s.consultIndex(ctx, q)
	if err != nil {
		return Result{}, err
	}
	bounded, cancel := context.WithTimeout(ctx, scanTime)
	defer cancel()
	var result Result
	for i := 0; i < len(leads) && len(result.Hits) < q.Limit; i++ {
		l, readCtx := &leads[i], bounded
		if l.urgent {
			readCtx = ctx
		}
		switch err := s.follow(readCtx, q, l); {
		case err == nil:
			result.Hits = append(result.Hits, l.hits[:min(len(l.hits), q.Limit-len(result.Hits))]...)
		case ctx.Err() != nil:
			return Result{}, ctx.Err()
		case cordis.CodeOf(err) == cordis.CodeSessionNotFound:
			result.Gone = append(result.Gone, l.id)
		case readCtx.Err() != nil:
			result.Unsearched++
		case errors.Is(err, cordis.ErrUnreachable) || cordis.CodeOf(err) == cordis.CodeUnavailable:
			return Result{}, err
		default: // one unreadable log must not hide the others
			result.Unreadable = append(result.Unreadable, l.id)
		}
	}
	return result, nil
}

// follow completes a lead from the session's log.
func (s *Searcher) follow(ctx context.Context, q Query, l *lead) error {
	if l.complete {
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	log, whole, err := s.read(ctx, l.id, l.stored.nextSeq)
	if whole {
		l.hits = nil
	}
	for _, message := range log.Messages {
		l.collect(q, message)
	}
	return err
}

// consultIndex returns, in order, a lead for each session that may add to the result.
func (s *Searcher) consultIndex(ctx context.Context, q Query) ([]lead, error) {
	s.indexMu.Lock()
	defer s.indexMu.Unlock()
	if s.index != nil {
		leads, err := s.lookUp(ctx, q)
		if err == nil {
			return leads, nil
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		s.Logger.Warn("the search index failed; searches scan until it is back", "path", s.Path, "error", err)
		s.closeIndex(err)
		s.signal()
	}
	leads := make([]lead, q.Sessions.Len())
	for place := range leads {
		leads[place] = s.leadAt(q, place)
	}
	return leads, nil
}

// leadAt returns a lead that has no hits yet. It needs indexMu.
func (s *Searcher) leadAt(q Query, place int) lead {
	l := lead{id: q.Sessions.At(place), place: place}
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.sessions[l.id]
	l.urgent = s.scanning || known != nil && !known.touchedAt.IsZero()
	if s.index != nil && known != nil {
		stored := s.index.entries[l.id]
		if current := known.isAt(stored); current || !known.unchecked {
			l.stored, l.complete = stored, current || s.behind[l.id] == nil
		}
	}
	return l
}
