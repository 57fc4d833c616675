package engine

import (
	"context"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/store"
)

// customPreset is what the Harness reports for settings that match no preset. It cannot be set.
const customPreset = "custom"

// checkIdle refuses a session that an exclusive run cannot have to itself.
func (e *Engine) checkIdle(ctx context.Context, sessionID string, running bool) error {
	others, err := e.settleLeases(ctx, sessionID)
	if err == nil {
		err = checkShareable(others, true, true)
	}
	if err == nil && running {
		err = fault.New(fault.WrongState, "session %q is running a turn; wait for it to end, or start a new session", sessionID)
	}
	return err
}

// checkShareable refuses a new run that would disturb a session's unsettled ones.
func checkShareable(others []store.Run, exclusive, setsPermission bool) error {
	for i := range others {
		other := &others[i]
		var refusal *fault.Error
		switch {
		case other.Lease.Open() && setsPermission:
			refusal = fault.New(fault.LeaseConflict, "run %s has changed the permission of session %q until it ends; wait for it",
				other.ID, other.SessionID)
		case exclusive:
			refusal = fault.New(fault.WrongState, "session %q is running run %s; wait for it to end, steer it, or start a new session",
				other.SessionID, other.ID)
		default:
			continue
		}
		refusal.SessionID, refusal.RunID = other.SessionID, other.ID
		return refusal
	}
	return nil
}

// planLease gives an exclusive run a lease if it changes its session's preset. It returns the
// preset to go back to, or "" if nothing changes or there is no way back.
func (e *Engine) planLease(ctx context.Context, p *plan) (string, error) {
	previous, err := e.host.Permission(ctx, p.SessionID)
	switch {
	case err != nil || previous == p.run.PermissionPreset:
		return "", err
	case previous == customPreset && p.Exclusive:
		return "", fault.New(fault.NoPermission, "session %q has custom permission settings that could not be put back; "+
			"give it a preset on the Harness page, or start a new session", p.SessionID)
	case previous == customPreset:
		return "", nil
	case p.Exclusive:
		p.run.Lease = &store.Lease{Previous: previous, Granted: p.run.PermissionPreset}
	}
	return previous, nil
}

func (e *Engine) setPermission(ctx context.Context, sessionID, preset string, durable bool) error {
	current, err := e.host.SetPermission(ctx, sessionID, preset, durable)
	if err == nil && current != preset {
		err = fault.New(fault.NoPermission, "session %q reads back permission preset %q after %q was set; "+
			"check the Harness's permission presets", sessionID, current, preset)
	}
	return err
}

// restore returns the lease as it stands after a try at putting the session's preset back.
// An error means that the Harness could not be asked.
func (e *Engine) restore(ctx context.Context, run *store.Run) (*store.Lease, error) {
	if !run.Lease.Open() {
		return run.Lease, nil
	}
	lease := *run.Lease
	current, err := e.host.Permission(ctx, run.SessionID)
	// A preset that somebody else chose meanwhile is theirs to keep.
	if err == nil && current == lease.Granted {
		err = e.setPermission(ctx, run.SessionID, lease.Previous, true)
	}
	switch {
	case err == nil || cordis.CodeOf(err) == cordis.CodeSessionNotFound:
		lease.Released, lease.Error = true, ""
	case cordis.CodeOf(err) != "" || fault.Is(err, fault.NoPermission):
		lease.Error = err.Error()
	default:
		return nil, err
	}
	return &lease, nil
}

// settleLeases tries again at the leases that ended runs left open, and returns what is still unsettled.
func (e *Engine) settleLeases(ctx context.Context, sessionID string) ([]store.Run, error) {
	runs, err := e.store.UnsettledIn(ctx, sessionID)
	var unsettled []store.Run
	for i := 0; err == nil && i < len(runs); i++ {
		run := &runs[i]
		if run.Outcome != nil {
			if run.Lease, err = e.restore(ctx, run); err == nil {
				err = e.store.Write(ctx, func(t *store.Tx) error { return t.PutRun(run) })
			}
		}
		if run.Outcome == nil || run.Lease.Open() {
			unsettled = append(unsettled, *run)
		}
	}
	return unsettled, err
}

// RestorePermission puts back the preset that an ended run failed to, and reports whether the
// session is free of leases.
func (e *Engine) RestorePermission(ctx context.Context, caller access.Caller, sessionID string) (bool, error) {
	if _, err := e.authorize(ctx, caller, sessionID); err != nil {
		return false, err
	}
	unsettled, err := e.settleLeases(ctx, sessionID)
	return checkShareable(unsettled, false, true) == nil, err
}
