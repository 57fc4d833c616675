package launcher

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

func install(program, path string) error {
	if _, err := exec.LookPath(path); err == nil && bytes.Equal(digest(program), digest(path)) {
		return nil
	}
	source, err := os.Open(program)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".dsh-mcp.*.tmp")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	_, err = io.Copy(draft, source)
	if err := errors.Join(err, draft.Chmod(0o700), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if runtime.GOOS == "windows" {
		moveAside(path, draft.Name()+".old")
	}
	return os.Rename(draft.Name(), path)
}

// moveAside makes room on Windows, where a running program can be renamed but not replaced or
// deleted. Copies that have ended since go too.
func moveAside(path, aside string) {
	_ = os.Rename(path, aside)
	entries, _ := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".old" {
			_ = os.Remove(filepath.Join(filepath.Dir(path), entry.Name()))
		}
	}
}

// digest returns nil for a file that cannot be read.
func digest(path string) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return nil
	}
	return hash.Sum(nil)
}
