package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/store"
)

// sendDoubt is how long a prompt whose sender got no answer may still be on its way into the log.
const sendDoubt = 5 * time.Second

// Started is a run whose prompt has been handed over.
type Started struct {
	// Run.Admission says how that went. A refused prompt is a run that has failed, not an error.
	Run store.Run
	// Replayed means that an earlier call with the same key started the run.
	Replayed bool
}

// Start checks a request, records it and sends its prompt, in that order. An error means that no
// prompt was sent. Once it begins to create things, the end of ctx no longer stops it.
func (e *Engine) Start(ctx context.Context, request *StartRequest) (Started, error) {
	patience, cancel := e.patience(ctx, request.Deadline)
	defer cancel()
	unlock, err := e.lockKey(patience, request.Key)
	if err != nil {
		return Started{}, err
	}
	defer unlock()
	kind := store.Start
	if request.ParentID != "" {
		kind = store.Reply
	}
	for {
		operation, found, err := e.earlier(ctx, request.Key, kind)
		if err != nil {
			return Started{}, err
		}
		if found {
			run, void, err := e.rejoin(ctx, patience, request, &operation)
			if !void {
				return Started{Run: run, Replayed: true}, err
			}
		}
		run, err := e.startAnew(ctx, patience, request, kind)
		// Another process may have been first with this key, which can also be what made its session busy.
		if err != nil && patience.Err() == nil {
			if _, taken, _ := e.earlier(ctx, request.Key, kind); taken && !found {
				continue
			}
		}
		return Started{Run: run}, err
	}
}

// rejoin returns the run that a key has started, once it is known that its prompt was sent. If
// it never was, the operation is void and the key is free again.
func (e *Engine) rejoin(ctx, patience context.Context, request *StartRequest, operation *store.Operation) (run store.Run, void bool, err error) {
	f, err := e.followerOf(ctx, operation.RunID)
	if fault.Is(err, fault.NotFound) {
		return run, true, e.voidOperation(ctx, operation.ID)
	}
	for err == nil {
		var changed <-chan struct{}
		if run, changed = f.current(); run.Admission == store.Accepted {
			break
		}
		if run.Outcome != nil {
			if run.Outcome.Error != nil && run.Outcome.Error.Code == codeNeverSent {
				return run, true, nil
			}
			break
		}
		select {
		case <-changed:
		case <-patience.Done():
			err = stillInDoubt(operation)
		}
	}
	if err == nil {
		_, err = e.authorize(ctx, request.Caller, run.SessionID)
	}
	return run, false, err
}

func (e *Engine) voidOperation(ctx context.Context, id string) error {
	return e.store.Write(ctx, func(t *store.Tx) error { return t.EditOperation(id, makeVoid) })
}

func makeVoid(operation *store.Operation) {
	operation.State, operation.Void, operation.Error = store.Refused, true, "the Harness never got this request"
}

func (e *Engine) startAnew(ctx, patience context.Context, request *StartRequest, kind store.OperationKind) (store.Run, error) {
	if request.ReuseIdle {
		// Two starts must not both pick the same idle session.
		unlock, err := e.locks.lock(ctx, lockName{kind: "workspace", name: request.Workspace.Path})
		if err != nil {
			return store.Run{}, err
		}
		defer unlock()
	}
	p, err := e.plan(ctx, request)
	if err != nil {
		return store.Run{}, err
	}
	f := newFollower(&p.run)
	if p.run.TakesSlot = p.TakesSlot && (!p.joins || p.Caller.Limits != nil && p.Caller.Limits.MaxTurns > 0); p.run.TakesSlot {
		asked := time.Now()
		if f.freeSlot, err = e.slots.acquire(patience, p.Caller); err != nil {
			return store.Run{}, err
		}
		if time.Since(asked) > time.Second {
			// The session may have been archived, adopted or widened during the wait.
			if p, err = e.plan(ctx, request); err == nil {
				p.run.ID, p.run.TakesSlot = f.id, true
				f.run = p.run
			}
		}
	}
	if err == nil {
		err = ctx.Err()
	}
	if err == nil {
		err = e.launch(p, f, kind)
	}
	if err != nil {
		f.freeSlot()
		return store.Run{}, err
	}
	run, _ := f.current()
	return run, nil
}

// launch carries out a plan. On an error it has undone what it could.
func (e *Engine) launch(p *plan, f *follower, kind store.OperationKind) error {
	ctx := e.life
	if p.run.SessionReused {
		unlock, err := e.lockSession(ctx, p.SessionID)
		if err != nil {
			return err
		}
		defer unlock()
		// A prune may have had the lock since the plan was made.
		if err := e.checkWorktree(p.SessionID, p.run.Cwd); err != nil {
			return err
		}
	}
	// The follower is listed first, so that nobody who sees the row takes it for a dead process's.
	e.enlist(f)
	err := e.reserve(ctx, p, kind)
	if err != nil {
		e.dismiss(f, err)
		return err
	}
	f.set(&p.run)
	undo, err := e.prepare(ctx, p, f)
	if err != nil {
		undo()
		e.abandon(ctx, p, f, err)
		return err
	}
	e.send(ctx, p, f, undo)
	return nil
}

// reserve records the run, which takes its key and, if it is exclusive, its session.
func (e *Engine) reserve(ctx context.Context, p *plan, kind store.OperationKind) error {
	p.run.StartedAt = nowMs()
	operation := &store.Operation{
		ID: p.run.OperationID, Kind: kind, RunID: p.run.ID, State: store.Prepared, RequestID: p.RequestIDPrefix + uuid.NewString(),
	}
	p.requestID = operation.RequestID
	return e.store.Write(ctx, func(t *store.Tx) error {
		if err := addOperation(t, p.Key, operation); err != nil {
			return err
		}
		if p.run.SessionReused {
			others, err := t.UnsettledIn(p.SessionID)
			if err == nil {
				err = checkShareable(others, p.Exclusive, p.run.PermissionPreset != "")
			}
			if err != nil {
				return err
			}
		}
		p.run.Holder = operation.Holder
		return t.PutRun(&p.run)
	})
}

// prepare readies the session and commits the run as about to be sent. undo puts back what it
// changed in a session that was there before.
func (e *Engine) prepare(ctx context.Context, p *plan, f *follower) (undo func(), err error) {
	var undos []func() error
	undo = func() {
		for _, step := range undos {
			e.warnIf(step(), "undoing a start")
		}
	}
	if err := e.place(ctx, p); err != nil {
		return undo, err
	}
	snapshot := e.snapshotBefore(ctx, p)
	if !p.run.SessionReused {
		err = e.createSession(ctx, p)
	}
	previous := ""
	if err == nil && p.run.SessionReused && p.run.PermissionPreset != "" {
		previous, err = e.planLease(ctx, p)
	}
	p.run.Before, p.run.NoSnapshot = snapshot()
	if err != nil {
		return undo, err
	}
	adopted, err := e.commit(ctx, p, f)
	if adopted {
		undos = append(undos, func() error { return e.store.Disown(ctx, p.SessionID) })
	}
	if err == nil && p.run.Model != nil {
		err = e.host.SelectModel(ctx, p.run.SessionID, *p.run.Model)
	}
	if err == nil && p.run.PermissionPreset != "" {
		if previous != "" && p.run.Lease == nil {
			undos = append(undos, func() error { return e.setPermission(ctx, p.SessionID, previous, true) })
		}
		// Sending the prompt puts this on disk too.
		err = e.setPermission(ctx, p.run.SessionID, p.run.PermissionPreset, false)
	}
	return undo, err
}

// place makes the worktree, the workspace and the service that the plan calls for.
func (e *Engine) place(ctx context.Context, p *plan) (err error) {
	if p.Worktree {
		worktree, err := e.worktrees.Add(ctx, p.run.Cwd)
		if err != nil {
			return err
		}
		p.run.Worktree, p.run.Cwd = &worktree, worktree.Cwd
	}
	if p.Workspace != nil {
		if p.workspace, err = e.Register(ctx, *p.Workspace); err != nil {
			return err
		}
	}
	if p.Service != nil {
		p.run.ServiceID, err = p.Service(ctx, p.workspace)
	}
	return err
}

func (e *Engine) createSession(ctx context.Context, p *plan) error {
	session := cordis.NewSession{WorkspaceID: p.workspace.ID, AgentPreset: p.run.AgentPreset}
	if session.WorkspaceID == "" {
		session.Cwd = p.run.Cwd
	}
	header, err := e.host.Create(ctx, session)
	p.run.SessionID, p.run.AgentPreset = header.ID, header.AgentPreset
	return err
}

// commit is the write that must be on disk before the prompt: after it, a crash can no longer
// lead to a second one. It records the owner too, so that the first turn is owned from its start.
func (e *Engine) commit(ctx context.Context, p *plan, f *follower) (adopted bool, err error) {
	p.run.Prompts = []store.Sent{newSent(p.requestID)}
	claim := newOwner(p.Caller, cordis.Header{ID: p.run.SessionID, Cwd: p.run.Cwd, AgentPreset: p.run.AgentPreset})
	claim.Adopted = p.run.SessionReused
	err = e.edit(ctx, f, e.store.WriteDurably, func(t *store.Tx, run *store.Run) error {
		owner, err := t.Claim(claim)
		if err == nil {
			err = e.admit(p.Caller, owner.SessionID, &owner, false)
		}
		if err != nil {
			return err
		}
		adopted = owner == *claim && claim.Adopted
		p.run.CancelRequested = run.CancelRequested
		*run = p.run
		return t.EditOperation(run.OperationID, func(operation *store.Operation) { operation.State = store.Submitted })
	})
	return adopted && err == nil, err
}

func newSent(requestID string) store.Sent {
	return store.Sent{RequestID: requestID, DoubtUntil: time.Now().Add(sendDoubt).UnixMilli()}
}

// abandon removes a run that failed before its prompt, so that a retry meets the true error again.
func (e *Engine) abandon(ctx context.Context, p *plan, f *follower, cause error) {
	if p.run.Worktree != nil && p.run.SessionID == "" {
		e.warnIf(e.worktrees.Remove(ctx, p.run.Worktree.Path, false), "removing an unused worktree")
	}
	if run, _ := f.current(); run.Lease.Open() ||
		e.store.Write(ctx, func(t *store.Tx) error { return t.DeleteRun(p.run.ID) }) != nil {
		// What is left to do needs the Harness or the store, and the follower waits for both.
		f.refuse(neverSent(cause))
		e.spawn(func() { e.supervise(f) })
		return
	}
	e.dismiss(f, cause)
}

// send hands the prompt to the Harness and leaves the run to its follower.
func (e *Engine) send(ctx context.Context, p *plan, f *follower, undo func()) {
	err := e.host.Prompt(ctx, cordis.Prompt{SessionID: p.run.SessionID, RequestID: p.requestID, Steer: p.Steer, Content: p.Content})
	admission := admissionOf(err)
	e.note(ctx, f, func(t *store.Tx, run *store.Run) error {
		run.Admission = admission
		run.Prompts[0] = newSent(p.requestID)
		if admission == store.Unknown {
			run.Warnings = append(run.Warnings, fmt.Sprintf("the Harness did not confirm the prompt: %v", err))
		}
		return recordAdmission(t, run.OperationID, err)
	})
	if admission == store.Rejected {
		undo()
		f.refuse(fault.Of(err))
	}
	e.spawn(func() { e.supervise(f) })
}

func admissionOf(err error) store.Admission {
	switch code := cordis.CodeOf(err); {
	case err == nil:
		return store.Accepted
	case code == "" || code == cordis.CodeNotStored:
		return store.Unknown
	default:
		return store.Rejected
	}
}

// recordAdmission notes in an operation how the Harness took its call. t may be nil; see [Engine.note].
func recordAdmission(t *store.Tx, operationID string, err error) error {
	if t == nil {
		return nil
	}
	return t.EditOperation(operationID, func(operation *store.Operation) {
		switch admissionOf(err) {
		case store.Accepted:
			operation.State = store.Acknowledged
		case store.Rejected:
			operation.State, operation.Error = store.Refused, err.Error()
		default:
			operation.State, operation.Error = store.InDoubt, err.Error()
		}
	})
}

// codeNeverSent marks the error of a run whose prompt the Harness never got.
const codeNeverSent fault.Code = "PROMPT_LOST"

var errCutOff = errors.New("the Harness or its sidecar stopped first")

func neverSent(cause error) *fault.Error {
	return fault.New(codeNeverSent, "the prompt never reached the Harness (%v); send it again", cause)
}
