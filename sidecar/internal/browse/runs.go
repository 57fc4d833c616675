package browse

import (
	"context"
	"path/filepath"
	"slices"

	"dsh-mcp/sidecar/internal/approval"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/store"
)

// RunsQuery asks for a page of runs. Its CallerID is set for the caller.
type RunsQuery struct {
	store.RunFilter
	// Asking, if set, selects the runs that have an open request, or those that have none.
	Asking *bool
	After  store.RunCursor
	Limit  int
}

// ListedRun is a run as a list shows it, without its answers.
type ListedRun struct {
	store.ListedRun
	// Title is its session's.
	Title      string
	Pending    []approval.Pending
	InWorktree bool
	// Applied says whether its change is in Folder. It is nil for a run that worked there, until an undo.
	Applied *bool
}

// Runs returns the runs that the caller may see, newest first, and whether there are more.
func (b *Browser) Runs(ctx context.Context, caller access.Caller, query RunsQuery) (page []ListedRun, more bool, err error) {
	if page, more, err = b.selectRuns(ctx, caller, query); err != nil {
		return nil, false, err
	}
	ids := make([]string, len(page))
	for i := range page {
		ids[i] = page[i].ID
	}
	landings, err := b.Store.Landings(ctx, ids)
	for i := range page {
		listed := &page[i]
		listed.Title = b.titleOf(ctx, listed.SessionID)
		_, listed.InWorktree = b.Auth.Git.Holding(listed.Cwd)
		listed.InWorktree = listed.InWorktree || b.Auth.Git.Removed(listed.Cwd)
		if landing, found := landings[listed.ID]; found {
			listed.Applied = new(landing.Applied && !landing.Partial)
		} else if listed.InWorktree {
			listed.Applied = new(false)
		}
	}
	return page, more, err
}

func (b *Browser) selectRuns(ctx context.Context, caller access.Caller, query RunsQuery) (page []ListedRun, more bool, err error) {
	if query.CallerID = b.onlyRunsOf(caller); query.Folder != "" {
		if !filepath.IsAbs(query.Folder) {
			return nil, false, fault.New(fault.Invalid, "cwd %q is not an absolute path; give the directory's full path", query.Folder)
		}
		query.Folder = b.HomeFolder(query.Folder)
	}
	owners, err := b.Store.Owners(ctx)
	if err != nil {
		return nil, false, err
	}
	for {
		batch, err := b.Store.NewestRuns(ctx, query.RunFilter, query.After, query.Limit+1)
		for i := 0; err == nil && i < len(batch); i++ {
			listed := ListedRun{ListedRun: batch[i]}
			query.After = store.RunCursor{StartedAt: listed.StartedAt, Serial: listed.Serial}
			if b.Auth.CheckOwner(caller, listed.SessionID, owners.Of(listed.SessionID), false) != nil {
				continue
			}
			if listed.Pending, err = b.pendingOf(ctx, caller, &listed.Record); query.Asking != nil && *query.Asking != (len(listed.Pending) > 0) {
				continue
			}
			if len(page) == query.Limit {
				return page, true, err
			}
			page = append(page, listed)
		}
		if err != nil || len(batch) <= query.Limit {
			return page, false, err
		}
	}
}

// onlyRunsOf returns the caller's id if it is kept to its own runs, or else "".
func (b *Browser) onlyRunsOf(caller access.Caller) string {
	if b.Auth.Confined(caller) {
		return caller.ID
	}
	return ""
}

// HomeFolder returns the user's folder that dir is or, in one of our worktrees, stands for.
func (b *Browser) HomeFolder(dir string) string {
	if resolved, err := file.Resolve(dir); err == nil {
		dir = resolved
	}
	if origin, found := b.Auth.Git.Origin(dir); found {
		return origin
	}
	return filepath.Clean(dir)
}

// pendingOf returns the requests that hold a run up. Those of the work ahead of it are not its own.
func (b *Browser) pendingOf(ctx context.Context, caller access.Caller, record *run.Record) ([]approval.Pending, error) {
	if record.Outcome != nil || record.Delivery() == run.Pending && record.Steps[0].Stored || len(b.Mirror.Requests(record.SessionID)) == 0 {
		return nil, nil
	}
	session, err := b.Mirror.Open(ctx, record.SessionID)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	pending, err := b.Approvals.PendingIn(ctx, caller, session)
	return slices.DeleteFunc(pending, func(p approval.Pending) bool { return p.Continued }), err
}

// titleOf gives "" for a session that is gone, or if the Harness cannot say.
func (b *Browser) titleOf(ctx context.Context, sessionID string) string {
	row, known := b.Mirror.Row(sessionID)
	if !known && b.Mirror.Load(ctx) == nil {
		row, known = b.Mirror.Row(sessionID)
	}
	if !known {
		return ""
	}
	return b.Mirror.Title(ctx, &row)
}
