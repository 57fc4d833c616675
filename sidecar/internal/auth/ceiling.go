package auth

import (
	"context"
	"fmt"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/fault"
)

// SandboxOf returns the sandbox mode of a preset, or "" if there is no such preset.
func SandboxOf(catalog cordis.PermissionCatalog, preset string) string {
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

// IsSandbox reports whether a mode confines anything.
func IsSandbox(mode string) bool { return access.Width(mode) < access.Width(access.FullAccess) }

// PresetNamed finds a preset. Letter case is forgiven, and nothing else.
func PresetNamed(catalog cordis.PermissionCatalog, name string) (string, error) {
	names := make([]string, len(catalog.Presets))
	for i, option := range catalog.Presets {
		names[i] = option.Value
	}
	return fault.Choose(fault.Invalid, "permission preset", name, names)
}

// Covers reports whether a permission preset is no wider than a ceiling, of which "" means none.
func Covers(catalog cordis.PermissionCatalog, ceiling, preset string) bool {
	return Ceiling{Preset: ceiling, catalog: catalog}.Covers(preset)
}

// Ceiling is the widest permission that a caller may use. Its zero value allows any.
type Ceiling struct {
	Preset string
	// Reason says, in whole sentences, what sets it and how to lift it. It is empty for a token's.
	Reason string

	token   string
	catalog cordis.PermissionCatalog
}

// Folder is where a session works.
type Folder struct {
	Path string
	// Unchosen means that nobody named it, and it is only where the Harness was started.
	Unchosen bool
}

// CeilingOf returns the ceiling that a caller has everywhere: its token's, unless that has been
// revoked, and its own sandbox's.
func (g *Guard) CeilingOf(ctx context.Context, caller access.Caller) (Ceiling, error) {
	return g.CeilingIn(ctx, caller, Folder{})
}

// CeilingIn returns a caller's ceiling in a folder.
func (g *Guard) CeilingIn(ctx context.Context, caller access.Caller, folder Folder) (limit Ceiling, err error) {
	// A call can outlast its token, as when it waits for a slot.
	if err := g.CheckUnrevoked(ctx, TokenOf(caller)); err != nil {
		return limit, err
	}
	if caller.Limits != nil {
		limit.Preset, limit.token = caller.Limits.MaxPermission, caller.Name
	}
	mode, reason := g.modeIn(caller, folder)
	if limit.Preset == "" && mode == "" {
		return limit, nil
	}
	if limit.catalog, err = g.Host.PermissionPresets(ctx); err == nil && limit.Preset != "" {
		// A ceiling that names no preset any more would otherwise rank as the widest.
		_, err = PresetNamed(limit.catalog, limit.Preset)
	}
	if err != nil || mode == "" || !limit.CoversSandbox(mode) {
		return limit, err
	}
	limit.Preset, limit.Reason = "", reason
	for _, option := range limit.catalog.Presets {
		if SandboxOf(limit.catalog, option.Value) == mode && (limit.Preset == "" || option.Value == mode) {
			limit.Preset = option.Value
		}
	}
	if limit.Preset == "" {
		return limit, fault.New(fault.NoPermission, "the Harness has no %s permission preset. %s", mode, reason)
	}
	return limit, nil
}

// CeilingOver returns a caller's ceiling in a session's folder.
func (g *Guard) CeilingOver(ctx context.Context, caller access.Caller, header cordis.Header) (Ceiling, error) {
	owner, err := g.OwnerOf(ctx, header.ID)
	if err != nil {
		return Ceiling{}, err
	}
	return g.CeilingIn(ctx, caller, Folder{Path: header.Cwd, Unchosen: owner != nil && owner.CwdUnchosen})
}

// modeIn returns the widest sandbox mode that a folder and the caller's own sandbox allow, or "" for any.
func (g *Guard) modeIn(caller access.Caller, folder Folder) (mode, reason string) {
	switch own := caller.Sandbox; {
	case caller.ByPerson:
		return "", ""
	case folder.Unchosen:
		return access.ReadOnly, fmt.Sprintf("No folder was chosen, so this session is read-only in the Harness's own, %s. "+
			"To write, start a new session with cwd, or set defaultCwd.", folder.Path)
	case own == nil:
		return "", ""
	case own.Mode == access.ReadOnly:
		return access.ReadOnly, "The caller's own sandbox is read-only. To write, start it with a wider one (codex -s workspace-write)."
	case folder.Path != "" && !own.MayWrite(g.originOf(folder.Path)):
		return access.ReadOnly, fmt.Sprintf("The caller's own sandbox cannot write in %s. To write, start it there "+
			"(codex -s workspace-write), or add that folder (--add-dir).", folder.Path)
	default:
		return access.WorkspaceWrite, "The caller's own sandbox is workspace-write. For more, start it with a wider one (codex -s danger-full-access)."
	}
}

// originOf resolves a folder, and takes one in a worktree for the one that it was made from.
func (g *Guard) originOf(dir string) string {
	if origin, found := g.Git.Origin(dir); found {
		return origin
	}
	resolved, _ := file.Resolve(dir) // What cannot be resolved lies within nothing.
	return resolved
}

// CoversSandbox reports whether a sandbox mode is within the ceiling.
func (c Ceiling) CoversSandbox(sandbox string) bool {
	return c.Preset == "" || access.Width(sandbox) <= access.Width(SandboxOf(c.catalog, c.Preset))
}

// Covers reports whether a permission preset is within the ceiling.
func (c Ceiling) Covers(preset string) bool { return c.CoversSandbox(SandboxOf(c.catalog, preset)) }

// Refusal words a refusal of what, which is above the ceiling.
func (c Ceiling) Refusal(what string) error {
	if c.Reason != "" {
		return fault.New(fault.Forbidden, "%s is above the ceiling, which is %s. %s", what, c.Preset, c.Reason)
	}
	return fault.New(fault.Forbidden, "%s is above the ceiling of %s's token, which is %s; stay within it, "+
		"or have a wider token made", what, c.token, c.Preset)
}

// CheckConfined refuses an agent preset, or with "" the default one, under which a sandbox would not hold.
func (g *Guard) CheckConfined(ctx context.Context, agentPreset string) error {
	const wayOut = `use agent preset "standard", in a new session if need be`
	tools, err := g.Host.Unconfined(ctx, agentPreset)
	switch {
	case cordis.CodeOf(err) == cordis.CodeUnavailable:
		return fault.New(fault.Forbidden, "it cannot be told whether agent preset %q works outside the sandbox (%v); %s", agentPreset, err, wayOut)
	case len(tools) > 0:
		return fault.New(fault.Forbidden, "agent preset %q has tools that work outside the sandbox (%s), so the sandbox would not hold; %s",
			agentPreset, fault.Choices(tools), wayOut)
	default:
		return err
	}
}
