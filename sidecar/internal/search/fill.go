package search

import (
	"context"
	"errors"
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
	s.index, s.scanning = opened, false
	for _, known := range s.sessions {
		known.behind, known.unchecked = true, true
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

// fill works until ctx ends or the index fails. It rests as long as each step took, so the Harness
// is left alone at least half of the time.
func (s *Searcher) fill(ctx context.Context, retry *backoff) error {
	for ctx.Err() == nil {
		began := time.Now()
		var next step
		err := s.withIndex(func(x *index) error {
			next = s.plan(x)
			return nil
		})
		switch {
		case err != nil:
		case next.drop:
			err = s.drop(ctx, next.id)
		case next.known != nil:
			err = s.catchUp(ctx, next)
		default:
			if next.due.IsZero() {
				*retry = backoff{}
			}
			s.idle(ctx, next.due)
			continue
		}
		if err != nil {
			return err
		}
		sleep(ctx, time.Since(began))
	}
	return ctx.Err()
}

// step is the next thing to do: drop a session, read one, or wait (for ever if due is zero).
type step struct {
	id    string
	drop  bool
	known *session
	// seen is *known as it was before the read, and stored what the index has.
	seen   session
	stored entry
	due    time.Time
}

func (s *Searcher) plan(x *index) step {
	s.mu.Lock()
	defer s.mu.Unlock()
	var next step
	now := time.Now()
	for id, known := range s.sessions {
		// Reading a log in an old format would rewrite it, which is left to a search that needs it.
		if !known.behind || (known.revision == cordis.RevisionOldFormat && known.touchedAt.IsZero()) {
			continue
		}
		stored := x.entries[id]
		if known.isAt(stored) {
			known.behind, known.unchecked = false, false
		} else if due := s.dueAt(known); due.After(now) {
			if next.due.IsZero() || due.Before(next.due) {
				next.due = due
			}
		} else if next.known == nil {
			next = step{id: id, known: known, seen: *known, stored: stored}
		}
	}
	if s.reconciled {
		for id := range x.entries {
			if s.sessions[id] == nil {
				return step{id: id, drop: true}
			}
		}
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

// catchUp brings one session up to date. Its error is the index's; the Source's are retried.
func (s *Searcher) catchUp(ctx context.Context, next step) error {
	fromSeq := next.stored.nextSeq
	if next.seen.unchecked {
		fromSeq = 0
	}
	readCtx, cancel := context.WithTimeout(ctx, readTimeout)
	log, whole, err := s.read(readCtx, next.id, fromSeq)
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
		if err := s.drop(ctx, next.id); err != nil {
			return err
		}
	}
	for done := false; !done; {
		log.Messages = firstBatch(messages)
		messages = messages[len(log.Messages):]
		revision := "" // messages added after a Touch are newer than any revision we know
		if done = len(messages) == 0; done && whole {
			revision = next.seen.revision
		}
		if err := s.withIndex(func(x *index) error { return x.add(ctx, next.id, log, revision) }); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	known := next.known
	known.retry, known.unchecked = backoff{}, known.revision != next.seen.revision
	if known.changes == next.seen.changes {
		known.behind, known.touchedAt = false, time.Time{}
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
	gone := cordis.CodeOf(err) == cordis.CodeSessionNotFound
	s.mu.Lock()
	if gone && next.known.changes == next.seen.changes {
		delete(s.sessions, next.id)
	}
	next.known.unchecked = next.known.unchecked || gone
	next.known.retry.fail()
	s.mu.Unlock()
	if gone {
		return s.drop(ctx, next.id)
	}
	s.Logger.Debug("a session could not be read for the search index", "session", next.id, "error", err)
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
