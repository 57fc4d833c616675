package landing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git/gittype"
)

// Removed is a worktree that is gone.
type Removed struct {
	SessionID string `json:"sessionId"`
	Path      string `json:"path"`
	// KeptBranch stays, because it has commits that no other branch has.
	KeptBranch string `json:"keptBranch,omitempty"`
}

// Discard removes the worktrees of sessions, whatever they hold. If one may not be removed, none is.
func (l *Lander) Discard(ctx context.Context, caller access.Caller, sessionIDs []string) ([]Removed, error) {
	var worktrees []Worktree
	for _, id := range sessionIDs {
		if slices.ContainsFunc(worktrees, func(w Worktree) bool { return w.SessionID == id }) {
			continue
		}
		made, err := l.discardable(ctx, caller, id)
		if err != nil {
			return nil, err
		}
		worktrees = append(worktrees, Worktree{Worktree: *made, SessionID: id})
	}
	var removed []Removed
	var failures []string
	code := fault.WrongState
	for i := range worktrees {
		worktree := &worktrees[i]
		branch, err := l.remove(ctx, worktree, true, func() error { return nil })
		if err != nil {
			failures = append(failures, fmt.Sprintf("%s, of session %q, was not removed: %v", worktree.Path, worktree.SessionID, err))
			// A reload or a lost call passes by itself.
			if cause := fault.Of(err); cause.Retryable() {
				code = cause.Code
			}
		} else {
			removed = append(removed, Removed{worktree.SessionID, worktree.Path, branch})
		}
	}
	if len(failures) > 0 {
		return nil, fault.New(code, "%s; %d others were. Once that is mended, try again", strings.Join(failures, "; "), len(removed))
	}
	return removed, nil
}

// discardable returns a session's worktree, if the caller may remove it now.
func (l *Lander) discardable(ctx context.Context, caller access.Caller, sessionID string) (*gittype.Worktree, error) {
	records, err := l.Store.RunsIn(ctx, sessionID, -1)
	if err != nil {
		return nil, err
	}
	// A crash can lose a session that had no prompt yet, and leave its worktree.
	if _, err = l.authorize(ctx, caller, sessionID); fault.Is(err, cordis.CodeSessionNotFound) && len(records) > 0 {
		_, err = l.Auth.Authorize(ctx, caller, sessionID)
	}
	if err != nil {
		return nil, err
	}
	if len(records) == 0 || records[len(records)-1].Worktree == nil {
		return nil, fault.New(fault.Invalid, "session %q has no worktree of its own; dsh_undo_changes takes back what a session changed in place", sessionID)
	}
	worktree := records[len(records)-1].Worktree
	subdir, _ := relativeTo(worktree.Path, worktree.Cwd)
	if err := l.checkWriter(ctx, caller, "discard a worktree", filepath.Join(worktree.Repo, subdir)); err != nil {
		return nil, err
	}
	return worktree, l.checkIdle(ctx, sessionID)
}

// remove removes an idle worktree, unless check objects while its sessions can start nothing.
func (l *Lander) remove(ctx context.Context, worktree *Worktree, keepCommits bool, check func() error) (keptBranch string, err error) {
	sessionIDs, release, err := l.holdWorktree(ctx, worktree)
	if err != nil {
		return "", sparedError{err}
	}
	defer release()
	if _, found := l.Git.Holding(worktree.Path); !found && l.Git.Removed(worktree.Path) {
		return "", nil
	}
	if err := check(); err != nil {
		return "", sparedError{err}
	}
	if err := l.flushChanges(ctx, sessionIDs); err != nil {
		return "", err
	}
	return l.discardIfUnused(ctx, worktree, keepCommits)
}

// flushChanges makes what sessions changed outlast a power cut, before it becomes the only copy.
func (l *Lander) flushChanges(ctx context.Context, sessionIDs []string) error {
	var lists [][]gittype.Change
	for _, id := range sessionIDs {
		records, err := l.Store.RunsIn(ctx, id, -1)
		if err != nil {
			return err
		}
		for i := range records {
			_, changes, _ := l.Evidence.ChangesOf(ctx, &records[i]) // what cannot be read cannot be kept
			lists = append(lists, changes)
		}
	}
	// A durable write flushes the runs' ends. Its failure is let pass, since a removal may free a full disk.
	_ = l.Store.Check(ctx)
	return cmp.Or(ctx.Err(), l.Evidence.Snapshots.Flush(lists...))
}

// discardIfUnused looks for runs at the last moment, since no lock keeps a new session out of a worktree.
func (l *Lander) discardIfUnused(ctx context.Context, worktree *Worktree, keepCommits bool) (keptBranch string, err error) {
	return l.Git.DiscardUnless(ctx, worktree.Path, keepCommits, func() error {
		records, err := l.Store.Unsettled(ctx)
		for i := range records {
			if _, inside := relativeTo(worktree.Path, records[i].Cwd); inside && records[i].Outcome == nil {
				return sparedError{runIsStarting(worktree)}
			}
		}
		return err
	})
}

func runIsStarting(worktree *Worktree) error {
	return fault.New(fault.WrongState, "a run is starting, and may be about to work in %s; try again in a moment", worktree.Path)
}

// sparedError is why a removal was not tried.
type sparedError struct{ error }

func (e sparedError) Unwrap() error { return e.error }

// Kept is a worktree that pruning spared or, if Failed, could not remove.
type Kept struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
	Failed bool   `json:"failed,omitempty"`
}

// Pruned is what [Lander.Prune] did.
type Pruned struct {
	Removed []string `json:"removed"`
	Kept    []Kept   `json:"kept"`
	// KeptBranches have commits whose content was applied.
	KeptBranches []string `json:"keptBranches,omitempty"`
}

// Prune removes the worktrees that are named, or all, unless they hold unsaved work. With force it
// removes that too, and so needs names or all. One that something runs in always stays.
func (l *Lander) Prune(ctx context.Context, names []string, all, force bool) (Pruned, error) {
	pruned := Pruned{Removed: []string{}, Kept: []Kept{}}
	switch {
	case force && !all && len(names) == 0:
		return pruned, fault.New(fault.Invalid, "--force deletes unsaved work, so it needs the worktrees' names, or --all for those of every repository")
	case all && len(names) > 0:
		return pruned, fault.New(fault.Invalid, "give names or --all, not both")
	}
	worktrees, err := l.all(ctx)
	if err != nil {
		return pruned, err
	}
	for _, name := range names {
		if !slices.ContainsFunc(worktrees, func(w Worktree) bool { return w.isNamed(name) }) {
			return pruned, fault.New(fault.NotFound, "%.200q names no worktree; give a session, path or branch from `dsh-mcp worktree list`", name)
		}
	}
	for i := range worktrees {
		worktree := &worktrees[i]
		if len(names) > 0 && !slices.ContainsFunc(names, worktree.isNamed) {
			continue
		}
		branch, err := l.remove(ctx, worktree, !force, func() error {
			if !force {
				l.inspect(ctx, worktree)
			}
			if worktree.unsaved == "" {
				return nil
			}
			return errors.New(worktree.unsaved + "; apply or discard it, or name it with --force")
		})
		if _, wasSpared := errors.AsType[sparedError](err); err != nil {
			pruned.Kept = append(pruned.Kept, Kept{worktree.Path, err.Error(), !wasSpared})
		} else if pruned.Removed = append(pruned.Removed, worktree.Path); branch != "" {
			pruned.KeptBranches = append(pruned.KeptBranches, branch)
		}
	}
	return pruned, ctx.Err()
}
