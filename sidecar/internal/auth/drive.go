package auth

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
)

// MayReach refuses a session that has nowhere to work, or that reaches further than the caller's
// token. A narrower ceiling of the caller's own is no obstacle to a new run, which is lowered to it.
func (g *Guard) MayReach(ctx context.Context, caller access.Caller, header cordis.Header) error {
	caller.ByPerson = true
	return g.MayDrive(ctx, caller, header)
}

// MayDrive refuses to set a session to work, as it is, where the caller could not have started that work.
func (g *Guard) MayDrive(ctx context.Context, caller access.Caller, header cordis.Header) error {
	if err := g.CheckFolder(header); err != nil {
		return err
	}
	if err := WithinRoots(caller, header.Cwd); err != nil && !g.inOwnWorktree(caller, header.Cwd) {
		return err
	}
	limit, err := g.CeilingOver(ctx, caller, header)
	if err != nil || limit.CoversSandbox(access.FullAccess) {
		return err
	}
	if err := g.CheckConfined(ctx, header.AgentPreset); err != nil {
		return err
	}
	preset, err := g.Host.Permission(ctx, header.ID)
	if err == nil && !limit.Covers(preset) {
		err = limit.Refusal("this session's permission preset, " + preset + ",")
	}
	return err
}

// MayDriveSession is [Guard.MayDrive] by id, with the rules of the caller's route. A subagent's
// session is judged by the one that it works for.
func (g *Guard) MayDriveSession(ctx context.Context, caller access.Caller, sessionID string) error {
	// A new sidecar knows a cold session only once it has listed or read it.
	if g.RootOf(sessionID).ID == "" {
		if err := g.Mirror.Load(ctx); err != nil {
			return err
		}
	}
	header := g.RootOf(sessionID)
	if caller.Policy != nil {
		if err := caller.Policy.MayDrive(ctx, header); err != nil {
			return err
		}
	}
	return g.MayDrive(ctx, caller, header)
}

// RootOf returns the header of a session or, for a subagent's, of the one that it works for.
func (g *Guard) RootOf(sessionID string) cordis.Header {
	row, _ := g.Mirror.Row(sessionID)
	root, _ := g.Mirror.Row(row.RootID)
	return root.Header
}

// IsSandboxed reports whether a session works in a sandbox that holds.
func (g *Guard) IsSandboxed(ctx context.Context, header cordis.Header) (bool, error) {
	catalog, err := g.Host.PermissionPresets(ctx)
	if err != nil {
		return false, err
	}
	preset, err := g.Host.Permission(ctx, header.ID)
	if err != nil || !IsSandbox(SandboxOf(catalog, preset)) {
		return false, err
	}
	if err = g.CheckConfined(ctx, header.AgentPreset); fault.Is(err, fault.Forbidden) {
		return false, nil
	}
	return err == nil, err
}

// inOwnWorktree reports whether dir stands, in a worktree, for a directory within the caller's roots.
func (g *Guard) inOwnWorktree(caller access.Caller, dir string) bool {
	origin, found := g.Git.Origin(dir)
	return found && access.Within(origin, caller.Limits.Roots)
}

// WithinRoots refuses a directory outside the caller's roots.
func WithinRoots(caller access.Caller, dir string) error {
	if caller.Limits == nil || len(caller.Limits.Roots) == 0 {
		return nil
	}
	resolved, err := access.Directory("the working directory", dir)
	if err != nil || access.Within(resolved, caller.Limits.Roots) {
		return err
	}
	return fault.New(fault.Forbidden, "%q is outside the roots of %s's token; work inside %s",
		dir, caller.Name, strings.Join(caller.Limits.Roots, " or "))
}

// MayCommand refuses what goes beyond a prompt to a caller that stands for the Harness's own models.
func MayCommand(caller access.Caller, doing string) error {
	if caller.Limits != nil && caller.Limits.PromptsOnly {
		return fault.New(fault.Forbidden, "%s may not %s: it stands for the Harness's own models; ask the user to do it",
			caller.Name, doing)
	}
	return nil
}

// CheckUnarchived enforces the archive, which the Harness itself may only hide.
func (g *Guard) CheckUnarchived(ctx context.Context, sessionID string) error {
	archived, err := g.Host.Archived(ctx)
	if slices.Contains(archived, sessionID) {
		return fault.New(fault.WrongState, "session %q is archived; unarchive it first (dsh_unarchive_session)", sessionID)
	}
	return fault.UnlessRefused(err)
}

// CheckFolder refuses a session whose folder is gone. The Harness would call the model, and its
// tools would then fail with no cause named, or make the folder anew.
func (g *Guard) CheckFolder(header cordis.Header) error {
	if g.Git.Removed(header.Cwd) {
		return fault.New(fault.WrongState, "the worktree of session %q has been removed; start a new session. "+
			"dsh_get_changes still has this one's diff", header.ID)
	}
	if info, err := os.Stat(header.Cwd); header.Cwd != "" && (errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir()) {
		return fault.New(fault.WrongState, "the folder of session %q, %q, no longer exists; restore it, or start a new session",
			header.ID, header.Cwd)
	}
	return nil
}
