package git

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"dsh-mcp/sidecar/internal/fault"

	"al.essio.dev/pkg/shellescape"
)

// checkOut writes a commit's files to dir, and returns the index for them.
func (f *filling) checkOut(ctx context.Context, from *source, dir, commit string) ([]byte, error) {
	g := from.git
	g.workTree, g.index, g.core = dir, g.index+"-base", slices.Concat(g.core, from.sparse)
	if err := g.write(sparseFile, from.patterns); err != nil {
		return nil, err
	}
	if _, err := g.run(ctx, "", "read-tree", "--reset", "-u", commit); err != nil {
		return nil, explainMissing(ctx, from, commit, err)
	}
	written, err := readIndex(ctx, g)
	if err != nil {
		return nil, err
	}
	if err := f.unfilter(ctx, from, g, written, commit); err != nil {
		return nil, err
	}
	for _, entry := range written.entries {
		if entry.isSubmodule() && !entry.skipped {
			if err := f.fillNested(ctx, from, entry.path, dir, entry.id()); err != nil {
				return nil, err
			}
		}
	}
	return written.encode(), nil
}

// explainMissing turns the failure of a checkout into a refusal, if a partial clone is the cause.
func explainMissing(ctx context.Context, from *source, commit string, failure error) error {
	objects, err := from.git.run(ctx, "", "rev-list", "--objects", "--no-object-names", "--no-walk", "--missing=print", commit)
	if err != nil || !strings.Contains(objects, "?") {
		return failure
	}
	nothing, err := from.git.emptyTree(ctx)
	if err != nil {
		return failure
	}
	// A diff fetches all that it needs in one request.
	return fault.New(fault.Invalid, "base %.12s needs objects that %s lacks, and nothing is fetched; get them with `%s diff --shortstat %s %s`, or leave base out",
		commit, from.repo.root, gitIn(from.repo.root), nothing, commit)
}

// gitIn starts a command for the user to run.
func gitIn(dir string) string { return "git -C " + shellescape.Quote(dir) }

// unfilter gives filtered files their true content without running a filter.
func (f *filling) unfilter(ctx context.Context, from *source, g gitDir, written *index, commit string) error {
	var files []string
	for _, entry := range written.entries {
		if entry.isRegular() && !entry.skipped {
			files = append(files, entry.path)
		}
	}
	filtered, err := g.withAttribute(ctx, files, "filter")
	if err != nil {
		return err
	}
	users, ours := from.index.byPath(), written.byPath()
	for _, name := range filtered {
		entry, target := ours[name], filepath.Join(g.workTree, name)
		content, err := trueContent(from, users[entry.path], entry, target, commit)
		if err != nil {
			return err
		}
		if content == "" {
			f.asStored = append(f.asStored, f.relative(target))
			continue
		}
		if err := replaceContent(target, content); err != nil {
			return err
		}
		entry.describe(statFile(target))
	}
	return nil
}

// trueContent returns a file that holds what a filter would make of stored, or "" if there is none.
func trueContent(from *source, users, wanted indexEntry, stored, commit string) (string, error) {
	if file := filepath.Join(from.repo.root, wanted.path); users.path != "" && users.id() == wanted.id() && users.looksLike(file) {
		return file, nil
	}
	const maxPointerBytes = 1024
	if info, err := os.Lstat(stored); err != nil || info.Size() > maxPointerBytes {
		return "", err
	}
	pointer := lfsPointer.FindStringSubmatch(readLine(stored))
	if pointer == nil {
		return "", nil
	}
	object := lfsObject(from.repo.commonDir, pointer[1])
	if info, err := os.Lstat(object); err == nil && info.Mode().IsRegular() {
		return object, nil
	}
	return "", fault.New(fault.Invalid, "base %.12s needs a version of %s that Git LFS has not downloaded, and nothing is fetched; "+
		"get it with `%s lfs fetch origin %s`, or leave base out", commit, wanted.path, gitIn(from.repo.root), commit)
}

// replaceContent makes target a copy of the file content, with the mode that it has now.
func replaceContent(target, content string) error {
	old, err := os.Lstat(target)
	if err != nil {
		return err
	}
	info, err := os.Lstat(content)
	if err := errors.Join(err, os.Remove(target)); err != nil {
		return err
	}
	return errors.Join(copyFile(content, target, info), os.Chmod(target, old.Mode()))
}
