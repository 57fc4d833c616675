package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git/gittype"
)

// includeFile names, as a .gitignore does, the ignored files that a worktree gets.
const includeFile = ".worktreeinclude"

// maxNamed bounds each list of paths in a [gittype.Worktree].
const maxNamed = 50

// filling is the making of one worktree's files.
type filling struct {
	scratch string
	private []string
	// top is the worktree, and subdir leads from there to the session's directory.
	top, subdir string
	// twin, if set, is the untouched worktree that is being copied whole.
	twin *gittype.Worktree

	// copied describes some of the files, by their full paths.
	copied map[string]*copiedFile
	// leftBehind and asStored are relative to top.
	leftBehind, asStored []string
}

// create fills and registers a reserved worktree.
func (f *filling) create(ctx context.Context, record *worktreeRecord, repo repository, base string) error {
	from, err := openSource(ctx, f.scratch, repo)
	if err != nil {
		return err
	}
	if from.known[headsPrefix+strings.TrimSuffix(branchPrefix, "/")] != "" {
		return fault.New(fault.Invalid, "the branch \"dsh\" in %s keeps git from making branches named dsh/…; rename it, or run without a worktree", repo.root)
	}
	if base != "" {
		if base, err = from.commit(ctx, base); err != nil {
			return err
		}
	}
	f.copied = make(map[string]*copiedFile, len(from.index.entries))
	index, err := f.fill(ctx, from, f.top, base)
	if err != nil {
		return err
	}
	if err := f.include(ctx, from); err != nil {
		return err
	}
	// The directory is missing if it holds no file that was copied.
	if err := within(f.top, func(root *os.Root) error { return root.MkdirAll(f.subdir, 0o777) }); err != nil {
		return err
	}
	record.Base, record.LeftBehind, record.AsStored = cmp.Or(base, from.head()), firstNamed(f.leftBehind), firstNamed(f.asStored)
	if f.twin != nil {
		record.LeftBehind, record.AsStored = f.twin.LeftBehind, f.twin.AsStored
	}
	given, err := scanFiles(ctx, f.top, f.copied)
	if err != nil {
		return err
	}
	if err := errors.Join(given.save(f.top), record.save()); err != nil {
		return err
	}
	return from.register(ctx, *record, index)
}

func firstNamed(paths []string) []string {
	slices.Sort(paths)
	if paths = slices.Compact(paths); len(paths) > maxNamed {
		return append(paths[:maxNamed], fmt.Sprintf("… and %d more", len(paths)-maxNamed))
	}
	return paths
}

// fill puts a checkout's files in dir, or those of its commit base, and returns the index for them.
func (f *filling) fill(ctx context.Context, from *source, dir, base string) ([]byte, error) {
	if base != "" {
		return f.checkOut(ctx, from, dir, base)
	}
	args := []string{"ls-files", "-z", "--others"}
	if f.twin == nil {
		args = append(args, "--exclude-standard")
	}
	paths, err := from.git.list(ctx, args...)
	if err != nil {
		return nil, err
	}
	for _, entry := range from.index.entries {
		paths = append(paths, entry.path)
	}
	stray, err := from.git.strayFiles(ctx, from.index.submodules())
	if err != nil {
		return nil, err
	}
	dirs, err := f.copy(ctx, from.repo.root, dir, append(paths, stray...))
	if err != nil {
		return nil, err
	}
	for _, nested := range dirs {
		if err := f.fillNested(ctx, from, nested, dir, ""); err != nil {
			return nil, err
		}
	}
	from.index.adopt(from.repo.root, dir, f.copied)
	return from.index.encode(), nil
}

// fillNested copies the submodule or other repository at name, if the user has it checked out.
func (f *filling) fillNested(ctx context.Context, outer *source, name, outerDir, base string) error {
	repo, ok := repositoryAt(filepath.Join(outer.repo.root, name))
	dir := filepath.Join(outerDir, name)
	if ok && repo.commonDir == outer.repo.commonDir {
		f.leftBehind = append(f.leftBehind, f.relative(dir)) // another worktree of the same repository
		return nil
	}
	if err := os.MkdirAll(dir, 0o777); err != nil || !ok {
		return err
	}
	from, err := openSource(ctx, f.scratch, repo)
	if err != nil {
		return fmt.Errorf("in %s: %w", name, err)
	}
	if base != "" {
		if _, err := from.commit(ctx, base); err != nil {
			return err
		}
	}
	index, err := f.fill(ctx, from, dir, base)
	if err != nil {
		return fmt.Errorf("in %s: %w", name, err)
	}
	objects := filepath.ToSlash(repo.objects())
	if f.twin != nil {
		objects = readLine(filepath.Join(objects, "info", "alternates")) // the twin may be removed first
	}
	return from.embed(dir, cmp.Or(base, from.head()), objects, index)
}

func (f *filling) relative(full string) string { return filepath.ToSlash(inside(f.top, full)) }

// include copies the ignored files that the user has asked for, and notes the others.
func (f *filling) include(ctx context.Context, from *source) error {
	if f.twin != nil {
		return nil
	}
	paths, err := includedPaths(ctx, from)
	if err != nil {
		return err
	}
	var included []string
	// Git lists a repository, as some packages are, without its files.
	for len(paths) > 0 {
		dirs, err := f.copy(ctx, from.repo.root, f.top, paths)
		if err != nil {
			return err
		}
		included = append(included, paths...)
		paths = slices.DeleteFunc(entriesOf(from.repo.root, dirs), func(name string) bool { return path.Base(name) == ".git" })
	}
	if err := f.redirectLinks(from.repo.root, included); err != nil {
		return err
	}
	absent := slices.DeleteFunc(entriesOf(from.repo.root, []string{".", filepath.ToSlash(f.subdir)}), func(name string) bool {
		return name == ".git" || exists(filepath.Join(f.top, name))
	})
	ignored, err := from.git.ignored(ctx, absent)
	f.leftBehind = append(f.leftBehind, ignored...)
	return err
}

func includedPaths(ctx context.Context, from *source) ([]string, error) {
	patterns, _, err := readMetadata(filepath.Join(from.repo.root, includeFile))
	if err != nil || len(patterns) == 0 {
		return nil, err
	}
	if err := from.git.write(includeFile, string(patterns)); err != nil {
		return nil, err
	}
	named, err := from.git.list(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-from="+filepath.Join(from.git.path, includeFile))
	if err != nil {
		return nil, err
	}
	untracked, err := from.git.list(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	notIgnored := setOf(untracked)
	return slices.DeleteFunc(named, func(name string) bool { return notIgnored[name] }), err
}

// entriesOf lists, from root, what can be read of the directories.
func entriesOf(root string, dirs []string) []string {
	var names []string
	for _, dir := range dirs {
		entries, _ := fs.ReadDir(os.DirFS(root), dir)
		for _, entry := range entries {
			names = append(names, path.Join(dir, entry.Name()))
		}
	}
	return names
}
