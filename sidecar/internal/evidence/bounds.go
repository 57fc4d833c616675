package evidence

import (
	"path/filepath"
	"slices"

	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/git/gittype"
)

// boundsOf returns what a caller who is limited to roots, if any, may see of a session's files.
func (r *Recorder) boundsOf(roots []string, cwd string, worktree *gittype.Worktree) git.Bounds {
	bounds := git.Bounds{Private: resolved(r.Private)}
	if len(roots) == 0 {
		return bounds
	}
	bounds.Only = resolved(append(slices.Clone(roots), cwd))
	if worktree != nil {
		for _, prefix := range bounds.Under(worktree.Repo).Shown {
			bounds.Only = append(bounds.Only, filepath.Join(worktree.Path, prefix))
		}
	}
	return bounds
}

// resolved follows the links in directories. One that is gone stays as it is written.
func resolved(dirs []string) []string {
	found := slices.Clone(dirs)
	for i, dir := range dirs {
		if target, err := file.Resolve(dir); err == nil {
			found[i] = target
		}
	}
	return found
}

// confine drops the changes that are out of scope. What a file tool wrote there keeps its name, which
// is in the session's log anyway.
func confine(changes []gittype.Change, scope git.Scope) (kept []gittype.Change) {
	for _, change := range changes {
		shown := scope.Shows(change.Path)
		if change.Ignored = change.Ignored || !shown; shown || change.By == gittype.ByTool {
			kept = append(kept, change)
		}
	}
	return kept
}
