package runner

import (
	"context"
	"sync"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
)

// prepare readies all that the task needs, and changes nothing in a session that was there before.
func (r *Runner) prepare(ctx context.Context, record *run.Record) (*run.Preparation, error) {
	p := r.pool
	made := &run.Preparation{SessionID: record.SessionID, Cwd: record.Cwd, ServiceID: record.ServiceID, Settings: record.Settings}
	if record.SessionReused {
		if err := p.prepareContinuation(ctx, record, &made.Settings); err != nil {
			return nil, err
		}
		prepared := *record
		if prepared.Settings = made.Settings; prepared.CheckSandbox() != nil {
			return nil, prepared.CheckSandbox()
		}
	}
	// The snapshot overlaps with creating the session.
	var snapshot sync.WaitGroup
	defer snapshot.Wait()
	ready := func() {
		// What setup writes is not the run's change.
		if record.Setup.Line != "" {
			return
		}
		placed := *record
		placed.Cwd, placed.Worktree, placed.Settings = made.Cwd, made.Worktree, made.Settings
		snapshot.Go(func() {
			p.Group.Guard(func() { made.StartSnapshot, made.NoSnapshot = p.Evidence.Start(ctx, &placed) })
		})
	}
	if r.launch == nil {
		ready()
	} else if err := r.launch.Place(ctx, made, ready); err != nil {
		return nil, err
	}
	return made, nil
}

// prepareContinuation finds which permission the run will have, now that the session is its own.
func (p *Pool) prepareContinuation(ctx context.Context, record *run.Record, settings *run.Settings) error {
	waited := record.Steps[0].Stored
	if waited {
		if err := p.checkStillAllowed(ctx, record); err != nil {
			return err
		}
	} else if settings.PermissionPreset == "" && settings.Ceiling == "" {
		return nil
	}
	catalog, err := p.Host.PermissionPresets(ctx)
	if err != nil && settings.PermissionPreset == "" && settings.Ceiling == "" {
		return fault.UnlessRefused(err)
	} else if err != nil {
		return err
	}
	present, err := p.Host.Permission(ctx, record.SessionID)
	if err != nil {
		return err
	}
	if settings.PermissionPreset == "" && !auth.Covers(catalog, settings.Ceiling, present) {
		settings.PermissionPreset, settings.Temporary, settings.Lowered = settings.Ceiling, true, settings.CeilingReason
	}
	switch wanted := settings.PermissionPreset; {
	case wanted == "" || wanted == present:
		settings.Sandbox = auth.SandboxOf(catalog, present)
		return nil
	case present == customPreset && settings.Temporary:
		return fault.New(fault.NoPermission, "session %q has custom permission settings that could not be put back; "+
			"give it a preset on the Harness page, or start a new session", record.SessionID)
	case settings.Temporary:
		settings.Lease = &run.Lease{Previous: present, Granted: wanted}
	case present != customPreset:
		settings.PreviousPermission = present
	}
	settings.Sandbox = auth.SandboxOf(catalog, settings.PermissionPreset)
	return nil
}

// checkStillAllowed repeats the checks of admission that time can undo.
func (p *Pool) checkStillAllowed(ctx context.Context, record *run.Record) error {
	if err := p.Auth.CheckUnrevoked(ctx, record.Token); err != nil {
		return err
	}
	if err := p.Auth.CheckFolder(cordis.Header{ID: record.SessionID, Cwd: record.Cwd}); err != nil {
		return err
	}
	if err := p.Auth.CheckUnarchived(ctx, record.SessionID); err != nil {
		return err
	}
	unsettled, err := p.SettleLeases(ctx, record.SessionID)
	if err != nil {
		return err
	}
	return CheckUnleased(unsettled)
}
