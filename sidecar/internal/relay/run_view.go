package relay

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/approval"
	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/endpoint"
	"dsh-mcp/sidecar/internal/reporting"
	"dsh-mcp/sidecar/internal/run"
)

const (
	running        = "running"
	needsAttention = "needs_attention"

	taskNotKept = "[prompt text not persisted]"
	// textWasCut is the warning by which an imported run remembers that its text is not whole.
	textWasCut = "Relay kept only the end of assistantText; the session has all of it"
)

var statusOfVerdict = map[run.Verdict]string{
	run.Completed: "succeeded", run.Incomplete: "incomplete", run.Cancelled: "cancelled", run.Failed: "failed",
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

	HostPollContract    *pollContract `json:"hostPollContract"`
	PendingInteractions []interaction `json:"pendingInteractions,omitempty"`

	Open []string        `json:"open,omitempty"`
	Jobs []run.Job       `json:"jobs,omitempty"`
	Goal *run.GoalResult `json:"goal,omitempty"`

	ModelSelection      *cordis.ModelChoice `json:"modelSelection"`
	PermissionPreset    *string             `json:"permissionPreset"`
	AgentPreset         *string             `json:"agentPreset"`
	ModelDefaultRestore string              `json:"modelDefaultRestore"`
	Warnings            []string            `json:"warnings"`

	Task            string       `json:"task"`
	TaskPersisted   bool         `json:"taskPersisted"`
	TaskImageCount  int          `json:"taskImageCount"`
	CancelRequested bool         `json:"cancelRequested"`
	StartedAt       string       `json:"startedAt"`
	LastProgressAt  string       `json:"lastProgressAt"`
	FinishedAt      *string      `json:"finishedAt"`
	PromptAdmission run.Delivery `json:"promptAdmission"`
	PromptMessageID *string      `json:"promptMessageId"`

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
func statusOf(report *reporting.Report) (string, attention) {
	open := slices.IndexFunc(report.Pending, func(p approval.Pending) bool { return !p.Continued })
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

func (t *tools) viewRun(report *reporting.Report) *runView {
	record := report.Run
	status, why := statusOf(report)
	view := &runView{
		RunID: record.ID, OperationID: record.OperationID, IdempotencyKey: cmp.Or(record.Key, record.OperationID), ServiceID: nullable(record.ServiceID),
		SessionID: record.SessionID, SessionReused: record.SessionReused, ParentRunID: nullable(record.ParentID), Workspace: record.Cwd,
		WebURL: endpoint.SessionPage(t.WebURL, record.SessionID), Status: status, AttentionReason: why.Reason,
		ModelSelection: record.Model, PermissionPreset: nullable(record.PermissionPreset), AgentPreset: nullable(record.AgentPreset),
		ModelDefaultRestore: "not-needed", Warnings: append([]string{}, record.Warnings...),
		Task: cmp.Or(record.Task, taskNotKept), TaskPersisted: record.Task != "", TaskImageCount: record.ImageCount, CancelRequested: record.CancelRequested,
		StartedAt: timestamp(record.StartedAt), LastProgressAt: timestamp(max(report.ProgressAt, record.StartedAt)),
		PromptAdmission: record.Delivery(), PromptMessageID: nullable(report.MessageID), LastEventSeq: report.LastSeq,
	}
	if task, known := t.tasks.recall(record.ID); known {
		view.Task, view.TaskPersisted = task, true
	}
	view.PendingInteractions = interactionsOf(report)
	view.HostPollContract = pollContractOf(status, len(view.PendingInteractions) > 0)
	if len(report.Pending) > 0 {
		view.Pending = viewPending(report.Pending)
	}
	text := cmp.Or(strings.Join(report.Answers, "\n\n"), strings.Join(report.Thoughts, "\n\n"))
	view.AssistantText = textcut.TailBytes(text, t.Config.Relay.MaxAssistantTextBytes)
	view.AssistantTextBytes = len(view.AssistantText)
	view.AssistantTextTruncated = len(view.AssistantText) < len(text) || slices.Contains(record.Warnings, textWasCut)

	if record.Lowered != "" {
		view.warn(record.Lowered)
	}
	if record.Lease.Open() && clock.Now().Sub(time.UnixMilli(record.StartedAt)) > t.Config.LeaseWarningAfter {
		view.warn("the run has held permission " + record.Lease.Granted + " for longer than DSH_RELAY_PERMISSION_LEASE_MS")
	}
	view.Warnings = append(view.Warnings, record.Leftovers()...)
	view.Jobs, view.Goal, view.Open = record.Jobs, record.GoalResult(), report.Open
	if report.Outcome != nil {
		view.end(report.Outcome, why)
	}
	return view
}

func (v *runView) end(outcome *run.Outcome, why attention) {
	v.FinishedAt = nullable(timestamp(outcome.FinishedAt))
	switch cause := outcome.Error; {
	case cause == nil:
		v.Error = nullable(why.Detail)
	case outcome.Verdict == run.Incomplete:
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

func (t *tools) show(ctx context.Context, v *runView) {
	if err := t.openBrowser(ctx, v.WebURL); err != nil {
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

func summarise(report *reporting.Report) *summary {
	record := report.Run
	s := &summary{
		RunID: record.ID, PermissionMode: record.PermissionPreset,
		StartedAt: timestamp(record.StartedAt), UpdatedAt: timestamp(max(report.ProgressAt, record.StartedAt)),
	}
	s.Status, s.Attention = statusOf(report)
	s.NextAction = cmp.Or(nextActionOfStatus[s.Status], "none")
	if record.Model != nil {
		s.Provider, s.Model, s.ReasoningEffort = record.Model.Provider, record.Model.Model, record.Model.ReasoningEffort
	}
	until, digest := clock.NowMs(), report.SoFar
	if outcome := report.Outcome; outcome != nil {
		until, digest, s.FinishedAt = outcome.FinishedAt, outcome.Digest, timestamp(outcome.FinishedAt)
	}
	s.ElapsedMs = max(0, until-record.StartedAt)
	if digest != nil {
		s.Usage = &digest.Usage
		s.Progress = &progress{
			Activity: report.Activity, ToolCalls: digest.ToolCalls, FilesChanged: digest.FilesChanged,
			FailedToolCalls: len(digest.FailedToolCalls) + digest.Omitted["failedToolCalls"],
		}
	}
	return s
}

// pollContract tells a caller's model whether it may stop waiting, which Codex's otherwise does too soon.
type pollContract struct {
	SchemaVersion                     int    `json:"schemaVersion"`
	WaitRunIsASlice                   bool   `json:"waitRunIsASlice"`
	RunComplete                       bool   `json:"runComplete"`
	HostMustCallWaitRunAgain          bool   `json:"hostMustCallWaitRunAgain"`
	DoNotConcludeHostTurn             bool   `json:"doNotConcludeHostTurn"`
	NextTool                          string `json:"nextTool"`
	ConsumeAssistantTextBeforeClosing bool   `json:"consumeAssistantTextBeforeClosing"`
}

func pollContractOf(status string, asking bool) *pollContract {
	c := &pollContract{SchemaVersion: 1, WaitRunIsASlice: true}
	switch {
	case status == running:
		c.NextTool, c.HostMustCallWaitRunAgain = "wait_run", true
	case status == needsAttention && asking:
		c.NextTool = "list_run_interactions"
	case status == needsAttention:
		c.NextTool = "get_run_summary"
	case status == "succeeded", status == "incomplete":
		c.NextTool, c.RunComplete, c.ConsumeAssistantTextBeforeClosing = "consume_assistantText", true, true
	default:
		c.NextTool, c.RunComplete = "inspect_error", true
	}
	c.DoNotConcludeHostTurn = !c.RunComplete
	return c
}
