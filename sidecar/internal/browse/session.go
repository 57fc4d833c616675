package browse

import (
	"context"
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/approval"
	"dsh-mcp/sidecar/internal/auth"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/store"
)

// Transcript is a session's messages and what it has open.
type Transcript struct {
	Header     cordis.Header
	Owner      *store.Owner
	Permission string
	// Messages are shared and must not be changed.
	Messages []fold.Message
	// Earlier counts the messages before those, which a [Browser.Tail] may leave out.
	Earlier int
	Pending []approval.Pending
}

// Transcript reads a session without waking it.
func (b *Browser) Transcript(ctx context.Context, caller access.Caller, sessionID string) (Transcript, error) {
	session, err := b.Auth.OpenAuthorized(ctx, caller, sessionID, false)
	if err != nil {
		return Transcript{}, err
	}
	defer session.Close()
	transcript := Transcript{Owner: session.Owner}
	session.View(func(state mirror.State) {
		transcript.Header, transcript.Permission, transcript.Messages = state.Header, state.Permission, slices.Clip(state.Messages)
	})
	transcript.Pending, err = b.Approvals.PendingIn(ctx, caller, session.Session)
	return transcript, err
}

// Fork branches a session after its last completed turn. The new one is the caller's.
func (b *Browser) Fork(ctx context.Context, caller access.Caller, sessionID string) (store.Owner, error) {
	source, err := b.Auth.OpenAuthorized(ctx, caller, sessionID, false)
	if err != nil {
		return store.Owner{}, err
	}
	defer source.Close()
	if err := b.Auth.MayReach(ctx, caller, source.Header()); err != nil {
		return store.Owner{}, err
	}
	// A fork that could not be recorded would be nobody's.
	if err := b.Store.Check(ctx); err != nil {
		return store.Owner{}, err
	}
	// The copied events may hold a preset that the source has only on lease, or no longer.
	var preset string
	source.View(func(state mirror.State) { preset = state.Permission })
	unsettled, err := b.Store.UnsettledIn(ctx, sessionID)
	if err != nil {
		return store.Owner{}, err
	}
	for i := range unsettled {
		if lease := unsettled[i].Lease; lease.Open() {
			preset = lease.Previous
		}
	}
	ctx = b.Group.Context()
	header, err := b.Host.Fork(ctx, sessionID)
	if err == nil && preset != "" {
		err = b.Runners.SetPermission(ctx, header.ID, preset, true)
	}
	if err != nil {
		return store.Owner{}, err
	}
	var owner store.Owner
	err = b.Store.WriteDurably(ctx, func(t *store.Tx) (err error) {
		claim := auth.NewOwner(caller, header)
		claim.CwdUnchosen = source.Owner != nil && source.Owner.CwdUnchosen
		owner, err = t.Claim(claim)
		return err
	})
	return owner, err
}

// Archive archives a session. One that is at work is refused, unless stop says to stop that work.
func (b *Browser) Archive(ctx context.Context, caller access.Caller, sessionID string, stop bool) error {
	session, err := b.Auth.OpenAuthorized(ctx, caller, sessionID, false)
	if err != nil {
		return err
	}
	defer session.Close()
	unlock, err := b.SessionLocks.Lock(ctx, sessionID)
	if err != nil {
		return err
	}
	defer unlock()
	atWork := fault.New(fault.WrongState, "session %q is running; wait for it, or pass stopActivity: true to stop its work", sessionID)
	if stop {
		err = b.Runners.StopSession(ctx, session.Session, true)
	} else if working, workErr := b.Runners.AtWork(ctx, sessionID); working {
		return atWork
	} else {
		err = workErr
	}
	if err != nil {
		return err
	}
	if err = b.Host.Archive(ctx, sessionID, stop); cordis.CodeOf(err) == cordis.CodeSessionActive {
		return atWork
	}
	return err
}

// Unarchive brings a session back.
func (b *Browser) Unarchive(ctx context.Context, caller access.Caller, sessionID string) error {
	session, err := b.Auth.OpenAuthorized(ctx, caller, sessionID, false)
	if err != nil {
		return err
	}
	session.Close()
	return b.Host.Unarchive(ctx, sessionID)
}

// Cancel stops a session's runs and whatever else it is doing, and returns once that has stopped.
func (b *Browser) Cancel(ctx context.Context, caller access.Caller, sessionID string) error {
	session, err := b.Auth.OpenAuthorized(ctx, caller, sessionID, false)
	if err != nil {
		return err
	}
	defer session.Close()
	return b.Runners.StopSession(ctx, session.Session, false)
}
