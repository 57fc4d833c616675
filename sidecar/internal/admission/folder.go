package admission

import (
	"context"
	"path/filepath"

	"dsh-mcp/sidecar/internal/auth"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/browse"
	"dsh-mcp/sidecar/internal/fault"
)

// chooseFolder returns where a new session is to work, and what to call that choice in an error.
// It returns "" if nobody has said.
func (a *Admitter) chooseFolder(p *plan) (name, dir string) {
	if p.Cwd != "" {
		return "cwd", p.Cwd
	}
	defaults := [][2]string{{"the client's folder", p.Caller.Project}, {"the defaultCwd setting", a.Config.DefaultCwd}}
	if limits := p.Caller.Limits; limits != nil && len(limits.Roots) > 0 {
		defaults = append(defaults, [2]string{"the token's root", limits.Roots[0]})
	}
	for _, candidate := range defaults {
		// One that is broken is reported, not passed over.
		if candidate[1] != "" && !fault.Is(auth.WithinRoots(p.Caller, candidate[1]), fault.Forbidden) {
			return candidate[0], candidate[1]
		}
	}
	return "", ""
}

func (a *Admitter) planFolder(ctx context.Context, p *plan) error {
	if p.Workspace != nil {
		p.workspace, p.record.Cwd = *p.Workspace, p.Workspace.Path
		return nil
	}
	name, cwd := a.chooseFolder(p)
	if p.unchosen = cwd == ""; p.unchosen {
		harness, err := a.Host.Describe(ctx)
		if err != nil {
			return err
		}
		name, cwd = "the Harness's own directory", harness.Cwd
	}
	// A Harness without the registry can still run in plain directories.
	registered, err := a.Browse.Workspaces(ctx, p.Caller)
	if fault.UnlessRefused(err) != nil {
		return err
	}
	dir, err := access.Directory(name, cwd)
	if err != nil {
		return browse.WithWorkspaces(err, registered)
	}
	p.record.Cwd = filepath.Clean(cwd)
	// A link could be turned elsewhere after the check, and ".." after one is not what Clean makes of it.
	if again, _ := file.Resolve(p.record.Cwd); again != dir || p.Caller.Limits != nil || p.Caller.Sandbox != nil {
		p.record.Cwd = dir
	}
	if !p.Worktree {
		p.workspace = browse.WorkspaceAt(registered, dir)
	}
	return auth.WithinRoots(p.Caller, dir)
}
