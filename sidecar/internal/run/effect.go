package run

import (
	"cmp"
	"encoding/json"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git/gittype"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// EffectKind is a thing that the runner can do. A run has at most one of each kind under way.
type EffectKind string

// The effects. Each ends with a [Finished].
const (
	// Prepare makes the worktree and the session, and takes the start snapshot.
	Prepare EffectKind = "prepare"
	// AwaitSlot takes a slot for a run that was admitted without one.
	AwaitSlot EffectKind = "slot"
	// RunSetup and RunVerify run those commands. After setup, the start snapshot is taken.
	RunSetup  EffectKind = "setup"
	RunVerify EffectKind = "verify"
	// Send applies the run's settings if the step is the task or a resume, and hands the step to the Harness.
	Send EffectKind = "send"
	// Withdraw takes messages out of the inbox.
	Withdraw EffectKind = "withdraw"
	// StopTree stops the session's turn, subagents, jobs, terminals and goal.
	StopTree EffectKind = "stop"
	// KillJobs and DetachJobs keep jobs from starting a turn, by ending them or by letting them be.
	KillJobs   EffectKind = "kill"
	DetachJobs EffectKind = "detach"
	// ReviewWork puts the log on disk, and gathers what the checks and the outcome need.
	ReviewWork EffectKind = "review"
	// Release gives the session its settings back.
	Release EffectKind = "release"
)

// Effect is something to do.
type Effect struct {
	Kind EffectKind
	// IDs name the step to send, the messages to withdraw, or the jobs.
	IDs []string
	// Turn is the number of the run's last turn.
	Turn int
}

// NeedsDurableRecord reports whether doing the effect twice, or unknown to the next process, would do harm.
func (e Effect) NeedsDurableRecord() bool {
	return e.Kind == Send || e.Kind == RunSetup || e.Kind == RunVerify
}

// Abortable reports whether [Decision.Abort] cuts the effect short.
func (e Effect) Abortable() bool {
	return e.Kind == AwaitSlot || e.Kind == RunSetup || e.Kind == RunVerify
}

// Input is something that happened to a run. A change in its session and a timer need none.
type Input interface{ apply(*machine) }

// Cancel asks for the run to stop.
type Cancel struct {
	// WholeSession means that the work ahead of a waiting run is being cancelled too.
	WholeSession bool
}

// Steer adds a prompt to the run. Its budget and schema, if any, then hold for the run.
type Steer struct {
	RequestID    string          `json:"requestId"`
	Budget       Budget          `json:"budget,omitzero"`
	OutputSchema json.RawMessage `json:"outputSchema,omitempty"`
}

// Fail stops a run that the sidecar cannot carry on.
type Fail struct{ Cause *fault.Error }

// SessionLost ends a run whose session can be neither read nor stopped.
type SessionLost struct {
	Cause *fault.Error
	// Turns are the run's as they were last seen, and Digest is theirs.
	Turns  []fold.Turn
	Digest *fold.Digest
}

// Finished is the end of an effect.
type Finished struct {
	Effect
	// Err is a definite refusal. Doubt is set instead if the effect may or may not have been done.
	Err, Doubt *fault.Error
	// NotBegun means that Err came before the Harness was asked.
	NotBegun bool

	Preparation *Preparation
	Review      *Review
	Command     *CommandEnd
	// Aborted means that it was cut short, and so tells nothing.
	Aborted bool
	// Lease is how the lease stands after a [Release].
	Lease *Lease
}

// Preparation is what [Prepare] made and found.
type Preparation struct {
	SessionID, Cwd, ServiceID string
	Worktree                  *gittype.Worktree
	Settings                  Settings
	StartSnapshot             *gittype.Snapshot
	NoSnapshot                string
}

// Review is what [ReviewWork] found.
type Review struct {
	// Turn is the number of the last turn that it covers.
	Turn   int
	Digest *fold.Digest
	// Output is the answer that fits the schema. If there is none, OutputProblem says why, and
	// Repair is the prompt that asks for one.
	Output                json.RawMessage
	OutputProblem, Repair string
	// OutOfScope names the changed files that the run's scope does not allow.
	OutOfScope []string
	// Unseen says why there may be others.
	Unseen       string
	InWorktree   bool
	LinesChanged int
}

// Failure returns what went wrong, if anything.
func (f *Finished) Failure() *fault.Error { return cmp.Or(f.Err, f.Doubt) }
