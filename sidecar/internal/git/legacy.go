package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dsh-mcp/sidecar/internal/git/gittype"
)

// Version 0.1.0 stored a run's change as two trees, whose objects were partly in a directory for
// each day and partly in the user's repository.
const (
	dayPattern = "objects-*"
	// stampPrefix started the made-up id of a file whose content was not kept.
	stampPrefix = "0000000000000000ffff"
)

// HasTrees reports whether files of version 0.1.0 are left.
func (s *Store) HasTrees() bool { return len(s.entriesLike(dayPattern)) > 0 }

// DropTrees deletes the files of version 0.1.0.
func (s *Store) DropTrees() (err error) {
	for _, name := range append(s.entriesLike("git-*"), s.entriesLike(dayPattern)...) {
		err = errors.Join(err, os.RemoveAll(filepath.Join(s.dir, name)))
	}
	return err
}

func (s *Store) entriesLike(pattern string) []string {
	names, _ := namesIn(s.dir) // what cannot be listed cannot be deleted either
	return slices.DeleteFunc(names, func(name string) bool {
		matched, _ := path.Match(pattern, name) // the patterns are ours
		return !matched
	})
}

// ImportTrees copies in what differs between two trees of a run that began at the given time.
func (s *Store) ImportTrees(ctx context.Context, before, after *gittype.Snapshot, began time.Time) ([]gittype.Change, error) {
	if before.Tree == after.Tree {
		return nil, nil
	}
	borrowed := slices.Concat(before.Borrowed, after.Borrowed)
	if at := slices.IndexFunc(borrowed, func(dir string) bool { return !exists(dir) }); at >= 0 {
		return nil, fmt.Errorf("%s has been moved or deleted", borrowed[at])
	}
	g, err := newGitDir(s.ScratchDir(), settings{sha256: len(after.Tree) == 64})
	if err != nil {
		return nil, err
	}
	defer g.remove()
	g.borrowed = slices.Concat(borrowed, []string{filepath.Join(s.dir, before.Store), filepath.Join(s.dir, after.Store)})
	raw, err := g.list(ctx, "diff-tree", "-r", "-z", "--no-renames", "--end-of-options", before.Tree, after.Tree)
	if err != nil {
		return nil, err
	}
	differences, err := parseRaw(raw)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(differences, func(d difference) bool { return path.Base(d.path) == ".gitignore" }) {
		differences = slices.DeleteFunc(differences, func(d difference) bool { return olderThan(after.Root, d.path, began) })
	}
	if exists(after.Root) {
		g.workTree = after.Root
	}
	return s.importDifferences(ctx, g, differences)
}

// olderThan reports whether a file, and so its place in a tree, can have changed only by the ignore rules.
func olderThan(root, name string, began time.Time) bool {
	info := lstat(root, name, map[string]bool{})
	return info != nil && changeTime(info) != 0 && changeTime(info) < began.UnixNano()
}

func (s *Store) importDifferences(ctx context.Context, g gitDir, differences []difference) ([]gittype.Change, error) {
	changes := make([]gittype.Change, len(differences))
	var names []string
	var blobs []indexed
	var versions []*gittype.Version
	for i, d := range differences {
		changes[i], names = gittype.Change{Path: d.path, By: gittype.ByCommand}, append(names, d.path)
		for side, version := range map[*indexed]*gittype.Version{&d.before: &changes[i].Before, &d.after: &changes[i].After} {
			if strings.HasPrefix(side.ID, stampPrefix) {
				*version = gittype.Version{Mode: side.Mode, ID: side.ID[:40], Size: MaxFileBytes + 1, Lost: true}
			} else if side.Mode != "" {
				blobs, versions = append(blobs, *side), append(versions, version)
			}
		}
	}
	copied, err := s.copyBlobs(ctx, g, blobs)
	if err != nil {
		return nil, err
	}
	for i, version := range versions {
		*version = copied[i]
	}
	found, err := g.filtered(ctx, names)
	filtered := setOf(found)
	for i := range changes {
		// The tree has what the filter made of the file, which must never be written back.
		if change := &changes[i]; filtered[change.Path] {
			change.Filtered, change.Before.Lost = true, change.Before.Exists()
		}
	}
	return changes, err
}
