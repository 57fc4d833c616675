// Package cachedir keeps the folders in which sandboxed commands cache builds and downloads.
//
// What an agent leaves in one must never reach a build outside the sandbox, or another caller's.
// So they are not the user's own caches, and not under /tmp, where every sandbox may write.
package cachedir

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// Use returns the folder under parent that an owner's runs in a project share, and marks it as used.
func Use(parent, owner, project string) (string, error) {
	sum := sha256.Sum256([]byte(owner + "\x00" + project))
	dir := filepath.Join(parent, hex.EncodeToString(sum[:8]))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	now := time.Now()
	return dir, os.Chtimes(dir, now, now)
}

// Sweep removes the folders under parent that have not been used since a time.
func Sweep(parent string, since time.Time) error {
	root, err := os.OpenRoot(parent)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	entries, err := fs.ReadDir(root.FS(), ".")
	for _, entry := range entries {
		if info, gone := entry.Info(); gone == nil && info.ModTime().Before(since) {
			err = errors.Join(err, remove(root, entry.Name()))
		}
	}
	return err
}

// remove first opens the folders that Go has made read-only.
func remove(root *os.Root, name string) error {
	_ = fs.WalkDir(root.FS(), name, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = root.Chmod(path, 0o700)
		}
		return nil
	})
	return root.RemoveAll(name)
}
