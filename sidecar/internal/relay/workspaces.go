package relay

import (
	"context"
	"errors"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/server/toolkit"
	"dsh-mcp/sidecar/internal/store"
)

// serviceView is Relay's Service, which is also the form in which Relay stored one.
type serviceView struct {
	ServiceID      string  `json:"serviceId"`
	WorkspaceID    string  `json:"workspaceId"`
	Workspace      string  `json:"workspace"`
	Status         string  `json:"status"`
	WebURL         string  `json:"webUrl"`
	BrowserOpened  bool    `json:"browserOpened"`
	BrowserError   *string `json:"browserError"`
	ManagedProcess bool    `json:"managedProcess"`
	ProcessID      *int    `json:"processId"`
	AttachedAt     string  `json:"attachedAt"`
	StoppedAt      *string `json:"stoppedAt"`
}

func (t *tools) viewService(service *store.Service) serviceView {
	view := serviceView{
		ServiceID: service.ID, WorkspaceID: service.WorkspaceID, Workspace: service.Path, Status: running, WebURL: t.WebURL + "/",
		BrowserOpened: service.BrowserOpened, BrowserError: nullable(service.BrowserError),
		AttachedAt: timestamp(service.AttachedAt), StoppedAt: nullable(timestamp(service.StoppedAt)),
	}
	if service.StoppedAt != 0 {
		view.Status = "stopped"
	}
	return view
}

type serviceInput struct {
	Workspace, ServiceID string
	OpenBrowser          bool
}

func (t *tools) startService(ctx context.Context, call *toolkit.Call, in serviceInput) (serviceView, error) {
	workspace, err := t.allowedWorkspace(ctx, in.Workspace)
	if err != nil {
		return serviceView{}, err
	}
	service, err := t.attach(ctx, workspace)
	if err == nil && in.OpenBrowser {
		return t.openService(ctx, call, serviceInput{ServiceID: service.ID})
	}
	return t.viewService(&service), err
}

func (t *tools) openService(ctx context.Context, _ *toolkit.Call, in serviceInput) (serviceView, error) {
	if _, err := t.service(ctx, in.ServiceID); err != nil {
		return serviceView{}, err
	}
	service, err := t.noteBrowser(ctx, in.ServiceID, t.openBrowser(ctx, t.WebURL+"/"))
	return t.viewService(&service), err
}

func (t *tools) stopService(ctx context.Context, _ *toolkit.Call, in serviceInput) (serviceView, error) {
	service, err := t.detach(ctx, in.ServiceID)
	return t.viewService(&service), err
}

func (t *tools) listServices(ctx context.Context, _ *toolkit.Call, _ struct{}) (object, error) {
	services, err := t.Engine.Store.Services(ctx)
	views := make([]serviceView, len(services))
	for i := range services {
		views[i] = t.viewService(&services[i])
	}
	return object{"services": views}, err
}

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

func (t *tools) listWorkspaceSessions(ctx context.Context, call *toolkit.Call, in serviceInput) (object, error) {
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
