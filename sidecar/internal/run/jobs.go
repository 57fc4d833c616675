package run

import (
	"fmt"
	"slices"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/textcut"
)

// The follow-ups about jobs. The first is sent once, to an agent that has left jobs running. The
// second stands in for the Harness, which wakes an agent for only three jobs in a row.
const (
	StepCollectJobs StepKind = "collect-jobs"
	StepJobsEnded   StepKind = "jobs-ended"
)

// The fates of a [Job].
const (
	JobKilled = "killed"
	JobLeft   = "left"
)

const jobLabelChars = 120

// Job is a background job that did not end by itself during its run.
type Job struct {
	ID      string `json:"id"`
	Command string `json:"command"`
	Status  string `json:"status"`
}

// is goes by the command too, since a restarted Harness uses the same ids again.
func (j Job) is(job cordis.Job) bool {
	return j.ID == job.ID && j.Command == textcut.Ellipsis(job.Label, jobLabelChars)
}

func describeJob(id, label string) string {
	return fmt.Sprintf("job %s (%s)", id, textcut.Ellipsis(label, jobLabelChars))
}

// Leftovers says, in a sentence each, which jobs were killed or left, and what could not be stopped.
func (r *Record) Leftovers() (sentences []string) {
	for _, fate := range [][2]string{{JobKilled, "Killed before it had ended: %s."}, {JobLeft, "Left running: %s."}} {
		var named []string
		for _, job := range r.Jobs {
			if job.Status == fate[0] {
				named = append(named, describeJob(job.ID, job.Command))
			}
		}
		if len(named) > 0 {
			sentences = append(sentences, fmt.Sprintf(fate[1], textcut.Ellipsis(strings.Join(named, ", "), 4*jobLabelChars)))
		}
	}
	if len(r.Unseen) > 0 {
		sentences = append(sentences, "Without the bundle, this run's "+strings.Join(r.Unseen, " and ")+
			" could not be followed or stopped, and may yet start a turn; see the session on the Harness page.")
	}
	return sentences
}

// ownJobs returns the jobs that the run's turns and subagents started, and that are not detached.
func ownJobs(obs *Observation) []cordis.Job {
	return slices.DeleteFunc(slices.Clone(obs.Work.Jobs), func(job cordis.Job) bool {
		return job.Detached || !obs.Timeline.Started(obs.Turns, job)
	})
}

func runningJobs(jobs []cordis.Job) []cordis.Job {
	return slices.DeleteFunc(slices.Clone(jobs), func(job cordis.Job) bool { return job.EndedAt != 0 || job.Detached })
}

func idsOf(jobs []cordis.Job) []string {
	ids := make([]string, len(jobs))
	for i := range jobs {
		ids[i] = jobs[i].ID
	}
	return ids
}

func listJobs(jobs []cordis.Job) string {
	described := make([]string, len(jobs))
	for i := range jobs {
		described[i] = describeJob(jobs[i].ID, jobs[i].Label)
	}
	return strings.Join(described, ", ")
}

func (m *machine) namesJob(id string) bool {
	return slices.ContainsFunc(m.Jobs, func(job Job) bool { return job.ID == id })
}

// recordJobs names jobs in the result. It comes before the deed, which a crash could otherwise hide.
func (m *machine) recordJobs(jobs []cordis.Job, status string) {
	for _, job := range jobs {
		named := Job{ID: job.ID, Command: textcut.Ellipsis(job.Label, jobLabelChars), Status: status}
		if at := slices.IndexFunc(m.Jobs, func(known Job) bool { return known.is(job) }); at >= 0 {
			m.Jobs[at] = named
		} else {
			m.Jobs = append(m.Jobs, named)
		}
	}
}

// correctJobs takes back a kill that did not happen: the job ended first, or this Harness cannot kill it.
func (m *machine) correctJobs() {
	for _, job := range m.obs.Work.Jobs {
		if job.EndedAt != 0 && !job.Killed && m.obs.Timeline.TurnOf(job) >= m.obs.Turns[0].Number {
			m.Jobs = slices.DeleteFunc(m.Jobs, func(named Job) bool { return named.ID == job.ID && named.Status == JobKilled })
		}
	}
	if slices.Contains(m.Unseen, cordis.UnseenJobs) {
		for i := range m.Jobs {
			m.Jobs[i].Status = JobLeft
		}
	}
}

// settleJobs reports whether no job holds the run any more. All its other work has ended.
func (m *machine) settleJobs() bool {
	own, last := ownJobs(m.obs), lastOf(m.obs.Turns)
	running := runningJobs(own)
	untold := slices.DeleteFunc(own, func(job cordis.Job) bool {
		return !m.obs.afterTurns(job.EndedAt) || job.Killed || job.SessionID != m.SessionID || m.namesJob(job.ID)
	})
	asked := countSteps(m.Steps, StepCollectJobs) > 0
	justAsked := m.Steps[len(m.Steps)-1].Kind == StepCollectJobs
	switch {
	case m.underway(KillJobs) || m.underway(DetachJobs):
	case m.KeepJobs && len(running) > 0:
		m.recordJobs(running, JobLeft)
		m.start(Effect{Kind: DetachJobs, IDs: idsOf(running)})
	case len(untold) > 0 && !m.KeepJobs && !m.followUpFailed():
		m.followUpWithinBudget(StepJobsEnded, "These background jobs have ended: "+listJobs(untold)+
			". Read what you need with job_output, then finish the task and give your final answer.")
	case len(running) == 0:
		return true
	case !justAsked && !m.due(m.since(&m.Clock.Idle, last.Number, last.EndedAt)+m.JobGraceMs):
		// They may yet end by themselves.
	case !asked:
		m.followUpWithinBudget(StepCollectJobs, "These background jobs are still running: "+listJobs(running)+
			". They will be killed when this turn ends, and you will not be notified. If you need one to finish, wait for it now: "+
			"call job_output with wait set to true, again and again until it has ended. Then give your final answer in full.")
	default:
		m.killJobs(running)
	}
	return false
}

// killJobs gives those that have been told already a moment to die.
func (m *machine) killJobs(running []cordis.Job) {
	untold := func(job cordis.Job) bool {
		return !slices.ContainsFunc(m.Jobs, func(named Job) bool { return named.is(job) && named.Status == JobKilled })
	}
	if slices.ContainsFunc(running, untold) || m.due(m.Stop.SentAt+stopAgainMs) {
		m.recordJobs(running, JobKilled)
		m.Stop.SentAt = m.now
		m.start(Effect{Kind: KillJobs, IDs: idsOf(running)})
	}
}

// settleKeptJobs reports whether the run can end with this outcome. Its jobs were kept before the
// checks, so some may have ended since, and only a run that completes leaves the rest running.
func (m *machine) settleKeptJobs(outcome *Outcome) bool {
	if !m.KeepJobs || len(m.Jobs) == 0 || m.obs.Foreign != nil || slices.Contains(m.Unseen, cordis.UnseenJobs) {
		return true
	}
	if m.underway(DetachJobs) || m.underway(KillJobs) || m.confirmed() == nil {
		return false
	}
	begun := slices.DeleteFunc(slices.Clone(m.obs.Work.Jobs), func(job cordis.Job) bool {
		return !m.obs.Timeline.Started(m.obs.Turns, job)
	})
	running := slices.DeleteFunc(slices.Clone(begun), func(job cordis.Job) bool { return job.EndedAt != 0 })
	if len(running) > 0 && outcome.Verdict != Completed {
		m.killJobs(running)
		return false
	}
	for i := range m.Jobs {
		// What no longer runs was killed, if only by a crash, unless the Harness says that it ended by itself.
		if !slices.ContainsFunc(running, m.Jobs[i].is) {
			m.Jobs[i].Status = JobKilled
		}
	}
	m.correctJobs()
	digest := *outcome.Digest
	digest.Commands = slices.Clone(digest.Commands)
	digest.SetJobs(begun)
	outcome.Digest = &digest
	return true
}

func (m *machine) followUpWithinBudget(kind StepKind, text string) {
	if m.enforceBudget() {
		m.Stop.Cut = true
		return
	}
	m.followUp(kind, text)
}
