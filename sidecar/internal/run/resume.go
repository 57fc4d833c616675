package run

import (
	"slices"
	"strings"

	"dsh-mcp/sidecar/internal/harness/fold"
)

// StepResume carries a run on after the Harness has stopped during it.
const StepResume StepKind = "resume"

const (
	maxResumes = 3
	// resumeAfterMs keeps the prompt from a Harness that is still shutting down.
	resumeAfterMs = 3000
)

// judgedTurns are the turns since the last resume, or all if there is none.
func (m *machine) judgedTurns() []fold.Turn {
	at := slices.IndexFunc(m.obs.Turns, func(turn fold.Turn) bool { return turn.Number > m.ResumedAfter })
	if at < 0 {
		return nil
	}
	return m.obs.Turns[at:]
}

// resume reports whether a run with this outcome goes on instead. It may turn the outcome into a budget's.
func (m *machine) resume(outcome *Outcome) bool {
	if !m.Resume || outcome.Error == nil || outcome.Error.Code != CodeInterrupted || m.CancelRequested ||
		m.obs.Foreign != nil || m.followUpFailed() || countSteps(m.Steps, StepResume) >= maxResumes {
		return false
	}
	if !m.due(m.Stop.At + resumeAfterMs) {
		return true
	}
	last := lastOf(m.obs.Turns)
	if m.pauseTime(); m.enforceBudget() {
		outcome.Verdict, outcome.Error = Cancelled, nil
		return false
	}
	prompt := "The Harness was restarted while you were working. Your background jobs, terminals and subagents have ended."
	if len(last.CutOffCalls) > 0 {
		prompt += " The outcome of these calls is unknown, so find out what they did before you repeat them: " +
			strings.Join(last.CutOffCalls, "; ") + "."
	}
	m.ResumedAfter = last.Number
	m.followUp(StepResume, prompt+" If you had a goal, resume it. Go on with the task from where you were.\n\n")
	for i := range m.Steps {
		step := &m.Steps[i]
		if step.IsCallers() && step.wasAccepted() && !m.obs.Prompts[step.RequestID].Read && !m.obs.Prompts[step.RepeatedIn].Read {
			step.RepeatedIn = m.Steps[len(m.Steps)-1].RequestID
		}
	}
	return true
}
