package run

import (
	"cmp"
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// stopAgainMs is the pause before work that is still there is told to stop once more.
const stopAgainMs = 1000

// Stop is how far stopping a run has come.
type Stop struct {
	// At is when it began.
	At int64 `json:"at,omitempty"`
	// Cause is the run's error, where neither a cancel nor a budget nor a turn's end gives the verdict.
	Cause *fault.Error `json:"cause,omitempty"`
	// SentAt is when the Harness was last told, and SentTurn the run's last turn then.
	SentAt   int64 `json:"sentAt,omitempty"`
	SentTurn int   `json:"sentTurn,omitempty"`
	// Cut means that work was cut short which no turn's end shows: a subagent, job, goal or prompt.
	Cut bool `json:"cut,omitempty"`
}

func (c Cancel) apply(m *machine) {
	if m.State == Releasing {
		return
	}
	m.CancelRequested = true
	if c.WholeSession && m.State == Waiting {
		m.park(Cancelled, nil, &cordis.TurnEnd{Reason: cordis.EndAborted})
	}
}

func (f Fail) apply(m *machine) { m.Stop.Cause = cmp.Or(m.Stop.Cause, f.Cause) }

// stop ends what is left of the run, and reports whether nothing is. It is repeated at every
// change, since what was stopped may still start a turn.
func (m *machine) stop() (ended bool) {
	m.State, m.Stop.At = Stopping, cmp.Or(m.Stop.At, m.now)
	if m.confirmed() == nil {
		return false
	}
	withdrawn := m.withdrawSteps()
	if len(m.obs.Turns) == 0 {
		if withdrawn {
			m.endUnrun()
		}
		return false
	}
	m.recordWork()
	if m.obs.Foreign != nil {
		// The session is somebody else's now, and so is what we have not yet stopped.
		if open := OpenWork(&m.Record, m.obs); m.Stop.SentTurn == 0 && len(open) > 0 {
			m.recordJobs(runningJobs(ownJobs(m.obs)), JobLeft)
			m.Stop.Cause = cmp.Or(m.Stop.Cause, takenOver(open...))
		}
		return withdrawn
	}
	return m.stopTree() && withdrawn
}

func (m *machine) stopTree() (ended bool) {
	work, last := m.obs.Work, lastOf(m.obs.Turns).Number
	open := len(OpenWork(&m.Record, m.obs)) > 0
	// A job or a subagent may have begun between our last look and the stop.
	killed := slices.DeleteFunc(ownJobs(m.obs), func(job cordis.Job) bool { return !job.Killed || job.EndedAt < m.Stop.At })
	m.recordJobs(killed, JobKilled)
	stopped := slices.DeleteFunc(slices.Clone(m.obs.Subagents), func(turn fold.Turn) bool { return turn.EndedAt < m.Stop.At })
	m.Stop.Cut = m.Stop.Cut || open || len(killed) > 0 || firstUnfinished(stopped) != nil
	// Terminals are in no list, so a stop may be owed even if nothing seems open.
	owed := m.Stop.SentTurn == 0 && (m.StopAsked() || m.obs.mayHaveTerminal())
	if !open && !work.Running && !m.obs.TurnOpen() && !owed {
		return !m.underway(StopTree)
	}
	if !m.underway(StopTree) && (m.Stop.SentTurn != last || m.due(m.Stop.SentAt+stopAgainMs)) {
		m.recordJobs(runningJobs(work.Jobs), JobKilled)
		m.Stop.SentAt, m.Stop.SentTurn = m.now, last
		m.start(Effect{Kind: StopTree, Turn: last})
	}
	return false
}

// withdrawSteps takes back the steps that no turn has taken, and reports whether none is left.
func (m *machine) withdrawSteps() bool {
	waiting := m.obs.waiting()
	if m.dropUnsent() || len(waiting) > 0 {
		m.Stop.Cut = true
	}
	if len(waiting) > 0 {
		m.start(Effect{Kind: Withdraw, IDs: waiting})
	}
	return len(waiting) == 0 && m.stepInFlight() == ""
}
