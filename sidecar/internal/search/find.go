package search

import (
	"context"
	"errors"
	"math"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/fault"
)

// scanTime is how long one search reads sessions that the index has yet to take in.
const scanTime = 2 * time.Second

// Query is a search for Text in messages.
type Query struct {
	Text string
	// Sessions are searched in this order.
	Sessions []string
	// PerSession and Limit bound the hits of one session and of all. Zero is no bound.
	PerSession, Limit int
	SnippetChars      int
}

// Hit is a message that holds the text.
type Hit struct {
	Seq           int64
	Role, Snippet string
}

// Result is what a search found, up to the session at which it reached its limit.
type Result struct {
	// Hits has each session's hits, oldest first, one for each message.
	Hits map[string][]Hit
	// Unsearched counts sessions that the index lacks and that could not be read in time.
	Unsearched int
	// Unreadable lists sessions that the index lacks and whose read failed.
	Unreadable []string
	// Gone lists sessions that turned out not to exist.
	Gone []string
}

// collect adds message to hits if it is one and there is room.
func (q Query) collect(hits []Hit, message Message) []Hit {
	if len(hits) < q.PerSession {
		if snippet, ok := Snippet(message.Text, q.Text, q.SnippetChars); ok {
			return append(hits, Hit{message.Seq, message.Role, snippet})
		}
	}
	return hits
}

// lead is what the index contributes to the search of one session.
type lead struct {
	// stored is the zero entry if the index has nothing of the session that can be trusted.
	stored entry
	hits   []Hit
	// complete means that the log has nothing more; urgent, that it is read however long that takes.
	complete, urgent bool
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
	leads := s.consultIndex(ctx, q)
	bounded, cancel := context.WithTimeout(ctx, scanTime)
	defer cancel()
	result := Result{Hits: map[string][]Hit{}}
	room := q.Limit
	for i := 0; i < len(leads) && room > 0; i++ {
		id, readCtx := q.Sessions[i], bounded
		if leads[i].urgent {
			readCtx = ctx
		}
		if result.Hits[id] != nil { // named twice
			continue
		}
		hits, err := s.follow(readCtx, q, id, leads[i])
		switch {
		case err == nil:
			if hits = hits[:min(len(hits), room)]; len(hits) > 0 {
				result.Hits[id] = hits
				room -= len(hits)
			}
		case ctx.Err() != nil:
			return Result{}, ctx.Err()
		case cordis.CodeOf(err) == cordis.CodeSessionNotFound:
			result.Gone = append(result.Gone, id)
		case readCtx.Err() != nil:
			result.Unsearched++
		case errors.Is(err, cordis.ErrUnreachable) || cordis.CodeOf(err) == cordis.CodeUnavailable:
			return Result{}, err
		default: // one unreadable log must not hide the others
			result.Unreadable = append(result.Unreadable, id)
		}
	}
	return result, nil
}

// follow completes a lead from the session's log.
func (s *Searcher) follow(ctx context.Context, q Query, id string, l lead) ([]Hit, error) {
	if l.complete {
		return l.hits, nil
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	log, whole, err := s.read(ctx, id, l.stored.nextSeq)
	if whole {
		l.hits = nil
	}
	for _, message := range log.Messages {
		l.hits = q.collect(l.hits, message)
	}
	return l.hits, err
}

// consultIndex returns a lead for each session of the query.
func (s *Searcher) consultIndex(ctx context.Context, q Query) []lead {
	s.indexMu.Lock()
	defer s.indexMu.Unlock()
	leads := s.leadsFor(q.Sessions)
	if s.index == nil {
		return leads
	}
	err := s.lookUp(ctx, q, leads)
	if err == nil {
		return leads
	}
	if ctx.Err() == nil {
		s.Logger.Warn("the search index failed; searches scan until it is back", "path", s.Path, "error", err)
		s.closeIndex(err)
		s.signal()
	}
	for i := range leads {
		leads[i] = lead{urgent: true}
	}
	return leads
}

func (s *Searcher) leadsFor(ids []string) []lead {
	s.mu.Lock()
	defer s.mu.Unlock()
	leads := make([]lead, len(ids))
	for i, id := range ids {
		known := s.sessions[id]
		leads[i].urgent = s.scanning || known != nil && !known.touchedAt.IsZero()
		if s.index == nil || known == nil {
			continue
		}
		stored := s.index.entries[id]
		if current := known.isAt(stored); current || !known.unchecked {
			leads[i].stored, leads[i].complete = stored, current || !known.behind
		}
	}
	return leads
}
