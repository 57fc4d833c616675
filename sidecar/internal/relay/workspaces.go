package relay

import (
	"context"
	"errors"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

type workspacePolicy struct {
	Mode       string             `json:"mode"`
	Roots      []string           `json:"roots"`
	Workspaces []cordis.Workspace `json:"workspaces"`
}

func (t *tools) listWorkspaces(ctx context.Context, call *toolkit.Call, _ struct{}) (workspacePolicy, error) {
	policy := workspacePolicy{Mode: "harness-registry", Roots: append([]string{}, t.Config.Relay.AllowedWorkspaceRoots...)}
	if len(policy.Roots) > 0 {
		policy.Mode = "configured-roots"
	}
	workspaces, err := t.Engine.Browse.Workspaces(ctx, call.Caller)
	policy.Workspaces = append([]cordis.Workspace{}, workspaces...)
	return policy, err
}

type sessionView struct {
	SessionID       string `json:"sessionId"`
	UpdatedAt       int64  `json:"updatedAt"`
	Running         bool   `json:"running"`
	Blank           bool   `json:"blank"`
	Archived        bool   `json:"archived"`
	Cwd             string `json:"cwd,omitempty"`
	AgentPreset     string `json:"agentPreset,omitempty"`
	ParentSessionID string `json:"parentSessionId,omitempty"`
}

func (t *tools) listWorkspaceSessions(ctx context.Context, call *toolkit.Call, in struct{ Workspace string }) (object, error) {
	workspace, err := t.allowedWorkspace(ctx, in.Workspace)
	if err != nil {
		return nil, err
	}
	listed, err := t.Engine.Browse.WorkspaceSessions(ctx, call.Caller, workspace)
	sessions := make([]sessionView, len(listed))
	for i := range listed {
		s := &listed[i]
		sessions[i] = sessionView{s.ID, s.UpdatedAt, s.Running, s.Blank, s.Archived, s.Cwd, s.AgentPreset, s.ParentID}
	}
	return object{
		"workspace": object{"workspaceId": nullable(workspace.ID), "path": workspace.Path, "title": workspace.Title},
		"sessions":  sessions,
	}, err
}

func (t *tools) listCapabilities(ctx context.Context, _ *toolkit.Call, _ struct{}) (object, error) {
	models, err := t.Engine.Browse.Models(ctx)
	presets, presetsErr := t.Engine.Browse.AgentPresets(ctx)
	return object{"models": models.Native, "presets": presets.Native, "permissionPresets": permissionPresets}, errors.Join(err, presetsErr)
}
