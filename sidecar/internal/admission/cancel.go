package admission

import (
	"context"
	"time"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/store"
)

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
