// Package checkout brings stored changes into a user's files: it merges them three ways with the
// files as they are now, and writes the result all or nothing. It runs nothing of the repository's,
// and never touches its index.
//
// # Writing
//
// New contents are first staged in a hidden directory at the checkout's top. Then each old file is
// moved there and its successor takes its place, and no move replaces anything. So whatever the
// user saves meanwhile is either in its place or among the old files, which are checked before the
// write counts. A journal outside the checkout lets [Checkouts.Recover] end a write that was cut off.
package checkout

import (
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"

	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/git/gittype"

	"github.com/gofrs/flock"
)

// Checkouts writes to any number of checkouts, one at a time, also among processes.
type Checkouts struct {
	dir     string
	objects *git.Store
	commit  Commit
	// pause, in tests, is called before each step of a write.
	pause func()
}

// Commit records that a write is whole. It gets the write's note, and after a crash may get it
// again. If it fails, the write is taken back.
type Commit func(ctx context.Context, note []byte) error

// New returns checkouts that keep their journals in dir.
func New(dir string, objects *git.Store, commit Commit) *Checkouts {
	return &Checkouts{dir: dir, objects: objects, commit: commit, pause: func() {}}
}

// Checkout is a directory of the user's, open for one merge and write.
type Checkout struct {
	*Checkouts
	top  string
	root *os.Root
}

// Use ends any write to top that was cut off, and calls use while nobody else writes.
func (c *Checkouts) Use(ctx context.Context, top string, use func(*Checkout) error) error {
	return c.locked(ctx, func() error {
		if err := c.recover(ctx, top); err != nil {
			return err
		}
		return c.open(top, use)
	})
}

func (c *Checkouts) locked(ctx context.Context, work func() error) error {
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(c.dir, "lock"))
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	return work()
}

func (c *Checkouts) open(top string, use func(*Checkout) error) error {
	root, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	return use(&Checkout{c, top, root})
}

// Holds reports whether a path has a version now. Whatever is no file or link counts as absent.
func (c *Checkout) Holds(name string, version gittype.Version) bool {
	now, err := git.Identify(c.root, name)
	return err == nil && now.Same(version)
}

func isFileOrLink(info fs.FileInfo) bool { return info.Mode().Type()&^fs.ModeSymlink == 0 }

// obstacle returns the file or link that is where a directory on the way to name should be, or "".
func (c *Checkout) obstacle(name string) string {
	for _, dir := range parents(name) {
		if info, err := c.root.Lstat(dir); err != nil {
			return ""
		} else if info.Mode().Type() != fs.ModeDir {
			return dir
		}
	}
	return ""
}

// parents lists the directories on the way to name, from the top.
func parents(name string) []string {
	if dir := path.Dir(name); dir != "." && dir != "/" {
		return append(parents(dir), dir)
	}
	return nil
}

func (c *Checkout) has(name string) bool {
	_, err := c.root.Lstat(name)
	return err == nil
}
