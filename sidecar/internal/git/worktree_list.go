package git

import (
	"context"
	"errors"

	"dsh-mcp/sidecar/internal/git/gittype"
)

// ErrUnmerged means that removing a worktree could lose work, committed or not.
var ErrUnmerged = errors.New("it holds work that is not merged")

// WorktreeState is a worktree with what removing it would lose. Where that cannot be found out, it
// counts as both dirty and unmerged.
type WorktreeState struct {
	gittype.Worktree
	Dirty    bool `json:"dirty"`
	Unmerged bool `json:"unmerged"`
	Missing  bool `json:"missing"`
}

// List returns the worktrees, ordered by path.
func (w *Worktrees) List(ctx context.Context) ([]WorktreeState, error) {
	all, err := w.All()
	var states []WorktreeState
	for _, worktree := range all {
		work, err := w.Inspect(ctx, worktree.Path)
		states = append(states, WorktreeState{worktree, len(work.Files) > 0 || err != nil && !work.Missing, work.Commits || err != nil, work.Missing})
	}
	return states, err
}

// Remove deletes a worktree and its branch. Without force it returns [ErrUnmerged] rather than lose work.
func (w *Worktrees) Remove(ctx context.Context, path string, force bool) error {
	if work, err := w.Inspect(ctx, path); !force && (err != nil || work.Commits || len(work.Files) > 0) {
		return ErrUnmerged
	}
	_, err := w.Discard(ctx, path, false)
	return err
}
