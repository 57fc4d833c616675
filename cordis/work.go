package cordis

// UnseenJobs is what [Work.Unseen] can name.
const UnseenJobs = "background jobs"

// Work is what a session and its subagents have under way, at one instant.
type Work struct {
	// NextSeq is the length of the session's log, or 0 for a session that is not live.
	NextSeq int64 `json:"nextSeq"`
	// Running means that the session's own agent is at work, or has been woken.
	Running bool `json:"running,omitempty"`
	// Subagents are those, at any depth, that are at work or have yet to report to their parent.
	Subagents []string `json:"subagents,omitempty"`
	// Jobs are the background jobs of the session and its subagents, ended ones too, oldest first.
	// A job counts as running until the agent has been told of its end, if it is going to be.
	Jobs []Job `json:"jobs,omitempty"`
	// Goal is the session's current goal, if it has one.
	Goal *Goal `json:"goal,omitempty"`
	// Unseen names the kinds of work that this Host can neither follow nor stop. The web API shows
	// jobs but cannot end them: one that it was asked to end or detach leaves Jobs, and counts here.
	Unseen []string `json:"unseen,omitempty"`
}

// Job is a command that runs in the background.
type Job struct {
	// ID is unique for as long as the Harness's process lives.
	ID string `json:"id"`
	// SessionID is the session, or the subagent, that started it.
	SessionID string `json:"sessionId"`
	// Label is the command line.
	Label     string `json:"label"`
	StartedAt int64  `json:"startedAt"`
	// EndedAt is zero while the job runs.
	EndedAt int64 `json:"endedAt,omitempty"`
	// ExitCode is nil unless the job ended by itself with a known code.
	ExitCode *int `json:"exitCode,omitempty"`
	Killed   bool `json:"killed,omitempty"`
	// Detached means that [Host.DetachJobs] has named it.
	Detached bool `json:"detached,omitempty"`
}

// The phases of a [Goal].
const (
	GoalActive   = "active"
	GoalPaused   = "paused"
	GoalBlocked  = "blocked"
	GoalComplete = "complete"
)

// Goal is an objective for which the Harness starts turns by itself.
type Goal struct {
	ID        string `json:"id"`
	Objective string `json:"objective"`
	Phase     string `json:"phase"`
	// Reason says why the goal is blocked.
	Reason string `json:"reason,omitempty"`
	// Armed means that the Harness may start another round. The log does not record it.
	Armed  bool `json:"armed,omitempty"`
	Rounds int  `json:"rounds"`
	// UpdatedAt is when the goal was made or last changed.
	UpdatedAt int64 `json:"updatedAt"`
}

// Open reports whether there is a goal that the Harness will go on with.
func (g *Goal) Open() bool { return g != nil && g.Phase == GoalActive && g.Armed }

// Stop asks for the end of all that a session and its subagents are doing.
type Stop struct {
	SessionID string `json:"sessionId"`
	// LastTurn is the newest turn of the session that may be cancelled. A later one is left alone,
	// since it may be somebody else's.
	LastTurn int `json:"lastTurn"`
	// Detached kills detached jobs too.
	Detached bool `json:"detached,omitempty"`
}
