// Package landing makes and removes the worktrees that runs work in, and moves what runs changed
// into the user's checkout and out again. All of that writes outside any sandbox.
package landing

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/base/keylock"
	"dsh-mcp/sidecar/internal/evidence"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/runner"
	"dsh-mcp/sidecar/internal/store"
)

// Options are what a [Lander] stands on.
type Options struct {
	Store    *store.Store
	Mirror   *mirror.Registry
	Auth     *auth.Guard
	Evidence *evidence.Recorder
	Runners  *runner.Pool
	Git      *git.Worktrees
	// SessionLocks orders, by session id, a new run and whatever needs the session to have none.
	SessionLocks *keylock.Locks[string]
	// Journals is a directory for the writes that are under way.
	Journals string
}

// Lander is safe for concurrent use.
type Lander struct {
	Options
	ledger *ledger
}

// New returns a lander.
func New(options Options) *Lander {
	return &Lander{options, newLedger(options.Journals, options.Store, options.Evidence.Snapshots)}
}

// EndWrites finishes or takes back the applies and undos that a crash cut off.
func (l *Lander) EndWrites(ctx context.Context) error { return l.ledger.checkouts.Recover(ctx) }

// Sweep removes half-made worktrees, and what was kept to move the changes of pruned runs.
func (l *Lander) Sweep(ctx context.Context) error {
	return errors.Join(l.Git.Recover(ctx), l.ledger.sweep(ctx))
}

// hold keeps new runs from starting in sessions, unless one of them is at work.
func (l *Lander) hold(ctx context.Context, sessionIDs ...string) (release func(), err error) {
	var unlocks []func()
	release = func() {
		for _, unlock := range unlocks {
			unlock()
		}
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(sessionIDs))) {
		unlock, err := l.SessionLocks.Lock(ctx, id)
		if err == nil {
			unlocks = append(unlocks, unlock)
			err = l.checkIdle(ctx, id)
		}
		if err != nil {
			release()
			return nil, err
		}
	}
	return release, nil
}

func (l *Lander) checkIdle(ctx context.Context, sessionID string) error {
	switch working, err := l.Runners.AtWork(ctx, sessionID); {
	case cordis.CodeOf(err) == cordis.CodeSessionNotFound:
		return nil
	case err != nil || !working:
		return err
	}
	refusal := fault.New(fault.WrongState, "session %q is still working, in a turn, a subagent or a job; wait for it, or cancel it", sessionID)
	refusal.SessionID = sessionID
	return refusal
}

// checkWriter refuses a caller that could not have a run write in dir either.
func (l *Lander) checkWriter(ctx context.Context, caller access.Caller, doing, dir string) error {
	if err := auth.MayCommand(caller, doing); err != nil {
		return err
	}
	ceiling, err := l.Auth.CeilingIn(ctx, caller, auth.Folder{Path: dir})
	switch {
	case err != nil:
		return err
	case !ceiling.CoversSandbox(access.WorkspaceWrite):
		return ceiling.Refusal("writing files, as it takes to " + doing + ",")
	case !withinRoots(caller, dir):
		return fault.New(fault.Forbidden, "%q is outside the roots of %s's token, so it may not %s there", dir, caller.Name, doing)
	}
	return nil
}

func withinRoots(caller access.Caller, path string) bool {
	return caller.Limits == nil || len(caller.Limits.Roots) == 0 || access.Within(path, caller.Limits.Roots)
}

// refusals returns what says why the caller may not write a path from top, or "".
func (l *Lander) refusals(caller access.Caller, top string) func(path string) string {
	var private []string
	for _, dir := range l.Evidence.Private {
		// A worktree can itself be the checkout of another.
		if dir, err := file.Resolve(dir); err == nil && !access.Within(top, []string{dir}) && access.Within(dir, []string{top}) {
			private = append(private, dir)
		}
	}
	return func(path string) string {
		switch full := filepath.Join(top, path); {
		case len(private) > 0 && access.Within(full, private):
			return "it belongs to the Harness"
		case !withinRoots(caller, full):
			return "it is outside the roots of your token"
		case !caller.Sandbox.MayWrite(full):
			return "your own sandbox does not let you write it"
		default:
			return ""
		}
	}
}
