package engine

import (
	"context"
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/store"
)

// The limits that [store.Run.StoppedBy] names.
const (
	limitTime   = "maxTurnMs"
	limitTokens = "maxTokens"
)

// enforce stops a run that is over its budget or was asked to stop, and returns when its time
// will run out.
func (s *supervisor) enforce(ctx context.Context, run *store.Run, seen *sight) (wakeAt int64, err error) {
	if run.CancelRequested || run.StoppedBy != "" {
		return 0, s.stop(ctx, &s.halt, run, seen)
	}
	limit, wakeAt, err := s.overBudget(ctx, run, seen)
	if limit != "" {
		s.noteStoppedBy(ctx, run, limit)
	}
	return wakeAt, err
}

// overBudget returns the limit that a run has passed, if any, and when its time runs out.
func (s *supervisor) overBudget(ctx context.Context, run *store.Run, seen *sight) (limit string, timeUpAt int64, err error) {
	turns := seen.scope(run)
	if len(turns) == 0 {
		return "", 0, nil
	}
	if run.Budget.MaxTurnMs > 0 {
		// A steer is charged from when it came, not from the start of the turn that it joined.
		if timeUpAt = max(turns[0].StartedAt, run.StartedAt) + run.Budget.MaxTurnMs; timeUpAt <= nowMs() {
			return limitTime, timeUpAt, nil
		}
	}
	if run.Budget.MaxTokens > 0 {
		var subagents []fold.Turn
		subagents, err = s.subagentTurns(ctx, run.SessionID, turns, nowMs())
		if spent := fold.DigestOf(turns, subagents, 0); spent.Tokens() > run.Budget.MaxTokens {
			limit = limitTokens
		}
	}
	return limit, timeUpAt, err
}

func (s *supervisor) noteStoppedBy(ctx context.Context, run *store.Run, limit string) {
	run.StoppedBy = limit
	s.note(ctx, s.follower, func(_ *store.Tx, stored *store.Run) error {
		stored.StoppedBy = limit
		return nil
	})
}

// awaitReport holds back the end of a run that [spansSubagents] while a subagent's report may be
// on its way. It reports whether to look at the run again.
func (s *supervisor) awaitReport(ctx context.Context, run *store.Run, seen *sight) (again bool, err error) {
	if !spansSubagents(run) || len(seen.turns) == 0 || seen.superseded {
		return false, nil
	}
	logged, err := s.session.Next(ctx)
	if err != nil {
		return false, err
	}
	due := s.session.ReportDue()
	// The report may have come since the run was looked at.
	if now := look(s.session, run.Prompts); now.lastSeq != seen.lastSeq || due == 0 {
		return now.lastSeq != seen.lastSeq, nil
	}
	select {
	case <-logged:
	case <-alarm(due):
	case <-ctx.Done():
	}
	return true, ctx.Err()
}

// pardon clears StoppedBy where the work had ended by itself before the stop came, as it does when
// its last reply is the one that passes a limit. Otherwise chance would decide the verdict.
func (s *supervisor) pardon(ctx context.Context, run *store.Run, seen *sight) error {
	if run.StoppedBy == "" || len(seen.turns) == 0 {
		return nil
	}
	turns := seen.scope(run)
	subagents, err := s.subagentTurns(ctx, run.SessionID, turns, nowMs())
	if err == nil && !slices.ContainsFunc(slices.Concat(turns, subagents), func(turn fold.Turn) bool {
		return turn.End == nil || turn.End.Reason != cordis.EndCompleted
	}) {
		s.noteStoppedBy(ctx, run, "")
	}
	return err
}

// halter remembers the last turn that was told to stop. Where the host cannot tell turns apart,
// a second cancel could hit a later one.
type halter struct{ turn int }

// stop withdraws the run's waiting prompts and cancels its work. It is repeated at every change
// until the run has ended, since a stopped subagent reports back and so starts another turn.
func (e *Engine) stop(ctx context.Context, halt *halter, run *store.Run, seen *sight) error {
	for _, prompt := range seen.waiting {
		if err := e.host.Withdraw(ctx, run.SessionID, prompt.MessageID); err != nil {
			return err
		}
	}
	last := lastOf(seen.scope(run))
	if last == nil || seen.superseded {
		return nil
	}
	turn := 0
	if isOpen(last) {
		turn = last.Number
	}
	return e.cancelTurn(ctx, halt, run.SessionID, turn)
}

// cancelTurn cancels a session's subagents and, unless its number is 0, its open turn.
func (e *Engine) cancelTurn(ctx context.Context, halt *halter, sessionID string, turn int) error {
	if turn != 0 && turn != halt.turn {
		if err := e.host.Cancel(ctx, sessionID, turn); err != nil {
			return err
		}
		halt.turn = turn
	}
	for _, id := range e.sessions.RunningSubagents(sessionID) {
		if err := e.host.Cancel(ctx, id, cordis.AnyTurn); unlessRefused(err) != nil {
			return err
		}
	}
	return nil
}
