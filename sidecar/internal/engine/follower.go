package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/store"
)

// shadowEach is how often we look at a run that another process on the same store is following.
// SQLite has no way to tell us of that process's writes.
const shadowEach = 200 * time.Millisecond

// follower is an unfinished run in memory. One goroutine supervises it; any number wait on it.
type follower struct {
	id string
	// freeSlot may be called any number of times.
	freeSlot func()
	// acting keeps a steer and the decision that the run has ended apart.
	acting sync.Mutex
	// closing, guarded by acting, means that the run takes no more prompts.
	closing bool
	// editing orders changes to the run, and guards unsaved: memory is ahead of the store.
	editing sync.Mutex
	unsaved bool

	mu      sync.Mutex
	run     store.Run
	changed chan struct{}
	// refusal, if set, is why the prompt will never be in the log.
	refusal *fault.Error
}

func newFollower(run *store.Run) *follower {
	return &follower{id: run.ID, run: *run, freeSlot: func() {}, changed: make(chan struct{})}
}

// current returns the run, and a channel that closes when it next changes.
func (f *follower) current() (store.Run, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.run, f.changed
}

func (f *follower) set(run *store.Run) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.run = *run
	close(f.changed)
	f.changed = make(chan struct{})
}

func (f *follower) refuse(cause *fault.Error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.refusal = cause
}

func (f *follower) refused() *fault.Error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.refusal
}

// enlist makes f the run's follower, unless it has one, and returns the one that it has.
func (e *Engine) enlist(f *follower) *follower {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.followers[f.id] == nil {
		e.followers[f.id] = f
	}
	return e.followers[f.id]
}

func (e *Engine) delist(f *follower) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.followers, f.id)
}

// dismiss ends, for whoever waits on it, a run that has no row.
func (e *Engine) dismiss(f *follower, cause error) {
	run, _ := f.current()
	run.Admission = store.Rejected
	run.Outcome = &store.Outcome{Verdict: store.Failed, Error: neverSent(cause), FinishedAt: nowMs()}
	f.set(&run)
	e.delist(f)
}

// followerOf returns a run's follower. For a run that has ended it is a still picture.
func (e *Engine) followerOf(ctx context.Context, runID string) (*follower, error) {
	e.mu.Lock()
	f := e.followers[runID]
	e.mu.Unlock()
	if f != nil {
		return f, nil
	}
	run, err := e.store.Run(ctx, runID)
	if err != nil {
		return nil, err
	}
	return e.follow(&run), nil
}

// follow is followerOf for a run that has just been read from the store.
func (e *Engine) follow(run *store.Run) *follower {
	f := newFollower(run)
	if run.Outcome != nil {
		return f
	}
	if run.TakesSlot && !e.store.HeldElsewhere(run.Holder) {
		f.freeSlot = e.slots.force(run.CallerID)
	}
	if listed := e.enlist(f); listed != f {
		f.freeSlot()
		return listed
	}
	e.spawn(func() {
		if e.takeOver(f) {
			e.supervise(f)
			return
		}
		f.freeSlot()
		e.delist(f)
	})
	return f
}

// recoverRuns takes up what an earlier process left unsettled.
func (e *Engine) recoverRuns(ctx context.Context) {
	runs, err := e.store.Unsettled(ctx)
	e.warnIf(err, "reading unfinished runs")
	for i := range runs {
		run := &runs[i]
		if e.follow(run); run.Outcome != nil {
			e.spawn(func() {
				e.persist("restoring a permission", func() error {
					_, err := e.settleLeases(e.life, run.SessionID)
					return err
				})
			})
		}
	}
}

// takeOver mirrors a run for as long as another process follows it, and reports whether it has
// then become ours to finish.
func (e *Engine) takeOver(f *follower) bool {
	for alive := true; alive; alive = e.sleep(shadowEach) {
		run, err := e.store.Run(e.life, f.id)
		switch {
		case fault.Is(err, fault.NotFound):
			e.dismiss(f, errCutOff)
			return false
		case err != nil:
			continue
		case run.Outcome != nil:
			f.set(&run)
			return false
		case e.store.HeldElsewhere(run.Holder):
			f.set(&run)
			continue
		}
		ours := true
		e.note(e.life, f, func(t *store.Tx, row *store.Run) (err error) {
			if ours = row.Holder == run.Holder && row.Outcome == nil; ours && t != nil {
				row.Holder, err = t.Hold()
			}
			return err
		})
		if ours {
			return true
		}
	}
	return false
}

type writer func(context.Context, func(*store.Tx) error) error

// edit changes a run in the store and then in memory.
func (e *Engine) edit(ctx context.Context, f *follower, write writer, change func(*store.Tx, *store.Run) error) error {
	f.editing.Lock()
	defer f.editing.Unlock()
	var run store.Run
	err := write(ctx, func(t *store.Tx) (err error) {
		if f.unsaved {
			run = f.copyOfRun()
		} else if run, err = t.Run(f.id); err != nil {
			return err
		}
		if err := change(t, &run); err != nil {
			return err
		}
		return t.PutRun(&run)
	})
	if err == nil {
		f.unsaved = false
		f.set(&run)
	}
	return err
}

// note is edit for what has happened whether or not it can be stored: a full disk must not harm
// a run that is under way. If the write fails, change is applied to memory alone, with a nil Tx,
// and the next write that succeeds carries it. It reports whether the change was stored.
func (e *Engine) note(ctx context.Context, f *follower, change func(*store.Tx, *store.Run) error) bool {
	err := e.edit(ctx, f, e.store.Write, change)
	if err == nil {
		return true
	}
	e.logger.Info("a run's state is in memory only", "run", f.id, "error", err)
	f.editing.Lock()
	defer f.editing.Unlock()
	run := f.copyOfRun()
	_ = change(nil, &run)
	f.unsaved = true
	f.set(&run)
	return false
}

// copyOfRun returns a run that can be changed without disturbing those who hold the current one.
func (f *follower) copyOfRun() store.Run {
	run, _ := f.current()
	run.Prompts, run.Warnings = slices.Clone(run.Prompts), slices.Clone(run.Warnings)
	return run
}
