// Package privatefile writes files that only their user can read, all or nothing.
package privatefile

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
)

// Write replaces path with a file of mode 0600, making missing directories with mode 0700.
// A reader sees the old content or the new, never a part.
func Write(path string, data []byte) error {
	return place(path, data, os.Rename)
}

// Create is like [Write], but fails with [os.ErrExist] rather than replace a file.
func Create(path string, data []byte) error {
	return place(path, data, os.Link)
}

// WriteJSON is like [Write] for an indented JSON value.
func WriteJSON(path string, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return Write(path, append(data, '\n'))
}

func place(path string, data []byte, publish func(from, to string) error) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*.tmp")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	_, err = draft.Write(data)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return publish(draft.Name(), path)
}
