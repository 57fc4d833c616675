package reporting

import (
	"context"
	"slices"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/runner"
)

// WaitSession waits for the caller's newest unfinished run in a session or, failing that, for
// the turn that is running there. If there is neither, it reports the last turn as Idle.
func (r *Reporter) WaitSession(ctx context.Context, caller access.Caller, sessionID string, wait Wait) (Report, error) {
	session, err := r.Auth.OpenAuthorized(ctx, caller, sessionID, false)
	if fault.Is(err, cordis.CodeSessionNotFound) {
		return Report{SessionID: sessionID, Idle: true, Unknown: true}, nil
	}
	if err != nil {
		return Report{}, err
	}
	defer session.Close()
	// The turn is noted first: a run that ends between the two looks is then still seen as that turn.
	var turn *fold.Turn
	var open bool
	session.View(func(state mirror.State) {
		turn = state.LastTurn()
		open = state.OpenTurn() != nil
	})
	of, err := r.runToWaitFor(ctx, caller, session.Session)
	if err != nil {
		return Report{}, err
	}
	if of != nil {
		return r.waitOnRun(ctx, caller, of, session.Owner, wait)
	}
	report := Report{SessionID: sessionID}
	if turn != nil {
		report, err = r.await(ctx, caller, session.Session, wait, r.watchTurn(session.Session, turn))
		r.completeDigest(ctx, session.Session, &report, wait)
	}
	report.Owner = session.Owner
	r.addFolder(&report, session.Header().Cwd, report.Worktree)
	if report.Idle = !open; report.Idle && err == nil {
		err = r.describeIdle(ctx, caller, session.Session, &report)
	}
	return report, err
}

func (r *Reporter) runToWaitFor(ctx context.Context, caller access.Caller, session *mirror.Session) (*runner.Runner, error) {
	runners, err := r.Runners.Unfinished(ctx, session.ID)
	for _, of := range slices.Backward(runners) {
		if of.Record().CallerID == caller.ID {
			return of, nil
		}
	}
	for _, of := range runners {
		// Another caller's run stands for the session only if no turn of somebody else's comes first.
		if obs := runner.Observe(session, of.Record().Steps); len(obs.Turns) > 0 || obs.LastTurn == nil || obs.LastTurn.End != nil {
			return of, nil
		}
	}
	return nil, err
}

// watchTurn follows one turn of a session by its number, which outlasts a rebuilt log.
func (r *Reporter) watchTurn(session *mirror.Session, turn *fold.Turn) watched {
	number := turn.Number
	return func(ctx context.Context) (Report, <-chan struct{}, error) {
		report := Report{SessionID: session.ID}
		var obs run.Observation
		session.View(func(state mirror.State) {
			obs = run.Observation{HeardAt: state.HeardAt, LastSeq: state.NextSeq - 1}
			for _, turn := range slices.Backward(state.Turns) {
				if turn.Number == number {
					obs.Turns = []fold.Turn{*turn}
					break
				}
			}
		})
		switch {
		case len(obs.Turns) == 0:
			report.end(run.Failure(fault.New(run.CodeInterrupted, "the Harness stopped before it had stored this turn"), time.Now().UnixMilli()))
		case obs.TurnOpen():
			r.addProgress(&report, run.Working, &obs)
		default:
			ended, err := r.reportEndedTurn(ctx, session, obs.Turns)
			return ended, nil, err
		}
		return report, nil, nil
	}
}

// reportEndedTurn prefers what the turn's run recorded, which has what the log lacks.
func (r *Reporter) reportEndedTurn(ctx context.Context, session *mirror.Session, turns []fold.Turn) (Report, error) {
	const lookBack = 4
	recent, err := r.Store.RunsIn(ctx, session.ID, lookBack)
	if err != nil {
		return Report{}, err
	}
	for i := range recent {
		record := r.Runners.Of(&recent[i]).Record()
		if record.Outcome != nil && record.Outcome.Turn == turns[0].Number && len(runner.Observe(session, record.Steps).Turns) > 0 {
			return r.reportRun(nil, record), nil
		}
	}
	outcome := run.OutcomeOfTurns(turns, false)
	outcome.Digest, err = r.Evidence.Digest(ctx, session.ID, session.Header().Cwd, turns, turns[0].EndedAt)
	report := Report{SessionID: session.ID}
	report.end(outcome)
	return report, err
}

// waitNewest waits for a session's newest run, or for its turn if it has had none.
func (r *Reporter) waitNewest(ctx context.Context, caller access.Caller, sessionID string, wait Wait) (Report, error) {
	newest, err := r.Store.RunsIn(ctx, sessionID, 1)
	if err != nil {
		return Report{}, err
	}
	if len(newest) == 0 {
		return r.WaitSession(ctx, caller, sessionID, wait)
	}
	return r.WaitRun(ctx, caller, newest[0].ID, wait)
}

// describeIdle adds what an idle session still has open, and prompts that never ran.
func (r *Reporter) describeIdle(ctx context.Context, caller access.Caller, session *mirror.Session, report *Report) (err error) {
	session.View(func(state mirror.State) {
		if !state.Running {
			report.Parked = state.WaitingPrompts()
		}
	})
	if report.Pending, err = r.Approvals.PendingIn(ctx, caller, session); err != nil {
		return err
	}
	newest, err := r.Store.RunsIn(ctx, session.ID, 1)
	if len(newest) > 0 && newest[0].Outcome != nil && newest[0].Outcome.Parked &&
		(report.Outcome == nil || newest[0].Outcome.FinishedAt >= report.Outcome.FinishedAt) {
		report.Withdrawn = &newest[0]
	}
	return err
}
