package file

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

func TestReplaceKeepsAnotherProgramsWrite(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "settings")
	document, err := ReadDocument(path)
	if err := errors.Join(err, Write(path, []byte("theirs"))); err != nil {
		t.Fatal(err)
	}
	err = document.Replace("ours", false)
	data, _ := ReadText(path)
	if left, _ := os.ReadDir(dir); !errors.Is(err, ErrChanged) || string(data) != "theirs" || len(left) != 1 {
		t.Errorf("%v; content %q, files %v", err, data, left)
	}
}

func TestInsideComparesDirectories(t *testing.T) {
	top, err := Resolve(t.TempDir())
	at := func(name string) string { return filepath.Join(top, name) }
	if err := errors.Join(err, os.MkdirAll(at("app/src"), 0o700), os.Mkdir(at("apps"), 0o700), os.Symlink(at("app"), at("link"))); err != nil {
		t.Fatal(err)
	}
	// This makes a second directory only where letter case counts.
	ignoresCase := errors.Is(os.Mkdir(at("APP"), 0o700), os.ErrExist)
	for _, c := range []struct {
		path, root string
		want       bool
	}{
		{at("app"), "app", true}, {at("app/src"), "app", true}, {at("app/deleted/since"), "app", true}, {at("app/src"), "link", true},
		{at("apps"), "app", false}, {top, "app", false}, {at("app") + "/../apps", "app", false}, {at("gone/x"), "gone", false}, {"", "app", false},
		{at("APP/src"), "app", ignoresCase}, {at("app/src"), "APP", ignoresCase},
	} {
		t.Chdir(at("app"))
		if got := Inside(c.path, at(c.root)); got != c.want {
			t.Errorf("Inside(%q, %q) = %v", c.path, c.root, got)
		}
	}
}
