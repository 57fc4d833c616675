package webapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/cordis/internal/wire"
)

// reportLag is how long an idle subagent is expected to report. One whose inbox is parked never does.
const reportLag = 10 * time.Second

// listedJob is an entry of a session/jobs frame.
type listedJob struct {
	ID, Label, Status, Detail string
	StartedAt, FinishedAt     int64
}

// goalState is a session's goal projection, and the data of a goal/change event.
type goalState struct {
	Goal struct {
		ID, Objective, Phase string
		Revision             int
		BlockedReason        struct{ Message string }
	}
	Operation     string
	RoundsStarted int
	UpdatedAt     int64
}

// workEvent is a logged event, for what [cordis.Event] leaves out.
type workEvent struct {
	Type string
	Data json.RawMessage
}

// sessionWork is what one session has under way.
type sessionWork struct {
	// ancestors are the sessions above a subagent, and descendants the subagents below a session.
	ancestors, descendants []string

	live, running bool
	nextSeq       int64
	lastTurn      int
	// oneShot subagents answer through their tool call. Others report to the parent's inbox.
	oneShot  bool
	reportBy time.Time
	jobs     []cordis.Job
	goal     goalState
	armed    bool
}

// workMirror follows work on one connection's streams.
type workMirror struct {
	// changed is signalled when takeChanged has something.
	changed chan struct{}

	mu        sync.Mutex
	sessions  map[string]*sessionWork
	unnoticed map[string]bool
}

func newWorkMirror(rows []row) *workMirror {
	m := &workMirror{changed: make(chan struct{}, 1), sessions: map[string]*sessionWork{}, unnoticed: map[string]bool{}}
	for _, r := range rows {
		if goal := r.Projections.Values.Goal; goal.Goal.ID != "" {
			// The API does not tell whether a goal is armed, but an armed one keeps its session running.
			m.sessions[r.SessionID] = &sessionWork{goal: goal, armed: r.Running}
		}
	}
	return m
}

// edit changes one session's record under the lock.
func (m *workMirror) edit(id string, change func(*sessionWork)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(m.session(id))
}

func (m *workMirror) session(id string) *sessionWork {
	if m.sessions[id] == nil {
		m.sessions[id] = &sessionWork{}
	}
	return m.sessions[id]
}

// markChanged needs the lock.
func (m *workMirror) markChanged(id string) {
	m.unnoticed[id] = true
	for _, above := range m.session(id).ancestors {
		m.unnoticed[above] = true
	}
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

func (m *workMirror) takeChanged() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer clear(m.unnoticed)
	return slices.Collect(maps.Keys(m.unnoticed))
}

func (m *workMirror) woke(header cordis.Header, nextSeq int64, running bool) {
	m.edit(header.ID, func(s *sessionWork) {
		s.live, s.running, s.nextSeq = true, running, max(s.nextSeq, nextSeq)
		if header.Subagent && s.ancestors == nil {
			s.ancestors = append([]string{header.ParentID}, m.session(header.ParentID).ancestors...)
			for _, id := range s.ancestors {
				above := m.session(id)
				above.descendants = append(above.descendants, header.ID)
			}
		}
		if header.Subagent && running {
			s.reportBy = time.Now().Add(reportLag)
		}
	})
}

func (m *workMirror) left(id string) {
	m.edit(id, func(s *sessionWork) { s.live, s.running, s.armed = false, false, false })
}

func (m *workMirror) setRunning(id string, running bool) {
	m.edit(id, func(s *sessionWork) {
		s.running = running
		// The report may have overtaken this, which comes on the other stream.
		if !running && !s.reportBy.IsZero() {
			s.reportBy = time.Now().Add(reportLag)
			time.AfterFunc(reportLag, func() { m.edit(id, func(*sessionWork) { m.markChanged(id) }) })
		}
	})
}

func (m *workMirror) setJobs(id string, listed []listedJob) {
	m.edit(id, func(s *sessionWork) {
		for _, job := range listed {
			i := slices.IndexFunc(s.jobs, func(known cordis.Job) bool { return known.ID == job.ID })
			if i < 0 {
				i, s.jobs = len(s.jobs), append(s.jobs, cordis.Job{ID: job.ID, SessionID: id, Label: job.Label, StartedAt: job.StartedAt})
			}
			s.jobs[i].EndedAt, s.jobs[i].Killed = job.FinishedAt, job.Status == "killed"
			var code int
			if _, err := fmt.Sscanf(job.Detail, "exit code: %d", &code); err == nil && job.Status == "completed" {
				s.jobs[i].ExitCode = &code
			}
		}
		m.markChanged(id)
	})
}

func (m *workMirror) logged(id string, event *cordis.Event, raw *workEvent) {
	m.edit(id, func(s *sessionWork) {
		s.nextSeq = max(s.nextSeq, event.Seq+1)
		switch raw.Type {
		case cordis.EventTurnStart:
			s.lastTurn = event.Turn
			if s.ancestors != nil && !s.oneShot {
				s.reportBy = time.Now().Add(reportLag)
			}
		case cordis.EventTurnEnd:
			// These are the ends after which the Harness disarms a goal, which it does not log.
			s.armed = s.armed && !slices.Contains([]string{cordis.EndAborted, cordis.EndError, cordis.EndMaxTokens}, event.End.Reason)
		case cordis.EventUserMessage:
			if event.Message != nil && event.Message.Source == "goal" {
				s.goal.RoundsStarted++
			}
		case cordis.EventInbox:
			m.takeReports(raw.Data)
		case "subagent/descriptor":
			// Only a one-shot subagent logs this during its turn.
			s.oneShot, s.reportBy = true, time.Time{}
		case "goal/change":
			s.goal = goalState{}
			_ = wire.Decode(raw.Data, &s.goal)
			s.armed = s.goal.Operation == "create" || s.goal.Operation == "resume" || (s.goal.Operation == "edit" && s.armed)
			m.markChanged(id)
		}
	})
}

func (m *workMirror) takeReports(splice json.RawMessage) {
	var data struct {
		Inserted []struct {
			Source struct{ Kind, SenderSessionID string }
		}
	}
	_ = wire.Decode(splice, &data)
	for _, message := range data.Inserted {
		if message.Source.Kind == "subagent-settled" {
			m.session(message.Source.SenderSessionID).reportBy = time.Time{}
			m.markChanged(message.Source.SenderSessionID)
		}
	}
}

// snapshot returns a session's work, and a copy of its record.
func (m *workMirror) snapshot(id string) (cordis.Work, sessionWork) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.session(id)
	work := cordis.Work{Running: s.running}
	if s.live {
		work.NextSeq = s.nextSeq
	}
	if goal := s.goal.Goal; s.live && goal.ID != "" {
		work.Goal = &cordis.Goal{
			ID: goal.ID, Objective: goal.Objective, Phase: goal.Phase, Reason: goal.BlockedReason.Message,
			Armed: s.armed, Rounds: s.goal.RoundsStarted, UpdatedAt: s.goal.UpdatedAt,
		}
	}
	for _, below := range s.descendants {
		if child := m.sessions[below]; child.running || time.Now().Before(child.reportBy) {
			work.Subagents = append(work.Subagents, below)
		}
	}
	for _, job := range m.jobsOf(id) {
		if job.Detached && job.EndedAt == 0 {
			work.Unseen = []string{cordis.UnseenJobs}
		} else {
			work.Jobs = append(work.Jobs, *job)
		}
	}
	slices.SortStableFunc(work.Jobs, func(a, b cordis.Job) int { return cmp.Compare(a.StartedAt, b.StartedAt) })
	return work, *s
}

// jobsOf needs the lock.
func (m *workMirror) jobsOf(id string) []*cordis.Job {
	var jobs []*cordis.Job
	for _, owner := range append([]string{id}, m.session(id).descendants...) {
		for i := range m.sessions[owner].jobs {
			jobs = append(jobs, &m.sessions[owner].jobs[i])
		}
	}
	return jobs
}

// giveUp stops waiting for the running jobs that match, which the API has no way to end.
func (m *workMirror) giveUp(id string, matches func(jobID string) bool) {
	m.edit(id, func(*sessionWork) {
		for _, job := range m.jobsOf(id) {
			if job.EndedAt == 0 && !job.Detached && matches(job.ID) {
				job.Detached = true
				m.markChanged(id)
			}
		}
	})
}
