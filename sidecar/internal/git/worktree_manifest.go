package git

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"dsh-mcp/sidecar/internal/git/gittype"
)

// manifest describes files by their paths from a worktree's top. The one that is stored with a
// worktree has those that are nobody's work: copied in, or made by setup or verify.
type manifest map[string]fileMark

// fileMark leaves out the change time, which moves when a package manager links the file elsewhere.
type fileMark struct {
	Size, Modified int64
	Mode           fs.FileMode
}

// scanFiles describes every file and link under top, ignored or not. A directory that cannot be
// read stands for its files.
func scanFiles(ctx context.Context, top string, known map[string]*copiedFile) (manifest, error) {
	found := make(manifest, len(known))
	err := filepath.WalkDir(top, func(full string, entry fs.DirEntry, err error) error {
		if full == top || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		name := filepath.ToSlash(full[len(top)+1:])
		// Even `git status` rewrites a nested repository's index.
		if err == nil && (entry.IsDir() || name == ".git" || strings.HasSuffix(name, "/.git/index")) {
			return nil
		}
		if file := known[full]; file != nil {
			found[name] = file.mark
		} else if info, err := entry.Info(); err == nil {
			found[name] = fileMark{info.Size(), info.ModTime().UnixNano(), info.Mode()}
		} else if ignoreMissing(err) != nil {
			found[name] = fileMark{Mode: fs.ModeIrregular}
		}
		return nil
	})
	return found, err
}

// differing lists the paths that only one manifest has, or that the two describe differently.
func (m manifest) differing(other manifest) []string {
	var paths []string
	for name, mark := range m {
		if others, ok := other[name]; !ok || others != mark {
			paths = append(paths, name)
		}
	}
	for name := range other {
		if _, ok := m[name]; !ok {
			paths = append(paths, name)
		}
	}
	return paths
}

// loadManifest returns an empty manifest for a worktree of 0.1.0, or if it is damaged. Then more
// files count as work, never fewer.
func loadManifest(top string) manifest {
	stored := manifest{}
	if readGob(top+manifestSuffix, &stored) != nil {
		return manifest{}
	}
	return stored
}

// Given returns what tells whether a change in the worktree at top starts from a file that was nobody's work.
func Given(top string) func(gittype.Change) bool {
	given := loadManifest(top)
	return func(change gittype.Change) bool {
		mark, found := given[change.Path]
		return found && mark.Modified == change.BeforeTime && mark.Size == change.Before.Size
	}
}

// save does not wait for the disk, which has all of the worktree to write first.
func (m manifest) save(top string) error {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(m); err != nil {
		return err
	}
	return os.WriteFile(top+manifestSuffix, data.Bytes(), 0o600)
}

// Exempt runs a command of ours, such as setup or verify, and returns its error. What it writes in
// the worktree that holds dir will not count as unsaved work, unless the file held such work before.
// Outside a worktree it only runs the command.
func (w *Worktrees) Exempt(ctx context.Context, dir string, command func() error) error {
	worktree, ok := w.Holding(dir)
	if !ok {
		return command()
	}
	before, scanErr := scanFiles(ctx, worktree.Path, nil)
	err := command()
	// If the bookkeeping fails, pruning only keeps the worktree.
	if scanErr == nil {
		_ = exemptSince(context.WithoutCancel(ctx), worktree.Path, before)
	}
	return err
}

func exemptSince(ctx context.Context, top string, before manifest) error {
	after, err := scanFiles(ctx, top, nil)
	if err != nil || maps.Equal(before, after) {
		return err
	}
	given := loadManifest(top)
	work := setOf(given.differing(before))
	for _, name := range before.differing(after) {
		if mark, present := after[name]; !work[name] && present {
			given[name] = mark
		} else if !work[name] {
			delete(given, name)
		}
	}
	return given.save(top)
}
