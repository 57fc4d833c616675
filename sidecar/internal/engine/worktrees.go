package engine

import (
	"context"
	"errors"
	"path/filepath"

	"dsh-mcp/sidecar/internal/changes"
)

// Worktree is a worktree that a run was given.
type Worktree struct {
	changes.WorktreeState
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
	busy := e.sessions.BusyDirectories()
	starting := false
	for _, f := range e.activeFollowers() {
		run, _ := f.current()
		busy = append(busy, run.Cwd)
		// Such a run may have made its worktree, and not have recorded it yet.
		starting = starting || len(run.Prompts) == 0
	}
	listed := make([]Worktree, len(states))
	for i, state := range states {
		listed[i] = Worktree{WorktreeState: state, SessionID: sessionOf[state.Path]}
		listed[i].Running = starting && listed[i].SessionID == ""
		for _, dir := range busy {
			if _, inside := relativeTo(state.Path, dir); inside {
				listed[i].Running = true
			}
		}
	}
	return listed, nil
}

// PruneWorktrees removes the worktrees that hold no unmerged work or, with force, all. One that
// a turn is running in always stays.
func (e *Engine) PruneWorktrees(ctx context.Context, force bool) (removed []string, kept []Kept, err error) {
	worktrees, err := e.Worktrees(ctx)
	for _, worktree := range worktrees {
		if worktree.Running {
			kept = append(kept, Kept{worktree.Path, "a turn is running in it"})
			continue
		}
		switch err := e.worktrees.Remove(ctx, worktree.Path, force); {
		case err == nil:
			removed = append(removed, worktree.Path)
		case errors.Is(err, changes.ErrUnmerged):
			kept = append(kept, Kept{worktree.Path, "it holds unmerged work; --force deletes that too"})
		default:
			kept = append(kept, Kept{worktree.Path, err.Error()})
		}
	}
	return removed, kept, err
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
