// Package runner carries runs out. Each unfinished run has one goroutine that observes its session,
// asks [run.Decide] what follows, stores the record and starts the effects. It keeps four rules:
//
//  1. Only it writes the record. Steers and cancels reach it as inputs.
//  2. The record is durable before anything is sent or executed.
//  3. Effects run aside and return as inputs, so that a cancel or a budget always works.
//  4. A panic fails that run and frees what it held.
package runner

import (
	"context"
	"slices"
	"sync"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/background"
	"dsh-mcp/sidecar/internal/base/keylock"
	"dsh-mcp/sidecar/internal/evidence"
	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/store"
)

// Pool has the runners of one process. It is safe for concurrent use.
type Pool struct {
	Host     cordis.Host
	Store    *store.Store
	Mirror   *mirror.Registry
	Auth     *auth.Guard
	Evidence *evidence.Recorder
	Git      *git.Worktrees
	Group    *background.Group
	// CacheDir holds the caches of runs' builds and downloads.
	CacheDir string
	// StallAfter is the silence after which a run counts as stalled.
	StallAfter time.Duration
	// Standalone means that there is no bundle, and that other processes may leave steers and cancels
	// for our runs in the store.
	Standalone bool
	Slots      Slots
	// Changed hears of a run that has stalled, recovered or ended.
	Changed func(*Runner)

	mu      sync.Mutex
	runners map[string]*Runner
	// endings guards each runner's lastWrite, by run id.
	endings keylock.Locks[string]
}

// Slots bounds the runs that are at work.
type Slots interface {
	// Take counts a run that an earlier process began, whatever the limit.
	Take(*run.Record) (free func())
	// Await waits for a slot until ctx ends.
	Await(context.Context, *run.Record) (free func(), err error)
}

// Launch is a run that has been admitted.
type Launch struct {
	Record run.Record
	// Content is the task, unless that is stored.
	Content []cordis.Part
	// Owner is recorded for a new session, once that has its id.
	Owner store.Owner
	// Reserve adds the run's row to the store, and may complete the record first.
	Reserve func(*run.Record) error
	// Place makes what the run works in: worktree, workspace and session. It calls ready as soon as
	// the folder is there.
	Place    func(ctx context.Context, made *run.Preparation, ready func()) error
	FreeSlot func()
}

// Launch reserves a run and starts its runner. On an error the slot is still the caller's.
func (p *Pool) Launch(launch *Launch) (*Runner, error) {
	r := p.newRunner(&launch.Record)
	r.launch, r.freeSlot = launch, launch.FreeSlot
	// The runner is listed first, so that nobody who sees the row takes it for a dead process's.
	p.enlist(r)
	record := launch.Record
	record.Memory.HasPrompt = true
	if err := launch.Reserve(&record); err != nil {
		p.delist(r)
		return nil, err
	}
	if !record.Steps[0].Stored {
		r.contents.Store(record.RequestID(), launch.Content)
	}
	launch.Content, r.saved = nil, record
	r.publish(&record)
	p.Group.Go(r.run)
	return r, nil
}

// Get returns a run's runner. For a run that has ended it only holds the record.
func (p *Pool) Get(ctx context.Context, runID string) (*Runner, error) {
	if r := p.listed(runID); r != nil {
		return r, nil
	}
	record, err := p.Store.Run(ctx, runID)
	if err != nil {
		return nil, err
	}
	return p.Of(&record), nil
}

// Of is [Pool.Get] for a record that has just been read from the store.
func (p *Pool) Of(record *run.Record) *Runner {
	r := p.newRunner(record)
	if record.Outcome != nil {
		return r
	}
	if listed := p.enlist(r); listed != r {
		return listed
	}
	if record.TakesSlot && !p.Store.HeldElsewhere(record.Holder) {
		r.freeSlot = p.Slots.Take(record)
	}
	p.Group.Go(func() {
		if r.takeOver() {
			r.run()
			return
		}
		r.freeSlot()
		p.delist(r)
	})
	return r
}

// Unfinished returns the runners of a session's unfinished runs, oldest first.
func (p *Pool) Unfinished(ctx context.Context, sessionID string) ([]*Runner, error) {
	records, err := p.Store.UnsettledIn(ctx, sessionID)
	runners := make([]*Runner, len(records))
	for i := range records {
		runners[i] = p.Of(&records[i])
	}
	return slices.DeleteFunc(runners, func(r *Runner) bool { return r.Record().Outcome != nil }), err
}

// Recover takes up what an earlier process left unsettled.
func (p *Pool) Recover(ctx context.Context) {
	records, err := p.Store.Unsettled(ctx)
	p.Group.WarnIf(err, "reading unfinished runs")
	for i := range records {
		record := &records[i]
		if p.Of(record); record.Outcome == nil {
			continue
		}
		p.Group.Go(func() {
			p.Group.Retry("restoring a permission", func() error {
				_, err := p.SettleLeases(p.Group.Context(), record.SessionID)
				return err
			})
		})
	}
}

func (p *Pool) listed(runID string) *Runner {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.runners[runID]
}

// enlist makes r its run's runner, unless that has one, and returns the one that it has.
func (p *Pool) enlist(r *Runner) *Runner {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.runners == nil {
		p.runners = map[string]*Runner{}
	}
	if p.runners[r.id] == nil {
		p.runners[r.id] = r
	}
	return p.runners[r.id]
}

func (p *Pool) delist(r *Runner) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.runners, r.id)
}

// Stalled reports whether a run has been silent for too long, and if not, how soon it will have been.
// That is 0 while it waits for an answer or for us.
func (p *Pool) Stalled(sessionID string, state run.State, obs *run.Observation) (stalled bool, in time.Duration) {
	if state == run.Preparing || state == run.Checking || len(p.Mirror.Requests(sessionID)) > 0 {
		return false, 0
	}
	in = p.StallAfter - time.Duration(obs.SilentMs)*time.Millisecond
	return in <= 0, max(0, in)
}

// Authorized returns the runner of a run that the caller may touch, and its session's owner.
func (p *Pool) Authorized(ctx context.Context, caller access.Caller, runID string) (*Runner, *store.Owner, error) {
	r, err := p.Get(ctx, runID)
	if err != nil {
		return nil, nil, err
	}
	owner, err := p.Auth.Authorize(ctx, caller, r.Record().SessionID)
	return r, owner, err
}
