package relay

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/engine"
	"dsh-mcp/sidecar/internal/store"
)

const (
	running        = "running"
	needsAttention = "needs_attention"

	taskNotKept = "[prompt text not persisted]"
	// textWasCut is the warning by which an imported run remembers that its text is not whole.
	textWasCut = "Relay kept only the end of assistantText; the session has all of it"
)

var statusOfVerdict = map[store.Verdict]string{
	store.Completed: "succeeded", store.Incomplete: "incomplete", store.Cancelled: "cancelled", store.Failed: "failed",
}

// runView is Relay's Run, which is also the form in which Relay stored one.
type runView struct {
	RunID           string  `json:"runId"`
	OperationID     string  `json:"operationId"`
	IdempotencyKey  string  `json:"idempotencyKey"`
	ServiceID       *string `json:"serviceId"`
	SessionID       string  `json:"sessionId"`
	SessionReused   bool    `json:"sessionReused"`
	ParentRunID     *string `json:"parentRunId"`
	Workspace       string  `json:"workspace"`
	WebURL          string  `json:"webUrl"`
	Status          string  `json:"status"`
	AttentionReason string  `json:"attentionReason,omitempty"`
	Pending         any     `json:"pending,omitempty"`

	ModelSelection      *cordis.ModelChoice `json:"modelSelection"`
	PermissionPreset    *string             `json:"permissionPreset"`
	AgentPreset         *string             `json:"agentPreset"`
	ModelDefaultRestore string              `json:"modelDefaultRestore"`
	Warnings            []string            `json:"warnings"`

	Task            string          `json:"task"`
	TaskPersisted   bool            `json:"taskPersisted"`
	TaskImageCount  int             `json:"taskImageCount"`
	CancelRequested bool            `json:"cancelRequested"`
	StartedAt       string          `json:"startedAt"`
	LastProgressAt  string          `json:"lastProgressAt"`
	FinishedAt      *string         `json:"finishedAt"`
	PromptAdmission store.Admission `json:"promptAdmission"`
	PromptMessageID *string         `json:"promptMessageId"`

	AssistantText          string  `json:"assistantText"`
	AssistantTextBytes     int     `json:"assistantTextBytes"`
	AssistantTextTruncated bool    `json:"assistantTextTruncated"`
	LastEventSeq           int64   `json:"lastEventSeq"`
	Error                  *string `json:"error"`
}

type attention struct {
	Reason string `json:"reason"`
	Detail string `json:"detail,omitempty"`
}

// statusOf returns a run's status and, with needs_attention, the reason.
func statusOf(report *engine.Report) (string, attention) {
	open := slices.IndexFunc(report.Pending, func(p engine.Pending) bool { return !p.Continued })
	switch {
	case report.Outcome != nil && report.Run.Lease.Open():
		return needsAttention, attention{"permission_restore_failed", report.Run.Lease.Error}
	case report.Outcome != nil:
		return statusOfVerdict[report.Outcome.Verdict], attention{}
	case open >= 0 && report.Pending[open].IsApproval():
		return needsAttention, attention{"approval_required", report.Pending[open].Reason}
	case open >= 0:
		return needsAttention, attention{"question_asked", report.Pending[open].Questions[0].Question}
	case report.Stalled:
		return needsAttention, attention{"run_stalled", "no sign of life since " + timestamp(report.ProgressAt)}
	default:
		return running, attention{}
	}
}

func (t *tools) viewRun(report *engine.Report) *runView {
	run := report.Run
	status, why := statusOf(report)
	view := &runView{
		RunID: run.ID, OperationID: run.OperationID, IdempotencyKey: cmp.Or(run.Key, run.OperationID), ServiceID: nullable(run.ServiceID),
		SessionID: run.SessionID, SessionReused: run.SessionReused, ParentRunID: nullable(run.ParentID), Workspace: run.Cwd,
		WebURL: t.WebURL + "/?sessionId=" + url.QueryEscape(run.SessionID), Status: status, AttentionReason: why.Reason,
		ModelSelection: run.Model, PermissionPreset: nullable(run.PermissionPreset), AgentPreset: nullable(run.AgentPreset),
		ModelDefaultRestore: "not-needed", Warnings: append([]string{}, run.Warnings...),
		Task: cmp.Or(run.Task, taskNotKept), TaskPersisted: run.Task != "", TaskImageCount: run.ImageCount, CancelRequested: run.CancelRequested,
		StartedAt: timestamp(run.StartedAt), LastProgressAt: timestamp(max(report.ProgressAt, run.StartedAt)),
		PromptAdmission: run.Admission, PromptMessageID: nullable(report.MessageID), LastEventSeq: report.LastSeq,
	}
	if task, known := t.tasks.recall(run.ID); known {
		view.Task, view.TaskPersisted = task, true
	}
	if len(report.Pending) > 0 {
		view.Pending = viewPending(report.Pending)
	}
	text := cmp.Or(strings.Join(report.Answers, "\n\n"), strings.Join(report.Thoughts, "\n\n"))
	view.AssistantText = textcut.TailBytes(text, t.Settings.MaxAssistantTextBytes)
	view.AssistantTextBytes = len(view.AssistantText)
	view.AssistantTextTruncated = len(view.AssistantText) < len(text) || slices.Contains(run.Warnings, textWasCut)

	if engine.MayLeaveSandbox(run.AgentPreset) && run.PermissionPreset != fullAccess {
		view.warn("the tools of agent preset " + run.AgentPreset + " may write outside the sandbox, whatever permissionPreset says")
	}
	if run.Lease.Open() && time.Since(time.UnixMilli(run.StartedAt)) > t.Settings.PermissionLease {
		view.warn("the run has held permission " + run.Lease.Granted + " for longer than DSH_RELAY_PERMISSION_LEASE_MS")
	}
	if report.Outcome != nil {
		view.end(report.Outcome, why)
	}
	return view
}

func (v *runView) end(outcome *store.Outcome, why attention) {
	v.FinishedAt = nullable(timestamp(outcome.FinishedAt))
	switch cause := outcome.Error; {
	case cause == nil:
		v.Error = nullable(why.Detail)
	case outcome.Verdict == store.Incomplete:
		v.warn(cause.Message)
	case cause.Code == "":
		v.Error = &cause.Message
	default:
		v.Error = new(string(cause.Code) + ": " + cause.Message)
	}
	if outcome.Parked && outcome.Error == nil {
		v.warn("the prompt was parked behind a turn that was cancelled, and never ran")
	}
}

func (v *runView) warn(warning string) { v.Warnings = append(v.Warnings, warning) }

func (v *runView) open() {
	if err := openBrowser(v.WebURL); err != nil {
		v.warn(err.Error())
	}
}

type summary struct {
	RunID           string        `json:"runId"`
	Status          string        `json:"status"`
	Provider        string        `json:"provider,omitempty"`
	Model           string        `json:"model,omitempty"`
	ReasoningEffort string        `json:"reasoningEffort,omitempty"`
	PermissionMode  string        `json:"permissionMode,omitempty"`
	StartedAt       string        `json:"startedAt"`
	UpdatedAt       string        `json:"updatedAt"`
	NextAction      string        `json:"nextAction"`
	ElapsedMs       int64         `json:"elapsedMs"`
	FinishedAt      string        `json:"finishedAt,omitempty"`
	Attention       attention     `json:"attention,omitzero"`
	Progress        *progress     `json:"progress,omitempty"`
	Usage           *cordis.Usage `json:"usage,omitempty"`
}

type progress struct {
	Activity        string   `json:"activity,omitempty"`
	ToolCalls       int      `json:"toolCalls"`
	FailedToolCalls int      `json:"failedToolCalls"`
	FilesChanged    []string `json:"filesChanged,omitempty"`
}

var nextActionOfStatus = map[string]string{running: "wait", "incomplete": "reply", needsAttention: "open-session"}

func summarise(report *engine.Report) *summary {
	run := report.Run
	s := &summary{
		RunID: run.ID, PermissionMode: run.PermissionPreset,
		StartedAt: timestamp(run.StartedAt), UpdatedAt: timestamp(max(report.ProgressAt, run.StartedAt)),
	}
	s.Status, s.Attention = statusOf(report)
	s.NextAction = cmp.Or(nextActionOfStatus[s.Status], "none")
	if run.Model != nil {
		s.Provider, s.Model, s.ReasoningEffort = run.Model.Provider, run.Model.Model, run.Model.ReasoningEffort
	}
	until, digest := time.Now().UnixMilli(), report.SoFar
	if outcome := report.Outcome; outcome != nil {
		until, digest, s.FinishedAt = outcome.FinishedAt, outcome.Digest, timestamp(outcome.FinishedAt)
	}
	s.ElapsedMs = max(0, until-run.StartedAt)
	if digest != nil {
		s.Usage = &digest.Usage
		s.Progress = &progress{
			Activity: report.Activity, ToolCalls: digest.ToolCalls, FilesChanged: digest.FilesChanged,
			FailedToolCalls: len(digest.FailedToolCalls) + digest.Omitted["failedToolCalls"],
		}
	}
	return s
}
