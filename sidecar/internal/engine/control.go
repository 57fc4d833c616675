package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/store"
)

// Steered is a steer that the Harness has on disk.
type Steered struct {
	Operation store.Operation
	// Replayed means that an earlier call with the same key sent it.
	Replayed bool
}

// Steer adds a prompt to a run that is under way. Should the turn end just before it arrives,
// it gets a turn of its own, which still belongs to the run.
func (e *Engine) Steer(ctx context.Context, caller access.Caller, runID string, key Key, content []cordis.Part) (Steered, error) {
	patience, cancel := e.patience(ctx, time.Now().Add(e.config.Relay.RPCTimeout))
	defer cancel()
	unlock, err := e.lockKey(patience, key)
	if err != nil {
		return Steered{}, err
	}
	defer unlock()
	f, _, err := e.runFor(ctx, caller, runID)
	if err != nil {
		return Steered{}, err
	}
	operation, found, err := e.earlier(ctx, key, store.Steer)
	if err == nil && found {
		operation, err = e.settleSteer(patience, f, &operation)
	}
	if err == nil && (!found || operation.Void) {
		found = false
		if err = e.checkContent(ctx, content); err == nil {
			operation, err = e.sendSteer(f, key, content)
		}
		if errors.Is(err, errKeyTaken) {
			operation, found, err = e.earlier(ctx, key, store.Steer)
		}
		if err == nil {
			operation, err = e.settleSteer(patience, f, &operation)
		}
	}
	if err == nil && operation.State == store.Refused {
		refusal := fault.New(fault.WrongState, "the steer was not taken: %s", operation.Error)
		refusal.RunID, refusal.OperationID = runID, operation.ID
		err = refusal
	}
	return Steered{Operation: operation, Replayed: found}, err
}

func (e *Engine) sendSteer(f *follower, key Key, content []cordis.Part) (store.Operation, error) {
	ctx := e.life
	// The follower cannot end the run, or give up on this prompt, while it is being sent.
	f.acting.Lock()
	defer f.acting.Unlock()
	operation := store.Operation{ID: uuid.NewString(), Kind: store.Steer, RunID: f.id, State: store.Submitted, RequestID: uuid.NewString()}
	var sessionID string
	if err := e.edit(ctx, f, e.store.WriteDurably, func(t *store.Tx, run *store.Run) error {
		if f.closing || run.Outcome != nil || run.Admission != store.Accepted || run.CancelRequested {
			refusal := fault.New(fault.WrongState, "run %s is not running, so it cannot be steered; reply to it instead", run.ID)
			refusal.RunID = run.ID
			return refusal
		}
		sessionID, run.Prompts = run.SessionID, append(run.Prompts, newSent(operation.RequestID))
		return addOperation(t, key, &operation)
	}); err != nil {
		return operation, err
	}
	err := e.host.Prompt(ctx, cordis.Prompt{SessionID: sessionID, RequestID: operation.RequestID, Steer: true, Content: content})
	admission := admissionOf(err)
	e.note(ctx, f, func(t *store.Tx, run *store.Run) error {
		at := slices.IndexFunc(run.Prompts, func(sent store.Sent) bool { return sent.RequestID == operation.RequestID })
		if run.Prompts[at] = newSent(operation.RequestID); admission == store.Rejected {
			run.Prompts = slices.Delete(run.Prompts, at, at+1)
		}
		return recordAdmission(t, operation.ID, err)
	})
	switch admission {
	case store.Rejected:
		return operation, err
	case store.Accepted:
		operation.State = store.Acknowledged
	default:
	}
	return operation, nil
}

// settleSteer finds a steer in the log, which gives its message id and ends any doubt about it.
func (e *Engine) settleSteer(patience context.Context, f *follower, operation *store.Operation) (store.Operation, error) {
	if operation.State == store.Refused || operation.MessageID != "" {
		return *operation, nil
	}
	run, _ := f.current()
	session, err := e.sessions.Open(e.life, run.SessionID)
	if err != nil {
		return *operation, err
	}
	defer session.Close()
	doubtUntil := operation.UpdatedAt + sendDoubt.Milliseconds()
	for {
		askedAt := nowMs()
		logged, err := session.Next(e.life)
		if err == nil {
			_, err = session.Refresh(e.life)
		}
		if err != nil {
			return *operation, err
		}
		if seen := look(session, []store.Sent{{RequestID: operation.RequestID}}); seen.found {
			if operation.MessageID = seen.first.MessageID; !operation.Settled() {
				operation.State = store.Reconciled
			}
			e.warnIf(e.store.Write(e.life, func(t *store.Tx) error { return reconcile(t, operation.ID, operation.MessageID) }),
				"recording a steer")
			return *operation, nil
		}
		if operation.Settled() {
			return *operation, nil
		}
		if askedAt >= doubtUntil {
			makeVoid(operation)
			return *operation, e.voidOperation(e.life, operation.ID)
		}
		select {
		case <-logged:
		case <-alarm(doubtUntil):
		case <-patience.Done():
			return *operation, stillInDoubt(operation)
		}
	}
}

// CancelRun asks for a run to stop, and no other. One that has ended stays as it is.
func (e *Engine) CancelRun(ctx context.Context, caller access.Caller, runID string, key Key) error {
	unlock, err := e.lockKey(ctx, key)
	if err != nil {
		return err
	}
	defer unlock()
	f, _, err := e.runFor(ctx, caller, runID)
	if err != nil {
		return err
	}
	if _, found, err := e.earlier(ctx, key, store.Cancel); found || err != nil {
		return err
	}
	if run, _ := f.current(); run.Outcome != nil {
		return nil
	}
	// The request is stored, so the follower carries it out even if that takes a restart.
	e.note(ctx, f, func(t *store.Tx, run *store.Run) error {
		run.CancelRequested = run.CancelRequested || run.Outcome == nil
		if t == nil {
			return nil
		}
		return addOperation(t, key, &store.Operation{ID: uuid.NewString(), Kind: store.Cancel, RunID: runID, State: store.Acknowledged})
	})
	run, _ := f.current()
	if !e.store.HeldElsewhere(run.Holder) {
		return nil
	}
	// Another process's follower would not hear of it.
	session, err := e.sessions.Open(ctx, run.SessionID)
	if err != nil {
		return err
	}
	defer session.Close()
	seen := look(session, run.Prompts)
	helped := len(e.sessions.RunningSubagents(run.SessionID)) > 0
	if err := e.stop(ctx, &halter{}, &run, &seen); err != nil || !helped || len(seen.turns) == 0 || seen.superseded {
		return err
	}
	return e.quiet(ctx, session)
}

// spansSubagents reports whether a run lasts until its subagents, and the turns that their reports
// start, have stopped. That work would otherwise escape its budget, its cancel or its leased permission.
func spansSubagents(run *store.Run) bool {
	return run.Budget != store.Budget{} || run.CancelRequested || run.Lease != nil
}

// CancelSession stops whichever turn is running in a session, and its subagents.
func (e *Engine) CancelSession(ctx context.Context, caller access.Caller, sessionID string) error {
	session, err := e.enter(ctx, caller, sessionID, false)
	if err != nil {
		return err
	}
	defer session.Close()
	if len(e.sessions.RunningSubagents(sessionID)) == 0 && session.ReportDue() == 0 {
		return e.host.Cancel(ctx, sessionID, cordis.AnyTurn)
	}
	return e.quiet(ctx, session.Session)
}

// quiet stops a session and its subagents, and waits a little for them to stop: a stopped
// subagent reports back, which starts a turn that must be stopped too.
func (e *Engine) quiet(ctx context.Context, session *mirror.Session) error {
	const longest = 15 * time.Second
	giveUp := time.After(longest)
	var halt halter
	for first := true; ; first = false {
		logged, err := session.Next(ctx)
		if err != nil {
			return err
		}
		subagents, due := e.sessions.RunningSubagents(session.ID), session.ReportDue()
		if _, err := session.Refresh(ctx); err != nil {
			return err
		}
		var running, prompted bool
		turn := 0
		session.View(func(state mirror.State) {
			if running = state.Running; state.OpenTurn() != nil {
				turn, prompted = state.OpenTurn().Number, state.OpenTurn().Prompted
			}
		})
		// A later prompt is somebody's new wish, not the work that was to be stopped.
		if (!running && len(subagents) == 0 && due == 0) || (prompted && !first && turn != halt.turn) {
			return nil
		}
		if err := e.cancelTurn(ctx, &halt, session.ID, turn); err != nil {
			return err
		}
		select {
		case <-logged:
		case <-alarm(due):
		case <-giveUp:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Operation returns an operation whose run the caller may see. With settle it first asks the
// Harness's log about one that is in doubt.
func (e *Engine) Operation(ctx context.Context, caller access.Caller, id string, settle bool) (store.Operation, error) {
	operation, found, err := e.store.Operation(ctx, id)
	if err == nil && !found {
		err = fault.New(fault.NotFound, "there is no operation %q; check the id", id)
	}
	if err != nil {
		return operation, err
	}
	f, _, err := e.runFor(ctx, caller, operation.RunID)
	if fault.Is(err, fault.NotFound) {
		// An imported operation may have no run, and then only its scope says whose it is.
		return operation, e.admit(caller, "", &store.Owner{ID: access.Named(operation.Scope, "", "").ID, Name: operation.Scope}, false)
	}
	// A start in doubt is settled by its follower, unasked.
	if err != nil || !settle || operation.Kind != store.Steer {
		return operation, err
	}
	patience, cancel := e.patience(ctx, time.Now().Add(sendDoubt))
	defer cancel()
	return e.settleSteer(patience, f, &operation)
}
