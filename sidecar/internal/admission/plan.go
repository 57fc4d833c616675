package admission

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
	"dsh-mcp/sidecar/internal/auth"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/browse"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/store"
)

// Request asks for a run. Empty fields take the Harness's defaults or the session's settings.
type Request struct {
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
	// Cwd is where a new session works. Workspace, allowed by the caller's policy, stands in for
	// it, and a continued session must then be that workspace's.
	Cwd       string
	Workspace *cordis.Workspace
	// ReuseIdle continues Workspace's newest idle session, if it has one.
	ReuseIdle bool
	// Worktree gives a new session a worktree: of the commit Base or, without one, of the files as they are.
	Worktree bool
	Base     string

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

	Budget       run.Budget
	Policy       run.Policy
	OutputSchema json.RawMessage
	// KeepJobs ends the run once only background jobs are left, and leaves them running.
	KeepJobs bool

	// ParentID makes the run a reply to another.
	ParentID string
	// Service, if set, is called once the request is found good, and names the run's service.
	Service func(context.Context, cordis.Workspace) (string, error)
}

func (r *Request) kind() store.OperationKind {
	if r.ParentID != "" {
		return store.Reply
	}
	return store.Start
}

// plan is a request that has been checked against the Harness, with nothing created yet.
type plan struct {
	Request
	record    run.Record
	workspace cordis.Workspace
	slot      share
	// present is a continued session's permission preset, and unowned means that it has no owner.
	present string
	unowned bool
	// joins means that the prompt steers a turn that is running.
	joins bool
}

func (a *Admitter) plan(ctx context.Context, request *Request) (*plan, error) {
	p := &plan{Request: *request, slot: share{free: func() {}}, record: run.Record{
		ID: uuid.NewString(), OperationID: uuid.NewString(), CallerID: request.Caller.ID, Key: request.Key.Value, ParentID: request.ParentID,
		Budget: request.Budget, OutputSchema: request.OutputSchema, JobGraceMs: a.Config.JobGrace.Milliseconds(), KeepJobs: request.KeepJobs,
		Settings: run.Settings{Token: auth.TokenOf(request.Caller), Temporary: request.Exclusive},
		State:    run.Preparing,
		Steps:    []run.Step{{Kind: run.StepTask, RequestID: request.RequestIDPrefix + uuid.NewString(), Delivery: run.Pending}},
	}}
	if limits := p.Caller.Limits; limits != nil {
		p.record.Roots = limits.Roots
	}
	if p.KeepJobs && (p.Caller.Limits != nil || p.Exclusive) {
		return nil, fault.New(fault.Forbidden, "keepJobs would let jobs outlast this run's limits, which a client token or a permission "+
			"for one run sets; leave it out")
	}
	if err := a.planContent(ctx, p); err != nil {
		return nil, err
	}
	var err error
	if p.AgentPreset != "" {
		if p.record.AgentPreset, err = a.agentPresetNamed(ctx, p.AgentPreset); err != nil {
			return nil, err
		}
	}
	if p.SessionID == "" && p.ReuseIdle && p.AgentPreset == "" {
		if p.SessionID, err = a.latestIdle(ctx, request); err != nil {
			return nil, err
		}
	}
	place := a.planNewSession
	if p.SessionID != "" {
		place = a.planContinuation
	}
	for _, step := range []func(context.Context, *plan) error{place, a.planSandboxed, a.planPermission, a.planModel, a.planUnattended} {
		if err := step(ctx, p); err != nil {
			return nil, err
		}
	}
	p.record.Folder = a.Browse.HomeFolder(p.record.Cwd)
	return p, nil
}

func (a *Admitter) planContent(ctx context.Context, p *plan) error {
	if err := a.checkContent(ctx, p.Content); err != nil {
		return err
	}
	text, images := TextOf(p.Content)
	p.record.ImageCount = images
	if a.Config.KeepPromptText {
		p.record.Task = text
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

func (a *Admitter) planNewSession(ctx context.Context, p *plan) error {
	if p.Worktree {
		// A worktree adds a branch to the repository, whatever the run's permission.
		if err := auth.MayCommand(p.Caller, "make a worktree"); err != nil {
			return err
		}
	}
	if p.Workspace != nil {
		p.workspace, p.record.Cwd = *p.Workspace, p.Workspace.Path
		return nil
	}
	name, cwd := "cwd", p.Cwd
	if cwd == "" {
		name, cwd = "the defaultCwd setting", a.Config.DefaultCwd
	}
	if cwd == "" {
		harness, err := a.Host.Describe(ctx)
		if err != nil {
			return err
		}
		name, cwd = "the Harness's own directory", harness.Cwd
	}
	if p.Cwd == "" && auth.WithinRoots(p.Caller, cwd) != nil {
		name, cwd = "the token's root", p.Caller.Limits.Roots[0]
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
	if again, _ := filepath.EvalSymlinks(p.record.Cwd); again != dir || p.Caller.Limits != nil {
		p.record.Cwd = dir
	}
	if !p.Worktree {
		p.workspace = browse.WorkspaceAt(registered, dir)
	}
	return auth.WithinRoots(p.Caller, dir)
}

func (a *Admitter) planContinuation(ctx context.Context, p *plan) error {
	session, err := a.Auth.OpenAuthorized(ctx, p.Caller, p.SessionID, true)
	if err != nil {
		return err
	}
	defer session.Close()
	var header cordis.Header
	var running bool
	session.View(func(state mirror.State) {
		header, running, p.present = state.Header, state.Running, state.Permission
	})
	wanted := p.record.AgentPreset
	p.record.SessionID, p.record.SessionReused, p.record.Cwd, p.record.AgentPreset = header.ID, true, header.Cwd, header.AgentPreset
	p.joins, p.unowned = p.Steer && running, session.Owner == nil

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
	// Only waking a cold session needs its preset; the Harness's own error would not list the others.
	if row, _ := a.Mirror.Row(header.ID); !row.Live && header.AgentPreset != "" {
		if _, err := a.agentPresetNamed(ctx, header.AgentPreset); fault.Is(err, cordis.CodeAgentPresetNotFound) {
			return fault.New(cordis.CodeAgentPresetNotFound, "session %q cannot be woken: %v. Restore its preset or start a new session",
				header.ID, err)
		}
	}
	return a.Auth.MayDrive(ctx, p.Caller, header)
}

func sameDirectory(path, resolved string) bool {
	dir, err := filepath.EvalSymlinks(path)
	return err == nil && dir == resolved
}

func (a *Admitter) planSandboxed(ctx context.Context, p *plan) error {
	switch preset := p.record.AgentPreset; {
	case !p.Sandboxed:
		return nil
	case auth.MayLeaveSandbox(preset):
		return fault.New(fault.Forbidden, "the tools of agent preset %q may write outside the sandbox, so this run would not be "+
			"read-only; use a session with agent preset %q, or name neither a session nor a preset", preset, auth.SandboxedAgent)
	case preset != "" || p.record.SessionReused:
		return nil
	}
	catalog, err := a.Host.AgentPresets(ctx)
	if slices.ContainsFunc(catalog.Presets, func(agent cordis.AgentPreset) bool { return agent.IsDefault && auth.MayLeaveSandbox(agent.ID) }) {
		p.record.AgentPreset, err = a.agentPresetNamed(ctx, auth.SandboxedAgent)
		return err
	}
	return fault.UnlessRefused(err)
}

func (a *Admitter) planPermission(ctx context.Context, p *plan) error {
	catalog, err := a.Host.PermissionPresets(ctx)
	if err != nil {
		if p.PermissionPreset == "" && !auth.HasCeiling(p.Caller) {
			return fault.UnlessRefused(err)
		}
		return err
	}
	limit, err := a.Auth.CeilingOf(ctx, p.Caller)
	if err == nil {
		err = a.Auth.MayUseAgent(ctx, limit, p.record.AgentPreset)
	}
	if err != nil {
		return err
	}
	if auth.HasCeiling(p.Caller) {
		p.record.Ceiling = p.Caller.Limits.MaxPermission
	}
	preset := p.present
	switch {
	case p.PermissionPreset != "":
		if preset, err = auth.PresetNamed(catalog, p.PermissionPreset); err != nil {
			return err
		}
		if !limit.Covers(preset) {
			return limit.Refusal("permission preset " + preset)
		}
		p.record.PermissionPreset = preset
	case p.record.SessionReused:
	case limit.Covers(catalog.Default):
		preset = catalog.Default
		if auth.HasCeiling(p.Caller) {
			// The user may change the default between now and the session's creation.
			p.record.PermissionPreset = preset
		}
	default:
		preset = p.Caller.Limits.MaxPermission
		p.record.PermissionPreset = preset
	}
	p.record.Sandbox = auth.SandboxOf(catalog, preset)
	return nil
}

func (a *Admitter) planModel(ctx context.Context, p *plan) error {
	choice, isNew := p.Model, !p.record.SessionReused
	if choice == nil && isNew {
		choice = a.Config.DefaultModel
	}
	if choice == nil && (!isNew || p.record.ImageCount == 0) {
		return nil
	}
	catalog, err := a.Host.Models(ctx)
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
		p.record.Model = &checked
	}
	if model.TextOnly && p.record.ImageCount > 0 {
		return fault.New(fault.Invalid, "model %s/%s does not support image input; choose one that does, or send text alone",
			model.Provider, model.ID)
	}
	return nil
}

// latestIdle returns the newest session of the request's workspace that can take its run now, or "".
func (a *Admitter) latestIdle(ctx context.Context, request *Request) (string, error) {
	candidates, err := a.Browse.WorkspaceSessions(ctx, request.Caller, *request.Workspace)
	if err != nil {
		return "", err
	}
	for i := range candidates {
		candidate := &candidates[i]
		if candidate.Running || candidate.Blank || candidate.Archived || request.Sandboxed && auth.MayLeaveSandbox(candidate.AgentPreset) {
			continue
		}
		unsettled, err := a.Store.UnsettledIn(ctx, candidate.ID)
		if err != nil || len(unsettled) == 0 {
			return candidate.ID, err
		}
	}
	return "", nil
}
