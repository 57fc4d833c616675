// Package file writes files all or nothing, and follows links to them, alike on every system.
package file

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/rogpeppe/go-internal/robustio"
)

// Write replaces path with a file of mode 0600, making missing directories with mode 0700.
// A reader sees the old content or the new, never a part.
func Write(path string, data []byte) error {
	return place(path, bytes.NewReader(data), nil, Rename)
}

// Create is like [Write], but fails with [os.ErrExist] rather than replace a file.
func Create(path string, data []byte) error {
	return place(path, bytes.NewReader(data), nil, os.Link)
}

// WriteJSON is like [Write] for an indented JSON value.
func WriteJSON(path string, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return Write(path, append(data, '\n'))
}

// WriteProgram is like [Write] for an executable, which may be running.
func WriteProgram(path string, content io.Reader) error {
	return place(path, content, func(draft *os.File) error { return draft.Chmod(0o700) }, replaceProgram)
}

// Rename is [os.Rename], tried again for a moment where the system refuses it while another
// program has the file open, as Windows does.
func Rename(from, to string) error {
	// robustio would also wait for a missing file to appear.
	if _, err := os.Lstat(from); err != nil {
		return err
	}
	return robustio.Rename(from, to)
}

// ReadText returns a small file's content without a byte order mark or the space around it. Like
// [Rename], it outlasts another program's use of the file.
func ReadText(path string) ([]byte, error) {
	data, err := robustio.ReadFile(path)
	return bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff"))), err
}

// place writes a draft beside path, lets adjust (if any) change it, and has publish give it its name.
func place(path string, content io.Reader, adjust func(*os.File) error, publish func(from, to string) error) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*.tmp")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	if _, err = io.Copy(draft, content); err == nil && adjust != nil {
		err = adjust(draft)
	}
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return publish(draft.Name(), path)
}
