package checkout

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/git/gittype"

	"golang.org/x/sync/errgroup"
)

// A journal's name says whether files may be out of place, or only the staging directory is left to remove.
const (
	idleSuffix    = ".idle"
	writingSuffix = ".writing"
)

// Job says what [Checkout.Write] is to do.
type Job struct {
	Files []gittype.Change
	// Note, if set, is given to [Commit].
	Note []byte
	// Keep lists directories that stay when their last file goes.
	Keep []string
	// Permissions are for new files that had some before.
	Permissions map[string]fs.FileMode
}

// journal is a write under way.
type journal struct {
	*Checkout
	entry
}

// entry is what a journal's file holds. It is not JSON, because a path need not be UTF-8.
type entry struct {
	Job
	// ID sorts by age.
	ID  string
	Top string
}

func (j *journal) file(suffix string) string { return filepath.Join(j.dir, j.ID+suffix) }
func (j *journal) pin() string               { return "journal-" + j.ID }
func (j *journal) staging() string           { return ".dsh-mcp-" + j.ID }

// staged is where the new content of file i waits, and retired where its old content goes.
func (j *journal) staged(i int) string  { return fmt.Sprintf("%s/%d.new", j.staging(), i) }
func (j *journal) retired(i int) string { return fmt.Sprintf("%s/%d.old", j.staging(), i) }

// Write makes the changes of a plan, all or none. It fails if a file is no longer as the plan found it.
// Their versions, and those of needed, are on the disk before any file is touched.
func (c *Checkout) Write(ctx context.Context, job Job, needed ...[]gittype.Change) error {
	j := &journal{c, entry{job, fmt.Sprintf("%x-%s", time.Now().UnixNano(), strings.ToLower(rand.Text()[:6])), c.top}}
	// Deletions come first, since they may make room.
	j.Files = slices.Clone(j.Files)
	slices.SortStableFunc(j.Files, func(a, b gittype.Change) int { return cmp.Compare(len(a.After.Mode), len(b.After.Mode)) })
	j.Keep = slices.Concat(j.Keep, j.existingParents())
	if err := j.prepare(ctx, needed); err != nil {
		return errors.Join(err, j.clear())
	}
	// From here on, stopping would be more work than finishing.
	ctx = context.WithoutCancel(ctx)
	if err := j.finish(ctx, 0); err != nil {
		if undoErr := j.rollBack(ctx); undoErr != nil {
			return fmt.Errorf("%w; putting the files back failed too (%w), and will be tried again first thing next time; the old ones are in %s",
				err, undoErr, filepath.Join(c.top, j.staging()))
		}
		return errors.Join(err, j.clear())
	}
	// The write counts. What is left of it is cleared at the next recovery.
	_ = j.clear()
	return nil
}

// existingParents lists the directories that new files go into, so that taking those back spares them.
func (j *journal) existingParents() []string {
	var dirs []string
	for _, change := range j.Files {
		if change.Before.Exists() {
			continue
		}
		for _, dir := range slices.Backward(parents(change.Path)) {
			if j.has(dir) {
				dirs = append(dirs, dir)
				break
			}
		}
	}
	return slices.Compact(dirs)
}

// prepare stages the new contents, and changes none of the user's files.
func (j *journal) prepare(ctx context.Context, needed [][]gittype.Change) error {
	j.pause()
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(j.entry); err != nil {
		return err
	}
	if err := file.Write(j.file(idleSuffix), encoded.Bytes()); err != nil {
		return err
	}
	j.pause()
	if err := errors.Join(j.root.Mkdir(j.staging(), 0o700), j.root.WriteFile(j.staging()+"/.gitignore", []byte("*\n"), 0o600)); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16) // the disk syncs many files in the time of one
	group.Go(func() error { return j.objects.Save(j.pin(), j.Files) })
	group.Go(func() error { return j.objects.Flush(j.Files, slices.Concat(needed...)) })
	for i, change := range j.Files {
		if change.After.Exists() {
			group.Go(func() error { return cmp.Or(ctx.Err(), j.stage(j.staged(i), change)) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	j.pause()
	if err := file.Rename(j.file(idleSuffix), j.file(writingSuffix)); err != nil {
		return err
	}
	// Under its old name, the journal would have a recovery delete the old files.
	git.FlushDir(j.dir)
	return nil
}

func (j *journal) stage(name string, change gittype.Change) error {
	content, err := j.objects.Open(change.After)
	if err != nil {
		return fmt.Errorf("reading the stored content of %s: %w", change.Path, err)
	}
	defer func() { _ = content.Close() }()
	if change.After.Mode == gittype.Link {
		target, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		return j.root.Symlink(string(target), name)
	}
	perm, exact := j.permissions(change)
	staged, err := j.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	_, err = io.Copy(staged, content)
	if exact {
		_ = staged.Chmod(perm) // some file systems have no permissions to keep
	}
	return errors.Join(err, staged.Sync(), staged.Close())
}

// permissions are the file's own, with the executable bits as the change has them. Without exact
// they are those of any new file, from which the umask is still to be taken.
func (j *journal) permissions(change gittype.Change) (perm fs.FileMode, exact bool) {
	perm, exact = j.Permissions[change.Path]
	if change.Before.Exists() {
		perm, exact = j.PermissionsOf(change.Path)
	}
	if !exact {
		perm = 0o666
	}
	switch executable := change.After.Mode == gittype.Executable; {
	case executable == (perm&0o100 != 0):
		return perm, exact
	case executable:
		return perm | (perm&0o444)>>2, exact
	default:
		return perm &^ 0o111, exact
	}
}

// PermissionsOf returns the permissions of a regular file.
func (c *Checkout) PermissionsOf(name string) (fs.FileMode, bool) {
	info, err := c.root.Lstat(name)
	if err != nil || !info.Mode().IsRegular() {
		return 0, false
	}
	return info.Mode().Perm(), true
}

// finish puts the files from the given one on in place, and commits.
func (j *journal) finish(ctx context.Context, from int) error {
	for i := from; i < len(j.Files); i++ {
		if err := j.exchange(j.Files[i], j.staged(i), j.retired(i)); err != nil {
			return err
		}
	}
	for i, change := range j.Files {
		if j.has(j.retired(i)) && !j.Holds(j.retired(i), change.Before) {
			return changedMeanwhile(change.Path)
		}
	}
	j.flushMoves()
	j.pause()
	if j.Note == nil {
		return nil
	}
	return j.commit(ctx, j.Note)
}

// flushMoves comes before the record of a write, which may be on another disk. Each move has one end
// in the staging directory, and a journalling file system keeps their order, so that one is enough.
func (j *journal) flushMoves() { git.FlushDir(filepath.Join(j.top, j.staging())) }

func changedMeanwhile(name string) error {
	return fault.New(fault.InProgress, "%s changed while the files were being written, so they are all as they were; try again", name)
}

// exchange moves a path's file away to outgoing, and incoming to the path, as far as change has them.
func (j *journal) exchange(change gittype.Change, incoming, outgoing string) error {
	j.pause()
	if j.obstacle(change.Path) != "" {
		return changedMeanwhile(change.Path)
	}
	if change.Before.Exists() {
		if info, err := j.root.Lstat(change.Path); err != nil || !isFileOrLink(info) {
			return changedMeanwhile(change.Path)
		}
		if err := j.root.Rename(change.Path, outgoing); err != nil {
			return err
		}
	}
	if !change.After.Exists() {
		return nil
	}
	j.pause()
	return j.place(incoming, change.Path)
}

// place moves a file to a path where there is none.
func (j *journal) place(from, to string) error {
	if err := j.root.MkdirAll(path.Dir(to), 0o777); err != nil {
		return err
	}
	j.removeIfEmpty(to)
	// Unlike a rename, a link replaces nothing. Some file systems have none.
	switch err := j.root.Link(from, to); {
	case err == nil:
		j.pause()
		return j.root.Remove(from)
	case j.has(to):
		return changedMeanwhile(to)
	default:
		return j.root.Rename(from, to)
	}
}

// removeIfEmpty removes a directory that holds nothing but directories.
func (j *journal) removeIfEmpty(dir string) {
	if info, err := j.root.Lstat(dir); err != nil || !info.IsDir() {
		return
	}
	entries, _ := fs.ReadDir(j.root.FS(), dir) // then it stays
	for _, inner := range entries {
		j.removeIfEmpty(dir + "/" + inner.Name())
	}
	_ = j.root.Remove(dir)
}

// clear removes all traces of a write that is whole, taken back or not begun.
func (j *journal) clear() error {
	j.pause()
	if err := file.Rename(j.file(writingSuffix), j.file(idleSuffix)); err == nil {
		j.removeEmptiedDirs()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	j.pause()
	if err := j.root.RemoveAll(j.staging()); err != nil {
		return err
	}
	return j.forget()
}

func (j *journal) forget() error {
	if err := j.objects.Drop(j.pin()); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(j.file(writingSuffix)), os.RemoveAll(j.file(idleSuffix)))
}

// removeEmptiedDirs does as git does, which keeps no directory without a file.
func (j *journal) removeEmptiedDirs() {
	keep := map[string]bool{}
	for _, dir := range j.Keep {
		keep[dir] = true
	}
	for _, change := range j.Files {
		if change.Before.Exists() && change.After.Exists() || j.obstacle(change.Path) != "" {
			continue
		}
		for _, dir := range slices.Backward(parents(change.Path)) {
			if keep[dir] || j.has(dir) && j.root.Remove(dir) != nil {
				break
			}
		}
	}
}
