package run

import (
	"encoding/json"
	"reflect"
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git/gittype"
)

// State is how far a run has come.
type State string

// The states, in the order in which a run meets them.
const (
	// Waiting runs are acknowledged, with their prompt stored, while other work has the session.
	Waiting State = "waiting"
	// Preparing runs hold the session, and get their worktree, session, setup and snapshot.
	Preparing State = "preparing"
	// Sending means that a step is on its way to the Harness.
	Sending State = "sending"
	// Unconfirmed means that no reply came for a step, so that the log must tell.
	Unconfirmed State = "unconfirmed"
	// Queued means that a step is in the Harness's inbox.
	Queued State = "queued"
	// Working means that a turn, a subagent, a job or a goal is open.
	Working State = "working"
	// Checking means that the work has ended, and is being reviewed and checked.
	Checking State = "checking"
	// Stopping lasts from a cancel, a budget or a failed turn until nothing of the run is left.
	Stopping State = "stopping"
	// Releasing runs know their outcome, and give the session its settings back.
	Releasing State = "releasing"
	// Done runs have their outcome.
	Done State = "done"
)

// Record is a run. Its JSON form, with that of every type in it, is a stored format.
type Record struct {
	ID string `json:"id"`
	// SessionID is empty until the Harness has named the session.
	SessionID   string `json:"sessionId"`
	CallerID    string `json:"callerId"`
	OperationID string `json:"operationId"`
	Key         string `json:"key,omitempty"`
	// Holder names the process whose runner has the run.
	Holder    string `json:"holder,omitempty"`
	ParentID  string `json:"parentId,omitempty"`
	ServiceID string `json:"serviceId,omitempty"`
	StartedAt int64  `json:"startedAt"`

	Cwd string `json:"cwd"`
	// Folder is the user's folder that Cwd is or, in a worktree, stands for, with links resolved.
	Folder        string            `json:"folder,omitempty"`
	SessionReused bool              `json:"sessionReused,omitempty"`
	Worktree      *gittype.Worktree `json:"worktree,omitempty"`
	// Task is the prompt's text, kept only where that is configured.
	Task       string   `json:"task,omitempty"`
	ImageCount int      `json:"imageCount,omitempty"`
	Warnings   []string `json:"warnings,omitempty"`
	// TakesSlot means that the run counts toward maxConcurrentTurns.
	TakesSlot bool `json:"takesSlot,omitempty"`
	// AwaitsSlot means that it will, once it has been prepared and a slot is free.
	AwaitsSlot bool     `json:"awaitsSlot,omitempty"`
	Attempt    *Attempt `json:"attempt,omitempty"`

	Settings
	Budget       Budget          `json:"budget,omitzero"`
	OutputSchema json.RawMessage `json:"outputSchema,omitempty"`
	Policy       Policy          `json:"policy,omitzero"`
	// MaxGrant is the widest sandbox that the policy may grant.
	MaxGrant string `json:"maxGrant,omitempty"`
	// JobGraceMs is how long jobs alone may hold the run. With KeepJobs they do not hold it at all.
	JobGraceMs int64 `json:"jobGraceMs,omitempty"`
	KeepJobs   bool  `json:"keepJobs,omitempty"`
	// Setup runs before the task is sent, and Verify whenever the work has ended.
	Setup  Command `json:"setup,omitzero"`
	Verify Command `json:"verify,omitzero"`
	Scope  Scope   `json:"scope,omitzero"`
	Focus  Focus   `json:"focus,omitzero"`
	// Resume carries the run on after the Harness has stopped. ResumedAfter is the turn that was last cut off.
	Resume       bool `json:"resume,omitempty"`
	ResumedAfter int  `json:"resumedAfter,omitempty"`

	State State `json:"state"`
	// Queue is what had the session when the run was admitted.
	Queue Queue `json:"queue,omitzero"`
	// Prepared means that the session is there, and the start snapshot has been tried.
	Prepared bool `json:"prepared,omitempty"`
	// StartSnapshot is the repository before the prompt; without it, NoSnapshot says why.
	StartSnapshot *gittype.Snapshot `json:"before,omitempty"`
	NoSnapshot    string            `json:"noSnapshot,omitempty"`
	// Steps begin with the task.
	Steps []Step `json:"steps"`

	// Jobs are those that were killed or left running, and Goal is the run's goal as last seen.
	Jobs []Job        `json:"jobs,omitempty"`
	Goal *cordis.Goal `json:"goal,omitempty"`
	// Unseen names the kinds of work that the run may have begun and this Harness does not show.
	Unseen []string `json:"unseen,omitempty"`
	// EndedAfter is the number of the turn after which all the work was seen to have ended, or 0.
	EndedAfter int `json:"endedAfter,omitempty"`

	CancelRequested bool `json:"cancelRequested,omitempty"`
	// StoppedBy names the limit of the budget that was reached.
	StoppedBy string `json:"stoppedBy,omitempty"`
	Stop      Stop   `json:"stop,omitzero"`
	Clock     Clock  `json:"clock,omitzero"`

	// Ending is the outcome while the run is Releasing. Outcome is nil until it is Done.
	Ending  *Outcome `json:"ending,omitempty"`
	Outcome *Outcome `json:"outcome,omitempty"`

	Memory Memory `json:"-"`
}

// Memory is the part of a record that dies with its process, and is then found out again.
type Memory struct {
	// HasPrompt means that this process was given the task's text.
	HasPrompt bool
	// Underway are the effects that have not finished.
	Underway []Effect
	Review   *Review
	Released bool
}

// RequestID returns the id under which the task is sent.
func (r *Record) RequestID() string { return r.Steps[0].RequestID }

// Delivery says whether the Harness has the task.
func (r *Record) Delivery() Delivery { return r.Steps[0].Delivery }

// Acknowledged reports whether the caller can be told of the run: it will go on without them.
func (r *Record) Acknowledged() bool {
	task := &r.Steps[0]
	return r.Outcome != nil || task.Stored && r.SessionID != "" || task.Delivery == Accepted || task.Delivery == Unknown
}

// Refusal returns why the task was not taken, for a run that ended before its caller heard of it.
func (r *Record) Refusal() *fault.Error {
	if task := &r.Steps[0]; r.Outcome == nil || task.Delivery != Rejected || task.Stored && r.SessionID != "" {
		return nil
	}
	return r.Outcome.Error
}

// StopAsked reports whether the run is to end without further work.
func (r *Record) StopAsked() bool {
	return r.CancelRequested || r.StoppedBy != "" || r.Stop.Cause != nil
}

// EndInSight reports whether the run will do no more work. One that can be resumed stops and yet goes on.
func (r *Record) EndInSight() bool {
	return r.State == Releasing || r.CancelRequested || r.StoppedBy != "" || !r.Resume && (r.StopAsked() || r.Stop.At != 0)
}

// TakesSteers reports whether a steer would now become part of the run.
func (r *Record) TakesSteers() bool {
	return r.Delivery() == Accepted && r.EndedAfter == 0 && r.Ending == nil && r.Outcome == nil && r.Stop.At == 0 && !r.StopAsked()
}

// NeedsSaving reports whether the record has news since saved that a restart could not find out again.
func (r *Record) NeedsSaving(saved *Record) bool {
	essentials := func(r Record) Record {
		r.State, r.EndedAfter, r.Ending, r.Memory = "", 0, nil, Memory{}
		r.Steps = slices.Clone(r.Steps)
		r.Steps[0].MessageID = ""
		return r
	}
	return !reflect.DeepEqual(essentials(*r), essentials(*saved))
}

// clone returns a record that can be changed without disturbing those who hold r. What it reaches
// through pointers is replaced, never edited.
func (r *Record) clone() Record {
	c := *r
	c.Steps, c.Jobs, c.Warnings = slices.Clone(r.Steps), slices.Clone(r.Jobs), slices.Clone(r.Warnings)
	c.Memory.Underway = slices.Clone(r.Memory.Underway)
	return c
}
