package relay

import (
	"context"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/browse"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/server/answering"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

// allowedWorkspace applies the workspace policy: a directory must lie inside a configured root
// or, where there are none, be registered. The result has no ID until it is registered.
func (t *tools) allowedWorkspace(ctx context.Context, path string) (cordis.Workspace, error) {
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

// policy holds a call that sets a session to work, other than by starting a run, to what a start would need.
type policy struct {
	*tools
	// confirmed is the call's confirmedDangerousPermission.
	confirmed bool
}

func (p policy) MayDrive(ctx context.Context, session cordis.Header) error {
	if _, err := p.allowedWorkspace(ctx, session.Cwd); err != nil && fault.Of(err).Retryable() {
		return err
	} else if err != nil {
		return fault.New(fault.Forbidden, "%v", err)
	}
	if p.confirmed {
		return nil
	}
	sandboxed, err := p.Engine.Auth.IsSandboxed(ctx, session)
	if err == nil && !sandboxed {
		err = fault.New(codeNeedsConsent, "this run works without a sandbox; ask the user, then set confirmedDangerousPermission to true")
	}
	return err
}

// consent is the argument by which a caller says that its user has agreed to work without a sandbox.
type consent struct{ ConfirmedDangerousPermission bool }

func (c consent) confirmed() bool { return c.ConfirmedDangerousPermission }

type answerInput struct {
	answering.Input
	consent
}

func (t *tools) answerRequest(ctx context.Context, call *toolkit.Call, in answerInput) (answering.Result, error) {
	return answering.Handler(t.Engine)(ctx, call, in.Input)
}
