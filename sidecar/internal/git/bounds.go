package git

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Bounds say which files may be shown.
type Bounds struct {
	// Private are directories whose files never are, unless the root lies deeper inside, as a worktree's does.
	Private []string
	// Only, unless it is empty, are the directories that all of them must lie in.
	Only []string
	// Guard, if set, means that no change may go unseen for lack of git: a folder that no repository
	// shows is watched too, and so are the ignored files and folders, by their full paths, that it picks.
	Guard func(path string) bool
}

// Scope is [Bounds] for the paths under one root. Each of its prefixes is empty, or ends in a slash.
type Scope struct{ Hidden, Shown []string }

// Under returns the bounds for the paths that start from root.
func (b Bounds) Under(root string) (scope Scope) {
	for _, dir := range b.Private {
		if prefix, ok := prefixOf(dir, root); ok {
			scope.Hidden = append(scope.Hidden, prefix)
		}
	}
	if len(b.Only) == 0 {
		scope.Shown = []string{""}
	}
	for _, dir := range b.Only {
		if _, above := prefixOf(root, dir); above {
			scope.Shown = append(scope.Shown, "")
		} else if prefix, ok := prefixOf(dir, root); ok {
			scope.Shown = append(scope.Shown, prefix)
		}
	}
	return scope
}

// prefixOf returns the way from root down to dir. Names alone cannot tell, where letter case does not count.
func prefixOf(dir, root string) (prefix string, ok bool) {
	top, _ := os.Stat(root) // one that is gone is known by its name
	for dir = filepath.Clean(dir); ; dir, prefix = filepath.Dir(dir), filepath.Base(dir)+"/"+prefix {
		if info, err := os.Stat(dir); dir == root || err == nil && top != nil && os.SameFile(info, top) {
			return prefix, true
		}
		if dir == filepath.Dir(dir) {
			return "", false
		}
	}
}

// Shows reports whether a path is within the bounds.
func (s Scope) Shows(path string) bool {
	return filepath.IsLocal(path) && !s.hides(path) &&
		slices.ContainsFunc(s.Shown, func(prefix string) bool { return strings.HasPrefix(path, prefix) })
}

func (s Scope) hides(path string) bool {
	return slices.ContainsFunc(s.Hidden, func(prefix string) bool {
		return len(path) >= len(prefix) && strings.EqualFold(path[:len(prefix)], prefix)
	})
}
