package git

import (
	"context"
	"io/fs"
	"maps"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dsh-mcp/sidecar/internal/git/gittype"
)

// Sighting is how a file differed from one scan to the next. Its By is empty.
type Sighting struct {
	gittype.Change
	// From and To enclose every write that made the difference.
	From, To time.Time
	// Last is when the last of them happened, at the earliest. It is zero if that is not known.
	Last time.Time
	// Written is set for a file that came into sight with content from before From, and says when that was.
	Written time.Time
}

// scan is one look at a watch's files.
type scan struct {
	*Watch
	root     *os.Root
	began    int64
	realDirs map[string]bool
	// looked has the files whose stamps are new, and changes how each compares with its last version.
	looked  map[string]seenFile
	changes map[string]*gittype.Change
	// old has the files that were written before the watch began, and were not in sight under their present names.
	old map[string]bool
	// namesakes has what was ignored at the beginning, by the last part of its path. It is made when first needed.
	namesakes map[string][]string
}

// Scan adds to Sightings what has changed since the last scan. One that fails changes nothing.
func (w *Watch) Scan(ctx context.Context) error {
	_, err := w.ScanAndForget(ctx, math.MaxInt)
	return err
}

// ScanAndForget is [Watch.Scan], after which only the first sightings are kept, up to that many. It returns the rest.
func (w *Watch) ScanAndForget(ctx context.Context, keep int) (forgotten []gittype.Change, err error) {
	err = within(w.Root, func(root *os.Root) error {
		s := scan{
			Watch: w, root: root, began: w.now().UnixNano(), realDirs: map[string]bool{},
			looked: map[string]seenFile{}, changes: map[string]*gittype.Change{}, old: map[string]bool{},
		}
		for _, list := range []func(context.Context) (map[string]indexed, error){w.listAll, s.listSources, s.listDestinations} {
			files, err := list(ctx)
			if err == nil {
				err = s.lookAt(ctx, files)
			}
			if err != nil {
				return err
			}
		}
		s.record()
		keep = min(keep, len(w.Sightings))
		for _, sighting := range w.Sightings[keep:] {
			forgotten = append(forgotten, sighting.Change)
		}
		w.Sightings = w.Sightings[:keep]
		// Whoever reads the watch now does not need the disk, which may be full.
		_ = w.save()
		return nil
	})
	return forgotten, err
}

// listAll returns every file that may have changed, with its entry in an index if it has one.
func (w *Watch) listAll(ctx context.Context) (map[string]indexed, error) {
	files := map[string]indexed{}
	for name := range w.Seen {
		files[name] = indexed{}
	}
	for i := 0; i < len(w.Checkouts); i++ {
		c := w.Checkouts[i]
		found, err := w.list(ctx, c)
		if err != nil {
			return nil, err
		}
		for name, entry := range found.files {
			// Once a nested repository has lost its .git, the outer one takes all of its files for new.
			if entry.Mode != "" || w.checkoutOf(name) == c {
				files[name] = entry
			}
		}
		for _, dir := range append(found.nested, c.Submodules...) {
			if _, ok := w.unwatchedAt(dir); ok {
				inner, err := w.newCheckout(dir+"/", c)
				if err != nil {
					return nil, err
				}
				w.Checkouts = append(w.Checkouts, inner)
			}
		}
	}
	maps.DeleteFunc(files, func(name string, _ indexed) bool { return !w.Scope.Shows(name) })
	return files, nil
}

// listSources lists the files again if an old one has a new name. It may have been moved after git
// looked for deleted files, and would then seem to come from out of sight.
func (s *scan) listSources(ctx context.Context) (map[string]indexed, error) {
	if len(s.old) == 0 {
		return nil, nil
	}
	files, err := s.listAll(ctx)
	maps.DeleteFunc(files, func(name string, entry indexed) bool { return entry.Mode == "" || s.changes[name] != nil })
	return files, err
}

// listDestinations finds the deleted files that were only moved to where the rules ignore them, as one
// that was added by force is when its folder is renamed.
func (s *scan) listDestinations(ctx context.Context) (map[string]indexed, error) {
	deleted := slices.DeleteFunc(slices.Collect(maps.Values(s.changes)), func(c *gittype.Change) bool {
		return c.After.Exists() || !c.Before.Exists() || s.looked[c.Path].Ignored
	})
	if len(deleted) == 0 {
		return nil, nil
	}
	files, newlyIgnored := map[string]indexed{}, map[string][]string{}
	for _, c := range s.Checkouts {
		entries, err := s.ignoredEntries(ctx, c)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if !covers(s.Ignored, entry) {
				newlyIgnored[path.Base(entry)] = append(newlyIgnored[path.Base(entry)], entry)
			}
		}
	}
	for _, gone := range deleted {
		for at := gone.Path; at != "."; at = path.Dir(at) {
			for _, entry := range newlyIgnored[path.Base(at)] {
				name := entry + gone.Path[len(at):]
				info := lstat(s.Root, name, s.realDirs)
				if _, looked := s.looked[name]; !looked && info != nil && s.Scope.Shows(name) &&
					(info.ModTime().UnixNano() == gone.BeforeTime || !exists(filepath.Join(s.Root, path.Dir(at)))) {
					files[name] = indexed{}
				}
			}
		}
	}
	return files, nil
}

// lookAt finds and describes the changes among some files.
func (s *scan) lookAt(ctx context.Context, files map[string]indexed) error {
	owned := map[*checkout][]string{}
	for name, entry := range files {
		if err := s.look(ctx, name, entry); err != nil {
			return err
		}
		if s.changes[name] != nil {
			c := s.checkoutOf(name)
			owned[c] = append(owned[c], name)
		}
	}
	for c, names := range owned {
		if err := s.describe(ctx, c, names, files); err != nil {
			return err
		}
	}
	return nil
}

// checkoutOf returns the innermost checkout that holds a path.
func (w *Watch) checkoutOf(name string) *checkout {
	found := w.Checkouts[0]
	for _, c := range w.Checkouts {
		if len(c.Prefix) > len(found.Prefix) && strings.HasPrefix(name, c.Prefix) {
			found = c
		}
	}
	return found
}

// look captures a file whose stamp is new.
func (s *scan) look(ctx context.Context, name string, entry indexed) (err error) {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	now, info := time.Now().UnixNano(), lstat(s.Root, name, s.realDirs)
	last, known := s.Seen[name]
	if known && last.Stamp == stampOf(info) {
		return nil
	}
	file := seenFile{Stamp: stampOf(info).settled(now), Ignored: last.Ignored || entry.Guarded}
	if file.Version, err = s.store.capture(s.root, name, info, MaxFileBytes); err != nil {
		return err
	}
	s.looked[name] = file
	before := last.Version
	if before.Lost && info != nil && before.ID == lostFile(info).ID {
		before.ID, before.Lost = file.Version.ID, file.Version.Lost
	}
	if info != nil && !before.Exists() && entry.Mode == "" && s.comesFromOutOfSight(name, info) {
		s.old[name] = true
	}
	if !known && entry.Mode == "" && !entry.Guarded && covers(s.Ignored, name) {
		// The rules have changed, and nothing says what the file held before.
		if file.Ignored = true; info != nil && !s.SetBack && file.Stamp.Changed != 0 && file.Stamp.Changed < s.BeganAt {
			before = file.Version
		} else {
			before = UnknownVersion()
		}
		s.looked[name] = file
	}
	if !before.Same(file.Version) || !known && entry.Mode != "" {
		s.changes[name] = &gittype.Change{Path: name, Before: before, After: file.Version, BeforeTime: last.Stamp.Modified}
		if info == nil {
			s.changes[name].Permissions = last.Stamp.Mode.Perm()
		}
	}
	return nil
}

// comesFromOutOfSight reports whether a new name may hold an old file, which could then be the only copy.
func (s *scan) comesFromOutOfSight(name string, info fs.FileInfo) bool {
	unedited := info.ModTime().UnixNano() < s.BeganAt
	return unedited && s.IgnoredFiles[lostFile(info).ID] ||
		(unedited || s.IgnoredInodes[inodeOf(info)]) && !s.SetBack && madeBefore(filepath.Join(s.Root, name), s.BeganAt) ||
		s.namedAsVanished(name)
}

// namedAsVanished reports whether a file has the name of an ignored one that is gone, or is in a folder
// with the name of an ignored one whose parent is gone. After `mv` and `sed -i` nothing else tells.
func (s *scan) namedAsVanished(name string) bool {
	if s.namesakes == nil {
		s.namesakes = map[string][]string{}
		for entry := range s.Ignored {
			s.namesakes[path.Base(entry)] = append(s.namesakes[path.Base(entry)], entry)
		}
	}
	for at := name; at != "."; at = path.Dir(at) {
		for _, entry := range s.namesakes[path.Base(at)] {
			if at != name {
				entry = path.Dir(entry)
			}
			if !exists(filepath.Join(s.Root, entry)) {
				return true
			}
		}
	}
	return false
}

// describe gives a checkout's changes what only git knows: their attributes, and the earlier bytes of clean files.
func (s *scan) describe(ctx context.Context, c *checkout, names []string, files map[string]indexed) error {
	filtered, err := s.filtered(ctx, c, names)
	if err != nil {
		return err
	}
	var wanted []*original
	for _, name := range names {
		change := s.changes[name]
		change.Filtered = filtered[name]
		if last, known := s.Seen[name]; last.Borrowed {
			wanted = append(wanted, &original{change: change, entry: indexed{Mode: last.Version.Mode, ID: last.Version.ID}, verbatim: true})
		} else if !known && files[name].Mode != "" {
			wanted = append(wanted, &original{change: change, entry: files[name]})
		}
	}
	if err := s.restore(ctx, c, wanted); err != nil {
		return err
	}
	for _, name := range names {
		// Where git is told not to trust modes, they are no change.
		if change := s.changes[name]; change.Before.Exists() && change.After.Exists() && change.After.Mode != gittype.Link &&
			(change.Before.Mode == gittype.Link && !c.enabled("core.symlinks") || change.Before.Mode != gittype.Link && !c.enabled("core.filemode")) {
			change.Before.Mode = change.After.Mode
		}
	}
	return nil
}

// inSight returns what tells whether a version is one that a changed file had before. Where the bytes
// of either were not read, the size must do.
func (s *scan) inSight() func(gittype.Version) bool {
	ids, sizes, lostSizes := map[string]bool{}, map[int64]bool{}, map[int64]bool{}
	add := func(before gittype.Version) {
		ids[before.ID], sizes[before.Size], lostSizes[before.Size] = true, true, lostSizes[before.Size] || before.Lost
	}
	for _, change := range s.changes {
		add(change.Before)
	}
	for i := range s.Sightings {
		add(s.Sightings[i].Before)
	}
	return func(version gittype.Version) bool {
		return ids[version.ID] || lostSizes[version.Size] || version.Lost && sizes[version.Size]
	}
}

// record turns the changes into sightings.
func (s *scan) record() {
	inSight := s.inSight()
	for _, name := range slices.Sorted(maps.Keys(s.changes)) {
		change, file := s.changes[name], s.looked[name]
		if change.Before.Same(change.After) {
			continue
		}
		// A file that is older than the last scan has been moved here, or is no longer ignored. If we
		// did not see it go, it comes from out of sight.
		at := file.Stamp.Changed
		unseen := !change.Before.Exists() && !inSight(change.After)
		surfaced := unseen && !s.SetBack && at != 0 && at+tick(at) < s.ScannedAt
		change.Surfaced = surfaced && at < s.BeganAt || unseen && s.old[name]
		file.Ignored = file.Ignored || change.Surfaced
		s.looked[name], change.Ignored = file, file.Ignored
		sighting := s.date(change, at)
		if surfaced {
			sighting.Written = time.Unix(0, at)
		}
		s.Sightings = append(s.Sightings, sighting)
	}
	maps.Copy(s.Seen, s.looked)
	s.ScannedAt = s.began
}

// date narrows down when a file changed, by its change time and those of its directories.
func (s *scan) date(change *gittype.Change, changed int64) Sighting {
	now := s.now()
	sighting := Sighting{Change: *change, From: time.Unix(0, s.ScannedAt), To: now}
	recent := func(at int64) bool { return at != 0 && at+tick(at) >= s.ScannedAt && at <= now.UnixNano() }
	// Within a tick of the last scan, a new file may have been written before it, while it was ignored.
	if !change.Before.Exists() && recent(changed) && changed < s.ScannedAt {
		sighting.From = time.Unix(0, changed)
	}
	// A file's own time does not show that it was deleted, or that a directory above it was moved.
	latest, nearest := changed, !change.After.Exists()
	for dir := change.Path; dir != "."; {
		dir = path.Dir(dir)
		info, err := os.Lstat(filepath.Join(s.Root, dir))
		if err != nil || !info.IsDir() {
			continue
		}
		// Adding an entry sets both times of a directory, and moving it only one.
		if at := changeTime(info); nearest || at != info.ModTime().UnixNano() || !recent(changed) && change.After.Exists() {
			latest = max(latest, at)
		}
		nearest = false
	}
	if recent(latest) {
		sighting.To = time.Unix(0, latest+tick(latest))
		if latest == changed || !change.After.Exists() {
			sighting.Last = time.Unix(0, latest)
		}
	}
	return sighting
}

// Complete keeps what scans leave out for being large, where the files still have it: the last
// versions of changes, and the earlier versions of files that were only moved.
func (w *Watch) Complete(changes []gittype.Change) ([]gittype.Change, error) {
	if !slices.ContainsFunc(changes, func(c gittype.Change) bool { return c.Before.Lost || c.After.Lost }) {
		return changes, nil
	}
	whole, realDirs := slices.Clone(changes), map[string]bool{}
	// kept has the files that are still as the changes left them, by the id that a lost one would have.
	kept := map[string]gittype.Version{}
	err := within(w.Root, func(root *os.Root) (err error) {
		for i := range whole {
			change := &whole[i]
			info := lstat(w.Root, change.Path, realDirs)
			if info == nil {
				continue
			}
			if last := w.Seen[change.Path]; change.After.Same(lostFile(info)) {
				if change.After, err = w.store.capture(root, change.Path, info, MaxKeptBytes); err != nil {
					return err
				}
			} else if last.Version != change.After || last.Stamp.Modified != info.ModTime().UnixNano() {
				continue
			}
			kept[lostFile(info).ID] = change.After
		}
		return nil
	})
	if err != nil {
		return changes, err
	}
	for i := range whole {
		if before, version := &whole[i].Before, kept[whole[i].Before.ID]; before.Lost && version.Exists() {
			version.Mode = before.Mode
			*before = version
		}
	}
	return Combine(whole), nil
}
