package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/uuid"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/answerschema"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/store"
)

// StartRequest asks for a run. Empty fields take the Harness's defaults or the session's settings.
type StartRequest struct {
	Caller access.Caller
	Key    Key
	// Deadline bounds the wait for a slot, or for an earlier call with the same key.
	Deadline time.Time
	Content  []cordis.Part
	// RequestIDPrefix goes before the UUID that the prompt bears in the Harness's log.
	RequestIDPrefix string

	// SessionID names the session to continue, and Steer joins its running turn.
	SessionID string
	Steer     bool
	// Cwd is where a new session works. Workspace, from [Engine.AllowedWorkspace], stands in for
	// it, and a continued session must then be that workspace's.
	Cwd       string
	Workspace *cordis.Workspace
	// ReuseIdle continues Workspace's newest idle session, if it has one.
	ReuseIdle bool
	Worktree  bool

	AgentPreset string
	// Sandboxed admits only the agent preset whose tools all obey the permission preset.
	Sandboxed        bool
	PermissionPreset string
	// Model may lack its provider, which makes it a wrong choice that is answered with the right ones.
	Model *cordis.ModelChoice
	// Exclusive runs have a continued session to themselves: it must be idle, and it gets its
	// permission preset back afterwards.
	Exclusive bool
	// TakesSlot counts the run toward maxConcurrentTurns.
	TakesSlot bool

	Budget       store.Budget
	OutputSchema json.RawMessage

	// ParentID makes the run a reply to another.
	ParentID string
	// Service, if set, is called once the request is found good, and names the run's service.
	Service func(context.Context, cordis.Workspace) (string, error)
}

// plan is a request that has been checked against the Harness, with nothing created yet.
type plan struct {
	StartRequest
	run       store.Run
	requestID string
	workspace cordis.Workspace
	// present is a continued session's permission preset, and sandbox the mode that the run will have.
	present string
	sandbox string
	// joins means that the prompt steers a turn that is running.
	joins bool
}

func (e *Engine) plan(ctx context.Context, request *StartRequest) (*plan, error) {
	p := &plan{StartRequest: *request, run: store.Run{
		ID: uuid.NewString(), OperationID: uuid.NewString(), CallerID: request.Caller.ID, Key: request.Key.Value,
		ParentID: request.ParentID, Admission: store.Pending, Budget: request.Budget, OutputSchema: request.OutputSchema,
	}}
	if err := e.planContent(ctx, p); err != nil {
		return nil, err
	}
	var err error
	if p.AgentPreset != "" {
		if p.run.AgentPreset, err = e.agentPresetNamed(ctx, p.AgentPreset); err != nil {
			return nil, err
		}
	}
	if p.SessionID == "" && p.ReuseIdle && p.AgentPreset == "" {
		if p.SessionID, err = e.latestIdle(ctx, request); err != nil {
			return nil, err
		}
	}
	place := e.planNewSession
	if p.SessionID != "" {
		place = e.planContinuation
	}
	for _, step := range []func(context.Context, *plan) error{place, e.planSandboxed, e.planPermission, e.planModel} {
		if err := step(ctx, p); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (e *Engine) planContent(ctx context.Context, p *plan) error {
	if err := e.checkContent(ctx, p.Content); err != nil {
		return err
	}
	text, images := TextOf(p.Content)
	p.run.ImageCount = images
	if e.config.Relay.PersistPromptText {
		p.run.Task = text
	}
	if p.OutputSchema == nil {
		return nil
	}
	schema, err := answerschema.Compile(p.OutputSchema)
	if err == nil {
		p.Content = append(slices.Clip(p.Content), cordis.Part{Type: cordis.PartText, Text: schema.Instruction()})
	}
	return err
}

func (e *Engine) planNewSession(ctx context.Context, p *plan) error {
	if p.Worktree {
		// A worktree adds a branch to the repository, whatever the run's permission.
		if err := mayCommand(p.Caller, "make a worktree"); err != nil {
			return err
		}
	}
	if p.Workspace != nil {
		p.workspace, p.run.Cwd = *p.Workspace, p.Workspace.Path
		return nil
	}
	name, cwd := "cwd", p.Cwd
	if cwd == "" {
		name, cwd = "the defaultCwd setting", e.config.DefaultCwd
	}
	if cwd == "" {
		harness, err := e.host.Describe(ctx)
		if err != nil {
			return err
		}
		name, cwd = "the Harness's own directory", harness.Cwd
	}
	if p.Cwd == "" && withinRoots(p.Caller, cwd) != nil {
		name, cwd = "the token's root", p.Caller.Limits.Roots[0]
	}
	// A Harness without the registry can still run in plain directories.
	registered, err := e.Workspaces(ctx, p.Caller)
	if unlessRefused(err) != nil {
		return err
	}
	dir, err := access.Directory(name, cwd)
	if err != nil {
		return withWorkspaces(err, registered)
	}
	p.run.Cwd = filepath.Clean(cwd)
	// A link could be turned elsewhere after the check, and ".." after one is not what Clean makes of it.
	if again, _ := filepath.EvalSymlinks(p.run.Cwd); again != dir || p.Caller.Limits != nil {
		p.run.Cwd = dir
	}
	if !p.Worktree {
		p.workspace = workspaceAt(registered, dir)
	}
	return withinRoots(p.Caller, dir)
}

func (e *Engine) planContinuation(ctx context.Context, p *plan) error {
	session, err := e.enter(ctx, p.Caller, p.SessionID, true)
	if err != nil {
		return err
	}
	defer session.Close()
	var header cordis.Header
	var running bool
	session.View(func(state mirror.State) {
		header, running, p.present = state.Header, state.Running, state.Permission
	})
	wanted := p.run.AgentPreset
	p.run.SessionID, p.run.SessionReused, p.run.Cwd, p.run.AgentPreset = header.ID, true, header.Cwd, header.AgentPreset
	p.joins = p.Steer && running

	switch {
	case header.Subagent:
		return fault.New(fault.WrongState, "session %q is a subagent's; continue its parent, %q", header.ID, header.ParentID)
	case wanted != "" && wanted != header.AgentPreset:
		return fault.New(fault.WrongState, "session %q has agent preset %q, not %q; leave agentPreset out or start a new session",
			header.ID, header.AgentPreset, wanted)
	case p.Workspace != nil && !sameDirectory(header.Cwd, p.Workspace.Path):
		return fault.New(fault.Invalid, "session %q works in %q, not in workspace %q; name one of that workspace's sessions",
			header.ID, header.Cwd, p.Workspace.Path)
	}
	if p.Exclusive {
		if err := e.checkIdle(ctx, header.ID, running); err != nil {
			return err
		}
	}
	if err := e.checkUnarchived(ctx, header.ID); err != nil {
		return err
	}
	// Only waking a cold session needs its preset; the Harness's own error would not list the others.
	if row, _ := e.sessions.Row(header.ID); !row.Live && header.AgentPreset != "" {
		if _, err := e.agentPresetNamed(ctx, header.AgentPreset); fault.Is(err, cordis.CodeAgentPresetNotFound) {
			return fault.New(cordis.CodeAgentPresetNotFound, "session %q cannot be woken: %v. Restore its preset or start a new session",
				header.ID, err)
		}
	}
	return e.mayDrive(ctx, p.Caller, header)
}

func sameDirectory(path, resolved string) bool {
	dir, err := filepath.EvalSymlinks(path)
	return err == nil && dir == resolved
}

func (e *Engine) planSandboxed(ctx context.Context, p *plan) error {
	switch preset := p.run.AgentPreset; {
	case !p.Sandboxed:
		return nil
	case MayLeaveSandbox(preset):
		return fault.New(fault.Forbidden, "the tools of agent preset %q may write outside the sandbox, so this run would not be "+
			"read-only; use a session with agent preset %q, or name neither a session nor a preset", preset, sandboxedAgent)
	case preset != "" || p.run.SessionReused:
		return nil
	}
	catalog, err := e.host.AgentPresets(ctx)
	if slices.ContainsFunc(catalog.Presets, func(agent cordis.AgentPreset) bool { return agent.IsDefault && MayLeaveSandbox(agent.ID) }) {
		p.run.AgentPreset, err = e.agentPresetNamed(ctx, sandboxedAgent)
		return err
	}
	return unlessRefused(err)
}

func (e *Engine) planPermission(ctx context.Context, p *plan) error {
	catalog, err := e.host.PermissionPresets(ctx)
	if err != nil {
		if p.PermissionPreset == "" && !hasCeiling(p.Caller) {
			return unlessRefused(err)
		}
		return err
	}
	limit, err := e.ceilingOf(ctx, p.Caller)
	if err == nil {
		err = e.mayUseAgent(ctx, limit, p.run.AgentPreset)
	}
	if err != nil {
		return err
	}
	preset := p.present
	switch {
	case p.PermissionPreset != "":
		if preset, err = presetNamed(catalog, p.PermissionPreset); err != nil {
			return err
		}
		if !limit.covers(preset) {
			return limit.refusal("permission preset " + preset)
		}
		p.run.PermissionPreset = preset
	case p.run.SessionReused:
	case limit.covers(catalog.Default):
		preset = catalog.Default
		if hasCeiling(p.Caller) {
			// The user may change the default between now and the session's creation.
			p.run.PermissionPreset = preset
		}
	default:
		preset = p.Caller.Limits.MaxPermission
		p.run.PermissionPreset = preset
	}
	p.sandbox = sandboxOf(catalog, preset)
	return nil
}

func (e *Engine) planModel(ctx context.Context, p *plan) error {
	choice, isNew := p.Model, !p.run.SessionReused
	if choice == nil && isNew {
		choice = e.config.DefaultModel
	}
	if choice == nil && (!isNew || p.run.ImageCount == 0) {
		return nil
	}
	catalog, err := e.host.Models(ctx)
	if err != nil {
		return err
	}
	checked, model, err := modelNamed(catalog, *cmp.Or(choice, &catalog.Default))
	switch {
	case choice == nil:
		// The user's own default need not be in the catalog.
	case err != nil && p.Model == nil:
		return fault.New(fault.Of(err).Code, "the defaultModel setting is wrong: %v", err)
	case err != nil:
		return err
	default:
		p.run.Model = &checked
	}
	if model.TextOnly && p.run.ImageCount > 0 {
		return fault.New(fault.Invalid, "model %s/%s does not support image input; choose one that does, or send text alone",
			model.Provider, model.ID)
	}
	return nil
}
