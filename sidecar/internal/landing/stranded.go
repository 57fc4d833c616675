package landing

import (
	"context"
	"slices"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git/gittype"
	"dsh-mcp/sidecar/internal/harness/mirror"
)

// RemoveStranded removes those of some worktrees that were made for a call which then failed, so
// that nobody was told of them. They must be older than any call that is under way.
func (l *Lander) RemoveStranded(ctx context.Context, among []gittype.Worktree) error {
	all, err := l.all(ctx)
	for i := 0; i < len(all) && err == nil; i++ {
		if slices.ContainsFunc(among, func(old gittype.Worktree) bool { return old.Path == all[i].Path }) {
			err = l.removeIfStranded(ctx, &all[i])
		}
	}
	return err
}

func (l *Lander) removeIfStranded(ctx context.Context, worktree *Worktree) error {
	if worktree.SessionID != "" {
		release, err := l.hold(ctx, worktree.SessionID)
		if fault.Is(err, fault.WrongState) {
			return nil
		} else if err != nil {
			return err
		}
		defer release()
		// A call for attempts can fail after some of them have their runs.
		records, err := l.Store.RunsIn(ctx, worktree.SessionID, -1)
		if err != nil || len(records) != 1 || records[0].Attempt == nil || records[0].Setup.Line != "" {
			return err
		}
	}
	list, err := l.Mirror.List(ctx)
	if err != nil || slices.ContainsFunc(list.Entries, func(row *mirror.Entry) bool {
		_, inside := relativeTo(worktree.Path, row.Cwd)
		return inside && !row.Blank
	}) {
		return err
	}
	if l.inspect(ctx, worktree); worktree.unsaved != "" {
		return nil
	}
	if _, err = l.discardIfUnused(ctx, worktree, true); fault.Is(err, fault.WrongState) {
		return nil
	}
	return err
}
