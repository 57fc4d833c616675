// Package admission turns a caller's request into a run, a steer or a cancel. It checks the
// request against the Harness and the caller's limits, and holds the keys, slots and session gate.
package admission

import (
	"cmp"
	"context"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth"
	"dsh-mcp/sidecar/internal/base/background"
	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/base/keylock"
	"dsh-mcp/sidecar/internal/browse"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/landing"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/runner"
	"dsh-mcp/sidecar/internal/store"
)

// Admitter admits requests. It is safe for concurrent use.
type Admitter struct {
	Host    cordis.Host
	Config  *config.Config
	Store   *store.Store
	Mirror  *mirror.Registry
	Auth    *auth.Guard
	Browse  *browse.Browser
	Landing *landing.Lander
	Runners *runner.Pool
	Slots   *Slots
	Group   *background.Group
	// Standalone means that there is no bundle in the Harness.
	Standalone bool
	// SessionLocks orders, by session id, a new run and whatever needs the session to have none.
	SessionLocks *keylock.Locks[string]

	keys       keylock.Locks[Key]
	workspaces keylock.Locks[string]
}

// Started is a run that goes on whether or not its caller stays.
type Started struct {
	// Run.Refusal says if the Harness refused the prompt. That is a run that has failed, not an error.
	Run *run.Record
	// Replayed means that an earlier call with the same key started the run.
	Replayed bool
}

// Start checks a request, records it and sends or stores its prompt, in that order. Once it begins
// to create things, the end of ctx no longer stops it.
func (a *Admitter) Start(ctx context.Context, request *Request) (Started, error) {
	waitCtx, cancel := a.Group.WaitContext(ctx, request.Deadline)
	defer cancel()
	unlock, err := a.lockKey(waitCtx, request.Key)
	if err != nil {
		return Started{}, err
	}
	defer unlock()
	for {
		operation, found, err := a.operationForKey(ctx, request.Key, request.kind())
		if err != nil {
			return Started{}, err
		}
		if found {
			record, void, err := a.replayByKey(ctx, waitCtx, request, &operation)
			if !void {
				return Started{Run: record, Replayed: true}, err
			}
		}
		record, err := a.startAnew(ctx, waitCtx, request)
		// Another process may have been first with this key, which can also be what made its session busy.
		if err != nil && waitCtx.Err() == nil {
			if _, taken, _ := a.operationForKey(ctx, request.Key, request.kind()); taken && !found {
				continue
			}
		}
		return Started{Run: record}, err
	}
}

// replayByKey returns the run that a key has started, once it is known that its prompt was taken.
// If it never was, the operation is void and the key is free again.
func (a *Admitter) replayByKey(ctx, waitCtx context.Context, request *Request, operation *store.Operation) (record *run.Record, void bool, err error) {
	r, err := a.Runners.Get(ctx, operation.RunID)
	if fault.Is(err, fault.NotFound) {
		return nil, true, a.makeVoid(ctx, operation.ID)
	}
	if err != nil {
		return nil, false, err
	}
	if err := a.settle(waitCtx, r, operation, false); err != nil {
		return nil, false, err
	}
	// A run that has failed is reported with its outcome, and lets go of its session before another try.
	if record = r.Record(); record.Delivery() == run.Rejected {
		if record, err = r.Await(waitCtx, nil); err != nil {
			return nil, false, stillInDoubt(operation)
		}
	}
	if operation.Void {
		return nil, true, nil
	}
	_, err = a.Auth.Authorize(ctx, request.Caller, record.SessionID)
	return record, false, err
}

func (a *Admitter) startAnew(ctx, waitCtx context.Context, request *Request) (*run.Record, error) {
	if request.Attempts != nil {
		return a.startAttempts(ctx, request)
	}
	if request.ReuseIdle {
		// Two starts must not both pick the same idle session.
		unlock, err := a.workspaces.Lock(ctx, request.Workspace.Path)
		if err != nil {
			return nil, err
		}
		defer unlock()
	}
	p, err := a.plan(ctx, request)
	if err != nil {
		return nil, err
	}
	if p.Steer && p.record.SessionReused {
		if record, err := a.steerSession(ctx, waitCtx, p); record != nil || err != nil {
			return record, err
		}
	}
	if p, err = a.awaitSlot(ctx, waitCtx, p, request); err != nil {
		return nil, err
	}
	r, err := a.launch(ctx, p)
	if err != nil {
		p.slot.free()
		return nil, err
	}
	return a.awaitAcknowledged(r)
}

// awaitAcknowledged returns a new run, or the error that ended it before the Harness had its prompt.
func (a *Admitter) awaitAcknowledged(r *runner.Runner) (*run.Record, error) {
	record, err := r.Await(a.Group.Context(), (*run.Record).Acknowledged)
	if err == nil && record.Steps[0].NeverDelivered && record.Refusal() != nil {
		return nil, record.Refusal()
	}
	return record, err
}

// awaitSlot returns the plan with its slot, if it needs one.
func (a *Admitter) awaitSlot(ctx, waitCtx context.Context, p *plan, request *Request) (*plan, error) {
	limited := p.Caller.Limits != nil && p.Caller.Limits.MaxTurns > 0
	if !p.TakesSlot || p.joins && !limited {
		return p, nil
	}
	asked := time.Now()
	slot, err := a.Slots.acquire(waitCtx, p.Caller, p.record.SessionID)
	if err != nil {
		return nil, err
	}
	if time.Since(asked) > time.Second {
		// The session may have been archived, adopted or widened during the wait.
		if p, err = a.plan(ctx, request); err != nil {
			slot.free()
			return nil, err
		}
	}
	p.slot, p.record.TakesSlot = slot, true
	return p, nil
}

// launch records a planned run and hands it to a runner.
func (a *Admitter) launch(ctx context.Context, p *plan) (*runner.Runner, error) {
	if p.record.SessionReused {
		unlock, err := a.SessionLocks.Lock(ctx, p.record.SessionID)
		if err != nil {
			return nil, err
		}
		defer unlock()
		if err := a.enterQueue(ctx, p); err != nil {
			return nil, err
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	task := &p.record.Steps[0]
	// A Harness that stops loses a task which a turn has taken but not yet read.
	kept := task.Stored || p.Resume
	if kept {
		if err := a.Store.PutPrompt(task.RequestID, p.Content); err != nil {
			return nil, err
		}
	}
	owner := auth.NewOwner(p.Caller, cordis.Header{})
	owner.CwdUnchosen = p.unchosen
	content := p.Content
	p.Content = nil
	r, err := a.Runners.Launch(&runner.Launch{
		Record: p.record, Content: content, Owner: *owner, FreeSlot: p.slot.free,
		Reserve: func(record *run.Record) error { return a.reserve(ctx, p, record) },
		Place: func(ctx context.Context, made *run.Preparation, ready func()) error {
			return a.place(ctx, p, made, ready)
		},
	})
	if err != nil && kept {
		a.Group.WarnIf(a.Store.ErasePrompt(task.RequestID), "erasing a prompt")
	}
	return r, err
}

// reserve records the run, which takes its key and its place in its session.
func (a *Admitter) reserve(ctx context.Context, p *plan, record *run.Record) error {
	record.StartedAt = clock.NowMs()
	operation := p.Key.operation(p.kind(), record.ID, record.RequestID())
	operation.ID = record.OperationID
	operation.Track(record)
	write := a.Store.Write
	if record.Acknowledged() {
		write = a.Store.WriteDurably
	}
	return write(ctx, func(t *store.Tx) error {
		if err := t.AddOperation(operation); err != nil {
			return err
		}
		if record.SessionReused {
			if err := a.claimSession(t, p, record); err != nil {
				return err
			}
		}
		record.Holder = operation.Holder
		return t.PutRun(record)
	})
}

// place makes the worktree, the workspace, the service and the session that a plan calls for.
func (a *Admitter) place(ctx context.Context, p *plan, made *run.Preparation, ready func()) (err error) {
	// A removal that began before the run was stored has not seen it.
	if a.Auth.Git.Removed(made.Cwd) {
		return fault.New(fault.WrongState, "the worktree that holds %q has been removed; choose another folder", made.Cwd)
	}
	if p.Worktree {
		if made.Worktree = p.madeWorktree; made.Worktree == nil {
			if made.Worktree, err = a.Landing.AddWorktree(ctx, made.Cwd, p.Base); err != nil {
				return err
			}
		}
		made.Cwd = made.Worktree.Cwd
		defer func() {
			if err != nil {
				a.Group.WarnIf(a.Landing.RemoveUnused(ctx, made.Worktree), "removing an unused worktree")
			}
		}()
	}
	ready()
	workspace := p.workspace
	if p.Workspace != nil {
		if workspace, err = a.Browse.Register(ctx, *p.Workspace); err != nil {
			return err
		}
	}
	if p.Service != nil {
		if made.ServiceID, err = p.Service(ctx, workspace); err != nil {
			return err
		}
	}
	if p.record.SessionReused {
		return nil
	}
	session := cordis.NewSession{WorkspaceID: workspace.ID, AgentPreset: p.record.AgentPreset}
	if session.WorkspaceID == "" {
		session.Cwd = made.Cwd
	}
	judged := a.Group.Aside(func() (err error) {
		if !p.asksForSandbox {
			made.Settings.Unsandboxed, err = a.isUnsandboxed(ctx, session.AgentPreset)
		}
		return err
	})
	header, err := a.Host.Create(ctx, session)
	err = cmp.Or(err, judged())
	made.SessionID, made.Settings.AgentPreset = header.ID, header.AgentPreset
	p.slot.bind(header.ID)
	return err
}
