package git

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"dsh-mcp/sidecar/internal/git/gittype"
)

// flushedMode marks an object that is on the disk, so that no process need wait for it again.
const flushedMode fs.FileMode = 0o400

// flushesAtOnce is large, since the disk syncs many files in the time of one.
const flushesAtOnce = 64

// Flush makes the saved lists, and the versions of changes, outlast a power cut. Storing them does
// not wait for that, so whoever is about to destroy another copy must.
func (s *Store) Flush(lists ...[]gittype.Change) error {
	objects, dirs := map[string]bool{}, map[string]bool{filepath.Join(s.dir, listsDir): true}
	for _, change := range slices.Concat(lists...) {
		for _, version := range []gittype.Version{change.Before, change.After} {
			if !version.Exists() || version.Lost {
				continue
			}
			path := s.objectPath(version.ID)
			if info, err := os.Stat(path); err == nil && !isFlushed(info) {
				objects[path], dirs[filepath.Dir(path)], dirs[s.ObjectDir()], dirs[s.dir] = true, true, true, true
			}
		}
	}
	var group errgroup.Group
	group.SetLimit(flushesAtOnce)
	for path := range objects {
		group.Go(func() error { return flushObject(path) })
	}
	for dir := range dirs {
		group.Go(func() error { FlushDir(dir); return nil })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for path := range objects {
		_ = os.Chmod(path, flushedMode) // without the mark it is only flushed again
	}
	return nil
}

func isFlushed(info fs.FileInfo) bool { return info.Mode()&0o200 == 0 }

func flushObject(path string) error {
	object, err := os.OpenFile(path, os.O_WRONLY, 0) // Windows flushes only what is open for writing
	if err == nil {
		return errors.Join(object.Sync(), object.Close())
	}
	if info, _ := os.Stat(path); info != nil && isFlushed(info) {
		return nil // somebody else was quicker
	}
	return err
}

// FlushDir makes the names in a directory outlast a power cut, where the system can be asked to.
func FlushDir(path string) {
	if dir, err := os.OpenFile(path, readFlags, 0); err == nil {
		_, _ = dir.Sync(), dir.Close()
	}
}

// isDamaged reports whether a power cut has left an object without its bytes. One that has been
// flushed, or used since the store was opened, is not read.
func (s *Store) isDamaged(version gittype.Version) bool {
	if info, err := os.Stat(s.objectPath(version.ID)); err != nil || isFlushed(info) || info.ModTime().After(s.opened) {
		return false
	}
	content, err := s.Open(version)
	if err != nil {
		return true
	}
	_, err = io.Copy(io.Discard, content)
	return cmp.Or(err, content.Close()) != nil
}
