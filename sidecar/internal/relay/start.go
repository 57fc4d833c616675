package relay

import (
	"cmp"
	"context"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/admission"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/reporting"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

const (
	freshSession = "fresh"
	latestIdle   = "latest-idle"
)

type startInput struct {
	promptInput
	run.Focus
	// RunID is a reply's parent.
	RunID                             string
	Workspace, SessionID, SessionMode string
	Provider, Model, ReasoningEffort  string
	AgentPreset, PermissionPreset     string
	consent
	WriteScope, ExcludedPaths []string
	IdempotencyKey            string
	OpenBrowser               bool
}

func (in *startInput) check() error {
	switch {
	case (in.Provider == "") != (in.Model == ""), in.ReasoningEffort != "" && in.Model == "":
		return fault.New(fault.Invalid, "give provider and model together, and reasoningEffort only with both; list_capabilities has the choices")
	// Models fill in a default that they do not mean, so fresh beside a session's id is no conflict.
	case in.SessionID != "" && in.SessionMode == latestIdle:
		return fault.New(fault.Invalid, "give sessionId or sessionMode, not both")
	// A reply can inherit a preset of the user's own, with any sandbox.
	case in.PermissionPreset != access.ReadOnly && in.PermissionPreset != access.WorkspaceWrite && !in.ConfirmedDangerousPermission:
		return fault.New(codeNeedsConsent, "%s may lift the sandbox; ask the user, then set confirmedDangerousPermission to true, "+
			"or choose a narrower permissionPreset", in.PermissionPreset)
	default:
		return nil
	}
}

func (t *tools) startRun(ctx context.Context, call *toolkit.Call, in startInput) (*runView, error) {
	in.PermissionPreset = cmp.Or(in.PermissionPreset, access.ReadOnly)
	if err := in.check(); err != nil {
		return nil, err
	}
	content, err := t.contentOf(in.promptInput)
	if err != nil {
		return nil, err
	}
	fields := object{
		"workspace": in.Workspace, "sessionId": nullable(in.SessionID), "sessionMode": cmp.Or(in.SessionMode, freshSession),
		"provider": nullable(in.Provider), "model": nullable(in.Model), "reasoningEffort": nullable(in.ReasoningEffort),
		"agentPreset": nullable(in.AgentPreset), "permissionPreset": in.PermissionPreset, "parentRunId": nullable(in.RunID),
	}
	if in.ReviewTargets != nil || in.ContextReadScope != nil {
		fields["focus"] = in.Focus
	}
	if len(in.WriteScope)+len(in.ExcludedPaths) > 0 {
		fields["writeScope"], fields["excludedPaths"] = in.WriteScope, in.ExcludedPaths
	}
	key := keyOf(call, in.IdempotencyKey, fields, content)
	workspace, err := t.allowedWorkspace(ctx, in.Workspace)
	if err != nil {
		// A repeat starts nothing, so it outlives its workspace.
		if runID := t.Engine.Admission.RunUnder(ctx, key); runID != "" {
			return t.getRun(ctx, call, runInput{RunID: runID})
		}
		return nil, err
	}
	prompt, err := withFocus(content, in.Focus, workspace.Path)
	if err != nil {
		return nil, err
	}
	request := &admission.Request{
		Caller: call.Caller, Content: prompt, Deadline: call.Arrived.Add(t.Config.HostTimeout),
		Workspace: &workspace, SessionID: in.SessionID, ReuseIdle: in.SessionMode == latestIdle, ParentID: in.RunID,
		AgentPreset: in.AgentPreset, PermissionPreset: in.PermissionPreset, Exclusive: true, Key: key,
		Scope: run.Scope{Write: in.WriteScope, Excluded: in.ExcludedPaths}, Focus: in.Focus,
		Service: func(ctx context.Context, workspace cordis.Workspace) (string, error) {
			service, err := t.attach(ctx, workspace)
			return service.ID, err
		},
	}
	if in.Model != "" {
		request.Model = &cordis.ModelChoice{Provider: in.Provider, Model: in.Model, ReasoningEffort: in.ReasoningEffort}
	}
	started, err := t.Engine.Admission.Start(ctx, request)
	if err != nil {
		return nil, err
	}
	text, _ := admission.TextOf(content)
	t.tasks.remember(started.Run.ID, text)

	// From here on the run exists, so no failure may hide its id.
	report, err := t.Engine.Reports.Run(ctx, call.Caller, started.Run.ID)
	if err != nil {
		report = reporting.Report{SessionID: started.Run.SessionID, Run: started.Run, ProgressAt: started.Run.StartedAt}
	}
	view := t.viewRun(&report)
	if in.OpenBrowser && !started.Replayed {
		t.show(ctx, view)
	}
	return view, nil
}

func (t *tools) replyRun(ctx context.Context, call *toolkit.Call, in startInput) (*runView, error) {
	parent, err := t.Engine.Reports.Run(ctx, call.Caller, in.RunID)
	if err != nil {
		return nil, err
	}
	if parent.Active() {
		refusal := fault.New(fault.WrongState, "run %s has not ended; wait for it, or use steer_run", in.RunID)
		refusal.RunID, refusal.SessionID = in.RunID, parent.SessionID
		return nil, refusal
	}
	in.Workspace, in.SessionID = parent.Run.Cwd, parent.SessionID
	in.PermissionPreset = cmp.Or(in.PermissionPreset, parent.Run.PermissionPreset)
	if in.ReviewTargets == nil {
		in.ReviewTargets = parent.Run.Focus.ReviewTargets
	}
	if in.ContextReadScope == nil {
		in.ContextReadScope = parent.Run.Focus.ContextReadScope
	}
	if in.WriteScope == nil {
		in.WriteScope = parent.Run.Scope.Write
	}
	if in.ExcludedPaths == nil {
		in.ExcludedPaths = parent.Run.Scope.Excluded
	}
	return t.startRun(ctx, call, in)
}

type steerInput struct {
	promptInput
	runInput
	consent
}

type steerOutput struct {
	Accepted    bool     `json:"accepted"`
	MessageID   *string  `json:"messageId"`
	Durable     bool     `json:"durable"`
	Replayed    bool     `json:"replayed,omitempty"`
	OperationID string   `json:"operationId"`
	Run         *runView `json:"run"`
}

func (t *tools) steerRun(ctx context.Context, call *toolkit.Call, in steerInput) (*steerOutput, error) {
	content, err := t.contentOf(in.promptInput)
	if err != nil {
		return nil, err
	}
	steered, err := t.Engine.Admission.Steer(ctx, call.Caller, in.RunID, keyOf(call, in.IdempotencyKey, object{"runId": in.RunID}, content), content)
	if err != nil {
		return nil, err
	}
	view, err := t.getRun(ctx, call, in.runInput)
	return &steerOutput{
		Accepted: true, MessageID: nullable(steered.Operation.MessageID), Durable: steered.Operation.Settled(),
		Replayed: steered.Replayed, OperationID: steered.Operation.ID, Run: view,
	}, err
}
