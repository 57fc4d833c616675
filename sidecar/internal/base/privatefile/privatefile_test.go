package privatefile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestWriteNarrowsModeAndCreateKeepsWhatExists(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "secret")
	if err := os.WriteFile(path, []byte("old"), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := Write(path, []byte("new")); err != nil {
		t.Fatal(err)
	}
	if err := Create(path, []byte("other")); !errors.Is(err, os.ErrExist) {
		t.Errorf("Create over a file: %v", err)
	}
	data, _ := os.ReadFile(path)
	info, _ := os.Stat(path)
	left, _ := os.ReadDir(dir)
	if string(data) != "new" || info.Mode().Perm() != 0o600 || len(left) != 1 {
		t.Errorf("content %q, mode %v, %d files", data, info.Mode(), len(left))
	}
}
