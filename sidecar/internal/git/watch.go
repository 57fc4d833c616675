package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/git/gittype"
)

// MaxFileBytes is the size past which a file has no printed diff, and is not copied just in case.
const MaxFileBytes = 16 << 20

// copyTime is how long a watch, as it begins, copies dirty files. Of the rest it notes size and time.
const copyTime = 1500 * time.Millisecond

// The files of a watch, beside its git directories. Only the time of aliveFile matters.
const (
	stateFile = "state"
	aliveFile = "alive"
)

// Watch follows the working files of a repository from one moment on. It is kept on disk, and is
// not safe for concurrent use.
type Watch struct {
	watchState
	jumps clock.Jumps
	store *Store
	dir   string
	guard func(path string) bool
}

// watchState is the stored part of a [Watch]. Times are epoch nanoseconds.
type watchState struct {
	// Root is the repository's top directory, with symbolic links resolved.
	Root string
	// Loose means that Root is a folder that no repository shows.
	Loose bool
	// Sightings are the changes that the scans have found, oldest first.
	Sightings []Sighting
	// Outages are the times in which no process kept the watch.
	Outages []Outage

	// SetBack means that the clock was set back, so that a new file may bear an earlier time than those below.
	SetBack            bool
	BeganAt, ScannedAt int64
	Checkouts          []*checkout
	// Seen has each file that is known to differ from its index, or that git cannot vouch for.
	Seen map[string]seenFile
	// Scope is what is looked at, and Ignored what git hid at the beginning.
	Scope   Scope
	Ignored map[string]bool
	// IgnoredFiles has the files among those, by the ids that a move leaves alone.
	IgnoredFiles map[string]bool
	// IgnoredInodes has their inodes, which an edit in place leaves alone too.
	IgnoredInodes map[uint32]bool
}

// Outage is the time from the last [Watch.AliveUntil] of one process until the next one took over.
type Outage struct{ From, To time.Time }

// seenFile is a file as the last scan found it.
type seenFile struct {
	Stamp   stamp
	Version gittype.Version
	// Borrowed means that only the file's times differ from the index, so its bytes were not copied.
	Borrowed bool
	// Ignored is as for [gittype.Change].
	Ignored bool
}

// stamp changes whenever a file does. The zero value is a missing file.
type stamp struct {
	Size, Modified, Changed int64
	Mode                    fs.FileMode
}

func stampOf(info fs.FileInfo) stamp {
	if info == nil {
		return stamp{}
	}
	return stamp{Size: info.Size(), Modified: info.ModTime().UnixNano(), Changed: changeTime(info), Mode: info.Mode()}
}

// tick returns how far a file's time may lag behind the clock.
func tick(at int64) int64 {
	if at%int64(time.Second) == 0 {
		return int64(2 * time.Second)
	}
	return int64(12 * time.Millisecond)
}

// LatestFor returns the last moment at which a file may have got that time.
func LatestFor(stamped time.Time) time.Time {
	return stamped.Add(time.Duration(tick(stamped.UnixNano())))
}

// settled returns the stamp, or one that matches no file if another write could yet leave it the same.
func (s stamp) settled(readAt int64) stamp {
	if last := max(s.Modified, s.Changed); s != (stamp{}) && readAt-last <= tick(last) && last-readAt <= tick(last) {
		s.Size = -1
	}
	return s
}

func (s *Store) watchDir(name string) string { return filepath.Join(s.dir, watchesDir, name) }

// Watches returns the names of the watches that have not been removed.
func (s *Store) Watches() ([]string, error) { return namesIn(filepath.Join(s.dir, watchesDir)) }

// RemoveWatch deletes a watch, if there is one.
func (s *Store) RemoveWatch(name string) error { return os.RemoveAll(s.watchDir(name)) }

// BeginWatch notes the files of the whole repository that holds cwd, as far as they are within
// bounds. Without a guard, it returns [ErrNotRepository] if there is none, or if the repository
// ignores cwd and would therefore show no change there.
func (s *Store) BeginWatch(ctx context.Context, name, cwd string, bounds Bounds) (w *Watch, err error) {
	repo, subdir, err := findRepository(cwd)
	if err == nil {
		w, err = s.beginWatch(ctx, name, repo, subdir, bounds)
	}
	if errors.Is(err, ErrNotRepository) && bounds.Guard != nil {
		return s.beginWatch(ctx, name, repository{root: realAsFarAsKnown(cwd)}, ".", bounds)
	}
	return w, err
}

func (s *Store) beginWatch(ctx context.Context, name string, repo repository, subdir string, bounds Bounds) (_ *Watch, err error) {
	var jumps clock.Jumps
	began, _ := jumps.Read()
	now := began.UnixNano()
	w := &Watch{store: s, jumps: jumps, dir: s.watchDir(name), guard: bounds.Guard, watchState: watchState{
		Root: repo.root, Loose: repo.ownDir == "", Scope: bounds.Under(repo.root), BeganAt: now, ScannedAt: now,
		Seen: map[string]seenFile{}, Ignored: map[string]bool{}, IgnoredFiles: map[string]bool{}, IgnoredInodes: map[uint32]bool{},
	}}
	if w.Scope.hides(filepath.ToSlash(subdir) + "/") {
		return nil, fmt.Errorf("the files of %s are private", filepath.Join(repo.root, subdir))
	}
	files := map[string]indexed{}
	if err = errors.Join(s.RemoveWatch(name), w.enter(ctx, repo, "", files)); err == nil {
		if dir := filepath.ToSlash(subdir); covers(w.Ignored, dir) {
			err = fmt.Errorf("%w: %s ignores %s", ErrNotRepository, repo.root, subdir)
		} else if err = within(w.Root, func(root *os.Root) error { return w.keepDirty(ctx, root, files) }); err == nil {
			err = errors.Join(os.WriteFile(filepath.Join(w.dir, aliveFile), nil, 0o600), w.save())
		}
	}
	if err != nil {
		return nil, errors.Join(err, s.RemoveWatch(name))
	}
	return w, nil
}

// ResumeWatch takes up the watch of an earlier process. It returns [fs.ErrNotExist] if there is none.
func (s *Store) ResumeWatch(name string, guard func(path string) bool) (*Watch, error) {
	w := &Watch{store: s, dir: s.watchDir(name), guard: guard, watchState: watchState{Seen: map[string]seenFile{}}}
	info, err := os.Stat(filepath.Join(w.dir, aliveFile))
	if err != nil {
		return nil, err
	}
	if err := readGob(w.statePath(), &w.watchState); err != nil {
		return nil, err
	}
	w.Outages = append(w.Outages, Outage{From: info.ModTime(), To: w.now()})
	return w, nil
}

// now reads the clock, and notes if that has been set back.
func (w *Watch) now() time.Time {
	now, jumped := w.jumps.Read()
	w.SetBack = w.SetBack || jumped < 0 || now.UnixNano() < w.ScannedAt
	return now
}

func (w *Watch) statePath() string { return filepath.Join(w.dir, stateFile) }

func (w *Watch) save() error { return writeGob(w.statePath(), &w.watchState) }

// AliveUntil notes how long the process may be taken to have lived, should it say no more. It may be
// called at any time. If that cannot be noted, the next [Outage] only begins earlier.
func (w *Watch) AliveUntil(until time.Time) {
	_ = os.Chtimes(filepath.Join(w.dir, aliveFile), time.Time{}, until)
}

// enter adds a repository and those nested in it, and their dirty files to files.
func (w *Watch) enter(ctx context.Context, repo repository, prefix string, files map[string]indexed) error {
	c, opaque, err := w.addCheckout(ctx, repo, prefix)
	if err != nil {
		return err
	}
	w.Checkouts = append(w.Checkouts, c)
	var found listing
	var ignored []string
	var group errgroup.Group
	group.Go(func() (err error) { found, err = w.list(ctx, c); return err })
	group.Go(func() (err error) { ignored, err = w.ignoredEntries(ctx, c); return err })
	if err := group.Wait(); err != nil {
		return err
	}
	realDirs := map[string]bool{}
	for _, entry := range ignored {
		w.Ignored[entry] = true
		if info := lstat(w.Root, entry, realDirs); info != nil {
			w.IgnoredFiles[lostFile(info).ID], w.IgnoredInodes[inodeOf(info)] = true, true
		}
	}
	maps.Copy(files, found.files)
	for _, path := range opaque {
		files[path] = indexed{}
	}
	for _, dir := range append(found.nested, c.Submodules...) {
		if inner, ok := w.unwatchedAt(dir); ok {
			if err := w.enter(ctx, inner, dir+"/", files); err != nil {
				return fmt.Errorf("in %s: %w", dir, err)
			}
		}
	}
	return nil
}

// unwatchedAt returns the nested repository at dir, if there is one that is not yet among the checkouts.
func (w *Watch) unwatchedAt(dir string) (repository, bool) {
	if !filepath.IsLocal(dir) || dir == "." || w.Scope.hides(dir+"/") || !isRealDir(w.Root, filepath.Clean(dir), map[string]bool{}) {
		return repository{}, false
	}
	repo, found := repositoryAt(filepath.Join(w.Root, dir))
	return repo, found && w.checkoutOf(dir+"/").Prefix != dir+"/"
}

// keepDirty copies the files whose present bytes no repository has.
func (w *Watch) keepDirty(ctx context.Context, root *os.Root, files map[string]indexed) error {
	m := &w.store.memory
	earlier, realDirs := recall(m, &m.seen, w.Root), map[string]bool{}
	// Uncommitted work gets half of the time that there is. Other folders can be of any size.
	began, forWork := time.Now(), copyTime
	if deadline, ok := ctx.Deadline(); ok && !w.Loose {
		forWork = max(copyTime, deadline.Sub(began)/2)
	}
	for path, entry := range files {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if !w.Scope.Shows(path) {
			continue
		}
		now, limit := time.Now(), int64(MaxFileBytes)
		if spent := now.Sub(began); spent > forWork || entry.Guarded && spent > copyTime {
			limit = 0
		}
		info := lstat(w.Root, path, realDirs)
		file, known := earlier[path]
		var err error
		if !known || file.Stamp != stampOf(info) || file.Version.Lost {
			file = seenFile{Stamp: stampOf(info).settled(now.UnixNano())}
			file.Version, err = readVersion(root, path, info, limit, hashOnly)
		}
		file.Borrowed, file.Ignored = file.Version.Exists() && file.Version.ID == entry.ID, entry.Guarded
		if err == nil && !file.Borrowed && !w.store.has(file.Version) {
			file.Version, err = readVersion(root, path, info, limit, w.store.Put)
		}
		if err != nil {
			return err
		}
		w.Seen[path] = file
	}
	remember(m, &m.seen, w.Root, maps.Clone(w.Seen))
	return nil
}
