package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"dsh-mcp/sidecar/internal/git/gittype"
)

// pruneGrace protects what was used so lately that no stored run may name it yet.
const pruneGrace = time.Hour

// Tracker takes and compares snapshots. It is safe for concurrent use.
type Tracker struct {
	dir string

	mu sync.Mutex
	// views holds, by root, the repositories seen since store became the current one.
	store string
	views map[string]*view
}

// NewTracker returns a tracker that keeps its files in dir, which it makes when first needed.
func NewTracker(dir string) *Tracker { return &Tracker{dir: dir} }

// Take records the files of the whole repository that holds cwd. It returns [ErrNotRepository] if
// there is none, or if the repository ignores cwd and would therefore show no change there.
func (t *Tracker) Take(ctx context.Context, cwd string) (*gittype.Snapshot, error) {
	repo, subdir, err := findRepository(cwd)
	if err != nil {
		return nil, err
	}
	store, err := t.openStore()
	if err != nil {
		return nil, err
	}
	return t.take(ctx, store, repo, subdir)
}

// openStore returns the real path of today's object directory.
func (t *Tracker) openStore() (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	store := filepath.Join(t.dir, "objects-"+time.Now().UTC().Format(time.DateOnly))
	if store != t.store || !touch(store) {
		if err := os.MkdirAll(store, 0o700); err != nil {
			return "", err
		}
		t.store, t.views = store, map[string]*view{}
	}
	return realPath(store)
}

// touch marks a directory as in use, and reports whether it still exists.
func touch(dir string) bool { return os.Chtimes(dir, time.Time{}, time.Now()) == nil }

// viewOf returns the view of root that writes to store.
func (t *Tracker) viewOf(store, root string) *view {
	t.mu.Lock()
	defer t.mu.Unlock()
	v := t.views[root]
	if v == nil || v.store != store {
		v = &view{store: store, busy: make(chan struct{}, 1)}
		t.views[root] = v
	}
	return v
}

func (t *Tracker) take(ctx context.Context, store string, repo repository, subdir string) (*gittype.Snapshot, error) {
	asked := time.Now()
	v := t.viewOf(store, repo.root)
	select {
	case v.busy <- struct{}{}:
		defer func() { <-v.busy }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	// Callers that queued together share the first snapshot that began after they asked.
	if !v.began.After(asked) {
		began := time.Now()
		if err := t.update(ctx, v, repo); err != nil {
			v.discard()
			return nil, err
		}
		v.began = began
	}
	if subdir != "." {
		ignored, err := v.git.ignored(ctx, []string{filepath.ToSlash(subdir)})
		if err != nil {
			return nil, err
		}
		if len(ignored) > 0 {
			return nil, fmt.Errorf("%w: %s ignores %s", ErrNotRepository, repo.root, subdir)
		}
	}
	snapshot := v.latest
	return &snapshot, nil
}

// update sets v.latest to the repository's files with those of its nested repositories.
func (t *Tracker) update(ctx context.Context, v *view, repo repository) error {
	nestedPaths, err := v.refresh(ctx, repo)
	if err != nil {
		return err
	}
	borrowed := []string{repo.objects()}
	nested := map[string]string{}
	for _, path := range nestedPaths {
		inner, ok := repositoryAt(filepath.Join(repo.root, path))
		if !ok {
			continue
		}
		snapshot, err := t.take(ctx, v.store, inner, ".")
		if err != nil {
			return fmt.Errorf("in %s: %w", path, err)
		}
		if len(snapshot.Tree) == len(v.tree) { // one tree cannot mix SHA-1 and SHA-256
			nested[path] = snapshot.Tree
			borrowed = append(borrowed, snapshot.Borrowed...)
		}
	}
	slices.Sort(borrowed)
	borrowed = slices.Compact(borrowed)
	tree, err := v.graft(ctx, nested, borrowed)
	v.latest = gittype.Snapshot{Root: repo.root, Tree: tree, Store: filepath.Base(v.store), Borrowed: borrowed}
	return err
}

// Prune deletes the objects of every day from which keep has no snapshot, and idle scratch files.
// It spares whatever was used within the last hour.
func (t *Tracker) Prune(ctx context.Context, keep []*gittype.Snapshot) error {
	entries, err := os.ReadDir(t.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	kept := map[string]bool{}
	for _, snapshot := range keep {
		if snapshot != nil {
			kept[snapshot.Store] = true
		}
	}
	for _, entry := range entries {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if !kept[entry.Name()] {
			err = errors.Join(err, t.removeIfIdle(filepath.Join(t.dir, entry.Name())))
		}
	}
	return err
}

func (t *Tracker) removeIfIdle(path string) error {
	t.mu.Lock()
	info, err := os.Lstat(path)
	idle := err == nil && time.Since(info.ModTime()) > pruneGrace
	if idle {
		// Renaming is quick, and leaves no half-deleted directory for a snapshot to use.
		err = os.Rename(path, path+"~")
	}
	t.mu.Unlock()
	if !idle {
		return nil
	}
	return errors.Join(err, os.RemoveAll(path+"~"))
}
