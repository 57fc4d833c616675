package runner

import (
	"context"
	"errors"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/cachedir"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/store"
)

// customPreset is what the Harness reports for settings that match no preset. It cannot be set.
const customPreset = "custom"

// applySettings gives a session a run's model and permission. Sending a prompt puts them on disk.
func (p *Pool) applySettings(ctx context.Context, record *run.Record) error {
	if err := p.applyModel(ctx, record); err != nil {
		return err
	}
	return p.applyPermission(ctx, record)
}

func (p *Pool) applyModel(ctx context.Context, record *run.Record) error {
	if record.Model == nil {
		return nil
	}
	return p.Host.SelectModel(ctx, record.SessionID, *record.Model)
}

// applyPermission leaves out the model, which could not be put back if the task is never sent.
func (p *Pool) applyPermission(ctx context.Context, record *run.Record) error {
	if record.PermissionPreset != "" {
		if err := p.SetPermission(ctx, record.SessionID, record.PermissionPreset, false); err != nil {
			return err
		}
	}
	return p.applyLimits(ctx, record)
}

// applyLimits sets what the Harness keeps only in memory: the tools that are withheld, and the cache.
func (p *Pool) applyLimits(ctx context.Context, record *run.Record) error {
	// An earlier run may have left tools withheld.
	if withhold := record.WithholdsCode(); !p.Standalone && (withhold || record.SessionReused) {
		if err := p.Host.WithholdCode(ctx, record.SessionID, withhold); withhold && err != nil {
			return err
		}
	}
	if !record.UsesCache() {
		return nil
	}
	project := record.Cwd
	if origin, found := p.Git.Origin(project); found {
		project = origin
	}
	dir, err := cachedir.Use(p.CacheDir, record.Token, project)
	if err == nil {
		err = fault.UnlessRefused(p.Host.SetCache(ctx, record.SessionID, dir))
	}
	// Without one, only a command that needs it fails, and says why.
	p.Group.WarnIf(err, "giving a run its cache")
	return ctx.Err()
}

// liftLimits undoes [Pool.applyLimits]. A limited caller's session stays as it is, since a slash
// command or a job that was left can set it to work without a run.
func (p *Pool) liftLimits(ctx context.Context, record *run.Record) (err error) {
	if record.WithholdsCode() && !record.Limited && !p.Standalone {
		err = fault.UnlessRefused(p.Host.WithholdCode(ctx, record.SessionID, false))
	}
	if err == nil && record.UsesCache() {
		err = fault.UnlessRefused(p.Host.SetCache(ctx, record.SessionID, ""))
	}
	return err
}

// SetPermission sets a session's preset, and makes sure that it took.
func (p *Pool) SetPermission(ctx context.Context, sessionID, preset string, durable bool) error {
	current, err := p.Host.SetPermission(ctx, sessionID, preset, durable)
	if err == nil && current != preset {
		err = fault.New(fault.NoPermission, "session %q reads back permission preset %q after %q was set; "+
			"check the Harness's permission presets", sessionID, current, preset)
	}
	return err
}

// release ends a run's lease, and undoes what was done for a task that the Harness never took.
func (p *Pool) release(ctx context.Context, record *run.Record) (*run.Lease, error) {
	if record.Delivery() != run.Accepted && record.Adopted {
		p.Group.WarnIf(p.Store.Disown(ctx, record.SessionID), "undoing an adoption")
	}
	if record.Delivery() != run.Accepted && record.PreviousPermission != "" {
		err := p.putBack(ctx, record.SessionID, record.PermissionPreset, record.PreviousPermission)
		if err != nil && !isDefinite(err) {
			return nil, err
		}
		p.Group.WarnIf(err, "undoing a permission")
	}
	if record.OwesSettings() {
		err := p.applySettings(ctx, record)
		if err != nil && !isDefinite(err) {
			return nil, err
		}
		p.Group.WarnIf(err, "giving an unused session its settings")
	}
	if err := errors.Join(p.unequip(ctx, record), p.liftLimits(ctx, record)); err != nil {
		return nil, err
	}
	return p.restore(ctx, record)
}

func (p *Pool) putBack(ctx context.Context, sessionID, granted, previous string) error {
	current, err := p.Host.Permission(ctx, sessionID)
	// A preset that somebody else chose meanwhile is theirs to keep.
	if err != nil || current != granted {
		return err
	}
	return p.SetPermission(ctx, sessionID, previous, true)
}

// restore returns the lease as it stands after a try at putting the session's preset back.
// An error means that the Harness could not be asked.
func (p *Pool) restore(ctx context.Context, record *run.Record) (*run.Lease, error) {
	if !record.Lease.Open() {
		return record.Lease, nil
	}
	lease := *record.Lease
	switch err := p.putBack(ctx, record.SessionID, lease.Granted, lease.Previous); {
	case err == nil || cordis.CodeOf(err) == cordis.CodeSessionNotFound:
		lease.Released, lease.Error = true, ""
	case cordis.CodeOf(err) != "" || fault.Is(err, fault.NoPermission):
		lease.Error = err.Error()
	default:
		return nil, err
	}
	return &lease, nil
}

// SettleLeases tries again at the leases that ended runs left open, and returns what is still unsettled.
func (p *Pool) SettleLeases(ctx context.Context, sessionID string) ([]run.Record, error) {
	records, err := p.Store.UnsettledIn(ctx, sessionID)
	var unsettled []run.Record
	for i := 0; err == nil && i < len(records); i++ {
		record := &records[i]
		if record.Outcome == nil {
			// The store may be behind. No run may follow one that a restart would take up again.
			r := p.Of(record)
			if record = r.Record(); record.Outcome != nil {
				err = r.saveOutcome()
			}
		} else if record.Lease, err = p.restore(ctx, record); err == nil {
			err = p.Store.Write(ctx, func(t *store.Tx) error { return t.SetLease(record.ID, record.Lease) })
		}
		if record.Outcome == nil || record.Lease.Open() {
			unsettled = append(unsettled, *record)
		}
	}
	return unsettled, err
}

// CheckUnleased refuses a session that has a permission which is only another run's.
func CheckUnleased(unsettled []run.Record) error {
	for i := range unsettled {
		if other := &unsettled[i]; other.Lease.Open() {
			refusal := fault.New(fault.LeaseConflict, "run %s has changed the permission of session %q until it ends; wait for it",
				other.ID, other.SessionID)
			refusal.SessionID, refusal.RunID = other.SessionID, other.ID
			return refusal
		}
	}
	return nil
}
