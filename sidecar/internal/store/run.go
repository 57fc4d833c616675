package store

import (
	"encoding/json"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git/gittype"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// Run is one prompt and the turn that took it up. Its JSON form, with that of every type in it,
// is a stored format. Times are epoch milliseconds.
type Run struct {
	ID string `json:"id"`
	// SessionID is empty until the Harness has named the session.
	SessionID   string `json:"sessionId"`
	CallerID    string `json:"callerId"`
	OperationID string `json:"operationId"`
	Key         string `json:"key,omitempty"`
	// Holder names the process that follows the run.
	Holder    string `json:"holder,omitempty"`
	ParentID  string `json:"parentId,omitempty"`
	ServiceID string `json:"serviceId,omitempty"`
	StartedAt int64  `json:"startedAt"`

	Cwd              string              `json:"cwd"`
	SessionReused    bool                `json:"sessionReused,omitempty"`
	AgentPreset      string              `json:"agentPreset,omitempty"`
	PermissionPreset string              `json:"permissionPreset,omitempty"`
	Model            *cordis.ModelChoice `json:"model,omitempty"`
	Worktree         *gittype.Worktree   `json:"worktree,omitempty"`
	// Task is the prompt's text, kept only where that is configured.
	Task       string   `json:"task,omitempty"`
	ImageCount int      `json:"imageCount,omitempty"`
	Warnings   []string `json:"warnings,omitempty"`
	// TakesSlot means that the run counts toward maxConcurrentTurns.
	TakesSlot bool `json:"takesSlot,omitempty"`

	// Prompts has the run's own prompt, once it is about to be sent, and then its steers and repair.
	Prompts   []Sent    `json:"prompts,omitempty"`
	Admission Admission `json:"admission"`

	Budget          Budget          `json:"budget,omitzero"`
	OutputSchema    json.RawMessage `json:"outputSchema,omitempty"`
	CancelRequested bool            `json:"cancelRequested,omitempty"`
	// StoppedBy names the limit of the budget that was reached.
	StoppedBy string `json:"stoppedBy,omitempty"`

	Lease *Lease `json:"lease,omitempty"`
	// Before is the repository before the prompt; without it, NoSnapshot says why.
	Before     *gittype.Snapshot `json:"before,omitempty"`
	NoSnapshot string            `json:"noSnapshot,omitempty"`

	// Outcome is nil while the run is active.
	Outcome *Outcome `json:"outcome,omitempty"`
}

// RequestID returns the id under which the run's own prompt was sent.
func (r *Run) RequestID() string {
	if len(r.Prompts) == 0 {
		return ""
	}
	return r.Prompts[0].RequestID
}

// Sent is a prompt that was recorded and then handed to the Harness.
type Sent struct {
	RequestID string `json:"requestId"`
	// DoubtUntil is how long it may yet turn up in a log that lacks it.
	DoubtUntil int64 `json:"doubtUntil"`
	Repair     bool  `json:"repair,omitempty"`
}

// Admission says whether the Harness has a run's prompt.
type Admission string

// Accepted means on disk. Unknown means that the Harness did not say, and its log will.
const (
	Pending  Admission = "pending"
	Accepted Admission = "accepted"
	Rejected Admission = "rejected"
	Unknown  Admission = "unknown"
)

// Budget bounds a run, its subagents included. Zero is no bound.
type Budget struct {
	MaxTurnMs int64 `json:"maxTurnMs,omitempty"`
	MaxTokens int64 `json:"maxTokens,omitempty"`
}

// Lease is a session's permission preset, changed for the length of one run.
type Lease struct {
	Previous string `json:"previous"`
	Granted  string `json:"granted"`
	Released bool   `json:"released,omitempty"`
	// Error says why the last try to put Previous back failed.
	Error string `json:"error,omitempty"`
}

// Open reports whether there is a lease and the session still has to get its preset back.
func (l *Lease) Open() bool { return l != nil && !l.Released }

// Verdict is how a run ended.
type Verdict string

// Incomplete means that the model's answer was cut short.
const (
	Completed  Verdict = "completed"
	Incomplete Verdict = "incomplete"
	Cancelled  Verdict = "cancelled"
	Failed     Verdict = "failed"
)

// Outcome is the end of a run, or of a turn that belongs to no run.
type Outcome struct {
	Verdict Verdict `json:"verdict"`
	// End is the end of the last turn, or of the one that a parked prompt was left behind.
	End *cordis.TurnEnd `json:"end,omitempty"`
	// Error says what went wrong, for a run that failed or is incomplete.
	Error *fault.Error `json:"error,omitempty"`
	// Parked means that the prompt was left behind a turn that stopped, and was withdrawn unrun.
	Parked bool `json:"parked,omitempty"`
	// Turn is the number of the last turn, or 0 if none took the prompt.
	Turn       int    `json:"turn,omitempty"`
	MessageID  string `json:"messageId,omitempty"`
	LastSeq    int64  `json:"lastSeq"`
	FinishedAt int64  `json:"finishedAt"`
	fold.Written
	Output json.RawMessage   `json:"output,omitempty"`
	Digest *fold.Digest      `json:"digest,omitempty"`
	After  *gittype.Snapshot `json:"after,omitempty"`
}
