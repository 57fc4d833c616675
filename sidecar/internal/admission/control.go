package admission

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/runner"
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
func (a *Admitter) Steer(ctx context.Context, caller access.Caller, runID string, key Key, content []cordis.Part) (Steered, error) {
	waitCtx, cancel := a.Group.WaitContext(ctx, time.Now().Add(a.Config.HostTimeout))
	defer cancel()
	unlock, err := a.lockKey(waitCtx, key)
	if err != nil {
		return Steered{}, err
	}
	defer unlock()
	r, _, err := a.Runners.Authorized(ctx, caller, runID)
	if err != nil {
		return Steered{}, err
	}
	operation, found, err := a.operationForKey(ctx, key, store.Steer)
	if err == nil && found {
		err = a.settle(waitCtx, r, &operation, true)
	}
	if err == nil && (!found || operation.Void) {
		found, operation = false, *key.operation(store.Steer, runID, uuid.NewString())
		if err = a.Runners.MayDrive(ctx, caller, r.Record().SessionID); err == nil {
			err = a.checkContent(ctx, content)
		}
		if err == nil {
			err = a.submitSteer(ctx, r, &operation, run.Steer{}, content)
		}
		if errors.Is(err, store.ErrKeyTaken) {
			operation, found, err = a.operationForKey(ctx, key, store.Steer)
		}
		if err == nil {
			err = a.settle(waitCtx, r, &operation, true)
		}
	}
	if err == nil && operation.State == store.Refused {
		err = steerRefusal(r.Record(), &operation)
	}
	return Steered{Operation: operation, Replayed: found}, err
}

func steerRefusal(record *run.Record, operation *store.Operation) error {
	refusal := fault.New(fault.WrongState, "the steer was not taken: %s", operation.Error)
	if step := record.Step(operation.RequestID); step == nil {
		refusal = record.NotRunning()
	} else if step.Error != nil && step.Error.Code != run.CodeNeverDelivered {
		refusal = new(*step.Error)
	}
	refusal.RunID, refusal.OperationID = record.ID, operation.ID
	return refusal
}

// submitSteer records a steer and hands it to the run's runner, in this process or another.
func (a *Admitter) submitSteer(ctx context.Context, r *runner.Runner, operation *store.Operation, steer run.Steer, content []cordis.Part) error {
	if record := r.Record(); !record.TakesSteers() {
		return record.NotRunning()
	}
	// A Harness that stops loses a steer which no turn has taken yet.
	if r.HeldElsewhere() || r.Record().Resume {
		if err := a.Store.PutPrompt(operation.RequestID, content); err != nil {
			return err
		}
	}
	if err := a.Store.Write(ctx, func(t *store.Tx) error { return t.AddOperation(operation) }); err != nil {
		a.Group.WarnIf(a.Store.ErasePrompt(operation.RequestID), "erasing a prompt")
		return err
	}
	steer.RequestID = operation.RequestID
	r.Steer(steer, content)
	return nil
}

// steerSession makes a request a step of the run that is at work in its session. It returns nil if
// there is none, or if that ends first: the request is then a run of its own.
func (a *Admitter) steerSession(ctx, waitCtx context.Context, p *plan) (*run.Record, error) {
	runners, err := a.Runners.Unfinished(ctx, p.record.SessionID)
	if err != nil || len(runners) == 0 {
		return nil, err
	}
	r := runners[0]
	// Its task may be on its way still.
	record, err := r.Await(waitCtx, func(record *run.Record) bool { return record.State != run.Sending || record.Steps[0].Settled() })
	if err != nil || !record.TakesSteers() {
		return nil, ctx.Err()
	}
	if err := a.checkJoinable(ctx, p, record); err != nil {
		return nil, err
	}
	operation := p.Key.operation(p.kind(), record.ID, p.record.RequestID())
	err = a.submitSteer(ctx, r, operation, run.Steer{Budget: p.Budget, OutputSchema: p.OutputSchema}, p.Content)
	if fault.Is(err, fault.WrongState) {
		return nil, nil
	}
	if err == nil {
		err = a.settle(waitCtx, r, operation, false)
	}
	switch {
	case err != nil || operation.Void:
		return nil, err
	case operation.State == store.Refused:
		return nil, steerRefusal(r.Record(), operation)
	default:
		return r.Record(), nil
	}
}

// checkJoinable refuses a steer that would change the work which it joins. joined is that work's run, if any.
func (a *Admitter) checkJoinable(ctx context.Context, p *plan, joined *run.Record) error {
	differs := ""
	if wanted := p.record.Model; wanted != nil && (joined == nil || joined.Model == nil || *joined.Model != *wanted) {
		differs = "model"
	}
	if joined != nil && (p.KeepJobs && !joined.KeepJobs || p.Resume && !joined.Resume || p.Verify.Line != "" || !p.Scope.IsZero()) ||
		p.Setup.Line != "" {
		differs = "keepJobs, resume, setup, verify or scope"
	}
	// Whoever started the run counts on output that fits their schema.
	if joined != nil && joined.OutputSchema != nil && p.OutputSchema != nil && store.Hash(joined.OutputSchema) != store.Hash(p.OutputSchema) {
		differs = "outputSchema"
	}
	if wanted := p.record.PermissionPreset; wanted != "" && wanted != p.present {
		differs = "permissionPreset"
	}
	if differs != "" {
		return fault.New(fault.WrongState, "a steer joins the running turn, whose %s it cannot change; leave that out, or use mode queue", differs)
	}
	return a.Runners.MayDrive(ctx, p.Caller, p.record.SessionID)
}

// settle waits until it is known whether an operation's prompt was taken, and updates the operation.
// With logged it also waits for the prompt's message id.
func (a *Admitter) settle(waitCtx context.Context, r *runner.Runner, operation *store.Operation, logged bool) error {
	settled := func(record *run.Record) bool {
		operation.Track(record)
		return operation.State == store.Refused || operation.Settled() && (!logged || operation.MessageID != "")
	}
	record, err := r.Await(waitCtx, settled)
	if settled(record); !operation.Settled() && err != nil {
		return stillInDoubt(operation)
	}
	if operation.Void {
		// The key must be free before the caller uses it again.
		return a.makeVoid(waitCtx, operation.ID)
	}
	return nil
}

// Cancel asks for a run to stop, and no other. One that has ended stays as it is.
func (a *Admitter) Cancel(ctx context.Context, caller access.Caller, runID string, key Key) error {
	unlock, err := a.lockKey(ctx, key)
	if err != nil {
		return err
	}
	defer unlock()
	r, _, err := a.Runners.Authorized(ctx, caller, runID)
	if err != nil {
		return err
	}
	if _, found, err := a.operationForKey(ctx, key, store.Cancel); found || err != nil || r.Record().Outcome != nil {
		return err
	}
	r.Cancel(ctx, key.operation(store.Cancel, runID, ""), run.Cancel{})
	// The request stands even if the runner is too busy to show it in time.
	waitCtx, cancel := a.Group.WaitContext(ctx, time.Now().Add(time.Second))
	defer cancel()
	_, _ = r.Await(waitCtx, func(record *run.Record) bool { return record.CancelRequested })
	return nil
}

// Operation returns an operation whose run the caller may see. With settle it first waits a while
// for the Harness's log to tell of a steer that is in doubt.
func (a *Admitter) Operation(ctx context.Context, caller access.Caller, id string, settle bool) (store.Operation, error) {
	const longest = 6 * time.Second
	operation, found, err := a.Store.Operation(ctx, id)
	if err == nil && !found {
		err = fault.New(fault.NotFound, "there is no operation %q; check the id", id)
	}
	if err != nil {
		return operation, err
	}
	r, _, err := a.Runners.Authorized(ctx, caller, operation.RunID)
	if fault.Is(err, fault.NotFound) {
		// An imported operation may have no run, and then only its scope says whose it is.
		return operation, a.Auth.CheckOwner(caller, "", &store.Owner{ID: access.Named(operation.Scope, "", "").ID, Name: operation.Scope}, false)
	}
	if err != nil || r.Record().Outcome != nil {
		return operation, err
	}
	if operation.Track(r.Record()); !settle || operation.Kind != store.Steer {
		return operation, nil
	}
	waitCtx, cancel := a.Group.WaitContext(ctx, time.Now().Add(longest))
	defer cancel()
	err = a.settle(waitCtx, r, &operation, true)
	return operation, err
}
