package git

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// Fingerprint sums up the names, modes and contents of the files, but for ignored ones, in the
// repository that holds cwd. It does not depend on what is staged or committed, so a worktree and a
// checkout with the same files have the same one, unless only one index vouches for a filtered
// file. It leaves out the files whose full paths are in except. Where no repository shows cwd it is "".
func (w *Worktrees) Fingerprint(ctx context.Context, cwd string, except map[string]bool) (string, error) {
	repo, subdir, err := findRepository(cwd)
	if errors.Is(err, ErrNotRepository) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	sum := sha256.New()
	if err := w.fingerprint(ctx, sum, repo, subdir, except); errors.Is(err, ErrNotRepository) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

func (w *Worktrees) fingerprint(ctx context.Context, sum io.Writer, repo repository, subdir string, except map[string]bool) error {
	config, err := readSettings(ctx, repo)
	if err != nil {
		return err
	}
	g, err := mirror(w.dir, repo, config)
	if err != nil {
		return err
	}
	defer g.remove()
	if subdir != "." {
		if hidden, err := g.ignored(ctx, []string{filepath.ToSlash(subdir)}); err != nil || len(hidden) > 0 {
			return cmp.Or(err, ErrNotRepository)
		}
	}
	var entries []indexEntry
	var doubtful, untracked []string
	var group errgroup.Group
	group.Go(func() (err error) {
		untracked, err = g.list(ctx, "ls-files", "-z", "--others", "--exclude-standard")
		return err
	})
	group.Go(func() (err error) {
		entries, doubtful, err = vouchedEntries(ctx, g)
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	untracked = slices.DeleteFunc(untracked, func(name string) bool { return except[filepath.Join(repo.root, name)] })
	files, nested := w.classify(repo, append(doubtful, untracked...))
	if len(files) > 0 {
		g.index += "-read"
		if _, err := g.feed(ctx, files, "update-index", "--add", "--info-only", "--index-version", "2", "-z", "--stdin"); err != nil {
			return err
		}
		read := &index{}
		if err := read.load(g); err != nil {
			return err
		}
		entries = append(entries, read.entries...)
	}
	slices.SortFunc(entries, func(a, b indexEntry) int { return strings.Compare(a.path, b.path) })
	for _, entry := range entries {
		// The size on disk tells apart the line ends that git stores alike. The id follows it.
		_, _ = sum.Write(slices.Concat([]byte(entry.path), []byte{0}, entry.fields[4*fileMode:][:4], entry.fields[4*fileSize:]))
	}
	for _, inner := range nested {
		_, _ = io.WriteString(sum, "\x00"+inside(repo.root, inner.root)+"\x00")
		if err := w.fingerprint(ctx, sum, inner, ".", except); err != nil {
			return err
		}
	}
	_, err = sum.Write([]byte{0, 0})
	return err
}

// vouchedEntries splits an index into the entries that surely describe their files, and the other paths.
func vouchedEntries(ctx context.Context, g gitDir) (entries []indexEntry, doubtful []string, err error) {
	index, err := readIndex(ctx, g)
	if err != nil {
		return nil, nil, err
	}
	for _, entry := range index.entries {
		if !entry.isSubmodule() && index.vouchesFor(entry, statFile(g.workTree+"/"+entry.path)) {
			entries = append(entries, entry)
		} else {
			doubtful = append(doubtful, entry.path)
		}
	}
	stray, err := g.strayFiles(ctx, index.submodules())
	return entries, append(doubtful, stray...), err
}

// classify returns those of paths that a worktree would get, as files and as repositories.
func (w *Worktrees) classify(repo repository, paths []string) (files []string, nested []repository) {
	private := slices.DeleteFunc(realPaths(w.private), func(dir string) bool { return inside(dir, repo.root) != "" })
	realDirs := map[string]bool{}
	slices.Sort(paths)
	for _, name := range slices.Compact(paths) {
		name = strings.TrimSuffix(name, "/")
		full := filepath.Join(repo.root, name)
		if !IsWorkingPath(name) || slices.ContainsFunc(private, func(dir string) bool { return inside(dir, full) != "" }) {
			continue
		}
		if lstat(repo.root, name, realDirs) != nil {
			files = append(files, name)
		} else if inner, ok := repositoryAt(full); ok && isRealDir(repo.root, name, realDirs) && inner.commonDir != repo.commonDir {
			nested = append(nested, inner)
		}
	}
	return files, nested
}
