package git

import (
	"context"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// listUnwatched returns the untracked files that git does not list: stray ones, what stands where
// a submodule should, and what has appeared where a sparse checkout has nothing.
func (w *Watch) listUnwatched(ctx context.Context, c *checkout, g gitDir) ([]string, error) {
	var submodules []string
	for _, dir := range c.Submodules {
		submodules = append(submodules, strings.TrimPrefix(dir, c.Prefix))
	}
	names, err := g.strayFiles(ctx, submodules)
	if names = append(names, submodules...); err != nil || !anyExists(w.Root, c.Absent) {
		return names, err
	}
	entries, err := g.list(ctx, "ls-files", "-z", "-v")
	realDirs := map[string]bool{}
	for _, entry := range entries {
		if name := entry[len("H "):]; entry[0] != 'H' && lstat(g.workTree, name, realDirs) != nil {
			names = append(names, name)
		}
	}
	return names, err
}

// strayFiles lists, as untracked, the files that git takes for others, and what is in the folders of
// those submodules that are not checked out.
func (g gitDir) strayFiles(ctx context.Context, submodules []string) (names []string, err error) {
	if names, err = g.namesakes(ctx); err != nil {
		return nil, err
	}
	realDirs := map[string]bool{}
	for _, dir := range submodules {
		inner := g
		inner.workTree, inner.index = filepath.Join(g.workTree, dir), g.index+"-none"
		if _, checkedOut := repositoryAt(inner.workTree); checkedOut || !IsWorkingPath(dir) ||
			!isRealDir(g.workTree, filepath.Clean(dir), realDirs) || len(entriesOf(inner.workTree, []string{"."})) == 0 {
			continue
		}
		found, err := inner.list(ctx, "ls-files", "-z", "--others", "--exclude-standard")
		if err != nil {
			return nil, err
		}
		names = append(names, prefixed(dir+"/", found)...)
	}
	return names, nil
}

// namesakes lists the untracked files anew where git was told that letter case does not count and it
// does, as in a copy of a checkout from Windows. There git takes README for the readme that it tracks.
func (g gitDir) namesakes(ctx context.Context) ([]string, error) {
	if !isOn(g.core, "core.ignorecase", false) || exists(filepath.Join(g.workTree, ".GIT")) {
		return nil, nil
	}
	exact := g
	exact.core = append(slices.Clone(g.core), "core.ignorecase=false")
	names, err := exact.list(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	if err != nil {
		return nil, err
	}
	found, err := g.ignored(ctx, names)
	ignored := setOf(found)
	return slices.DeleteFunc(names, func(name string) bool { return ignored[name] }), err
}

func anyExists(root string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return exists(filepath.Join(root, name)) })
}

// highestMissing returns a missing file or, if there is one, the highest folder above it that is missing too.
func highestMissing(root, name string, realDirs map[string]bool) string {
	for dir := path.Dir(name); dir != path.Dir(dir) && !isRealDir(root, filepath.FromSlash(dir), realDirs); dir = path.Dir(dir) {
		name = dir
	}
	return name
}
