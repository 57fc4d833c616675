package run

import (
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// checks are held against work that has completed, in this order. The first that does not pass decides.
var checks = []func(*Record, *Review) finding{checkGoal, checkSchema, checkScope, checkVerify}

// finding is what a check has found. Its zero value is a pass.
type finding struct {
	// needs is an effect without which the check cannot tell.
	needs EffectKind
	// failure ends the run, unless the agent is given another try.
	failure *fault.Error
	// retries is how many more tries it may have. Each is a step of this kind, with this prompt.
	retries int
	step    StepKind
	prompt  string
}

// check reviews work that has ended, and then ends the run or sends the agent back to work.
func (m *machine) check() {
	m.State = Checking
	review, last := m.Memory.Review, lastOf(m.obs.Turns).Number
	if review == nil || review.Turn != last {
		m.start(Effect{Kind: ReviewWork, Turn: last})
		return
	}
	outcome := m.outcomeOfWork()
	outcome.Digest, outcome.LinesChanged = review.Digest, review.LinesChanged
	if m.resume(outcome) {
		return
	}
	// A pass is for the files as one turn left them.
	m.Verify.Passed = m.Verify.Passed && m.Verify.Turn == last
	if outcome.Verdict == Completed {
		// The work had ended before a limit stopped it, as when its last reply is the one that passes
		// the limit. Without this, chance would decide the verdict.
		m.StoppedBy = ""
		outcome.Output = review.Output
		if !m.runChecks(review, outcome) {
			return
		}
	}
	// The Harness has yet to hear of a cancel or a budget that came during the checks, or of their failure.
	stops := outcome.Verdict == Cancelled && m.StopAsked() || outcome.Verdict != Completed && m.obs.mayHaveTerminal()
	if stops && m.obs.Foreign == nil && !m.stop() {
		return
	}
	if m.settleKeptJobs(outcome) {
		m.end(outcome)
	}
}

func (m *machine) outcomeOfWork() *Outcome {
	judged := m.judgedTurns()
	if judged == nil {
		judged = m.obs.Turns
	}
	outcome := OutcomeOfTurns(judged, m.StopAsked())
	outcome.Written = fold.WrittenIn(m.obs.Turns)
	switch stopped := outcome.Verdict != Completed || m.Stop.Cut; {
	case m.Stop.Cause != nil && (outcome.Verdict == Completed || outcome.Verdict == Cancelled):
		outcome.Verdict, outcome.Error, m.StoppedBy = Failed, m.Stop.Cause, ""
	case stopped && (m.StoppedBy != "" || m.CancelRequested && outcome.Verdict == Completed):
		outcome.Verdict, outcome.Error = Cancelled, nil
	}
	if m.obs.Foreign == nil {
		outcome.FinishedAt = max(outcome.FinishedAt, m.Stop.SentAt)
	} else if m.Stop.Cause != nil {
		outcome.FinishedAt = m.obs.Foreign.StartedAt
	}
	return outcome
}

// runChecks reports whether the run is over, and then has given outcome its verdict.
func (m *machine) runChecks(review *Review, outcome *Outcome) (over bool) {
	for _, check := range checks {
		switch found := check(&m.Record, review); {
		case found.needs != "":
			if m.await(found.needs, outcome) {
				return false
			}
		case found.failure == nil:
			continue
		case found.retries <= 0 || m.followUpFailed():
			outcome.Verdict, outcome.Error = Failed, found.failure
		case m.CancelRequested || m.enforceBudget():
			outcome.Verdict = Cancelled
		case m.obs.Foreign != nil:
			outcome.Verdict, outcome.Error = Failed, takenOver("a check that had failed ("+found.failure.Message+")")
		default:
			m.followUp(found.step, found.prompt)
			return false
		}
		outcome.FinishedAt = m.now
		return true
	}
	if m.Verify.Line != "" {
		outcome.FinishedAt = m.now
	}
	return true
}

// await reports whether the run waits for an effect that a check needs. If it may not, outcome says
// why. Such an effect costs no tokens, so only time counts against it.
func (m *machine) await(kind EffectKind, outcome *Outcome) (waits bool) {
	switch {
	case m.CancelRequested:
		outcome.Verdict = Cancelled
	case m.timeIsUp():
		outcome.Verdict, m.StoppedBy = Cancelled, LimitTime
	case m.obs.Foreign != nil:
		outcome.Verdict, outcome.Error = Failed, takenOver("its "+string(kind)+" command")
	default:
		m.start(Effect{Kind: kind, Turn: lastOf(m.obs.Turns).Number})
		return true
	}
	return false
}
