package engine

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/mirror"
)

// Workspaces lists the registered workspaces that lie within the caller's roots, if it has any.
func (e *Engine) Workspaces(ctx context.Context, caller access.Caller) ([]cordis.Workspace, error) {
	all, err := e.host.Workspaces(ctx)
	return slices.DeleteFunc(all, func(workspace cordis.Workspace) bool {
		return withinRoots(caller, workspace.Path) != nil
	}), err
}

// workspaceAt returns the workspace registered for a resolved directory; its ID is empty if none is.
func workspaceAt(registered []cordis.Workspace, dir string) cordis.Workspace {
	for _, workspace := range registered {
		if workspace.Path == dir {
			return workspace
		}
	}
	return cordis.Workspace{Path: dir, Title: filepath.Base(dir)}
}

// AllowedWorkspace applies the workspace policy: a directory must lie inside a configured root
// or, where there are none, be registered. The result has no ID until it is registered.
func (e *Engine) AllowedWorkspace(ctx context.Context, path string) (cordis.Workspace, error) {
	dir, err := access.Directory("workspace", path)
	if err != nil {
		return cordis.Workspace{}, err
	}
	roots := e.config.Relay.AllowedWorkspaceRoots
	if len(roots) > 0 && !access.Within(dir, roots) {
		return cordis.Workspace{}, fault.New(fault.Forbidden, "workspace %q is outside the allowed roots (%s); "+
			"work inside one, or add to DSH_RELAY_ALLOWED_WORKSPACE_ROOTS", dir, strings.Join(roots, ", "))
	}
	registered, err := e.host.Workspaces(ctx)
	workspace := workspaceAt(registered, dir)
	if err != nil || workspace.ID != "" || len(roots) > 0 {
		return workspace, err
	}
	return workspace, withWorkspaces(fault.New(fault.Forbidden, "workspace %q is not registered in the Harness; add it on the "+
		"Harness page, or set DSH_RELAY_ALLOWED_WORKSPACE_ROOTS", dir), registered)
}

// withWorkspaces adds the directories that would do to an error about one that will not.
func withWorkspaces(err error, registered []cordis.Workspace) error {
	if len(registered) == 0 {
		return err
	}
	paths := make([]string, len(registered))
	for i := range registered {
		paths[i] = registered[i].Path
	}
	return fault.New(fault.Of(err).Code, "%v. The registered workspaces are: %s", err,
		textcut.Ellipsis(strings.Join(paths, ", "), maxChoicesChars))
}

// Register returns an allowed workspace with its ID, registering it if need be.
func (e *Engine) Register(ctx context.Context, workspace cordis.Workspace) (cordis.Workspace, error) {
	if workspace.ID != "" {
		return workspace, nil
	}
	return e.host.RegisterWorkspace(ctx, workspace.Path)
}

// WorkspaceSessions lists the caller's view of a workspace's sessions, newest first, archived
// ones included and subagents' left out.
func (e *Engine) WorkspaceSessions(ctx context.Context, caller access.Caller, workspace cordis.Workspace) ([]Listed, error) {
	if workspace.ID == "" {
		return nil, nil
	}
	ids, err := e.host.WorkspaceSessions(ctx, workspace.ID)
	if err != nil {
		return nil, err
	}
	filed := setOf(ids)
	view, err := e.survey(ctx, caller, Filter{IncludeArchived: true}, func(row *mirror.Row) bool {
		return filed[row.ID] && !row.Subagent
	})
	if err != nil {
		return nil, err
	}
	listed := make([]Listed, len(view.rows))
	for i, row := range view.rows {
		listed[i] = view.listed(row)
	}
	return listed, nil
}

// latestIdle returns the newest session of the request's workspace that can take its run now, or "".
func (e *Engine) latestIdle(ctx context.Context, request *StartRequest) (string, error) {
	candidates, err := e.WorkspaceSessions(ctx, request.Caller, *request.Workspace)
	if err != nil {
		return "", err
	}
	for i := range candidates {
		candidate := &candidates[i]
		if candidate.Running || candidate.Blank || candidate.Archived || request.Sandboxed && MayLeaveSandbox(candidate.AgentPreset) {
			continue
		}
		unsettled, err := e.store.UnsettledIn(ctx, candidate.ID)
		if err != nil || len(unsettled) == 0 {
			return candidate.ID, err
		}
	}
	return "", nil
}

func setOf(ids []string) map[string]bool {
	set := make(map[string]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}
