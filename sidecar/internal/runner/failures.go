package runner

import (
	"context"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/background"
	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
)

// maxRefusals in a row, which take about 5 s, show that a session is lost to its run.
const maxRefusals = 8

// failures counts the failures in a row, and how many of the last were the Harness's refusals.
type failures struct{ all, refusals int }

// add counts a failure, and returns the run's error if there is no use in trying again.
func (f *failures) add(r *Runner, cause *fault.Error, refused bool) *fault.Error {
	record := r.Record()
	row, _ := r.pool.Mirror.Row(record.SessionID)
	f.all++
	// A missing service may yet be mounted, and a session that is running can be read sooner or later.
	if f.refusals++; !refused || cause.Code == cordis.CodeUnavailable || row.Running {
		f.refusals = 0
	}
	switch {
	case cause.Code == cordis.CodeSessionNotFound && record.Delivery() != run.Accepted && !record.Steps[0].Stored:
		return run.NeverDelivered()
	case cause.Code == cordis.CodeSessionNotFound:
		return fault.New(cordis.CodeSessionNotFound, "session %s no longer exists; start a new one", record.SessionID)
	case f.refusals >= maxRefusals && cause.Code == fault.Internal:
		return cause
	case f.refusals >= maxRefusals:
		return fault.New(run.CodeSessionUnusable, "the Harness cannot read or wake this run's session: %v. "+
			"Start a new one; a prompt that was still waiting in the old one may run if it is repaired", cause)
	default:
		return nil
	}
}

// noteReadFailure returns how soon to observe again.
func (r *Runner) noteReadFailure(ctx context.Context, err error) time.Duration {
	if lost := r.readFailures.add(r, fault.Of(err), cordis.CodeOf(err) != ""); lost != nil {
		r.loseSession(ctx, lost)
	} else if r.readFailures.all == 1 {
		r.pool.Group.Logger.Info("reading a run's session failed and will be tried again", "run", r.id, "error", err)
	}
	return background.Backoff(r.readFailures.all)
}

// countFailure watches the effects that [run.Decide] asks for again until they succeed.
func (r *Runner) countFailure(ctx context.Context, input run.Input) run.Input {
	finished, ok := input.(run.Finished)
	switch {
	case !ok || finished.Kind == run.Send || finished.Aborted:
	case finished.Failure() == nil:
		r.effectFailures = failures{}
	default:
		if lost := r.effectFailures.add(r, finished.Failure(), finished.Err != nil); lost != nil {
			r.loseSession(ctx, lost)
		}
	}
	return input
}

// loseSession ends the run with what it was seen to write, change and spend.
func (r *Runner) loseSession(ctx context.Context, cause *fault.Error) {
	lost, record, group := run.SessionLost{Cause: cause}, r.Record(), r.pool.Group
	if r.session != nil && observes(record) {
		if obs := Observe(r.session, record.Steps); len(obs.Turns) > 0 {
			lost.Turns = obs.Turns
			// Gathering it may be the very thing that has kept failing.
			_ = group.Guard(func() { lost.Digest, _, _ = r.pool.Evidence.Collect(ctx, record, obs.Turns, obs.Until(clock.NowMs())) })
		}
	}
	r.Submit(lost)
}
