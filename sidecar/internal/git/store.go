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
	"slices"
	"strings"
	"sync"
	"time"

	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/git/gittype"
)

// sweepGrace protects what was used so lately that no list may name it yet.
const sweepGrace = time.Hour

// The directories of a [Store].
const (
	objectsDir = "objects"
	listsDir   = "lists"
	watchesDir = "watches"
	scratchDir = "scratch"
)

// Store keeps versions of files, and lists of changes between them. It borrows nothing from any
// repository. It is safe for concurrent use.
type Store struct {
	dir    string
	opened time.Time

	// sweeping keeps an object from being deleted just as it is used again.
	sweeping sync.Mutex
	memory   memory
}

// NewStore returns a store that keeps its files in dir, which it makes when first needed.
func NewStore(dir string) *Store { return &Store{dir: dir, opened: time.Now()} }

// ObjectDir returns the git object directory, in the SHA-1 format, that holds the versions.
func (s *Store) ObjectDir() string { return filepath.Join(s.dir, objectsDir) }

// ScratchDir returns a directory whose entries are deleted an hour after their last change.
func (s *Store) ScratchDir() string { return filepath.Join(s.dir, scratchDir) }

// Save stores a list of changes under a name. Their versions are kept until it is dropped.
func (s *Store) Save(name string, changes []gittype.Change) error {
	return writeGob(filepath.Join(s.dir, listsDir, name), changes)
}

// Load returns a saved list, or [fs.ErrNotExist].
func (s *Store) Load(name string) (changes []gittype.Change, err error) {
	err = readGob(filepath.Join(s.dir, listsDir, name), &changes)
	return changes, err
}

// Drop forgets a list, if there is one.
func (s *Store) Drop(name string) error { return os.RemoveAll(filepath.Join(s.dir, listsDir, name)) }

// Lists returns the names of the saved lists.
func (s *Store) Lists() ([]string, error) { return namesIn(filepath.Join(s.dir, listsDir)) }

// writeGob is not JSON, because a path need not be UTF-8.
func writeGob(path string, value any) error {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(value); err != nil {
		return err
	}
	return file.Write(path, encoded.Bytes())
}

func readGob(path string, value any) error {
	encoded, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return gob.NewDecoder(bytes.NewReader(encoded)).Decode(value)
}

// namesIn lists a directory that may be missing, without the drafts of files being written.
func namesIn(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return names, err
}

// Sweep deletes idle scratch files, and the versions that neither a list nor a watch needs.
func (s *Store) Sweep(ctx context.Context) error {
	idleSince := time.Now().Add(-sweepGrace)
	scratch, err := namesIn(s.ScratchDir())
	for _, name := range scratch {
		err = errors.Join(err, removeIfIdle(filepath.Join(s.ScratchDir(), name), idleSince))
	}
	needed, neededErr := s.neededVersions()
	if neededErr != nil {
		return errors.Join(err, neededErr)
	}
	prefixes, listErr := namesIn(s.ObjectDir())
	for _, prefix := range prefixes {
		names, listErr := namesIn(filepath.Join(s.ObjectDir(), prefix))
		if err = errors.Join(err, listErr); ctx.Err() != nil {
			return ctx.Err()
		}
		for _, name := range names {
			if !needed[prefix+name] {
				s.sweeping.Lock()
				err = errors.Join(err, removeIfIdle(s.objectPath(prefix+name), idleSince))
				s.sweeping.Unlock()
			}
		}
	}
	return errors.Join(err, listErr)
}

// neededVersions reads the watches first, since a watch becomes a list before it is removed.
func (s *Store) neededVersions() (map[string]bool, error) {
	needed := map[string]bool{}
	watches, err := s.Watches()
	if err != nil {
		return nil, err
	}
	for _, name := range watches {
		var state watchState
		if err := ignoreMissing(readGob(filepath.Join(s.watchDir(name), stateFile), &state)); err != nil {
			return nil, err
		}
		for _, seen := range state.Seen {
			needed[seen.Version.ID] = true
		}
		for _, sighting := range state.Sightings {
			needed[sighting.Before.ID], needed[sighting.After.ID] = true, true
		}
	}
	lists, err := s.Lists()
	for _, name := range lists {
		changes, err := s.Load(name)
		if ignoreMissing(err) != nil {
			return nil, err
		}
		for _, change := range changes {
			needed[change.Before.ID], needed[change.After.ID] = true, true
		}
	}
	return needed, err
}

func removeIfIdle(path string, since time.Time) error {
	if info, err := os.Lstat(path); err != nil || info.ModTime().After(since) {
		return ignoreMissing(err)
	}
	return os.RemoveAll(path)
}

// Combine joins lists of changes, oldest first, into one that is ordered by path. Each path goes
// from its first version to its last, and is left out if those are the same.
func Combine(lists ...[]gittype.Change) []gittype.Change {
	joined := map[string]gittype.Change{}
	for _, change := range slices.Concat(lists...) {
		if earlier, ok := joined[change.Path]; ok {
			switch {
			case earlier.By == gittype.ByShared, !earlier.After.Same(change.Before) && !earlier.After.Lost && !change.Before.Lost:
				change.By = gittype.ByShared
			case change.By == gittype.ByCommand:
				change.By = earlier.By
			}
			change.Before, change.Guessed, change.Surfaced = earlier.Before, earlier.Guessed, change.Surfaced || earlier.Surfaced
			change.BeforeTime = earlier.BeforeTime
			change.Filtered, change.Ignored = change.Filtered || earlier.Filtered, change.Ignored || earlier.Ignored
		}
		joined[change.Path] = change
	}
	changes := slices.DeleteFunc(slices.Collect(maps.Values(joined)), func(c gittype.Change) bool { return c.Before.Same(c.After) })
	slices.SortFunc(changes, func(a, b gittype.Change) int { return strings.Compare(a.Path, b.Path) })
	return changes
}
