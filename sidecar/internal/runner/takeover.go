package runner

import (
	"cmp"
	"context"
	"time"

	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/store"
)

// pollEach is how often we look for what another process has written. SQLite has no way to tell us.
const pollEach = 200 * time.Millisecond

// HeldElsewhere reports whether another process drives the run, and this runner only shows it.
func (r *Runner) HeldElsewhere() bool { return r.pool.Store.HeldElsewhere(r.Record().Holder) }

// takeOver shows a run for as long as another process drives it, and reports whether it has then
// become ours to finish.
func (r *Runner) takeOver() bool {
	p, ctx := r.pool, r.pool.Group.Context()
	for alive := true; alive; alive = p.Group.Sleep(pollEach) {
		record, err := p.Store.Run(ctx, r.id)
		if fault.Is(err, fault.NotFound) {
			record = *r.Record()
			record.State, record.Outcome = run.Done, run.Failure(run.NeverDelivered(), clock.NowMs())
		} else if err != nil {
			continue
		}
		if r.publish(&record); record.Outcome != nil {
			return false
		}
		if !p.Store.HeldElsewhere(record.Holder) && r.hold(ctx, record) {
			r.acknowledged = true
			r.readMailbox(ctx)
			return true
		}
	}
	return false
}

// hold reports whether this process was the first to claim a run. If the store takes no writes, so
// that no other can claim it either, it is.
func (r *Runner) hold(ctx context.Context, seen run.Record) (ours bool) {
	ours = true
	err := r.pool.Store.Write(ctx, func(t *store.Tx) error {
		record, err := t.Run(r.id)
		if ours = err != nil || record.Holder == seen.Holder && record.Outcome == nil; err != nil || !ours {
			return err
		}
		if record.Holder, err = t.Hold(); err != nil {
			return err
		}
		seen = record
		return t.PutRun(&record)
	})
	if ours {
		r.saved, r.unsaved = seen, err != nil
		r.publish(&seen)
	}
	return ours
}

// readMailbox takes in the cancels and steers that were stored for the run and have not reached it:
// those of other processes, and those that came just before the last one died.
func (r *Runner) readMailbox(ctx context.Context) {
	record := r.Record()
	operations, _ := r.pool.Store.OperationsOf(ctx, r.id) // What cannot be read now is read at the next poll or start.
	for i := range operations {
		switch operation := &operations[i]; {
		case operation.Kind == store.Cancel && !record.CancelRequested:
			r.Submit(run.Cancel{})
		case operation.State == store.Prepared && operation.ID != record.OperationID && record.Step(operation.RequestID) == nil &&
			operation.Holder != record.Holder:
			r.Submit(*cmp.Or(operation.Steer, &run.Steer{RequestID: operation.RequestID}))
		}
	}
}
