package engine

import (
	"cmp"
	"context"
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/answerschema"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/store"
)

// The codes of a run's error, where the Harness gives none.
const (
	codeInterrupted     fault.Code = "INTERRUPTED"
	codeCutShort        fault.Code = "ANSWER_CUT_SHORT"
	codeTurnEnded       fault.Code = "TURN_ENDED"
	codeParked          fault.Code = "PROMPT_PARKED"
	codeBadOutput       fault.Code = "OUTPUT_INVALID"
	codeSessionUnusable fault.Code = "SESSION_UNUSABLE"
)

// conclude returns the outcome of a run that has nothing left to come, or nil if it turns out to
// have: a subagent is about to report, a steer has just been sent, or its answer needs repair.
func (s *supervisor) conclude(ctx context.Context, run *store.Run, seen *sight) (*store.Outcome, error) {
	if again, err := s.awaitReport(ctx, run, seen); again || err != nil {
		return nil, err
	}
	f := s.follower
	f.acting.Lock()
	defer f.acting.Unlock()
	// The store's copy also has what other processes added.
	latest, _ := f.current()
	if stored, err := s.store.Run(ctx, f.id); err == nil && len(stored.Prompts) > len(latest.Prompts) {
		f.set(&stored)
		return nil, nil
	} else if err == nil {
		run.CancelRequested = run.CancelRequested || stored.CancelRequested
	}
	if !slices.Equal(latest.Prompts, run.Prompts) {
		return nil, nil
	}

	if err := s.pardon(ctx, run, seen); err != nil {
		return nil, err
	}
	outcome := outcomeOf(run, seen)
	if outcome.Verdict == store.Completed && run.OutputSchema != nil {
		if repairing, err := s.checkOutput(ctx, run, seen, outcome); repairing || err != nil {
			return nil, err
		}
	}
	if len(seen.turns) > 0 {
		if err := s.addEvidence(ctx, run, seen.scope(run), outcome); err != nil {
			return nil, err
		}
	}
	f.closing = true
	return outcome, nil
}

func outcomeOf(run *store.Run, seen *sight) *store.Outcome {
	outcome := &store.Outcome{Verdict: store.Cancelled, FinishedAt: nowMs(), LastSeq: seen.lastSeq}
	switch behind := seen.leftBehind(); {
	case !seen.found && run.Admission != store.Accepted:
		outcome = failure(neverSent(errCutOff))
	case !seen.found:
		outcome = failure(fault.New(codeInterrupted, "the Harness's log no longer has this prompt; read the session before sending it again"))
	case len(seen.turns) > 0:
		outcome = outcomeOfTurns(judgedTurns(run, seen), run.CancelRequested)
		if run.StoppedBy != "" {
			outcome.Verdict, outcome.Error = store.Cancelled, nil
		}
	case behind != nil && !run.CancelRequested:
		outcome.End, outcome.Parked = behind, true
		if verdict, _ := judge(behind, false); verdict != store.Cancelled {
			outcome.Verdict = store.Failed
			outcome.Error = fault.New(codeParked, "the prompt was parked behind a turn that ended as %s, and never ran; send it again",
				cmp.Or(behind.Message, behind.Reason))
		}
	}
	outcome.MessageID = seen.first.MessageID
	return outcome
}

// judgedTurns returns the turns that make a run's answer. A budgeted run waited for those that its
// subagents set off, and these hold the conclusion, unless its own turn had already gone wrong.
func judgedTurns(run *store.Run, seen *sight) []fold.Turn {
	if lastOf(seen.turns).End.Reason != cordis.EndCompleted {
		return seen.turns
	}
	return seen.scope(run)
}

// outcomeOfTurns judges ended turns by the last of them.
func outcomeOfTurns(turns []fold.Turn, cancelRequested bool) *store.Outcome {
	last := lastOf(turns)
	outcome := &store.Outcome{
		End: last.End, Turn: last.Number, LastSeq: last.EndSeq, FinishedAt: last.EndedAt, Written: fold.WrittenIn(turns),
	}
	outcome.Verdict, outcome.Error = judge(last.End, cancelRequested)
	if outcome.Verdict == store.Completed && last.CutShort {
		outcome.Verdict = store.Incomplete
		outcome.Error = fault.New(codeCutShort, "the model's last message was broken off; continue the session for the rest")
	}
	return outcome
}

func judge(end *cordis.TurnEnd, cancelRequested bool) (store.Verdict, *fault.Error) {
	switch {
	case end.Reason == cordis.EndCompleted:
		return store.Completed, nil
	case end.Reason == cordis.EndAborted && (cancelRequested || slices.Contains([]string{"", "user", "parent"}, end.AbortedBy)):
		return store.Cancelled, nil
	case end.Reason == cordis.EndMaxTokens:
		return store.Incomplete, fault.New(codeCutShort, "the model reached its output limit (max-tokens); continue the session for the rest")
	case end.Reason == cordis.EndError:
		return store.Failed, &fault.Error{Code: cmp.Or(fault.Code(end.Code), codeTurnEnded), Message: end.Message}
	case end.Reason == cordis.EndInterrupted, end.AbortedBy == "disposed":
		return store.Failed, fault.New(codeInterrupted, "the turn was interrupted: the Harness stopped during it. Continue the session to go on")
	default:
		return store.Failed, fault.New(codeTurnEnded, "the Harness ended the turn as %s; see the session on the Harness page",
			cmp.Or(end.AbortedBy, end.Reason))
	}
}

// checkOutput holds the answer to the run's schema. A first wrong answer earns one repair turn.
func (s *supervisor) checkOutput(ctx context.Context, run *store.Run, seen *sight, outcome *store.Outcome) (repairing bool, err error) {
	schema, err := answerschema.Compile(run.OutputSchema)
	if err != nil {
		outcome.Verdict, outcome.Error = store.Failed, fault.Of(err)
		return false, nil
	}
	answer := ""
	if answers := lastOf(judgedTurns(run, seen)).Answers; len(answers) > 0 {
		answer = answers[len(answers)-1]
	}
	var wrong error
	if outcome.Output, wrong = schema.Extract(answer); wrong == nil {
		return false, nil
	}
	repair := slices.IndexFunc(run.Prompts, func(sent store.Sent) bool { return sent.Repair })
	if repair < 0 || len(look(s.session, run.Prompts[repair:repair+1]).turns) == 0 {
		// The repair turn, still to be sent or since withdrawn, comes out of the same budget.
		if limit, _, err := s.overBudget(ctx, run, seen); limit != "" || err != nil {
			s.noteStoppedBy(ctx, run, limit)
			outcome.Verdict = store.Cancelled
			return false, err
		}
	}
	if run.CancelRequested || repair >= 0 || s.checkUnarchived(ctx, run.SessionID) != nil {
		outcome.Verdict = store.Failed
		outcome.Error = fault.New(codeBadOutput, "the answer does not match outputSchema, and repair is used up: %v. "+
			"Read text, or continue the session", wrong)
		return false, nil
	}
	sent := newSent(run.RequestID() + "-repair")
	sent.Repair = true
	s.note(ctx, s.follower, func(_ *store.Tx, run *store.Run) error {
		run.Prompts = append(run.Prompts, sent)
		return nil
	})
	return true, unlessRefused(s.host.Prompt(ctx, cordis.Prompt{
		SessionID: run.SessionID, RequestID: sent.RequestID,
		Content: []cordis.Part{{Type: cordis.PartText, Text: schema.Repair(wrong)}},
	}))
}

// finish puts the session's permission back, stores the outcome and then wakes the waiters.
func (e *Engine) finish(f *follower, outcome *store.Outcome) {
	run, _ := f.current()
	var lease *store.Lease
	if !e.persist("restoring a permission", func() (err error) {
		lease, err = e.restore(e.life, &run)
		return err
	}) {
		return
	}
	record := func(t *store.Tx, run *store.Run) error {
		run.Outcome, run.Lease = outcome, lease
		if outcome.MessageID != "" {
			run.Admission = store.Accepted
			return reconcile(t, run.OperationID, outcome.MessageID)
		}
		if run.Admission != store.Accepted {
			run.Admission = store.Rejected
		}
		if t != nil && outcome.Error != nil && outcome.Error.Code == codeNeverSent {
			return t.EditOperation(run.OperationID, makeVoid)
		}
		return nil
	}
	f.freeSlot()
	stored := e.note(e.life, f, record)
	e.tell(f.id)
	if stored || e.persist("storing a run's outcome", func() error { return e.edit(e.life, f, e.store.Write, record) }) {
		e.delist(f)
	}
}
