package run

import (
	"fmt"
	"slices"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// awaitWork reports whether all the run's work has ended, by itself or by being stopped.
func (m *machine) awaitWork() (ended bool) {
	last := lastOf(m.obs.Turns)
	if last != nil && last.Number == m.EndedAfter {
		return true
	}
	m.EndedAfter = 0
	switch {
	case m.StopAsked() || firstUnfinished(m.judgedTurns()) != nil:
		ended = m.stop()
	case m.obs.Foreign != nil:
		ended = m.yieldSession()
	case m.workHasEnded():
		ended = true
	case m.State != Releasing && !m.decision.Reread && (m.StopAsked() || m.enforceBudget()):
		ended = m.stop()
	}
	if ended {
		m.EndedAfter = last.Number
	}
	return ended
}

// workHasEnded follows work that nothing has stopped.
func (m *machine) workHasEnded() bool {
	m.State = Working
	switch inFlight := m.stepInFlight(); {
	case m.obs.TurnOpen():
	case inFlight != "":
		m.State = inFlight
	case len(m.obs.waiting()) > 0:
		m.State = Queued
		// Left there, a parked prompt would run whenever somebody next prompts the session, under
		// that prompt's permission and with nobody waiting.
		if m.obs.parked() && m.confirmed() != nil && !Busy(m.obs.Work) {
			m.start(Effect{Kind: Withdraw, IDs: m.obs.waiting()})
		}
	case m.confirmed() == nil:
	case len(m.obs.Turns) == 0:
		if behind := m.obs.Prompts[m.RequestID()].Behind; behind != nil {
			m.parkBehind(behind)
		} else {
			m.endUnrun()
		}
	default:
		m.recordWork()
		if Busy(m.obs.Work) {
			return false
		}
		if m.lostWork() {
			m.Stop.Cause = fault.New(CodeInterrupted, "background work of this run was ended before the agent had its result, "+
				"as happens when the Harness stops. Continue the session to go on")
			return false
		}
		return m.settleJobs()
	}
	return false
}

// recordWork keeps what the result says of the goal, of subagents' jobs, and of work that cannot be seen.
func (m *machine) recordWork() {
	work := m.obs.Work
	if m.obs.MayOutlastTurns() {
		m.Unseen = work.Unseen
	}
	// The Harness kills the jobs of a subagent that has reported, and tells nobody.
	m.recordJobs(slices.DeleteFunc(ownJobs(m.obs), func(job cordis.Job) bool { return !job.Killed || job.SessionID == m.SessionID }), JobKilled)
	m.correctJobs()
	switch goal := work.Goal; {
	case goal != nil && m.obs.Foreign != nil && m.obs.Timeline.TurnAt(goal.UpdatedAt) >= m.obs.Foreign.Number:
	case goal != nil && (goal.Open() || m.Goal != nil || changedByRun(m.obs, goal)):
		m.Goal = goal
	case m.Goal.Open():
		m.Goal = new(*m.Goal)
		m.Goal.Armed = false
	}
}

// changedByRun tells a goal that the run has ended from one that an earlier run left. A goal can
// change at any moment, so once the clock has been set back its time says nothing.
func changedByRun(obs *Observation, goal *cordis.Goal) bool {
	if obs.Timeline.SetBackAfter(0) {
		return slices.ContainsFunc(obs.Turns, func(turn fold.Turn) bool { return turn.SetGoal })
	}
	return obs.Timeline.BegunBy(obs.Turns, goal.UpdatedAt)
}

// lostWork reports whether work that outlasted the last turn was ended from outside. The agent was
// waiting for it, so its last words are no answer.
func (m *machine) lostWork() bool {
	if m.obs.Reloaded {
		return m.judgedTurns() == nil || slices.ContainsFunc(m.judgedTurns(), mayOutlast)
	}
	killed := func(job cordis.Job) bool {
		return job.Killed && job.SessionID == m.SessionID && m.obs.afterTurns(job.EndedAt) && !m.namesJob(job.ID)
	}
	cutOff := firstUnfinished(subagentsAfterTurns(m.obs))
	return cutOff != nil || slices.ContainsFunc(ownJobs(m.obs), killed)
}

// subagentsAfterTurns returns the subagents' turns that outlasted the run's own.
func subagentsAfterTurns(obs *Observation) []fold.Turn {
	return slices.DeleteFunc(slices.Clone(obs.Subagents), func(turn fold.Turn) bool { return turn.End != nil && !obs.afterTurns(turn.EndedAt) })
}

// OpenWork names, for a person, what a run has open besides its turn. It needs [Observation.Work].
func OpenWork(record *Record, obs *Observation) []string {
	if len(obs.Turns) == 0 {
		return nil
	}
	subagents, goalOpen := len(obs.Work.Subagents), obs.Work.Goal.Open()
	if obs.Foreign != nil {
		// What is open now may be the foreign turn's, and what has ended since was open then.
		subagents, goalOpen = len(subagentsAfterTurns(obs)), record.Goal.Open()
	}
	var open []string
	if subagents > 0 {
		open = append(open, fmt.Sprintf("%d subagent(s)", subagents))
	}
	for _, job := range ownJobs(obs) {
		if job.EndedAt == 0 || obs.Foreign != nil && obs.afterTurns(job.EndedAt) && !record.KeepJobs {
			open = append(open, describeJob(job.ID, job.Label))
		}
	}
	if goalOpen {
		open = append(open, "its goal")
	}
	return open
}

// yieldSession ends a run whose session somebody has prompted from the page. What the run has open
// is that person's to keep or stop.
func (m *machine) yieldSession() (ended bool) {
	m.State = Working
	if m.confirmed() == nil || !m.withdrawSteps() {
		return false
	}
	m.recordWork()
	running := runningJobs(ownJobs(m.obs))
	m.recordJobs(running, JobLeft)
	if m.KeepJobs && len(running) > 0 {
		m.start(Effect{Kind: DetachJobs, IDs: idsOf(running)})
		return false
	}
	open := OpenWork(&m.Record, m.obs)
	if last := lastOf(m.obs.Turns).Number; m.Stop.Cut || slices.ContainsFunc(m.Steps, func(step Step) bool {
		return m.obs.Prompts[step.RequestID].Turn > last
	}) {
		open = append(open, "a further prompt")
	}
	if len(open) > 0 {
		m.Stop.Cause = takenOver(open...)
	}
	return true
}

func takenOver(open ...string) *fault.Error {
	return fault.New(CodeTakenOver, "a prompt from the Harness page took the session over while this run still had open: %s. "+
		"Nothing from then on is in this result; read the session for it", strings.Join(open, ", "))
}
