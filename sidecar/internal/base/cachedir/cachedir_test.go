package cachedir

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestSweepRemovesOnlyUnusedFolders(t *testing.T) {
	parent, outside := filepath.Join(t.TempDir(), "caches"), t.TempDir()
	dayAgo, weekAgo := time.Now().Add(-24*time.Hour), time.Now().Add(-7*24*time.Hour)
	must := func(errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	use := func(owner string) string {
		dir, err := Use(parent, owner, "/project")
		must(err)
		return dir
	}
	must(Sweep(parent, dayAgo))

	stale, used := use("ann"), use("bob")
	module, theirs := filepath.Join(stale, "module"), filepath.Join(outside, "file")
	must(os.MkdirAll(filepath.Join(module, "inner"), 0o700), os.Chmod(module, 0o500),
		os.WriteFile(theirs, nil, 0o600), os.Symlink(outside, filepath.Join(stale, "link")),
		os.Chtimes(stale, weekAgo, weekAgo), os.Chtimes(used, weekAgo, weekAgo))
	use("bob")
	must(Sweep(parent, dayAgo))
	for path, want := range map[string]bool{stale: false, used: true, theirs: true} {
		if _, err := os.Stat(path); (err == nil) != want {
			t.Errorf("%s: %v; should it remain: %t", path, err, want)
		}
	}
}
