package runner

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/store"
)

const (
	// stopWithin is how long a caller waits for a session's work to stop. Runs go on stopping after it.
	stopWithin = 15 * time.Second
	stopAgain  = time.Second
)

// Cancel asks for the run to stop. The request is stored, so it is carried out even if that takes
// a restart or another process; a store that takes no writes does not keep it from this one.
func (r *Runner) Cancel(ctx context.Context, operation *store.Operation, cancel run.Cancel) {
	operation.State = store.Acknowledged
	if err := r.pool.Store.Write(ctx, func(t *store.Tx) error { return t.AddOperation(operation) }); err != nil {
		r.pool.Group.Logger.Info("a cancel is in memory only", "run", r.id, "error", err)
	}
	r.Submit(cancel)
}

// CancelUnasked is [Runner.Cancel] where no call names this run.
func (r *Runner) CancelUnasked(ctx context.Context, cancel run.Cancel) {
	r.Cancel(ctx, &store.Operation{ID: uuid.NewString(), Kind: store.Cancel, RunID: r.id}, cancel)
}

// cancelStrayAttempt is for a run that an earlier process admitted. If that died before the first
// of its attempts had started, the caller has been told nothing, and sends the call again.
func (r *Runner) cancelStrayAttempt(ctx context.Context) {
	record := r.Record()
	if record.Attempt == nil || !record.AwaitsSlot || record.Attempt.RunIDs[0] == r.id {
		return
	}
	first, err := r.pool.Store.Run(ctx, record.Attempt.RunIDs[0])
	if fault.Is(err, fault.NotFound) || err == nil && first.SessionID == "" {
		r.CancelUnasked(ctx, run.Cancel{})
	}
}

func (r *Runner) cancelOtherAttempts(attempt *run.Attempt) {
	ctx := r.pool.Group.Context()
	for _, id := range attempt.RunIDs {
		if other, err := r.pool.Get(ctx, id); err == nil && other != r && other.Record().Outcome == nil {
			other.CancelUnasked(ctx, run.Cancel{})
		}
	}
}

// StopSession cancels a session's runs, stops whatever else it and its subagents are doing, and
// waits for that. Jobs that were kept die too if all is set, or if they are all that there is.
func (p *Pool) StopSession(ctx context.Context, session *mirror.Session, all bool) error {
	waitCtx, cancel := p.Group.WaitContext(ctx, time.Now().Add(stopWithin))
	defer cancel()
	runners, err := p.Unfinished(ctx, session.ID)
	if err != nil {
		return err
	}
	lastTurn := 0
	session.View(func(state mirror.State) {
		if last := state.LastTurn(); last != nil {
			lastTurn = last.Number
		}
	})
	// The newest goes first, so that none begins because the one ahead of it has gone.
	for _, r := range slices.Backward(runners) {
		r.CancelUnasked(ctx, run.Cancel{WholeSession: true})
	}
	for _, r := range runners {
		record, err := r.Await(waitCtx, nil)
		if err != nil {
			return errStillStopping(session.ID)
		}
		lastTurn = max(lastTurn, record.Outcome.Turn)
	}
	work, err := p.Host.Work(ctx, session.ID)
	if err != nil {
		return err
	}
	stop := cordis.Stop{SessionID: session.ID, LastTurn: lastTurn, Detached: all || len(runners) == 0 && !run.Busy(&work)}
	if err = p.stopSessionTree(waitCtx, session, stop); err != nil && waitCtx.Err() != nil {
		return errStillStopping(session.ID)
	}
	return err
}

func errStillStopping(sessionID string) error {
	return fault.New(fault.InProgress, "session %q was told to stop and has not stopped yet; repeat the call, or wait for it", sessionID)
}

// stopSessionTree repeats a stop until nothing is left: what was stopped may still start a turn.
func (p *Pool) stopSessionTree(ctx context.Context, session *mirror.Session, stop cordis.Stop) error {
	var sentAt time.Time
	for sentTurn := -1; ; {
		logged, err := session.Next(ctx)
		if err != nil {
			return err
		}
		work, err := p.Host.Work(ctx, session.ID)
		if err == nil {
			_, err = session.Refresh(ctx)
		}
		if err != nil {
			return err
		}
		prompted := false
		session.View(func(state mirror.State) {
			for _, turn := range state.Turns {
				if turn.Number > stop.LastTurn {
					stop.LastTurn, prompted = turn.Number, prompted || turn.Prompted
				}
			}
		})
		jobs := slices.ContainsFunc(work.Jobs, func(job cordis.Job) bool { return job.EndedAt == 0 && (stop.Detached || !job.Detached) })
		// A later prompt is somebody's new wish, not the work that was to be stopped.
		if prompted || sentTurn >= 0 && !jobs && !run.Busy(&work) {
			return nil
		}
		if stop.LastTurn != sentTurn || time.Since(sentAt) >= stopAgain {
			if err := p.Host.Stop(ctx, stop); err != nil {
				return err
			}
			sentTurn, sentAt = stop.LastTurn, time.Now()
			continue
		}
		select {
		case <-logged:
		case <-time.After(stopAgain):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// AtWork reports whether a session has an unfinished run, or a turn, subagent, job or goal open.
func (p *Pool) AtWork(ctx context.Context, sessionID string) (bool, error) {
	if runners, err := p.Unfinished(ctx, sessionID); err != nil || len(runners) > 0 {
		return len(runners) > 0, err
	}
	work, err := p.Host.Work(ctx, sessionID)
	return run.Busy(&work) || slices.ContainsFunc(work.Jobs, func(job cordis.Job) bool { return job.EndedAt == 0 }), err
}
