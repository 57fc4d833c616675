package admission

import (
	"context"
	"time"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/runner"
	"dsh-mcp/sidecar/internal/store"
)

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
