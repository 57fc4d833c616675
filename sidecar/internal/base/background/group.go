// Package background owns the goroutines that outlast a call.
package background

import (
	"context"
	"runtime/debug"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// Group is a set of goroutines that end together. It is safe for concurrent use.
type Group struct {
	Logger hclog.Logger

	// runCtx ends at Close. drainCtx ends earlier, and releases the callers who are waiting.
	runCtx   context.Context //nolint:containedctx // The group owns its goroutines.
	drainCtx context.Context //nolint:containedctx // Likewise.
	end      context.CancelFunc

	mu      sync.Mutex
	workers sync.WaitGroup
}

// NewGroup returns a group that drains when ctx ends, and works until [Group.Close].
func NewGroup(ctx context.Context, logger hclog.Logger) *Group {
	g := &Group{Logger: logger, drainCtx: ctx}
	g.runCtx, g.end = context.WithCancel(context.WithoutCancel(ctx))
	return g
}

// Context bounds work that must not stop when its caller leaves.
func (g *Group) Context() context.Context { return g.runCtx }

// Draining closes when waits should return with what they have.
func (g *Group) Draining() <-chan struct{} { return g.drainCtx.Done() }

// WaitContext bounds a caller's wait by its deadline, if it has one, and by draining.
func (g *Group) WaitContext(ctx context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stopDraining := context.AfterFunc(g.drainCtx, cancel)
	stopTimer := func() bool { return false }
	if !deadline.IsZero() {
		stopTimer = time.AfterFunc(time.Until(deadline), cancel).Stop
	}
	return ctx, func() { stopDraining(); stopTimer(); cancel() }
}

// Go runs work on a goroutine that Close waits for. After Close it does nothing.
func (g *Group) Go(work func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.runCtx.Err() == nil {
		g.workers.Go(func() { g.Guard(work) })
	}
}

// Guard runs work, and logs and returns what it panics with.
func (g *Group) Guard(work func()) (cause any) {
	defer func() {
		if cause = recover(); cause != nil {
			g.Logger.Error("a background task failed", "panic", cause, "stack", string(debug.Stack()))
		}
	}()
	work()
	return nil
}

// Aside begins work on another goroutine. wait returns its error, or passes on its panic.
func (g *Group) Aside(work func() error) (wait func() error) {
	var err error
	ended := make(chan any, 1)
	go func() { ended <- g.Guard(func() { err = work() }) }()
	return func() error {
		if cause := <-ended; cause != nil {
			panic(cause)
		}
		return err
	}
}

// Close ends the group's context and waits for its goroutines.
func (g *Group) Close() {
	g.mu.Lock()
	g.end()
	g.mu.Unlock()
	g.workers.Wait()
}

// Sleep reports false if the group closes before d has passed.
func (g *Group) Sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-g.runCtx.Done():
		return false
	}
}

// Backoff returns the pause after so many failures in a row: from 50 ms, doubling up to 2 s.
func Backoff(failures int) time.Duration {
	return min(25*time.Millisecond<<min(failures, 7), 2*time.Second)
}

// Retry repeats try, ever more slowly, until it succeeds or the group closes.
func (g *Group) Retry(doing string, try func() error) bool {
	for failures := 1; ; failures++ {
		err := try()
		if err == nil {
			return true
		}
		if failures == 1 && g.runCtx.Err() == nil {
			g.Logger.Info(doing+" failed and will be tried again", "error", err)
		}
		if !g.Sleep(Backoff(failures)) {
			return false
		}
	}
}

// WarnIf logs an error that nobody else will hear of.
func (g *Group) WarnIf(err error, doing string) {
	if err != nil {
		g.Logger.Warn(doing+" failed", "error", err)
	}
}

// Nudge signals a channel with room for one, unless that is done already.
func Nudge(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
