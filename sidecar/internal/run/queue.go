package run

import (
	"cmp"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/fault"
)

// Queue is a run's place in its session. The Harness has one permission and one model for a
// session, and any run may need a follow-up, so a prompt waits with us until the session is free.
type Queue struct {
	// Ahead are the runs that were unfinished, oldest first.
	Ahead []Ahead `json:"ahead,omitempty"`
	// EndedTurn is the number of the newest turn that had ended.
	EndedTurn int `json:"endedTurn,omitempty"`
}

// Ahead is an earlier run of the same session.
type Ahead struct {
	RunID string `json:"runId"`
	// Stopping means that its end was in sight already, so that the new prompt did not count on it.
	Stopping bool `json:"stopping,omitempty"`
}

// Busy reports whether a session's agent is at work or will be again by itself. Jobs do not count:
// a server that somebody started from the page would hold the session for ever.
func Busy(work *cordis.Work) bool {
	return work.Running || len(work.Subagents) > 0 || work.Goal.Open()
}

// awaitSession lets the run prepare once it has the session to itself.
func (m *machine) awaitSession() {
	if m.StopAsked() {
		m.endUnrun()
		return
	}
	if m.obs == nil {
		return
	}
	endedTurn, free := m.Queue.EndedTurn, true
	for i, outcome := range m.obs.Ahead {
		if outcome == nil {
			free = false
			continue
		}
		// A prompt that was merely withdrawn leaves the session as those behind it expect.
		wentWrong := outcome.Verdict != Completed && !outcome.Parked && !outcome.Dequeued
		// A prompt that came after a turn had gone wrong did not count on that turn.
		knownBefore := outcome.Turn <= m.Queue.EndedTurn && outcome.turnWentWrong()
		if wentWrong && !m.Queue.Ahead[i].Stopping && !knownBefore {
			m.park(outcome.Verdict, outcome.Error, outcome.End)
			return
		}
		endedTurn = max(endedTurn, outcome.Turn)
	}
	last := m.obs.LastTurn
	if !free || isOpen(last) || m.confirmed() == nil || m.obs.Work.Running {
		return
	}
	if last != nil && last.Number > endedTurn && last.End.Reason != cordis.EndCompleted {
		m.parkBehind(last.End)
	} else if !Busy(m.obs.Work) {
		m.State = Preparing
	}
}

func (m *machine) parkBehind(end *cordis.TurnEnd) {
	verdict, cause := judge(end, false)
	m.park(verdict, cause, end)
}

// park ends a run that waited behind work which was cancelled or failed. Its prompt was written
// for a session in which that work had been done.
func (m *machine) park(ahead Verdict, cause *fault.Error, end *cordis.TurnEnd) {
	outcome := &Outcome{Verdict: Cancelled, Parked: true, End: end, FinishedAt: m.now}
	if ahead != Cancelled {
		outcome.Verdict = Failed
		outcome.Error = fault.New(CodeParked, "the prompt was parked behind work that failed (%s), and never ran; send it again",
			cmp.Or(cause, &fault.Error{Message: string(ahead)}).Message)
	}
	m.end(outcome)
}
