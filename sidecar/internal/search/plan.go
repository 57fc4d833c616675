package search

import (
	"cmp"
	"slices"
	"time"

	"dsh-mcp/cordis"
)

const (
	// A touched session is read once no session has been touched for touchQuiet, which keeps the
	// work away from running turns, and after touchLongest at the latest.
	touchQuiet   = time.Second
	touchLongest = 15 * time.Second
	// readsPerPlan spreads the cost of a plan, which sorts every session that is behind.
	readsPerPlan = 64
)

// plan is the sessions to drop and to read now, and when another will be due, if ever.
type plan struct {
	drop, read []string
	due        time.Time
}

func (s *Searcher) plan(x *index) (next plan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.version != 0 && !s.swept {
		for id := range x.entries {
			if s.sessions[id] == nil {
				// One at a time, since the others may be back by the time that it is done.
				return plan{drop: []string{id}}
			}
		}
		s.swept = true
	}
	now := time.Now()
	var ready []*session
	for id, known := range s.behind {
		// Reading a log in an old format would rewrite it, which is left to a search that needs it.
		if known.Revision == cordis.RevisionOldFormat && known.touchedAt.IsZero() {
			continue
		}
		if known.isAt(x.entries[id]) {
			delete(s.behind, id)
			known.unchecked = false
		} else if due := s.dueAt(known); !due.After(now) {
			ready = append(ready, known)
		} else if next.due.IsZero() || due.Before(next.due) {
			next.due = due
		}
	}
	// The newest are the first that a search needs.
	slices.SortFunc(ready, func(a, b *session) int { return cmp.Compare(b.UpdatedAt, a.UpdatedAt) })
	for _, known := range ready[:min(len(ready), readsPerPlan)] {
		next.read = append(next.read, known.id)
	}
	return next
}

func (s *Searcher) dueAt(known *session) time.Time {
	if known.touchedAt.IsZero() || known.retry.delay > 0 {
		return known.retry.until
	}
	return known.touchedAt.Add(min(s.lastTouch.Sub(known.touchedAt)+touchQuiet, touchLongest))
}
