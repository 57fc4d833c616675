package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/store"
)

// Wait says how to wait. Nothing that ends a wait stops the work.
type Wait struct {
	// Until is when the wait ends with a report of work under way. Zero does not wait at all.
	Until time.Time
	// AlwaysYield ends the wait at any open request. Otherwise one that only a person can answer
	// ends each caller's first wait, and no later one.
	AlwaysYield bool
	// Progress, if set, hears what the agent is doing whenever that changes.
	Progress func(activity string)

	// cut, if set, ends the wait early.
	cut <-chan struct{}
}

// watched is work that can be waited on. It reports how it stands, and may return a channel that
// closes when it changes without an event in its session.
type watched func(context.Context) (Report, <-chan struct{}, error)

// await returns when the work ends, needs input, or the wait is over.
func (e *Engine) await(ctx context.Context, caller access.Caller, session *mirror.Session, wait Wait, work watched) (Report, error) {
	timeout := time.NewTimer(time.Until(wait.Until))
	defer timeout.Stop()
	activity := ""
	for over := wait.Until.IsZero(); ; {
		logged, err := session.Next(ctx)
		if err != nil {
			// The Harness is away; what is known still stands, and the follower will catch up.
			logged = nil
		}
		report, edited, err := work(ctx)
		if err != nil || !report.Active() {
			return report, err
		}
		if report.Pending, err = e.pendingIn(ctx, caller, session); err != nil {
			return report, err
		}
		if !wait.Until.IsZero() {
			report.NeedsInput = yields(caller, report.Pending, wait.AlwaysYield)
		}
		if over || report.NeedsInput {
			return report, nil
		}
		if wait.Progress != nil && report.Activity != activity {
			activity = report.Activity
			wait.Progress(activity)
		}
		select {
		case <-logged:
		case <-edited:
		case <-timeout.C:
			over = true
		case <-wait.cut:
			over = true
		case <-e.draining.Done():
			over = true
		case <-ctx.Done():
			return report, ctx.Err()
		}
	}
}

func yields(caller access.Caller, pending []Pending, always bool) (yield bool) {
	for i := range pending {
		if open := &pending[i]; open.request != nil {
			open.News = open.request.Tell(caller.ID)
			yield = yield || open.News || open.Answerable || always
		}
	}
	return yield
}

// WaitRun waits for one run.
func (e *Engine) WaitRun(ctx context.Context, caller access.Caller, runID string, wait Wait) (Report, error) {
	f, owner, err := e.runFor(ctx, caller, runID)
	if err != nil {
		return Report{}, err
	}
	return e.waitOnRun(ctx, caller, f, owner, wait)
}

func (e *Engine) waitOnRun(ctx context.Context, caller access.Caller, f *follower, owner *store.Owner, wait Wait) (report Report, err error) {
	defer func() { report.Owner = owner }()
	run, _ := f.current()
	if run.Outcome == nil {
		var session *mirror.Session
		if session, err = e.sessions.Open(ctx, run.SessionID); err == nil {
			defer session.Close()
			return e.await(ctx, caller, session, wait, func(context.Context) (Report, <-chan struct{}, error) {
				run, edited := f.current()
				return e.reportRun(session, &run), edited, nil
			})
		}
		// Without its log, the run's own record is all there is to tell, and its follower will end it.
		patience, cancel := e.patience(ctx, latest(wait.Until, time.Now()))
		defer cancel()
		for patience.Err() == nil {
			var edited <-chan struct{}
			if run, edited = f.current(); run.Outcome != nil {
				break
			}
			select {
			case <-edited:
			case <-wait.cut:
				cancel()
			case <-patience.Done():
			}
		}
	}
	return e.reportRun(nil, &run), ctx.Err()
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// WaitSession waits for the caller's newest unfinished run in a session or, failing that, for
// the turn that is running there. If there is neither, it reports the last turn as Idle.
func (e *Engine) WaitSession(ctx context.Context, caller access.Caller, sessionID string, wait Wait) (Report, error) {
	session, err := e.enter(ctx, caller, sessionID, false)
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
		open = isOpen(turn)
	})
	f, err := e.runToWaitFor(ctx, caller, session.Session)
	if err != nil {
		return Report{}, err
	}
	if f != nil {
		return e.waitOnRun(ctx, caller, f, session.owner, wait)
	}
	report := Report{SessionID: sessionID}
	if turn != nil {
		report, err = e.await(ctx, caller, session.Session, wait, e.watchTurn(session.Session, turn))
	}
	report.Owner = session.owner
	if report.Idle = !open; report.Idle && err == nil {
		err = e.describeIdle(ctx, caller, session.Session, &report)
	}
	return report, err
}

func (e *Engine) runToWaitFor(ctx context.Context, caller access.Caller, session *mirror.Session) (*follower, error) {
	runs, err := e.store.UnsettledIn(ctx, session.ID)
	runs = slices.DeleteFunc(runs, func(run store.Run) bool { return run.Outcome != nil })
	for i := range slices.Backward(runs) {
		if runs[i].CallerID == caller.ID {
			return e.follow(&runs[i]), nil
		}
	}
	for i := range runs {
		// Another caller's run stands for the session only if no turn of somebody else's comes first.
		if seen := look(session, runs[i].Prompts); len(seen.turns) > 0 || !seen.turnOpen {
			return e.follow(&runs[i]), nil
		}
	}
	return nil, err
}

// watchTurn follows one turn of a session by its number, which outlasts a rebuilt log.
func (e *Engine) watchTurn(session *mirror.Session, turn *fold.Turn) watched {
	number := turn.Number
	return func(ctx context.Context) (Report, <-chan struct{}, error) {
		report := Report{SessionID: session.ID}
		var seen sight
		session.View(func(state mirror.State) {
			seen = sight{heardAt: state.HeardAt, lastSeq: state.NextSeq - 1}
			for _, turn := range slices.Backward(state.Turns) {
				if turn.Number == number {
					seen.turns = []fold.Turn{*turn}
					break
				}
			}
		})
		switch last := lastOf(seen.turns); {
		case last == nil:
			report.end(failure(fault.New(codeInterrupted, "the Harness stopped before it had stored this turn")))
		case isOpen(last):
			e.reportProgress(&report, &seen)
		default:
			return e.reportEndedTurn(ctx, session, seen.turns)
		}
		return report, nil, nil
	}
}

// reportEndedTurn prefers what the turn's run recorded, which has what the log lacks.
func (e *Engine) reportEndedTurn(ctx context.Context, session *mirror.Session, turns []fold.Turn) (Report, <-chan struct{}, error) {
	const lookBack = 4
	recent, err := e.store.RunsIn(ctx, session.ID, lookBack)
	if err != nil {
		return Report{}, nil, err
	}
	for i := range recent {
		run := &recent[i]
		if seen := look(session, run.Prompts); run.Outcome != nil &&
			slices.ContainsFunc(seen.scope(run), func(turn fold.Turn) bool { return turn.Number == turns[0].Number }) &&
			(run.Outcome.Turn == turns[0].Number || run.StoppedBy != "") {
			return e.reportRun(nil, run), nil, nil
		}
	}
	outcome := outcomeOfTurns(turns, false)
	outcome.Digest, err = e.digestOf(ctx, session.ID, session.Header().Cwd, turns, turns[0].EndedAt)
	report := Report{SessionID: session.ID}
	report.end(outcome)
	return report, nil, err
}

// describeIdle adds what an idle session still has open, and prompts that never ran.
func (e *Engine) describeIdle(ctx context.Context, caller access.Caller, session *mirror.Session, report *Report) (err error) {
	session.View(func(state mirror.State) {
		if !state.Running {
			report.Parked = state.WaitingPrompts()
		}
	})
	if report.Pending, err = e.pendingIn(ctx, caller, session); err != nil {
		return err
	}
	newest, err := e.store.RunsIn(ctx, session.ID, 1)
	if len(newest) > 0 && newest[0].Outcome != nil && newest[0].Outcome.Parked &&
		(report.Outcome == nil || newest[0].Outcome.LastSeq >= report.LastSeq) {
		report.Withdrawn = &newest[0]
	}
	return err
}

// WaitAny waits until one of the sessions, or with all every one, has ended its work. Any that
// needs input ends the wait too, since it would otherwise hold up the rest unseen.
func (e *Engine) WaitAny(ctx context.Context, caller access.Caller, sessionIDs []string, all bool, wait Wait) ([]Report, error) {
	cut := make(chan struct{})
	endAll := sync.OnceFunc(func() { close(cut) })
	wait.cut = cut
	reports, failures := make([]Report, len(sessionIDs)), make([]error, len(sessionIDs))
	var waits sync.WaitGroup
	for i, id := range sessionIDs {
		waits.Go(func() {
			own := wait
			if wait.Progress != nil {
				own.Progress = func(activity string) { wait.Progress(id + ": " + activity) }
			}
			reports[i], failures[i] = e.WaitSession(ctx, caller, id, own)
			if !all || failures[i] != nil || reports[i].NeedsInput {
				endAll()
			}
		})
	}
	waits.Wait()
	for _, err := range failures {
		if err != nil {
			return nil, err
		}
	}
	return reports, nil
}
