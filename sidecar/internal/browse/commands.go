package browse

import (
	"context"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
)

// Commands lists a session's slash commands, which wakes it.
func (b *Browser) Commands(ctx context.Context, caller access.Caller, sessionID string) ([]cordis.Command, error) {
	session, err := b.Auth.OpenAuthorized(ctx, caller, sessionID, false)
	if err != nil {
		return nil, err
	}
	session.Close()
	return b.Host.Commands(ctx, sessionID)
}

// RunCommand runs a line of the form "/name arguments".
func (b *Browser) RunCommand(ctx context.Context, caller access.Caller, sessionID, line string) (cordis.CommandResult, error) {
	if err := auth.MayCommand(caller, "run commands"); err != nil {
		return cordis.CommandResult{}, err
	}
	session, err := b.Auth.OpenAuthorized(ctx, caller, sessionID, false)
	if err != nil {
		return cordis.CommandResult{}, err
	}
	defer session.Close()
	words := strings.Fields(line)
	if err := b.mayRunCommand(ctx, caller, session.Header(), words); err != nil {
		return cordis.CommandResult{}, err
	}
	result, err := b.Host.RunCommand(ctx, sessionID, line)
	if cordis.CodeOf(err) != cordis.CodeUnknownCommand {
		return result, err
	}
	commands, err := b.Host.Commands(ctx, sessionID)
	if err != nil {
		return result, err
	}
	names := make([]string, len(commands))
	for i, command := range commands {
		names[i] = "/" + command.Name
	}
	return result, fault.New(cordis.CodeUnknownCommand, "unknown command %s; this session has: %s", words[0], strings.Join(names, ", "))
}

func (b *Browser) mayRunCommand(ctx context.Context, caller access.Caller, header cordis.Header, words []string) error {
	if err := b.Auth.CheckUnarchived(ctx, header.ID); err != nil {
		return err
	}
	limit, err := b.Auth.CeilingOver(ctx, caller, header)
	if err != nil {
		return err
	}
	if words[0] == "/permission" && len(words) > 1 {
		return b.maySetPermission(ctx, limit, header, strings.Join(words[1:], " "))
	}
	if err := b.Auth.MayDrive(ctx, caller, header); err != nil {
		return err
	}
	// A command such as /goal starts turns that no run sets up.
	if caller.Limits != nil || !limit.CoversSandbox(access.WorkspaceWrite) {
		return b.Host.WithholdCode(ctx, header.ID, true)
	}
	return nil
}

// maySetPermission allows narrowing a session even where driving it is not allowed.
func (b *Browser) maySetPermission(ctx context.Context, limit auth.Ceiling, header cordis.Header, preset string) error {
	if !limit.Covers(preset) {
		return limit.Refusal("permission preset " + preset)
	}
	catalog, err := b.Host.PermissionPresets(ctx)
	if err != nil {
		return err
	}
	mode := auth.SandboxOf(catalog, preset)
	runners, err := b.Runners.Unfinished(ctx, header.ID)
	if err != nil {
		return err
	}
	if len(runners) > 0 && access.Width(mode) > access.Width(runners[0].Record().Sandbox) {
		return fault.New(fault.WrongState, "run %s is %s until it ends; wait for it, or queue a prompt with permissionPreset",
			runners[0].Record().ID, runners[0].Record().Sandbox)
	}
	if !auth.IsSandbox(mode) {
		return nil
	}
	return b.Auth.CheckConfined(ctx, header.AgentPreset)
}
