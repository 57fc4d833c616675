package admission

import (
	"context"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/runner"
	"dsh-mcp/sidecar/internal/store"
)

// maxQueued bounds the runs of one session, which need no slots of their own.
const maxQueued = 100

// enterQueue is the session gate: a run that finds other work in its session waits behind it, with
// its prompt stored. The caller holds the session's lock.
func (a *Admitter) enterQueue(ctx context.Context, p *plan) error {
	record := &p.record
	// A prune or an archiving may have had the lock since the plan was made.
	if err := a.Auth.CheckFolder(cordis.Header{ID: record.SessionID, Cwd: record.Cwd}); err != nil {
		return err
	}
	if err := a.Auth.CheckUnarchived(ctx, record.SessionID); err != nil {
		return err
	}
	unsettled, err := a.Runners.SettleLeases(ctx, record.SessionID)
	if err != nil {
		return err
	}
	if p.Exclusive {
		if err := checkAlone(unsettled); err != nil {
			return err
		}
	}
	if len(unsettled) >= maxQueued {
		return fault.New(fault.Busy, "session %q has %d unfinished runs already; wait for some to end", record.SessionID, len(unsettled))
	}
	for i := range unsettled {
		other := &unsettled[i]
		if other.Outcome != nil {
			return runner.CheckUnleased(unsettled[i:])
		}
		// A key is free again only once its prompt is lost, which after a restart that run has yet to find out.
		isLostTry := other.Key != "" && other.Key == record.Key && other.CallerID == record.CallerID
		record.Queue.Ahead = append(record.Queue.Ahead, run.Ahead{RunID: other.ID, Stopping: isLostTry || other.EndInSight()})
	}
	busy, err := a.sessionIsBusy(ctx, record)
	switch {
	case err != nil:
		return err
	case busy && p.Exclusive:
		return fault.New(fault.WrongState, "session %q is running a turn; wait for it to end, or start a new session", record.SessionID)
	case len(unsettled) == 0 && busy && p.Steer:
		return a.joinTurn(ctx, p)
	case len(unsettled) > 0 || busy:
		record.State, record.Steps[0].Stored = run.Waiting, true
	}
	return nil
}

// sessionIsBusy also notes the last turn that has ended, since only a later one's failure concerns the run.
func (a *Admitter) sessionIsBusy(ctx context.Context, record *run.Record) (bool, error) {
	work, err := a.Host.Work(ctx, record.SessionID)
	if err != nil || !run.Busy(&work) && len(record.Queue.Ahead) == 0 {
		return false, err
	}
	session, err := a.Mirror.Open(ctx, record.SessionID)
	if err != nil {
		return false, err
	}
	defer session.Close()
	session.View(func(state mirror.State) {
		if open := state.OpenTurn(); open != nil {
			record.Queue.EndedTurn = open.Number - 1
		} else if last := state.LastTurn(); last != nil {
			record.Queue.EndedTurn = last.Number
		}
	})
	return run.Busy(&work), nil
}

// joinTurn lets a steer into work that belongs to no run.
func (a *Admitter) joinTurn(ctx context.Context, p *plan) error {
	p.record.Steps[0].Joins = true
	return a.checkJoinable(ctx, p, nil)
}

// checkAlone refuses a session that a run cannot have to itself.
func checkAlone(unsettled []run.Record) error {
	if err := runner.CheckUnleased(unsettled); err != nil || len(unsettled) == 0 {
		return err
	}
	other := &unsettled[0]
	refusal := fault.New(fault.WrongState, "session %q is running run %s; wait for it to end, steer it, or start a new session",
		other.SessionID, other.ID)
	if other.State == run.Releasing {
		refusal = fault.New(fault.InProgress, "session %q is just ending run %s; repeat the call", other.SessionID, other.ID)
	}
	refusal.SessionID, refusal.RunID = other.SessionID, other.ID
	return refusal
}

// claimSession adopts a session that has no owner. Other processes do not share our locks, so an
// exclusive run looks once more for theirs.
func (a *Admitter) claimSession(t *store.Tx, p *plan, record *run.Record) error {
	if p.Exclusive {
		others, err := t.UnsettledIn(record.SessionID)
		if err == nil {
			err = checkAlone(others)
		}
		if err != nil {
			return err
		}
	}
	claim := auth.NewOwner(p.Caller, cordis.Header{ID: record.SessionID, Cwd: record.Cwd, AgentPreset: record.AgentPreset})
	claim.Adopted = true
	owner, err := t.Claim(claim)
	if err != nil {
		return err
	}
	// A caller that has been told of its run must be able to wait for it, however it ends.
	record.Adopted = p.unowned && owner == *claim && !record.Acknowledged()
	return a.Auth.CheckOwner(p.Caller, owner.SessionID, &owner, false)
}
