package relay

import (
	"context"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/browse"
	"dsh-mcp/sidecar/internal/fault"
)

// AllowedWorkspace applies the workspace policy: a directory must lie inside a configured root
// or, where there are none, be registered. The result has no ID until it is registered.
func (t *tools) AllowedWorkspace(ctx context.Context, path string) (cordis.Workspace, error) {
	dir, err := access.Directory("workspace", path)
	if err != nil {
		return cordis.Workspace{}, err
	}
	roots := t.Config.Relay.AllowedWorkspaceRoots
	if len(roots) > 0 && !access.Within(dir, roots) {
		return cordis.Workspace{}, fault.New(fault.Forbidden, "workspace %q is outside the allowed roots (%s); "+
			"work inside one, or add to DSH_RELAY_ALLOWED_WORKSPACE_ROOTS", dir, strings.Join(roots, ", "))
	}
	registered, err := t.Engine.Browse.Workspaces(ctx, access.Caller{})
	workspace := browse.WorkspaceAt(registered, dir)
	if err != nil || workspace.ID != "" || len(roots) > 0 {
		return workspace, err
	}
	return workspace, browse.WithWorkspaces(fault.New(fault.Forbidden, "workspace %q is not registered in the Harness; add it on the "+
		"Harness page, or set DSH_RELAY_ALLOWED_WORKSPACE_ROOTS", dir), registered)
}
