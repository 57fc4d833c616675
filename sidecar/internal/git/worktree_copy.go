package git

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// copy copies files and links from one directory to another, never through a link or over a file.
// It returns those of paths that are directories.
func (f *filling) copy(ctx context.Context, from, to string, paths []string) (dirs []string, err error) {
	slices.Sort(paths)
	var wanted, private []string
	opened := map[string]bool{".": true}
	for _, dir := range f.private {
		if name := filepath.ToSlash(inside(from, dir)); name != "" && name != "." {
			private, opened[name] = append(private, name), false
		}
	}
	for _, name := range slices.Compact(paths) {
		name = strings.TrimSuffix(name, "/")
		// The agent may have written the index, so its paths are not trusted.
		if !IsWorkingPath(name) || slices.Contains(private, name) {
			continue
		}
		if ok, err := copyDir(from, to, path.Dir(name), opened); err != nil {
			return nil, err
		} else if ok {
			wanted = append(wanted, name)
		}
	}
	results := make([]copyResult, len(wanted))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), 8))
	// Neighbours stay together, since files are made one at a time in each directory.
	const neighbours = 256
	for start := 0; start < len(wanted); start += neighbours {
		end := min(start+neighbours, len(wanted))
		group.Go(func() error { return copyEach(ctx, from, to, wanted[start:end], results[start:end]) })
	}
	err = group.Wait()
	for i := range results {
		switch result, name := &results[i], wanted[i]; {
		case result.described:
			f.copied[result.target] = &result.copiedFile
		case result.isDir:
			dirs = append(dirs, name)
		case result.unreadable:
			f.leftBehind = append(f.leftBehind, f.relative(result.target))
		}
	}
	return dirs, err
}

// copiedFile is what copying found out about a file, so that nobody need ask again.
type copiedFile struct {
	source, made fileStat
	mark         fileMark
}

type copyResult struct {
	copiedFile
	target                       string
	described, isDir, unreadable bool
}

func copyEach(ctx context.Context, from, to string, names []string, results []copyResult) error {
	var quick quickCopier
	defer quick.close()
	for i, name := range names {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		result, source := &results[i], filepath.Join(from, name)
		result.target = filepath.Join(to, name)
		if result.copiedFile, result.described = quick.copy(source, result.target); result.described {
			continue
		}
		var err error
		result.isDir, err = copyEntry(source, result.target)
		result.unreadable = errors.Is(err, fs.ErrPermission)
		if ignoreMissing(err) != nil && !result.unreadable && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// copyDir makes a directory, and reports whether it is a real one on both sides.
func copyDir(from, to, dir string, opened map[string]bool) (bool, error) {
	if ok, known := opened[dir]; known {
		return ok, nil
	}
	ok, err := copyDir(from, to, path.Dir(dir), opened)
	ok = ok && isDir(filepath.Join(from, dir))
	if ok {
		if err = os.Mkdir(filepath.Join(to, dir), 0o777); errors.Is(err, fs.ErrExist) {
			ok, err = isDir(filepath.Join(to, dir)), nil
		}
	}
	opened[dir] = ok
	return ok, err
}

// copyEntry copies a file or a link, and passes over sockets and the like.
func copyEntry(from, to string) (isDir bool, err error) {
	info, err := os.Lstat(from)
	switch {
	case err != nil:
		return false, err
	case info.Mode().IsRegular():
		return false, copyFile(from, to, info)
	case info.Mode().Type() == fs.ModeSymlink:
		target, err := os.Readlink(from)
		if err != nil {
			return false, err
		}
		return false, os.Symlink(target, to)
	default:
		return info.IsDir(), nil
	}
}

// redirectLinks makes copied links that name a file of the checkout from by its full path, as
// `npm link` leaves them, lead to the worktree's copy. Otherwise verify would test the checkout.
func (f *filling) redirectLinks(from string, names []string) error {
	return within(f.top, func(root *os.Root) error {
		for _, name := range names {
			link := filepath.Join(f.top, name)
			if f.copied[link] != nil {
				continue
			}
			target, _ := root.Readlink(name)
			if original, _ := os.Readlink(filepath.Join(from, name)); !filepath.IsAbs(target) || target != original {
				continue
			}
			target, _ = filepath.EvalSymlinks(target)
			if target = inside(from, target); target == "" || !exists(filepath.Join(f.top, target)) {
				continue
			}
			relative, _ := filepath.Rel(filepath.Dir(name), target) // fails only for paths of different kinds
			if err := errors.Join(root.Remove(name), root.Symlink(relative, name)); err != nil {
				return err
			}
		}
		return nil
	})
}

// copyFile keeps the modification time, by which build tools judge the files that came with it.
func copyFile(from, to string, info fs.FileInfo) error {
	if cloneFile(from, to) {
		return nil
	}
	in, err := os.OpenFile(from, readFlags, 0)
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(out, io.LimitReader(in, info.Size()))
	return errors.Join(err, out.Close(), os.Chtimes(to, time.Time{}, info.ModTime()))
}
