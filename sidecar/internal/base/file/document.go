package file

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"
)

const (
	// maxBytes leaves room for Claude Code's file, which also holds its history.
	maxBytes     = 64 << 20
	privateMode  = 0o600
	backupFormat = "%s.dsh-mcp-%d.bak"
)

// ErrChanged means that another program wrote the file after it was read.
var ErrChanged = errors.New("another program changed it meanwhile; try again")

// Document is a text file of the user's, as it was read. A missing one has no text. Replacing it
// keeps its symbolic links, owner and mode.
type Document struct {
	Path, Text string
	info       fs.FileInfo
}

// ReadDocument returns the file at path, which need not exist.
func ReadDocument(path string) (Document, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Document{Path: path}, nil
	case err != nil:
		return Document{}, err
	case !info.Mode().IsRegular():
		return Document{}, fmt.Errorf("%s is not a regular file", path)
	case info.Size() > maxBytes:
		return Document{}, fmt.Errorf("%s is larger than %d MiB; edit it by hand", path, maxBytes>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return Document{}, err
	}
	text := string(data)
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return Document{}, fmt.Errorf("%s is not UTF-8 text (it may be UTF-16 or a Windows code page); save it as UTF-8", path)
	}
	return Document{Path: path, Text: text, info: info}, nil
}

// Exists reports whether there was a file to read.
func (d Document) Exists() bool { return d.info != nil }

// Writable says why the file must not be replaced, if so. A rename would ignore its mode.
func (d Document) Writable() error {
	if d.Exists() && d.info.Mode().Perm()&0o200 == 0 {
		return fmt.Errorf("%s is read-only; make it writable, or make the change where the file is managed", d.Path)
	}
	return nil
}

// Replace puts text in the file, all or nothing. A new or private file gets mode 0600.
func (d Document) Replace(text string, private bool) error {
	if err := d.Writable(); err != nil {
		return err
	}
	keep := func(draft *os.File) error {
		if !d.Exists() {
			return nil
		}
		if keepOwner(draft, d.info); private {
			return nil
		}
		return draft.Chmod(d.info.Mode().Perm())
	}
	publish := func(draft, target string) error {
		if err := d.unchanged(); err != nil {
			return err
		}
		return Rename(draft, target)
	}
	if err := place(followLinks(d.Path), strings.NewReader(text), keep, publish); err != nil {
		return fmt.Errorf("cannot write %s: %w", d.Path, err)
	}
	return nil
}

// Delete removes the file, but not a link to it.
func (d Document) Delete() error {
	if err := errors.Join(d.Writable(), d.unchanged()); err != nil {
		return fmt.Errorf("cannot delete %s: %w", d.Path, err)
	}
	return os.Remove(followLinks(d.Path))
}

// Private reports whether only its owner may use the file.
func (d Document) Private() bool { return !d.Exists() || d.info.Mode().Perm()&^privateMode == 0 }

func (d Document) unchanged() error {
	now, err := ReadDocument(d.Path)
	if err == nil && (now.Text != d.Text || now.Exists() != d.Exists()) {
		return ErrChanged
	}
	return err
}

// Backups returns the paths of the file's backups, oldest first.
func (d Document) Backups() []string {
	var paths []string
	for {
		path := fmt.Sprintf(backupFormat, d.Path, len(paths)+1)
		if _, err := os.Lstat(path); err != nil {
			return paths
		}
		paths = append(paths, path)
	}
}

// BackUp saves the text as read in a new private file beside it, and returns that file's path.
func (d Document) BackUp() (string, error) {
	path := fmt.Sprintf(backupFormat, d.Path, len(d.Backups())+1)
	if err := Write(path, []byte(d.Text)); err != nil {
		return "", fmt.Errorf("cannot back up %s: %w", d.Path, err)
	}
	return path, nil
}
