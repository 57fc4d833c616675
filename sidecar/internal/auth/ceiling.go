package auth

import (
	"context"
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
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

// PresetNamed finds a preset. Letter case is forgiven, and nothing else.
func PresetNamed(catalog cordis.PermissionCatalog, name string) (string, error) {
	names := make([]string, len(catalog.Presets))
	for i, option := range catalog.Presets {
		names[i] = option.Value
	}
	return fault.Choose(fault.Invalid, "permission preset", name, names)
}

// Ceiling is the widest permission that a caller may use.
type Ceiling struct {
	caller  access.Caller
	catalog cordis.PermissionCatalog
}

// HasCeiling reports whether a caller's token bounds its permission.
func HasCeiling(caller access.Caller) bool {
	return caller.Limits != nil && caller.Limits.MaxPermission != ""
}

// CeilingOf returns a caller's ceiling, unless its token has been revoked.
func (g *Guard) CeilingOf(ctx context.Context, caller access.Caller) (Ceiling, error) {
	// A call can outlast its token, as when it waits for a slot.
	if err := g.CheckUnrevoked(ctx, TokenOf(caller)); err != nil || !HasCeiling(caller) {
		return Ceiling{caller: caller}, err
	}
	catalog, err := g.Host.PermissionPresets(ctx)
	if err == nil {
		// A ceiling that names no preset any more would otherwise rank as the widest.
		_, err = PresetNamed(catalog, caller.Limits.MaxPermission)
	}
	return Ceiling{caller: caller, catalog: catalog}, err
}

// CoversSandbox reports whether a sandbox mode is within the ceiling.
func (c Ceiling) CoversSandbox(sandbox string) bool {
	return !HasCeiling(c.caller) || access.Width(sandbox) <= access.Width(SandboxOf(c.catalog, c.caller.Limits.MaxPermission))
}

// Covers reports whether a permission preset is within the ceiling.
func (c Ceiling) Covers(preset string) bool { return c.CoversSandbox(SandboxOf(c.catalog, preset)) }

// Refusal words a refusal of what, which is above the ceiling.
func (c Ceiling) Refusal(what string) error {
	return fault.New(fault.Forbidden, "%s is above the ceiling of %s's token, which is %s; stay within it, "+
		"or have a wider token made", what, c.caller.Name, c.caller.Limits.MaxPermission)
}

// SandboxedAgent is the one stock agent preset whose tools all obey the permission preset. The
// editor of "minimal" writes anywhere, and "code" and "cordis" run programs inside the Harness.
const SandboxedAgent = "standard"

// MayLeaveSandbox reports whether an agent preset may have tools that ignore the permission preset.
func MayLeaveSandbox(agentPreset string) bool {
	return agentPreset != "" && agentPreset != SandboxedAgent
}

// MayUseAgent keeps a caller whose ceiling is a sandbox to agent presets that stay in it. The
// Harness's default is its owner's choice, and is allowed too.
func (g *Guard) MayUseAgent(ctx context.Context, limit Ceiling, preset string) error {
	if !MayLeaveSandbox(preset) || limit.CoversSandbox(access.FullAccess) {
		return nil
	}
	catalog, err := g.Host.AgentPresets(ctx)
	if err != nil || slices.ContainsFunc(catalog.Presets, func(p cordis.AgentPreset) bool { return p.IsDefault && p.ID == preset }) {
		return err
	}
	return limit.Refusal("agent preset " + preset + ", whose tools may work outside the sandbox,")
}

// Covers reports whether a permission preset is no wider than a ceiling, of which "" means none.
func Covers(catalog cordis.PermissionCatalog, ceiling, preset string) bool {
	return ceiling == "" || access.Width(SandboxOf(catalog, preset)) <= access.Width(SandboxOf(catalog, ceiling))
}
