// Package userfile reads and replaces text files that belong to the user, keeping their symbolic
// links, owners and modes.
package userfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"dsh-mcp/sidecar/internal/base/privatefile"
)

const (
	// maxBytes leaves room for Claude Code's file, which also holds its history.
	maxBytes     = 64 << 20
	maxLinks     = 40
	privateMode  = 0o600
	backupFormat = "%s.dsh-mcp-%d.bak"
)

// ErrChanged means that another program wrote the file after it was read.
var ErrChanged = errors.New("another program changed it meanwhile; try again")

// File is a text file as it was read. A missing one has no text.
type File struct {
	Path, Text string
	info       fs.FileInfo
}

// Read returns the file at path, which need not exist.
func Read(path string) (File, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return File{Path: path}, nil
	case err != nil:
		return File{}, err
	case !info.Mode().IsRegular():
		return File{}, fmt.Errorf("%s is not a regular file", path)
	case info.Size() > maxBytes:
		return File{}, fmt.Errorf("%s is larger than %d MiB; edit it by hand", path, maxBytes>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return File{}, err
	}
	text := string(data)
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return File{}, fmt.Errorf("%s is not UTF-8 text (it may be UTF-16 or a Windows code page); save it as UTF-8", path)
	}
	return File{Path: path, Text: text, info: info}, nil
}

// Exists reports whether there was a file to read.
func (f File) Exists() bool { return f.info != nil }

// Writable says why the file must not be replaced, if so. A rename would ignore its mode.
func (f File) Writable() error {
	if f.Exists() && f.info.Mode().Perm()&0o200 == 0 {
		return fmt.Errorf("%s is read-only; make it writable, or make the change where the file is managed", f.Path)
	}
	return nil
}

// Replace puts text in the file, all or nothing. A new or private file gets mode 0600.
func (f File) Replace(text string, private bool) error {
	if err := f.Writable(); err != nil {
		return err
	}
	target := followLinks(f.Path)
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(target), "."+filepath.Base(target)+".*.tmp")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", f.Path, err)
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	_, err = draft.WriteString(text)
	if f.Exists() {
		keepOwner(draft, f.info)
		if !private {
			err = errors.Join(err, draft.Chmod(f.info.Mode().Perm()))
		}
	}
	if err := errors.Join(err, draft.Sync(), draft.Close(), f.unchanged()); err != nil {
		return fmt.Errorf("cannot write %s: %w", f.Path, err)
	}
	return os.Rename(draft.Name(), target)
}

// Delete removes the file, but not a link to it.
func (f File) Delete() error {
	if err := errors.Join(f.Writable(), f.unchanged()); err != nil {
		return fmt.Errorf("cannot delete %s: %w", f.Path, err)
	}
	return os.Remove(followLinks(f.Path))
}

// Private reports whether only its owner may use the file.
func (f File) Private() bool { return !f.Exists() || f.info.Mode().Perm()&^privateMode == 0 }

func (f File) unchanged() error {
	now, err := Read(f.Path)
	if err == nil && (now.Text != f.Text || now.Exists() != f.Exists()) {
		return ErrChanged
	}
	return err
}

// followLinks is like [filepath.EvalSymlinks], but the last target need not exist.
func followLinks(path string) string {
	for range maxLinks {
		if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
			path = filepath.Join(dir, filepath.Base(path))
		}
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(path), target)
		}
		path = target
	}
	return path
}

// Backups returns the paths of the file's backups, oldest first.
func (f File) Backups() []string {
	var paths []string
	for {
		path := fmt.Sprintf(backupFormat, f.Path, len(paths)+1)
		if _, err := os.Lstat(path); err != nil {
			return paths
		}
		paths = append(paths, path)
	}
}

// BackUp saves the text as read in a new private file beside it, and returns that file's path.
func (f File) BackUp() (string, error) {
	path := fmt.Sprintf(backupFormat, f.Path, len(f.Backups())+1)
	if err := privatefile.Write(path, []byte(f.Text)); err != nil {
		return "", fmt.Errorf("cannot back up %s: %w", f.Path, err)
	}
	return path, nil
}
