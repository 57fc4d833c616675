package git

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// Discard removes the worktree at path, whatever it holds, and its branch. With keepCommits, a
// branch that has commits of its own stays, and is returned.
func (w *Worktrees) Discard(ctx context.Context, path string, keepCommits bool) (keptBranch string, err error) {
	return w.DiscardUnless(ctx, path, keepCommits, func() error { return nil })
}

// DiscardUnless is [Worktrees.Discard], unless object fails. That is called once [Worktrees.Removed]
// is true, so whoever is about to work there can either see that, or be seen by object.
func (w *Worktrees) DiscardUnless(ctx context.Context, path string, keepCommits bool, object func() error) (keptBranch string, err error) {
	record, err := w.recordAt(path)
	if err != nil {
		return "", err
	}
	if keepCommits && exists(record.CommonDir) {
		if keptBranch, err = w.branchWithCommits(ctx, record); err != nil {
			return "", err
		}
	}
	unlock, err := w.lock(ctx, (*flock.Flock).TryRLockContext)
	if err != nil {
		return "", err
	}
	defer unlock()
	if err := os.MkdirAll(path+partialSuffix, 0o700); err != nil {
		return "", err
	}
	if err = object(); err == nil {
		err = w.destroy(context.WithoutCancel(ctx), record, keptBranch != "")
	}
	if err != nil {
		// It stays listed, so that the user sees it and can try again.
		return "", errors.Join(err, os.RemoveAll(path+partialSuffix))
	}
	return keptBranch, nil
}

func (w *Worktrees) branchWithCommits(ctx context.Context, record worktreeRecord) (string, error) {
	store, err := record.refStore(ctx, w.dir)
	if err != nil {
		return "", err
	}
	store.repo.ownDir = record.CommonDir // the worktree's own may be half there
	known, err := store.readRefs(ctx)
	if err != nil {
		return "", err
	}
	if own, err := store.hasOwnCommits(ctx, known, record.Base, []string{known.resolve("ref: " + record.ref())}); !own {
		return "", err
	}
	return record.Branch, nil
}

// Recover removes the worktrees that a crash left half made or half removed, and old scratch files.
func (w *Worktrees) Recover(ctx context.Context) error {
	if !exists(w.dir) {
		return nil
	}
	unlock, err := w.lock(ctx, (*flock.Flock).TryLockContext)
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(w.dir)
	unlock()
	for _, entry := range entries {
		name, partial := strings.CutSuffix(entry.Name(), partialSuffix)
		if record, ok := w.record(name); partial && ok {
			// If it cannot be known whether the branch has commits, it stays.
			branch, unknown := w.branchWithCommits(ctx, record)
			err = errors.Join(err, ctx.Err(), w.destroy(ctx, record, branch != "" || unknown != nil))
		} else if partial || isOldScratch(entry) {
			_ = os.Remove(filepath.Join(w.dir, name)) // only if it is still empty
			err = errors.Join(err, os.RemoveAll(filepath.Join(w.dir, entry.Name())))
		}
	}
	return err
}

func isOldScratch(entry fs.DirEntry) bool {
	info, err := entry.Info()
	return err == nil && strings.HasPrefix(entry.Name(), "git-") && time.Since(info.ModTime()) > time.Hour
}

// destroy deletes the record and the mark last, so that it can be run again.
func (w *Worktrees) destroy(ctx context.Context, record worktreeRecord, keepBranch bool) error {
	if err := removeTree(record.Path); err != nil {
		return err
	}
	if exists(record.CommonDir) && !wasMoved(record) {
		if err := w.unregister(ctx, record, keepBranch); err != nil {
			return err
		}
	}
	return errors.Join(ignoreMissing(os.Remove(record.Path+manifestSuffix)), ignoreMissing(os.Remove(record.Path+recordSuffix)),
		os.RemoveAll(record.Path+partialSuffix))
}

// removeTree also removes read-only directories, such as Go's module cache. It follows no link.
func removeTree(path string) error {
	if err := os.RemoveAll(path); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	// The second try reports whatever this could not mend.
	_ = within(filepath.Dir(path), func(root *os.Root) error {
		return fs.WalkDir(root.FS(), filepath.Base(path), func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = root.Chmod(name, 0o700)
			}
			return nil
		})
	})
	return os.RemoveAll(path)
}

func (w *Worktrees) unregister(ctx context.Context, record worktreeRecord, keepBranch bool) error {
	w.unregistering.Lock()
	defer w.unregistering.Unlock()
	// Before the base is recorded, nothing has been written to the repository.
	if record.Base == "" && !exists(record.Path+manifestSuffix) {
		return nil
	}
	err := within(record.CommonDir, func(common *os.Root) error { return common.RemoveAll(record.registration()) })
	if err != nil || keepBranch {
		return err
	}
	store, err := record.refStore(ctx, record.Path+partialSuffix)
	if err != nil {
		return err
	}
	linked := entriesOf(record.CommonDir, []string{"worktrees"})
	for _, dir := range append(linked, ".") {
		// A checkout whose HEAD cannot be read is on no branch.
		if head, _ := store.readHead(ctx, filepath.Join(record.CommonDir, dir)); head == "ref: "+record.ref() {
			return nil
		}
	}
	return store.deleteRef(ctx, record.ref())
}

// wasMoved reports whether the user has made the worktree their own with `git worktree move`.
func wasMoved(record worktreeRecord) bool {
	own := record.repository().ownDir
	link := readLine(filepath.Join(own, "gitdir"))
	return link != "" && resolve(own, link) != filepath.Join(record.Path, ".git")
}
