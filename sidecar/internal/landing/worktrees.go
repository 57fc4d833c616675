// Package landing makes and removes the worktrees that runs work in.
package landing

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"dsh-mcp/sidecar/internal/base/keylock"
	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/git/gittype"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/store"
)

// Lander looks after worktrees. It is safe for concurrent use.
type Lander struct {
	Store  *store.Store
	Mirror *mirror.Registry
	Git    *git.Worktrees
	// SessionLocks orders, by session id, a new run and whatever needs the session to have none.
	SessionLocks *keylock.Locks[string]
}

// AddWorktree makes a worktree of the repository that holds dir.
func (l *Lander) AddWorktree(ctx context.Context, dir, base string) (*gittype.Worktree, error) {
	made, err := l.Git.Make(ctx, dir, base, 1)
	if err != nil {
		return nil, err
	}
	return &made[0], nil
}

// RemoveUnused removes a worktree whose run could not be started.
func (l *Lander) RemoveUnused(ctx context.Context, worktree *gittype.Worktree) error {
	_, err := l.Git.Discard(context.WithoutCancel(ctx), worktree.Path, false)
	return err
}

// Worktree is a worktree that a run was given.
type Worktree struct {
	git.WorktreeState
	// SessionID is empty once the run has been pruned.
	SessionID string `json:"sessionId,omitempty"`
	Running   bool   `json:"running"`
}

// Kept is a worktree that pruning spared.
type Kept struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// Worktrees lists the worktrees that runs were given.
func (l *Lander) Worktrees(ctx context.Context) ([]Worktree, error) {
	states, err := l.Git.List(ctx)
	if err != nil {
		return nil, err
	}
	sessionOf, err := l.Store.WorktreeSessions(ctx)
	if err != nil {
		return nil, err
	}
	listed := make([]Worktree, len(states))
	for i, state := range states {
		listed[i] = Worktree{WorktreeState: state, SessionID: sessionOf[state.Path]}
		listed[i].Running = l.inUse(ctx, &listed[i])
	}
	return listed, nil
}

// inUse reports whether a turn is running in the worktree now, or about to.
func (l *Lander) inUse(ctx context.Context, worktree *Worktree) bool {
	busy := l.Mirror.BusyDirectories()
	records, err := l.Store.Unsettled(ctx)
	if err != nil {
		return true
	}
	for i := range records {
		// Such a run may have made its worktree, and not have recorded it yet.
		if records[i].SessionID == "" && worktree.SessionID == "" {
			return true
		}
		busy = append(busy, records[i].Cwd)
	}
	return slices.ContainsFunc(busy, func(dir string) bool {
		_, inside := relativeTo(worktree.Path, dir)
		return inside
	})
}

var errInUse = errors.New("a turn is running in it")

// PruneWorktrees removes the worktrees that hold no unmerged work or, with force, all. One that
// a turn is running in always stays.
func (l *Lander) PruneWorktrees(ctx context.Context, force bool) (removed []string, kept []Kept, err error) {
	worktrees, err := l.Worktrees(ctx)
	for _, worktree := range worktrees {
		switch err := l.removeIdle(ctx, &worktree, force); {
		case err == nil:
			removed = append(removed, worktree.Path)
		case errors.Is(err, git.ErrUnmerged):
			kept = append(kept, Kept{worktree.Path, "it holds unmerged work; --force deletes that too"})
		default:
			kept = append(kept, Kept{worktree.Path, err.Error()})
		}
	}
	return removed, kept, err
}

// removeIdle looks again, since a session may have been continued while other worktrees were removed.
func (l *Lander) removeIdle(ctx context.Context, worktree *Worktree, force bool) error {
	unlock, err := l.SessionLocks.Lock(ctx, worktree.SessionID)
	if err != nil {
		return err
	}
	defer unlock()
	if worktree.Running || l.inUse(ctx, worktree) {
		return errInUse
	}
	return l.Git.Remove(ctx, worktree.Path, force)
}

// relativeTo returns path from dir, if it lies inside.
func relativeTo(dir, path string) (string, bool) {
	relative, err := filepath.Rel(dir, path)
	return relative, err == nil && filepath.IsLocal(relative)
}
