// Package auth says what a caller may do: whose sessions it reaches, how wide a permission it
// may use, and where it may work. It also keeps the client tokens and the record of callers.
package auth

import (
	"context"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/background"
	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/store"
)

// Options are what a [Guard] stands on.
type Options struct {
	Host   cordis.Host
	Config *config.Config
	Store  *store.Store
	Mirror *mirror.Registry
	Git    *git.Worktrees
	Group  *background.Group
}

// Guard holds callers to their limits. It is safe for concurrent use.
type Guard struct {
	Options
	clients clientBook
}

// New returns a guard.
func New(options Options) *Guard {
	return &Guard{Options: options, clients: clientBook{known: map[string]store.Client{}, unsaved: map[string]bool{}, dirty: make(chan struct{}, 1)}}
}

// Confined reports whether the caller is kept to its own sessions.
func (g *Guard) Confined(caller access.Caller) bool {
	return g.Config.RestrictToOwner || caller.Limits != nil
}

// CheckOwner is the one rule of ownership: whether a caller may touch a session with that owner.
// A caller that is adopting may take an unowned session, unless its token is a limited one.
func (g *Guard) CheckOwner(caller access.Caller, sessionID string, owner *store.Owner, adopting bool) error {
	var refusal *fault.Error
	switch {
	case !g.Confined(caller), owner != nil && owner.ID == caller.ID, owner == nil && adopting && caller.Limits == nil:
		return nil
	case caller.Limits != nil:
		refusal = fault.New(fault.Forbidden, "session %q is not %s's, and this token reaches only its own sessions",
			sessionID, caller.Name)
	case owner == nil:
		refusal = fault.New(fault.Forbidden, "session %q has no owner and restrictToOwner is on; "+
			"adopt it by sending it a prompt (dsh_continue_session)", sessionID)
	default:
		refusal = fault.New(fault.Forbidden, "session %q belongs to %s (%s) and restrictToOwner is on; you are %s",
			sessionID, owner.Name, owner.ID, caller.ID)
	}
	refusal.SessionID = sessionID
	return refusal
}

// OwnerOf returns the owner of a session or, for a subagent's, of the one that it works for.
func (g *Guard) OwnerOf(ctx context.Context, sessionID string) (*store.Owner, error) {
	row, _ := g.Mirror.Row(sessionID)
	if _, known := g.Mirror.Row(row.RootID); row.Subagent && !known {
		if err := g.Mirror.Load(ctx); err != nil {
			return nil, err
		}
		row, _ = g.Mirror.Row(sessionID)
	}
	owners, err := g.Store.Owners(ctx)
	return owners.Of(row.RootID), err
}

// Authorize returns the owner of a session that is known to exist, if the caller may touch it.
func (g *Guard) Authorize(ctx context.Context, caller access.Caller, sessionID string) (*store.Owner, error) {
	owner, err := g.OwnerOf(ctx, sessionID)
	if err != nil {
		return nil, err
	}
	return owner, g.CheckOwner(caller, sessionID, owner, false)
}

// AuthorizedSession is a session that a caller was admitted to.
type AuthorizedSession struct {
	*mirror.Session
	Owner *store.Owner
}

// OpenAuthorized opens a session for a caller. Every call that names a session comes through here.
func (g *Guard) OpenAuthorized(ctx context.Context, caller access.Caller, sessionID string, adopting bool) (AuthorizedSession, error) {
	session, err := g.Mirror.Open(ctx, sessionID)
	if cordis.CodeOf(err) == cordis.CodeSessionNotFound {
		err = fault.New(cordis.CodeSessionNotFound, "session %.200q was not found; list the sessions for their ids", sessionID)
	}
	if err != nil {
		return AuthorizedSession{}, err
	}
	owner, err := g.OwnerOf(ctx, sessionID)
	if err == nil {
		err = g.CheckOwner(caller, sessionID, owner, adopting)
	}
	if err != nil {
		session.Close()
		return AuthorizedSession{}, err
	}
	return AuthorizedSession{Session: session, Owner: owner}, nil
}

// NewOwner returns the record by which a caller would own a session.
func NewOwner(caller access.Caller, header cordis.Header) *store.Owner {
	return &store.Owner{
		SessionID: header.ID, ID: caller.ID, Name: caller.Name, Version: caller.Version, Since: clock.NowMs(),
		Cwd: header.Cwd, AgentPreset: header.AgentPreset,
	}
}

// Sees reports whether a caller may be told about a session.
func (g *Guard) Sees(caller access.Caller, sessionID string) bool {
	_, err := g.Authorize(g.Group.Context(), caller, sessionID)
	return err == nil
}
