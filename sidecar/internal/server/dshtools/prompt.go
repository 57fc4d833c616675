package dshtools

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/admission"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/reporting"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/server/toolkit"
	"dsh-mcp/sidecar/internal/store"
)

// task is every argument that changes what a run does, and so what an idempotency key stands for.
type task struct {
	SessionID        string          `json:"sessionId,omitempty"`
	Prompt           string          `json:"prompt"`
	Mode             string          `json:"mode,omitempty"`
	Cwd              string          `json:"cwd,omitempty"`
	Worktree         bool            `json:"worktree,omitempty"`
	Base             string          `json:"base,omitempty"`
	AgentPreset      string          `json:"agentPreset,omitempty"`
	PermissionPreset string          `json:"permissionPreset,omitempty"`
	Model            string          `json:"model,omitempty"`
	ReasoningEffort  string          `json:"reasoningEffort,omitempty"`
	Images           []image         `json:"images,omitempty"`
	OutputSchema     json.RawMessage `json:"outputSchema,omitempty"`
	KeepJobs         bool            `json:"keepJobs,omitempty"`
	Resume           bool            `json:"resume,omitempty"`
	run.Budget
	run.Policy
	checks
}

type promptInput struct {
	task
	waitOptions
	Wait           bool   `json:"wait"`
	Wake           bool   `json:"wake"`
	IdempotencyKey string `json:"idempotencyKey"`
}

func promptParams(first ...toolkit.Param) []toolkit.Param {
	const mostTokens, longestMs = 1 << 50, 30 * 86_400_000
	return append(append(first, checkParams()...),
		toolkit.String("permissionPreset", "read-only, workspace-write, danger-full-access or a custom preset. It stays on the session.").Strict(),
		toolkit.String("model", "provider/model, from dsh_list_models. For this session only."),
		toolkit.String("reasoningEffort", "One of the model's efforts. Needs model."),
		toolkit.Boolean("wait", "false returns status started at once.").Default(true),
		wakeParam(),
		timeoutParam(),
		maxCharsParam(),
		toolkit.String("idempotencyKey", "Repeating a request with the same key returns the same run, and starts nothing.").Range(1, 128),
		imagesParam(),
		toolkit.Document("outputSchema", "A JSON Schema. The answer is checked against it, repaired once if need be, and returned as output."),
		toolkit.Boolean("keepJobs", "Leave background jobs, such as a dev server, running when the rest has ended.").Strict(),
		toolkit.Enum("onRequest", "deny never waits: approvals are refused, and the agent decides questions itself.", run.WaitForAnswer, run.DenyRequests).Strict(),
		toolkit.Integer("requestTimeoutMs", "Treat a request as by deny once it has waited this long.").Range(1000, longestMs).Strict(),
		toolkit.Strings("allow", `Leading words of commands to run outside the sandbox unasked, such as "npm install".`).Strict(),
		toolkit.Boolean("resume", "Carry on if the Harness crashes or is restarted.").Strict(),
		toolkit.Integer("maxTurnMs", "Stop the run, subagents included, after this long.").Range(1, longestMs).Strict(),
		toolkit.Integer("maxTokens", "Stop the run once it and its subagents have used more tokens, cached input included.").Range(1, mostTokens).Strict(),
	)
}

func (t *tools) runPrompt() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_run_prompt", Title: "Delegate a task", Hints: toolkit.Destructive | toolkit.OpenWorld, Uncounted: true,
		Description: "Give a task to a new DeepSeek Harness session and wait for its answer. status is completed (text is the answer, " +
			"digest the evidence), needsInput (see pending), cancelled, error, or timedOut or started: still running, so call " +
			"dsh_wait_session with the sessionId rather than sending the prompt again.",
		Params: promptParams(
			toolkit.Text("prompt", "The task, with all the context it needs.").Required(),
			toolkit.Folder("cwd", "Absolute path of the directory to work in. Default: your project."),
			toolkit.Boolean("worktree", "Work in a new git worktree, a copy of cwd's checkout with its uncommitted work.").Strict(),
			toolkit.String("base", "Start the worktree from this branch, tag or commit instead.").Strict(),
			toolkit.String("agentPreset", "An agent preset, from dsh_list_models."),
		),
	}, t.prompt)
}

func (t *tools) continueSession() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_continue_session", Title: "Continue a session", Hints: toolkit.Destructive | toolkit.OpenWorld, Uncounted: true,
		Description: "Send another prompt to a session and wait for the answer to that prompt. The result is as for dsh_run_prompt. " +
			"A session without an owner becomes yours.",
		Params: promptParams(
			sessionIDParam(),
			toolkit.Text("prompt", "The next instruction.").Required(),
			toolkit.Enum("mode", "queue waits for the running work to end; steer joins it.", "queue", "steer").Default("queue"),
		),
	}, t.prompt)
}

func (t *tools) prompt(ctx context.Context, call *toolkit.Call, in promptInput) (turnResult, error) {
	wait := t.waitFor(call, in.waitOptions)
	asked, repeated := t.takeAnswers(ctx, call)
	runID, isNew := asked.RunID, false
	if !repeated {
		request, err := t.startRequest(call, &in, wait)
		if err != nil {
			return turnResult{}, err
		}
		if in.ReasoningEffort != "" && in.Model == "" {
			call.Note("reasoningEffort was ignored: it needs model.")
		}
		started, err := t.start(ctx, call, request)
		if err != nil {
			return turnResult{}, err
		}
		runID, isNew = started.Run.ID, !started.Replayed
		if !in.Wait || call.CanDefer {
			wait = reporting.Wait{}
		}
	}
	report, err := t.Engine.Reports.WaitRun(ctx, call.Caller, runID, wait)
	if err != nil {
		return turnResult{}, err
	}
	if refusal := report.Run.Refusal(); refusal != nil {
		return turnResult{}, refusal
	}
	if report.Active() && report.Run.Delivery() == run.Unknown && !report.Run.Steps[0].Stored {
		doubt := fault.New(fault.InProgress, "the Harness has not confirmed the prompt, which may yet run; repeat the call with the same "+
			"idempotencyKey, or call dsh_wait_session with sessionId %s and runId %s", report.SessionID, runID)
		doubt.SessionID, doubt.RunID = report.SessionID, runID
		return turnResult{}, doubt
	}
	if ask := t.askPerson(call, &report); ask != nil {
		return turnResult{}, ask
	}
	result := turnResultOf(call, &report, in.MaxChars)
	result.Owner = ownerOf(report.Owner)
	if in.PermissionPreset != "" || call.Caller.Limits != nil {
		result.PermissionPreset = report.Run.PermissionPreset
	}
	if !in.Wait && (isNew || report.Active()) {
		result = result.started()
	} else {
		t.notePage(call, report.SessionID, report.Pending)
	}
	if result.Running {
		followUp(call, taskRef{runID: runID, maxChars: in.MaxChars}, in.Wake, report)
	}
	return result, nil
}

func (t *tools) start(ctx context.Context, call *toolkit.Call, request *admission.Request) (admission.Started, error) {
	started, err := t.Engine.Admission.Start(ctx, request)
	if err == nil && started.Replayed {
		call.Note("This idempotencyKey had started the run already; nothing new was sent.")
	}
	return started, err
}

func (t *tools) startRequest(call *toolkit.Call, in *promptInput, wait reporting.Wait) (*admission.Request, error) {
	if in.Wake && !call.CanWake && !call.CanDefer {
		return nil, errCannotWake
	}
	images, err := t.imageParts(call.Caller, cmp.Or(in.Cwd, call.Caller.Project), in.Images)
	if err != nil {
		return nil, err
	}
	request := &admission.Request{
		Caller: call.Caller, Deadline: wait.Until, RequestIDPrefix: "mcp-", TakesSlot: true,
		Key:       admission.Key{Scope: call.Caller.ID, Value: in.IdempotencyKey},
		Content:   append([]cordis.Part{{Type: cordis.PartText, Text: in.Prompt}}, images...),
		SessionID: in.SessionID, Steer: in.Mode == "steer", Cwd: in.Cwd, Worktree: in.Worktree || in.Base != "", Base: in.Base,
		AgentPreset: in.AgentPreset, PermissionPreset: in.PermissionPreset, Budget: in.Budget, OutputSchema: in.OutputSchema,
		KeepJobs: in.KeepJobs, Policy: in.Policy, Resume: in.Resume,
	}
	in.addTo(request)
	if in.IdempotencyKey != "" {
		request.Key.Hash = store.Hash(in.task)
	}
	if in.Model != "" {
		request.Model = modelChoice(in.Model, in.ReasoningEffort)
	}
	return request, nil
}

func modelChoice(name, effort string) *cordis.ModelChoice {
	choice := &cordis.ModelChoice{Model: name, ReasoningEffort: effort}
	if provider, model, found := strings.Cut(name, "/"); found && provider != "" {
		choice.Provider, choice.Model = strings.TrimSpace(provider), strings.TrimSpace(model)
	}
	return choice
}
