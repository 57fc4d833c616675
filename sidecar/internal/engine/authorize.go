package engine

import (
	"context"
	"errors"
	"slices"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/store"
)

// confined reports whether the caller is kept to its own sessions.
func (e *Engine) confined(caller access.Caller) bool {
	return e.config.RestrictToOwner || caller.Limits != nil
}

// admit is the one rule of ownership: whether a caller may touch a session with that owner.
// A caller that is adopting may take an unowned session, unless its token is a limited one.
func (e *Engine) admit(caller access.Caller, sessionID string, owner *store.Owner, adopting bool) error {
	var refusal *fault.Error
	switch {
	case !e.confined(caller), owner != nil && owner.ID == caller.ID, owner == nil && adopting && caller.Limits == nil:
		return nil
	case caller.Limits != nil:
		refusal = fault.New(fault.Forbidden, "session %q is not %s's, and this token reaches only its own sessions",
			sessionID, caller.Name)
	case owner == nil:
		refusal = fault.New(fault.Forbidden, "session %q has no owner and restrictToOwner is on; "+
			"adopt it by sending it a prompt (dsh_continue_session)", sessionID)
	default:
		refusal = fault.New(fault.Forbidden, "session %q belongs to %s (%s) and restrictToOwner is on; you are %s",
			sessionID, owner.Name, owner.ID, caller.ID)
	}
	refusal.SessionID = sessionID
	return refusal
}

// ownerOf returns the owner of a session or, for a subagent's, of the one that it works for.
func (e *Engine) ownerOf(ctx context.Context, sessionID string) (*store.Owner, error) {
	row, _ := e.sessions.Row(sessionID)
	if _, known := e.sessions.Row(row.RootID); row.Subagent && !known {
		if err := e.sessions.Load(ctx); err != nil {
			return nil, err
		}
		row, _ = e.sessions.Row(sessionID)
	}
	owners, err := e.store.Owners(ctx)
	return owners.Of(row.RootID), err
}

// authorize returns the owner of a session that is known to exist, if the caller may touch it.
func (e *Engine) authorize(ctx context.Context, caller access.Caller, sessionID string) (*store.Owner, error) {
	owner, err := e.ownerOf(ctx, sessionID)
	if err != nil {
		return nil, err
	}
	return owner, e.admit(caller, sessionID, owner, false)
}

// visit is a session that a caller was admitted to.
type visit struct {
	*mirror.Session
	owner *store.Owner
}

// enter opens a session for a caller. Every call that names a session comes through here.
func (e *Engine) enter(ctx context.Context, caller access.Caller, sessionID string, adopting bool) (visit, error) {
	session, err := e.sessions.Open(ctx, sessionID)
	if cordis.CodeOf(err) == cordis.CodeSessionNotFound {
		err = fault.New(cordis.CodeSessionNotFound, "session %.200q was not found; list the sessions for their ids", sessionID)
	}
	if err != nil {
		return visit{}, err
	}
	owner, err := e.ownerOf(ctx, sessionID)
	if err == nil {
		err = e.admit(caller, sessionID, owner, adopting)
	}
	if err != nil {
		session.Close()
		return visit{}, err
	}
	return visit{Session: session, owner: owner}, nil
}

// ownerFilter returns the owner whose sessions a listing is limited to, or "" for anybody's.
func (e *Engine) ownerFilter(caller access.Caller, filter Filter) (string, error) {
	wanted := ""
	if filter.Owner != "" {
		wanted = access.IDFor(filter.Owner)
	} else if filter.Mine || e.confined(caller) {
		wanted = caller.ID
	}
	if e.confined(caller) && wanted != caller.ID {
		return "", fault.New(fault.Forbidden, "owner %q is another caller, and you (%s) reach only your own sessions "+
			"(restrictToOwner, or a client token); leave owner out", filter.Owner, caller.ID)
	}
	return wanted, nil
}

// sandboxOf returns the sandbox mode of a preset, or "" if there is no such preset.
func sandboxOf(catalog cordis.PermissionCatalog, preset string) string {
	for _, option := range catalog.Presets {
		if option.Value == preset && option.Sandbox != "" {
			return option.Sandbox
		}
	}
	// The stock presets are named after their modes, for a Harness that does not tell.
	if preset == access.ReadOnly || preset == access.WorkspaceWrite {
		return preset
	}
	return ""
}

// presetNamed finds a preset. Letter case is forgiven, and nothing else.
func presetNamed(catalog cordis.PermissionCatalog, name string) (string, error) {
	names := make([]string, len(catalog.Presets))
	for i, option := range catalog.Presets {
		names[i] = option.Value
	}
	return choose(fault.Invalid, "permission preset", name, names)
}

// ceiling is the widest permission that a caller may use.
type ceiling struct {
	caller  access.Caller
	catalog cordis.PermissionCatalog
}

func hasCeiling(caller access.Caller) bool {
	return caller.Limits != nil && caller.Limits.MaxPermission != ""
}

func (e *Engine) ceilingOf(ctx context.Context, caller access.Caller) (ceiling, error) {
	// A call can outlast its token, as when it waits for a slot.
	if err := e.checkUnrevoked(ctx, caller); err != nil || !hasCeiling(caller) {
		return ceiling{caller: caller}, err
	}
	catalog, err := e.host.PermissionPresets(ctx)
	if err == nil {
		// A ceiling that names no preset any more would otherwise rank as the widest.
		_, err = presetNamed(catalog, caller.Limits.MaxPermission)
	}
	return ceiling{caller: caller, catalog: catalog}, err
}

func (c ceiling) coversSandbox(sandbox string) bool {
	return !hasCeiling(c.caller) || access.Width(sandbox) <= access.Width(sandboxOf(c.catalog, c.caller.Limits.MaxPermission))
}

func (c ceiling) covers(preset string) bool { return c.coversSandbox(sandboxOf(c.catalog, preset)) }

// refusal words a refusal of what, which is above the ceiling.
func (c ceiling) refusal(what string) error {
	return fault.New(fault.Forbidden, "%s is above the ceiling of %s's token, which is %s; stay within it, "+
		"or have a wider token made", what, c.caller.Name, c.caller.Limits.MaxPermission)
}

// sandboxedAgent is the one stock agent preset whose tools all obey the permission preset. The
// editor of "minimal" writes anywhere, and "code" and "cordis" run programs inside the Harness.
const sandboxedAgent = "standard"

// MayLeaveSandbox reports whether an agent preset may have tools that ignore the permission preset.
func MayLeaveSandbox(agentPreset string) bool {
	return agentPreset != "" && agentPreset != sandboxedAgent
}

// mayUseAgent keeps a caller whose ceiling is a sandbox to agent presets that stay in it. The
// Harness's default is its owner's choice, and is allowed too.
func (e *Engine) mayUseAgent(ctx context.Context, limit ceiling, preset string) error {
	if !MayLeaveSandbox(preset) || limit.coversSandbox(access.FullAccess) {
		return nil
	}
	catalog, err := e.host.AgentPresets(ctx)
	if err != nil || slices.ContainsFunc(catalog.Presets, func(p cordis.AgentPreset) bool { return p.IsDefault && p.ID == preset }) {
		return err
	}
	return limit.refusal("agent preset " + preset + ", whose tools may work outside the sandbox,")
}

// mayDrive refuses to set a session to work that reaches further than the caller's token, or has
// nowhere to work.
func (e *Engine) mayDrive(ctx context.Context, caller access.Caller, header cordis.Header) error {
	if err := e.checkWorktree(header.ID, header.Cwd); err != nil {
		return err
	}
	if err := withinRoots(caller, header.Cwd); err != nil && !e.inOwnWorktree(caller, header.Cwd) {
		return err
	}
	if !hasCeiling(caller) {
		return nil
	}
	limit, err := e.ceilingOf(ctx, caller)
	if err == nil {
		err = e.mayUseAgent(ctx, limit, header.AgentPreset)
	}
	if err != nil {
		return err
	}
	preset, err := e.host.Permission(ctx, header.ID)
	if err == nil && !limit.covers(preset) {
		err = limit.refusal("this session's permission preset, " + preset + ",")
	}
	return err
}

// mayDriveSession is mayDrive by id. A subagent's session is judged by the one that it works for.
func (e *Engine) mayDriveSession(ctx context.Context, caller access.Caller, sessionID string) error {
	row, _ := e.sessions.Row(sessionID)
	root, _ := e.sessions.Row(row.RootID)
	if caller.KeptToWorkspaces {
		if _, err := e.AllowedWorkspace(ctx, root.Cwd); errors.Is(err, cordis.ErrUnreachable) {
			return err
		} else if err != nil {
			return fault.New(fault.Forbidden, "%v", err)
		}
	}
	return e.mayDrive(ctx, caller, root.Header)
}

// inOwnWorktree reports whether dir stands, in a worktree, for a directory within the caller's roots.
func (e *Engine) inOwnWorktree(caller access.Caller, dir string) bool {
	origin, found := e.worktrees.Origin(dir)
	return found && access.Within(origin, caller.Limits.Roots)
}

// withinRoots refuses a directory outside the caller's roots.
func withinRoots(caller access.Caller, dir string) error {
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

func mayCommand(caller access.Caller, doing string) error {
	if caller.Limits != nil && caller.Limits.PromptsOnly {
		return fault.New(fault.Forbidden, "%s may not %s: it stands for the Harness's own models; ask the user to do it",
			caller.Name, doing)
	}
	return nil
}
