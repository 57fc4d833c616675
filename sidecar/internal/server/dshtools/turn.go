package dshtools

import (
	"encoding/json"
	"fmt"
	"strings"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/evidence"
	"dsh-mcp/sidecar/internal/git/gittype"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/reporting"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

// The statuses of a run. Only lists and tables have StatusRunning.
const (
	StatusRunning    = "running"
	StatusStarted    = "started"
	StatusCompleted  = "completed"
	StatusCancelled  = "cancelled"
	StatusError      = "error"
	StatusTimedOut   = "timedOut"
	StatusIdle       = "idle"
	StatusNeedsInput = "needsInput"
)

// turnResult is what starting and waiting give. Ids and status come first, since clients cut ends.
type turnResult struct {
	SessionID     string          `json:"sessionId"`
	Status        string          `json:"status"`
	RunID         string          `json:"runId,omitempty"`
	RequestID     string          `json:"requestId,omitempty"`
	Running       bool            `json:"running"`
	TurnEndReason string          `json:"turnEndReason,omitempty"`
	Error         string          `json:"error,omitempty"`
	StoppedBy     string          `json:"stoppedBy,omitempty"`
	Parked        bool            `json:"parked,omitempty"`
	Stalled       bool            `json:"stalled,omitempty"`
	Note          string          `json:"note,omitempty"`
	Pending       *Pending        `json:"pending,omitempty"`
	Open          []string        `json:"open,omitempty"`
	Jobs          []run.Job       `json:"jobs,omitempty"`
	Goal          *run.GoalResult `json:"goal,omitempty"`
	Setup         *CommandResult  `json:"setup,omitempty"`
	Verify        *CommandResult  `json:"verify,omitempty"`
	Cwd           string          `json:"cwd,omitempty"`
	// Sandboxed is set only if it is false.
	Sandboxed *bool           `json:"sandboxed,omitempty"`
	Worktree  *worktreeShape  `json:"worktree,omitempty"`
	Output    json.RawMessage `json:"output,omitempty"`
	// OutputOmitted means that there is an output, and no room for it.
	OutputOmitted bool         `json:"outputOmitted,omitempty"`
	Truncated     bool         `json:"truncated,omitempty"`
	Chars         int          `json:"chars,omitempty"`
	Text          string       `json:"text"`
	Digest        *fold.Digest `json:"digest,omitempty"`

	PermissionPreset string `json:"permissionPreset,omitempty"`
	ownership

	// lowered is the part of Note that says why the run has less than the default permission.
	lowered string
}

type worktreeShape struct {
	Path   string `json:"path"`
	Branch string `json:"branch"`
	Uncopied
}

// Uncopied names the files that a worktree lacks, or has only as git stores them.
type Uncopied struct {
	LeftBehind []string `json:"leftBehind,omitempty"`
	AsStored   []string `json:"asStored,omitempty"`
}

func uncopiedOf(tree *gittype.Worktree) Uncopied {
	return Uncopied{LeftBehind: tree.LeftBehind, AsStored: tree.AsStored}
}

func (r *turnResult) note(format string, args ...any) {
	r.Note = strings.TrimSpace(r.Note + " " + fmt.Sprintf(format, args...))
}

// started reduces a result to what a caller who did not wait is told.
func (r turnResult) started() turnResult {
	return turnResult{
		SessionID: r.SessionID, Status: StatusStarted, RunID: r.RunID, RequestID: r.RequestID, Running: true,
		Cwd: r.Cwd, Sandboxed: r.Sandboxed, Worktree: r.Worktree, PermissionPreset: r.PermissionPreset, ownership: r.ownership,
		Note: strings.TrimSpace(r.lowered + " Call dsh_wait_session with this sessionId and runId for the answer."),
	}
}

// turnResultOf fits a result to the caller's page. The text that maxChars asks for comes on top, and 0 lifts the bound.
func turnResultOf(call *toolkit.Call, report *reporting.Report, maxChars *int) turnResult {
	result := turnResult{SessionID: report.SessionID, Running: report.Active(), Stalled: report.Stalled}
	if result.Cwd = report.Cwd; report.Worktree != nil {
		tree := report.Worktree
		result.Worktree = &worktreeShape{Path: tree.Path, Branch: tree.Branch, Uncopied: uncopiedOf(tree)}
	}
	if report.Run != nil {
		result.Open = report.Open
		result.setRun(report.Run)
	}
	if report.Outcome != nil {
		result.setOutcome(report.Outcome)
	}
	switch {
	case report.Idle:
		result.setIdle(report)
	case report.NeedsInput:
		result.Status = StatusNeedsInput
	case report.Active():
		if result.Status = StatusTimedOut; report.SoFar != nil && report.SoFar.FilesFrom != "" {
			result.Digest = report.SoFar
		}
		result.note("Still running (%s); only the wait has ended. Call dsh_wait_session to go on waiting.", report.Activity)
	}
	if report.Stalled {
		result.note("The session has been silent for long and may have stalled; it can still be steered or cancelled.")
	}
	if len(report.Pending) > 0 {
		result.Pending = pendingOf(report.SessionID, report.Pending, defaultReasonChars)
		result.note("%s", howToAnswer(report.Pending))
	}
	switch result.Text = report.Text(); {
	case maxChars == nil:
		result.fit(pageSize(call.Caller))
	case *maxChars > 0:
		text := result.takeText(*maxChars)
		result.fit(pageSize(call.Caller))
		result.Text = text
	}
	return result
}

func (r *turnResult) setRun(record *run.Record) {
	r.RunID, r.RequestID, r.Goal = record.ID, record.RequestID(), record.GoalResult()
	if record.Unsandboxed {
		r.Sandboxed = new(false)
	}
	if record.Outcome != nil {
		r.StoppedBy, r.Jobs, r.Note, r.Verify = record.StoppedBy, record.Jobs, strings.Join(record.Leftovers(), " "), commandOf(&record.Verify)
		if !record.Setup.Passed {
			r.Setup = commandOf(&record.Setup)
		}
		if digest := record.Outcome.Digest; !record.Scope.IsZero() && digest != nil && digest.FilesFrom != evidence.FromGit &&
			len(digest.Commands) > 0 && record.Sandbox != access.ReadOnly {
			r.note("Without git, only what the file tools wrote could be held to writeScope and excludedPaths.")
		}
	}
	if record.Lowered != "" {
		r.PermissionPreset, r.lowered = record.Ceiling, "This run is "+record.Ceiling+". "+record.Lowered
		r.note("%s", r.lowered)
	}
}

func (r *turnResult) setOutcome(outcome *run.Outcome) {
	r.Digest, r.Output, r.Parked = outcome.Digest, outcome.Output, outcome.Parked
	if outcome.End != nil {
		r.TurnEndReason = outcome.End.Reason
	}
	r.Status = statusOf(outcome.Verdict)
	if cause := outcome.Error; cause != nil {
		// A refusal of the Harness's ends with its code already.
		code := " (" + string(cause.Code) + ")"
		r.Error = textcut.Ellipsis(strings.TrimSuffix(cause.Message, code), 2000) + code
	}
	switch {
	case outcome.Parked:
		r.note("This prompt was parked behind work that was cancelled or failed. It never ran and has been withdrawn; " +
			"send it again if it is still wanted.")
	case r.StoppedBy != "":
		r.note("The run reached its %s and was stopped.", r.StoppedBy)
	case outcome.Error != nil:
		r.note("The run failed: %s.", r.Error)
	case outcome.Turn == 0:
		r.note("The prompt was withdrawn before a turn took it.")
	}
}

func statusOf(verdict run.Verdict) string {
	switch verdict {
	case run.Completed:
		return StatusCompleted
	case run.Cancelled:
		return StatusCancelled
	default:
		return StatusError
	}
}

func (r *turnResult) setIdle(report *reporting.Report) {
	r.Status = StatusIdle
	switch {
	case report.Unknown:
		r.note("There is no such session; dsh_list_sessions shows the ids.")
	case report.Outcome == nil:
		r.note("Nothing is running, and the session has had no turn.")
	case report.Outcome.Turn == 0:
		r.note("Nothing is running; this is the last run.")
	default:
		r.note("Nothing is running; this is the last turn.")
	}
	if report.Withdrawn != nil {
		r.Parked = true
		r.note("Run %s was parked behind it, never ran and has been withdrawn; send its prompt again if it is still wanted.",
			report.Withdrawn.ID)
	}
	if report.Parked > 0 {
		r.Parked = true
		r.note("%d prompt(s) from the Harness page are parked, and will run before the next one.", report.Parked)
	}
}

// takeText takes the text out while the rest is fitted, and returns that much of its end.
func (r *turnResult) takeText(chars int) (end string) {
	whole := r.Text
	r.Text = textcut.Tail(whole, chars)
	r.noteCut(whole)
	end, r.Text = r.Text, ""
	return end
}

func (r *turnResult) noteCut(text string) {
	if len(r.Text) < len(text) {
		r.Truncated, r.Chars = true, textcut.Len(text)
		r.note("text is only the end of the answer. Pass maxChars: 0 to dsh_wait_session for all, or page it with dsh_read_session.")
	}
}
