package browse

import (
	"context"
	"path/filepath"
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/mirror"
)

// Workspaces lists the registered workspaces that lie within the caller's roots, if it has any.
func (b *Browser) Workspaces(ctx context.Context, caller access.Caller) ([]cordis.Workspace, error) {
	all, err := b.Host.Workspaces(ctx)
	return slices.DeleteFunc(all, func(workspace cordis.Workspace) bool {
		return auth.WithinRoots(caller, workspace.Path) != nil
	}), err
}

// WorkspaceAt returns the workspace registered for a resolved directory; its ID is empty if none is.
func WorkspaceAt(registered []cordis.Workspace, dir string) cordis.Workspace {
	for _, workspace := range registered {
		if workspace.Path == dir {
			return workspace
		}
	}
	return cordis.Workspace{Path: dir, Title: filepath.Base(dir)}
}

// WithWorkspaces adds the directories that would do to an error about one that will not.
func WithWorkspaces(err error, registered []cordis.Workspace) error {
	if len(registered) == 0 {
		return err
	}
	paths := make([]string, len(registered))
	for i := range registered {
		paths[i] = registered[i].Path
	}
	return fault.New(fault.Of(err).Code, "%v. The registered workspaces are: %s", err,
		fault.Choices(paths))
}

// Register returns an allowed workspace with its ID, registering it if need be.
func (b *Browser) Register(ctx context.Context, workspace cordis.Workspace) (cordis.Workspace, error) {
	if workspace.ID != "" {
		return workspace, nil
	}
	return b.Host.RegisterWorkspace(ctx, workspace.Path)
}

// WorkspaceSessions lists the caller's view of a workspace's sessions, newest first, archived
// ones included and subagents' left out.
func (b *Browser) WorkspaceSessions(ctx context.Context, caller access.Caller, workspace cordis.Workspace) ([]Listed, error) {
	if workspace.ID == "" {
		return nil, nil
	}
	ids, err := b.Host.WorkspaceSessions(ctx, workspace.ID)
	if err != nil {
		return nil, err
	}
	view, err := b.visibleSessions(ctx, caller, Filter{IncludeArchived: true})
	if err != nil {
		return nil, err
	}
	view.keepNamed(ids)
	view.keep(func(row *mirror.Entry) bool { return !row.Subagent })
	listed := make([]Listed, len(view.rows))
	for i, row := range view.rows {
		listed[i] = view.listed(row)
	}
	return listed, nil
}
