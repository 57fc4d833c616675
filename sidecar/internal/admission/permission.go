package admission

import (
	"context"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
)

// confinedAgent is the stock agent preset whose tools all obey the permission preset.
const confinedAgent = "standard"

const cannotWithhold = "standalone mode cannot withhold tools such as workflow, which run the model's code inside the Harness; " +
	"install the bundle for that"

const cannotNarrow = "standalone mode cannot narrow this session's earlier subagents: one that the agent wakes keeps the permission " +
	"that it was made with; start a new session, or install the bundle"

// planPermission gives a run the permission that it asks for, or else the default within its ceiling.
func (a *Admitter) planPermission(ctx context.Context, p *plan) error {
	record := &p.record
	limit, err := a.Auth.CeilingIn(ctx, p.Caller, auth.Folder{Path: record.Cwd, Unchosen: p.unchosen})
	if err != nil {
		return err
	}
	// A worktree adds a branch to the repository, whatever the run's permission.
	if p.Worktree && limit.Reason != "" && !limit.CoversSandbox(access.WorkspaceWrite) {
		return limit.Refusal("making a worktree")
	}
	catalog, err := a.Host.PermissionPresets(ctx)
	if err != nil && p.PermissionPreset == "" && limit.Preset == "" {
		return fault.UnlessRefused(err)
	} else if err != nil {
		return err
	}
	record.Ceiling, record.CeilingReason = limit.Preset, limit.Reason
	preset := catalog.Default
	if record.SessionReused && p.present != "" {
		preset = p.present
	}
	lowered := p.PermissionPreset == "" && !limit.Covers(preset)
	switch {
	case p.PermissionPreset != "":
		if preset, err = auth.PresetNamed(catalog, p.PermissionPreset); err != nil {
			return err
		}
		if !limit.Covers(preset) {
			return limit.Refusal("permission preset " + preset)
		}
		record.PermissionPreset = preset
	case lowered:
		preset = limit.Preset
	}
	// The user may change the default between now and the session's creation. A continued session
	// is lowered only when the run's turn has come, and only for that run.
	if limit.Preset != "" && !record.SessionReused {
		record.PermissionPreset = preset
	}
	if p.unchosen {
		record.Lowered = limit.Reason
	} else if lowered && !record.SessionReused && limit.Reason != "" {
		record.Lowered = limit.Reason + " To continue this session so, pass permissionPreset too."
	}
	record.Sandbox = auth.SandboxOf(catalog, preset)
	p.asksForSandbox = !limit.CoversSandbox(access.FullAccess) || p.PermissionPreset != "" && auth.IsSandbox(record.Sandbox)
	if a.Standalone && record.WithholdsCode() {
		record.Warnings = append(record.Warnings, cannotWithhold)
	}
	if a.Standalone && record.SessionReused && p.asksForSandbox {
		if earlier, err := a.Mirror.Subagents(ctx, record.SessionID, 0); err != nil {
			return err
		} else if len(earlier) > 0 {
			record.Warnings = append(record.Warnings, cannotNarrow)
		}
	}
	// What will hold once the run's turn has come is refused now, where that can be foreseen.
	foreseen := *record
	if lowered {
		foreseen.Lowered, foreseen.Temporary = limit.Reason, record.SessionReused
	}
	if p.PermissionPreset == "" && record.SessionReused && !lowered && a.hasUnfinishedRuns(ctx, record.SessionID) {
		foreseen.Sandbox = ""
	}
	return foreseen.CheckSandbox()
}

func (a *Admitter) hasUnfinishedRuns(ctx context.Context, sessionID string) bool {
	runners, _ := a.Runners.Unfinished(ctx, sessionID)
	return len(runners) > 0
}

// planAgent sees to it that a sandbox which was asked for holds.
func (a *Admitter) planAgent(ctx context.Context, p *plan) (err error) {
	record := &p.record
	if !p.asksForSandbox {
		// Nothing hangs on the answer, so for a new session it is sought while that is made.
		if record.SessionReused {
			record.Unsandboxed, err = a.isUnsandboxed(ctx, record.AgentPreset)
		}
		return err
	}
	err = a.Auth.CheckConfined(ctx, record.AgentPreset)
	if !fault.Is(err, fault.Forbidden) || record.AgentPreset != "" || record.SessionReused {
		return err
	}
	named, missing := a.agentPresetNamed(ctx, confinedAgent)
	if fault.Is(missing, cordis.CodeAgentPresetNotFound) {
		return err
	} else if missing != nil {
		return missing
	}
	record.AgentPreset = named
	return a.Auth.CheckConfined(ctx, named)
}

func (a *Admitter) isUnsandboxed(ctx context.Context, agentPreset string) (bool, error) {
	tools, err := a.Host.Unconfined(ctx, agentPreset)
	return len(tools) > 0, fault.UnlessRefused(err)
}
