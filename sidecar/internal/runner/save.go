package runner

import (
	"context"
	"slices"

	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/store"
)

// saveOrDefer saves the record or, failing that, leaves it to be saved later: a full disk must not
// harm a run that is under way.
func (r *Runner) saveOrDefer(record *run.Record, durable bool) error {
	err := r.save(record, durable)
	if err != nil && !r.unsaved {
		r.pool.Group.Logger.Info("a run's state is in memory only", "run", r.id, "error", err)
	}
	r.unsaved = err != nil
	return err
}

func (r *Runner) save(record *run.Record, durable bool) error {
	write := r.pool.Store.Write
	if durable {
		write = r.pool.Store.WriteDurably
	}
	err := write(r.pool.Group.Context(), func(t *store.Tx) (err error) {
		// The owner is recorded before the prompt is sent, so that the first turn is owned from its start.
		if r.saved.SessionID == "" && record.SessionID != "" {
			owner := r.launch.Owner
			owner.SessionID, owner.Cwd, owner.AgentPreset = record.SessionID, record.Cwd, record.AgentPreset
			if _, err := t.Claim(&owner); err != nil {
				return err
			}
		}
		if record.Outcome != nil || !slices.Equal(record.Steps, r.saved.Steps) {
			if err := t.TrackOperations(record); err != nil {
				return err
			}
		}
		held := *record
		if held.Holder, err = t.Hold(); err != nil {
			return err
		}
		return t.PutRun(&held)
	})
	if err == nil {
		r.saved = *record
	}
	return err
}

// saveOutcome makes sure that the store knows of the end of a run that has ended.
func (r *Runner) saveOutcome() error {
	unlock, err := r.pool.endings.Lock(context.Background(), r.id)
	if err != nil {
		return err
	}
	defer unlock()
	if r.lastWrite != nil {
		if err = r.lastWrite(); err == nil {
			r.lastWrite = nil
		}
	}
	return err
}

func (r *Runner) deleteRow() error {
	return r.pool.Store.Write(r.pool.Group.Context(), func(t *store.Tx) error { return t.DeleteRun(r.id) })
}
