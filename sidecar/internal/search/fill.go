package search

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"dsh-mcp/cordis"
)

const (
	// A touched session is read once no session has been touched for touchQuiet, which keeps the
	// work away from running turns, and after touchLongest at the latest.
	touchQuiet   = time.Second
	touchLongest = 15 * time.Second
	// touchGather spaces the wake-ups that a stream of touches would cause.
	touchGather = 20 * time.Millisecond
	// readTimeout keeps one log that never arrives from holding up the others.
	readTimeout = time.Minute
	// batchBytes is the text in one transaction, and so about what a search may have to wait for.
	batchBytes = 16 << 10
	// readsPerPlan spreads the cost of a plan, which sorts every session that is behind.
	readsPerPlan = 64
)

var errClosed = errors.New("the search index is closed")

// backoff spaces the retries of something that keeps failing.
type backoff struct {
	delay time.Duration
	until time.Time
}

func (b *backoff) fail() {
	b.delay = min(max(2*b.delay, 250*time.Millisecond), 5*time.Minute)
	b.until = time.Now().Add(b.delay)
}

// Run keeps the index up to date until ctx ends, and then closes it.
func (s *Searcher) Run(ctx context.Context) {
	if !s.Indexed {
		<-ctx.Done()
		return
	}
	var retry backoff
	for ctx.Err() == nil {
		err := s.open(ctx)
		if err == nil {
			err = s.fill(ctx, &retry)
		}
		s.indexMu.Lock()
		s.closeIndex(err)
		s.indexMu.Unlock()
		if ctx.Err() == nil && retry.delay == 0 && !errors.Is(err, errClosed) && !errors.Is(err, errLocked) {
			s.Logger.Warn("the search index cannot be used; searches scan until it is back", "path", s.Path, "error", err)
		}
		retry.fail()
		sleep(ctx, retry.delay)
	}
}

func (s *Searcher) open(ctx context.Context) error {
	opened, err := openIndex(ctx, s.Path)
	if err != nil {
		return err
	}
	s.indexMu.Lock()
	defer s.indexMu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.index, s.scanning, s.swept = opened, false, false
	for id, known := range s.sessions {
		s.behind[id], known.unchecked = known, true
	}
	return nil
}

// closeIndex turns to scanning, and removes an index that cause shows damaged. It needs indexMu.
func (s *Searcher) closeIndex(cause error) {
	s.mu.Lock()
	s.scanning = true
	s.mu.Unlock()
	if s.index == nil {
		return
	}
	if err := s.index.close(isDamage(cause)); err != nil {
		s.Logger.Debug("closing the search index", "error", err)
	}
	s.index = nil
}

// withIndex runs use unless a search has closed the index since.
func (s *Searcher) withIndex(use func(*index) error) error {
	s.indexMu.Lock()
	defer s.indexMu.Unlock()
	if s.index == nil {
		return errClosed
	}
	return use(s.index)
}

// fill works until ctx ends or the index fails.
func (s *Searcher) fill(ctx context.Context, retry *backoff) error {
	for ctx.Err() == nil {
		var next plan
		err := s.withIndex(func(x *index) error {
			next = s.plan(x)
			return nil
		})
		if err == nil {
			err = inHalfTime(ctx, next.drop, s.drop)
		}
		if err == nil {
			err = inHalfTime(ctx, next.read, s.catchUp)
		}
		if err != nil {
			return err
		}
		if len(next.drop)+len(next.read) == 0 {
			if next.due.IsZero() {
				*retry = backoff{}
			}
			s.idle(ctx, next.due)
		}
	}
	return ctx.Err()
}

// inHalfTime rests as long as each session took, so the Harness is left alone at least half of the time.
func inHalfTime(ctx context.Context, ids []string, work func(context.Context, string) error) error {
	for _, id := range ids {
		began := time.Now()
		if err := cmp.Or(work(ctx, id), ctx.Err()); err != nil {
			return err
		}
		sleep(ctx, time.Since(began))
	}
	return nil
}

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

func (s *Searcher) idle(ctx context.Context, until time.Time) {
	var due <-chan time.Time
	if !until.IsZero() {
		due = time.After(time.Until(until))
	}
	select {
	case <-ctx.Done():
	case <-due:
	case <-s.wake:
		sleep(ctx, touchGather)
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// read returns the messages from fromSeq on or, if the log has become shorter than that, all.
func (s *Searcher) read(ctx context.Context, id string, fromSeq int64) (log Log, whole bool, err error) {
	log, err = s.Source(ctx, id, fromSeq)
	if err == nil && log.NextSeq < fromSeq {
		fromSeq = 0
		log, err = s.Source(ctx, id, 0)
	}
	return log, fromSeq == 0, err
}

// step is the catching up of one session.
type step struct {
	known *session
	// seen is *known as it was before the read, and stored what the index had.
	seen   session
	stored entry
}

// catchUp brings one session up to date. Its error is the index's; the Source's are retried.
func (s *Searcher) catchUp(ctx context.Context, id string) error {
	var next step
	err := s.withIndex(func(x *index) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if known := s.behind[id]; known != nil {
			next = step{known: known, seen: *known, stored: x.entries[id]}
		}
		return nil
	})
	if next.known == nil {
		return err
	}
	fromSeq := next.stored.nextSeq
	if next.seen.unchecked {
		fromSeq = 0
	}
	readCtx, cancel := context.WithTimeout(ctx, readTimeout)
	log, whole, err := s.read(readCtx, id, fromSeq)
	cancel()
	if err != nil {
		return s.readFailed(ctx, next, err)
	}
	// Until the last batch is in, the index has a part that its nextSeq does not describe.
	s.mu.Lock()
	next.known.unchecked = true
	s.mu.Unlock()
	messages := log.Messages
	if whole && next.stored.isStartOf(messages) {
		messages = messages[next.stored.count:]
	} else if whole {
		if err := s.drop(ctx, id); err != nil {
			return err
		}
	}
	for done := false; !done; {
		log.Messages = firstBatch(messages)
		messages = messages[len(log.Messages):]
		listed := next.seen.Listed
		// No revision describes a part, nor the messages added after a Touch.
		if done = len(messages) == 0; !done || !whole {
			listed.Revision = ""
		}
		if err := s.withIndex(func(x *index) error { return x.add(ctx, id, log, listed) }); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	known := next.known
	if s.sessions[id] != known { // it was forgotten meanwhile
		s.swept = false
		return nil
	}
	known.retry, known.unchecked = backoff{}, known.Revision != next.seen.Revision
	if known.changes == next.seen.changes {
		delete(s.behind, id)
		known.touchedAt = time.Time{}
	} else {
		known.touchedAt = time.Now()
	}
	return nil
}

func firstBatch(messages []Message) []Message {
	size := 0
	for i, message := range messages {
		if size += len(message.Text) + 1; size >= batchBytes {
			return messages[:i+1]
		}
	}
	return messages
}

func (s *Searcher) readFailed(ctx context.Context, next step, err error) error {
	id, gone := next.seen.id, cordis.CodeOf(err) == cordis.CodeSessionNotFound
	s.mu.Lock()
	if gone && next.known.changes == next.seen.changes {
		s.forget(id)
	}
	next.known.unchecked = next.known.unchecked || gone
	next.known.retry.fail()
	s.mu.Unlock()
	if gone {
		return s.drop(ctx, id)
	}
	s.Logger.Debug("a session could not be read for the search index", "session", id, "error", err)
	return nil
}

func (s *Searcher) drop(ctx context.Context, id string) error {
	for more := true; more; {
		err := s.withIndex(func(x *index) (err error) {
			more, err = x.removeSome(ctx, id)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
