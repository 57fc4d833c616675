package landing

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/git/gittype"
)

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

// Worktree is a worktree that a run was given, with what removing it would lose. Where that cannot
// be found out, it counts as both dirty and unmerged.
type Worktree struct {
	gittype.Worktree
	// SessionID is empty if no stored run has it.
	SessionID string `json:"sessionId,omitempty"`
	Running   bool   `json:"running"`
	// Dirty means files that are neither committed nor applied, ignored ones too.
	Dirty bool `json:"dirty"`
	// Unmerged means commits whose content no other branch has, and no apply took.
	Unmerged bool `json:"unmerged"`
	// Applied means that the session's whole change is in the checkout.
	Applied bool `json:"applied"`
	// Missing means that the directory is gone.
	Missing bool `json:"missing"`

	// unsaved says what would be lost, or is "".
	unsaved string
}

// Worktrees lists the worktrees that runs were given.
func (l *Lander) Worktrees(ctx context.Context) ([]Worktree, error) {
	all, err := l.all(ctx)
	for i := range all {
		_, release, err := l.holdWorktree(ctx, &all[i])
		if all[i].Running = fault.Is(err, fault.WrongState); err == nil {
			release()
		}
		l.inspect(ctx, &all[i])
	}
	return all, errors.Join(err, ctx.Err())
}

// SessionsWithWorktrees returns the sessions whose worktrees exist. Their runs are still needed.
func (l *Lander) SessionsWithWorktrees(ctx context.Context) ([]string, error) {
	all, err := l.all(ctx)
	var ids []string
	for i := range all {
		if _, err := os.Lstat(all[i].Path); err == nil && all[i].SessionID != "" {
			ids = append(ids, all[i].SessionID)
		}
	}
	return ids, err
}

// all lists the worktrees without looking into them.
func (l *Lander) all(ctx context.Context) ([]Worktree, error) {
	made, err := l.Git.All()
	if err != nil || len(made) == 0 {
		return []Worktree{}, err
	}
	sessionOf, err := l.Store.WorktreeSessions(ctx)
	if err != nil {
		return nil, err
	}
	all := make([]Worktree, len(made))
	for i, worktree := range made {
		all[i] = Worktree{Worktree: worktree, SessionID: sessionOf[worktree.Path]}
	}
	return all, nil
}

// holdWorktree is [Lander.hold] for every session whose folder is in the worktree, forks too.
func (l *Lander) holdWorktree(ctx context.Context, worktree *Worktree) (ids []string, release func(), err error) {
	list, err := l.Mirror.List(ctx)
	if err != nil {
		return nil, nil, err
	}
	records, err := l.Store.Unsettled(ctx)
	if err != nil {
		return nil, nil, err
	}
	if worktree.SessionID != "" {
		ids = append(ids, worktree.SessionID)
	}
	for _, row := range list.Entries {
		if _, inside := relativeTo(worktree.Path, row.Cwd); inside && !row.Subagent {
			ids = append(ids, row.ID)
		}
	}
	for i := range records {
		// A run that is still without a session may have made the worktree, and not have recorded it yet.
		if _, inside := relativeTo(worktree.Path, records[i].Cwd); records[i].SessionID == "" && (inside || worktree.SessionID == "") {
			return nil, nil, runIsStarting(worktree)
		}
	}
	release, err = l.hold(ctx, ids...)
	return ids, release, err
}

// inspect finds what the worktree holds that is saved nowhere else.
func (l *Lander) inspect(ctx context.Context, worktree *Worktree) {
	work, err := l.Git.Inspect(ctx, worktree.Path)
	if worktree.Missing = work.Missing; err != nil {
		worktree.Dirty, worktree.Unmerged, worktree.unsaved = !work.Missing, true, "what it holds cannot be found out: "+err.Error()
		return
	}
	applied, whole := l.applied(ctx, worktree)
	files, sinceBase := notAsIn(worktree.Path, work.Files, applied), notAsIn(worktree.Path, work.SinceBase, applied)
	worktree.Applied, worktree.Dirty = whole, len(files) > 0
	worktree.Unmerged = work.OffBranch || work.Commits && (!whole || len(sinceBase) > 0)
	const named = 3
	switch {
	case len(files) > named:
		worktree.unsaved = fmt.Sprintf("it holds unsaved work in %s and %d more", strings.Join(files[:named], ", "), len(files)-named)
	case worktree.Dirty:
		worktree.unsaved = "it holds unsaved work in " + strings.Join(files, ", ")
	case worktree.Unmerged:
		worktree.unsaved = "it has commits that no other branch has"
	}
}

// applied returns the worktree's files as the session's applied runs and verify left them, and whether
// those are all of its runs that changed something. What cannot be read is not applied.
func (l *Lander) applied(ctx context.Context, worktree *Worktree) (files map[string]gittype.Version, whole bool) {
	if worktree.SessionID == "" {
		return nil, false
	}
	s, err := l.load(ctx, worktree.SessionID, "")
	if err != nil || l.ledger.locate(ctx, s.parts, false) != nil {
		return nil, false
	}
	files, whole = map[string]gittype.Version{}, true
	given, changed, doubtful := git.Given(worktree.Path), false, map[string]gittype.Version{}
	for _, p := range s.parts {
		written := map[string]gittype.Version{}
		for _, change := range p.written {
			written[change.Path] = change.After
		}
		for _, change := range p.changes {
			// An apply moves only the run's own lines, not what else the file had gained in the worktree.
			last, continues := files[change.Path]
			complete := !change.Before.Exists() || !change.After.Exists() || continues && last.Same(change.Before) ||
				given(change) || written[change.Path].Same(change.After)
			delete(files, change.Path)
			delete(doubtful, change.Path)
			switch changed = true; {
			case !p.Applied || p.Partial:
				whole = false
			case complete:
				files[change.Path] = change.After
			default:
				doubtful[change.Path] = change.After
			}
		}
	}
	for _, path := range notAsIn(s.top, slices.Collect(maps.Keys(doubtful)), doubtful) {
		delete(doubtful, path)
	}
	maps.Copy(files, doubtful)
	for path, version := range files {
		if last := s.rewritten[path]; last.Before.Same(version) {
			files[path] = last.After
		}
	}
	return files, whole && changed
}

// notAsIn returns those of the paths under top that do not have the version which a map gives them.
func notAsIn(top string, paths []string, versions map[string]gittype.Version) []string {
	root, err := os.OpenRoot(top)
	if err != nil {
		return paths
	}
	defer func() { _ = root.Close() }()
	return slices.DeleteFunc(paths, func(path string) bool {
		version, found := versions[path]
		if !found {
			return false
		}
		now, err := git.Identify(root, path)
		return err == nil && now.Same(version)
	})
}

// isNamed reports whether name is the worktree's session, path, branch or last part of its path.
func (w *Worktree) isNamed(name string) bool {
	name = strings.TrimRight(name, `/\`)
	return name != "" && slices.Contains([]string{w.SessionID, w.Path, w.Branch, filepath.Base(w.Path)}, name)
}
