package search

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// touchGather spaces the wake-ups that a stream of touches would cause.
const touchGather = 20 * time.Millisecond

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
