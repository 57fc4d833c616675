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
	steer.RequestID, operation.Steer = operation.RequestID, &steer
	if err := a.Store.Write(ctx, func(t *store.Tx) error { return t.AddOperation(operation) }); err != nil {
		a.Group.WarnIf(a.Store.ErasePrompt(operation.RequestID), "erasing a prompt")
		return err
	}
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
	// The plan may have read the session's permission before the joined run set its own.
	otherSandbox := joined != nil && joined.Sandbox != "" && joined.Sandbox != p.record.Sandbox
	if wanted := p.record.PermissionPreset; wanted != "" && (wanted != p.present || otherSandbox) {
		differs = "permissionPreset"
	}
	if differs != "" {
		return fault.New(fault.WrongState, "a steer joins the running turn, whose %s it cannot change; leave that out, or use mode queue", differs)
	}
	return a.Runners.MayDrive(ctx, p.Caller, p.record.SessionID)
}
