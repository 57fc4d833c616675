package reporting

import (
	"context"
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/runner"
)

// WaitSession waits for the caller's newest unfinished run in a session or, failing that, for
// the work that is under way there. If there is neither, it reports the last turn as Idle.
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
	var last int
	var open bool
	session.View(func(state mirror.State) {
		if turn := state.LastTurn(); turn != nil {
			last, open = turn.Number, turn.End == nil
		}
	})
	of, err := r.runToWaitFor(ctx, caller, session.Session)
	if err != nil {
		return Report{}, err
	}
	if of != nil {
		return r.waitOnRun(ctx, caller, of, session.Owner, wait)
	}
	first := last + 1
	if open {
		first = last
	}
	report, err := r.await(ctx, caller, session.Session, wait, r.watchTurns(session.Session, first))
	switch {
	case err != nil || !report.Idle:
	case open:
		report.Idle = false
		report.end(run.Failure(fault.New(run.CodeInterrupted, "the Harness stopped before it had stored this turn"), clock.NowMs()))
	default:
		report, err = r.reportIdle(ctx, caller, session.Session, last)
	}
	r.completeDigest(ctx, session.Session, &report, wait)
	report.Owner = session.Owner
	r.addFolder(&report, session.Header().Cwd, report.Worktree)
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

// turnsFrom observes a turn, by a number that outlasts a rebuilt log, and those that follow it unprompted.
func turnsFrom(session *mirror.Session, first int) (obs *run.Observation) {
	session.View(func(state mirror.State) {
		obs = &run.Observation{HeardAt: state.HeardAt, SilentMs: state.Silent.Milliseconds(), LastSeq: state.NextSeq - 1}
		for _, turn := range state.Turns {
			if turn.Number > first && turn.Prompted {
				obs.Foreign = new(*turn)
				break
			}
			if turn.Number >= first {
				obs.Turns = append(obs.Turns, *turn)
			}
		}
	})
	return obs
}

// watchTurns follows work that belongs to no run, such as the rounds of /goal. It is Idle if no turn came.
func (r *Reporter) watchTurns(session *mirror.Session, first int) watched {
	return func(ctx context.Context) (Report, <-chan struct{}, error) {
		report, obs, busy := Report{SessionID: session.ID}, turnsFrom(session, first), false
		if !obs.TurnOpen() && obs.Foreign == nil {
			// A Harness that does not answer leaves the log to tell.
			work, err := r.Host.Work(ctx, session.ID)
			if busy = run.Busy(&work); err == nil && !busy && work.NextSeq > obs.LastSeq+1 {
				_, _ = session.Refresh(ctx)
				obs = turnsFrom(session, first)
			}
		}
		switch {
		case busy || obs.TurnOpen():
			r.addProgress(&report, run.Working, obs)
		case len(obs.Turns) == 0:
			report.Idle = true
		default:
			ended, err := r.reportEndedTurns(ctx, session, obs.Turns)
			return ended, nil, err
		}
		return report, nil, nil
	}
}

// reportEndedTurns prefers what their run recorded, which has what the log lacks.
func (r *Reporter) reportEndedTurns(ctx context.Context, session *mirror.Session, turns []fold.Turn) (Report, error) {
	last := &turns[len(turns)-1]
	recent, err := r.Store.RunsEndingAt(ctx, session.ID, last.Number)
	if err != nil {
		return Report{}, err
	}
	for i := range recent {
		record := r.Runners.Of(&recent[i]).Record()
		if record.Outcome != nil && record.Outcome.Turn == last.Number && len(runner.Observe(session, record.Steps).Turns) > 0 {
			return r.reportRun(nil, record), nil
		}
	}
	outcome := run.OutcomeOfTurns(turns, false)
	outcome.Digest, err = r.Evidence.Digest(ctx, session.ID, session.Header().Cwd, turns, last.EndedAt)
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

// reportIdle gives an idle session's last turn, what it still has open, and prompts that never ran.
func (r *Reporter) reportIdle(ctx context.Context, caller access.Caller, session *mirror.Session, last int) (report Report, err error) {
	if turns := turnsFrom(session, last).Turns; len(turns) > 0 && turns[0].Number == last && turns[0].End != nil {
		if report, err = r.reportEndedTurns(ctx, session, turns[:1]); err != nil {
			return report, err
		}
	}
	unrun, err := r.unrunSince(ctx, session.ID, report.Outcome)
	switch {
	case err != nil:
		return report, err
	case unrun == nil:
	case unrun.Outcome.Parked && report.Outcome != nil && report.Outcome.Verdict != run.Completed:
		report.Withdrawn = unrun
	default:
		// The last turn would pass an older answer off as this run's.
		report = r.reportRun(nil, unrun)
	}
	report.SessionID, report.Idle = session.ID, true
	session.View(func(state mirror.State) {
		if !state.Running {
			report.Parked = state.WaitingPrompts()
		}
	})
	report.Pending, err = r.Approvals.PendingIn(ctx, caller, session)
	return report, err
}

// unrunSince returns the session's last run to end, if no turn took it and it ended after lastTurn.
func (r *Reporter) unrunSince(ctx context.Context, sessionID string, lastTurn *run.Outcome) (*run.Record, error) {
	last, found, err := r.Store.LastEnded(ctx, sessionID)
	if !found || last.Outcome.Turn != 0 || last.Refusal() != nil || lastTurn != nil && last.Outcome.FinishedAt < lastTurn.FinishedAt {
		return nil, err
	}
	return &last, nil
}
