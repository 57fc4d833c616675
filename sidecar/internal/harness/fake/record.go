package fake

import (
	"slices"

	"dsh-mcp/cordis"
)

// Turn is what a turn truly did, whatever its log says or lost. Times are epoch milliseconds, and
// ignore jumps of the clock.
type Turn struct {
	SessionID string
	// ParentID is set for a subagent's turn.
	ParentID string
	Number   int
	// Permission is the session's when the turn began.
	Permission string
	// Prompts are the texts that the model was given, steers too. A turn that the Harness began has none.
	Prompts  []string
	Requests []Request
	Tools    []ToolCall
	// End is one of the cordis.End reasons, or empty while the turn runs.
	End                string
	StartedAt, EndedAt int64
}

// Request is one call of the model.
type Request struct {
	Model      cordis.ModelChoice
	Permission string
	At         int64
}

// ToolCall is one call of a tool, with the session's permission at that moment.
type ToolCall struct {
	cordis.ToolCall
	Permission string
	At         int64
}

// Turns returns a session's turns in order, or every session's if sessionID is empty.
func (h *Harness) Turns(sessionID string) []Turn {
	h.mu.Lock()
	defer h.mu.Unlock()
	var turns []Turn
	for _, turn := range h.turns {
		if sessionID == "" || turn.SessionID == sessionID {
			turns = append(turns, *turn)
		}
	}
	return turns
}

// Execution is a command that a sidecar had run. EndedAt is zero while it runs.
type Execution struct {
	cordis.Execution
	Permission         string
	StartedAt, EndedAt int64
}

// Executions returns those of all sessions, oldest first.
func (h *Harness) Executions() []Execution {
	h.mu.Lock()
	defer h.mu.Unlock()
	var all []Execution
	for _, execution := range h.executions {
		all = append(all, *execution)
	}
	return all
}

// RunningJobs returns the jobs of all sessions that have not ended.
func (h *Harness) RunningJobs() []cordis.Job {
	h.mu.Lock()
	defer h.mu.Unlock()
	var jobs []cordis.Job
	for _, j := range h.jobs {
		jobs = append(jobs, j.Job)
	}
	return slices.DeleteFunc(jobs, func(j cordis.Job) bool { return j.EndedAt != 0 })
}
