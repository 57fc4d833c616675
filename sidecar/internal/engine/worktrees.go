package engine

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git"
)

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
func (e *Engine) Worktrees(ctx context.Context) ([]Worktree, error) {
	states, err := e.worktrees.List(ctx)
	if err != nil {
		return nil, err
	}
	sessionOf, err := e.store.WorktreeSessions(ctx)
	if err != nil {
		return nil, err
	}
	listed := make([]Worktree, len(states))
	for i, state := range states {
		listed[i] = Worktree{WorktreeState: state, SessionID: sessionOf[state.Path]}
		listed[i].Running = e.inUse(&listed[i])
	}
	return listed, nil
}

// inUse reports whether a turn is running in the worktree now, or about to.
func (e *Engine) inUse(worktree *Worktree) bool {
	busy := e.sessions.BusyDirectories()
	for _, f := range e.activeFollowers() {
		run, _ := f.current()
		// Such a run may have made its worktree, and not have recorded it yet.
		if len(run.Prompts) == 0 && worktree.SessionID == "" {
			return true
		}
		busy = append(busy, run.Cwd)
	}
	return slices.ContainsFunc(busy, func(dir string) bool {
		_, inside := relativeTo(worktree.Path, dir)
		return inside
	})
}

var errInUse = errors.New("a turn is running in it")

// PruneWorktrees removes the worktrees that hold no unmerged work or, with force, all. One that
// a turn is running in always stays.
func (e *Engine) PruneWorktrees(ctx context.Context, force bool) (removed []string, kept []Kept, err error) {
	worktrees, err := e.Worktrees(ctx)
	for _, worktree := range worktrees {
		switch err := e.removeIdle(ctx, &worktree, force); {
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
func (e *Engine) removeIdle(ctx context.Context, worktree *Worktree, force bool) error {
	unlock, err := e.lockSession(ctx, worktree.SessionID)
	if err != nil {
		return err
	}
	defer unlock()
	if worktree.Running || e.inUse(worktree) {
		return errInUse
	}
	return e.worktrees.Remove(ctx, worktree.Path, force)
}

// checkWorktree refuses a session whose worktree is gone. The Harness would call the model, and
// then fail every tool with an error that names no cause.
func (e *Engine) checkWorktree(sessionID, cwd string) error {
	if e.worktrees.Removed(cwd) {
		return fault.New(fault.WrongState, "the worktree of session %q has been removed; start a new session. "+
			"dsh_get_changes still has this one's diff", sessionID)
	}
	return nil
}

// relativeTo returns path from dir, if it lies inside.
func relativeTo(dir, path string) (string, bool) {
	relative, err := filepath.Rel(dir, path)
	return relative, err == nil && filepath.IsLocal(relative)
}

func (e *Engine) activeFollowers() []*follower {
	e.mu.Lock()
	defer e.mu.Unlock()
	active := make([]*follower, 0, len(e.followers))
	for _, f := range e.followers {
		active = append(active, f)
	}
	return active
}
