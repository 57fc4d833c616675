package admission

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/google/uuid"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/answerschema"
	"dsh-mcp/sidecar/internal/auth"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git/gittype"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/scope"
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

	AgentPreset      string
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
	// Setup and Verify need their Line and limits.
	Setup, Verify run.Command
	// Scope is as the caller typed it.
	Scope  run.Scope
	Focus  run.Focus
	Resume bool
	// Attempts, if set, makes the request several runs.
	Attempts *Attempts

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
	// unchosen means that nobody named the folder.
	unchosen       bool
	asksForSandbox bool
	// madeWorktree is an attempt's, which is made together with the others'.
	madeWorktree *gittype.Worktree
	// joins means that the prompt steers a turn that is running.
	joins bool
}

func (a *Admitter) plan(ctx context.Context, request *Request) (*plan, error) {
	p := &plan{Request: *request, slot: share{free: func() {}}, record: run.Record{
		ID: uuid.NewString(), OperationID: uuid.NewString(), CallerID: request.Caller.ID, Key: request.Key.Value, ParentID: request.ParentID,
		Budget: request.Budget, OutputSchema: request.OutputSchema, JobGraceMs: a.Config.JobGrace.Milliseconds(), KeepJobs: request.KeepJobs,
		Settings: run.Settings{Token: auth.TokenOf(request.Caller), Limited: request.Caller.Limits != nil, Temporary: request.Exclusive},
		Setup:    request.Setup, Verify: request.Verify, Resume: request.Resume, Focus: request.Focus,
		State: run.Preparing,
		Steps: []run.Step{{Kind: run.StepTask, RequestID: request.RequestIDPrefix + uuid.NewString(), Delivery: run.Pending}},
	}}
	if limits := p.Caller.Limits; limits != nil {
		p.record.Roots = limits.Roots
	}
	// Setup can take long, so the caller is told of the run before its prompt is sent.
	p.record.Steps[0].Stored = p.Setup.Line != ""
	if p.KeepJobs && p.Caller.Limits != nil {
		return nil, fault.New(fault.Forbidden, "keepJobs would let jobs outlast the limits of %s's token; leave it out", p.Caller.Name)
	}
	if p.Worktree || p.record.UsesCache() {
		if err := auth.MayCommand(p.Caller, "make a worktree or run a command"); err != nil {
			return nil, err
		}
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
	place := a.planFolder
	if p.SessionID != "" {
		place = a.planContinuation
	}
	steps := []func(context.Context, *plan) error{place, a.planPermission, a.planAgent, a.planModel, a.planChecks, a.planUnattended}
	for _, step := range steps {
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
	return nil
}

// planChecks reads what the work will be held to, and tells the agent.
func (a *Admitter) planChecks(_ context.Context, p *plan) (err error) {
	tell := func(text string) {
		p.Content = append(slices.Clip(p.Content), cordis.Part{Type: cordis.PartText, Text: text})
	}
	if p.record.Scope, err = scope.Parse(p.Scope, p.record.Cwd); err != nil {
		return err
	}
	if !p.Scope.IsZero() {
		tell("\n\n" + p.record.Scope.Instruction())
	}
	if p.Verify.Line != "" {
		tell("\n\nWhen you have finished, this command will be run in the working directory, and it must pass:\n\n" + p.Verify.Line)
	}
	if p.OutputSchema == nil {
		return nil
	}
	schema, err := answerschema.Compile(p.OutputSchema)
	if err == nil {
		tell(schema.Instruction())
	}
	return err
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
	p.joins, p.unowned, p.unchosen = p.Steer && running, session.Owner == nil, session.Owner != nil && session.Owner.CwdUnchosen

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
	return a.Auth.MayReach(ctx, p.Caller, header)
}

func sameDirectory(path, resolved string) bool {
	dir, err := file.Resolve(path)
	return err == nil && dir == resolved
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
		if candidate.Running || candidate.Blank || candidate.Archived || candidate.Owner != nil && candidate.Owner.CwdUnchosen {
			continue
		}
		if auth.IsSandbox(request.PermissionPreset) && fault.Is(a.Auth.CheckConfined(ctx, candidate.AgentPreset), fault.Forbidden) {
			continue
		}
		unsettled, err := a.Store.UnsettledIn(ctx, candidate.ID)
		if err != nil || len(unsettled) == 0 {
			return candidate.ID, err
		}
	}
	return "", nil
}
