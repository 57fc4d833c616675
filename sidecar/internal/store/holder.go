package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/uuid"
)

// holder is this process's claim on the runs that it follows: a file lock, which dies with it.
type holder struct {
	id   string
	dir  string
	lock *flock.Flock
}

func newHolder(storePath string) *holder {
	h := &holder{id: uuid.NewString(), dir: storePath + ".holders"}
	h.lock = flock.New(filepath.Join(h.dir, h.id))
	entries, _ := os.ReadDir(h.dir)
	for _, entry := range entries {
		// A young file may belong to a process that is about to lock it.
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > time.Minute && !h.alive(entry.Name()) {
			_ = os.Remove(filepath.Join(h.dir, entry.Name()))
		}
	}
	return h
}

// take locks the file on first use, so that a store on a read-only disk still opens.
func (h *holder) take() error {
	if h.lock.Locked() {
		return nil
	}
	if err := os.MkdirAll(h.dir, 0o700); err != nil {
		return err
	}
	return h.lock.Lock()
}

func (h *holder) release() error {
	if !h.lock.Locked() {
		return nil
	}
	return errors.Join(h.lock.Unlock(), os.Remove(h.lock.Path()))
}

func (h *holder) alive(id string) bool {
	if id == "" {
		return false
	}
	probe := flock.New(filepath.Join(h.dir, filepath.Base(id)), flock.SetFlag(os.O_RDONLY))
	free, err := probe.TryRLock()
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	_ = probe.Close()
	return !free
}

// Hold returns the name under which this process holds runs and operations.
func (t *Tx) Hold() (string, error) { return t.store.holder.id, t.store.holder.take() }

// HeldElsewhere reports whether the holder of that name is another process that is still alive.
func (s *Store) HeldElsewhere(name string) bool {
	return name != s.holder.id && s.holder.alive(name)
}
