package sqlitefile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOpenKeepsPrivateFilesAtAnyPath(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a b?c#d%20 中", "x.db")
	db, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := db.ExecContext(t.Context(), "CREATE TABLE t(x)"); err != nil {
		t.Fatal(err)
	}
	var flushesDrive bool
	if err := db.QueryRowContext(t.Context(), "PRAGMA fullfsync").Scan(&flushesDrive); err != nil || !flushesDrive {
		t.Errorf("fullfsync = %v, %v", flushesDrive, err)
	}
	for _, suffix := range []string{"", "-wal", "-shm"} {
		if info, err := os.Stat(path + suffix); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("x.db%s: %v, %v; want mode 0600", suffix, info, err)
		}
	}
	if err := db.Close(); err != nil {
		t.Fatal(err)
	}
	if err := Remove(path); err != nil {
		t.Fatal(err)
	}
	if left, _ := os.ReadDir(filepath.Dir(path)); len(left) > 0 {
		t.Errorf("Remove left %v", left)
	}
}

func TestDamagedFilesAreSetAsideWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "x.db")
	kept := map[string]string{}
	for _, junk := range []string{strings.Repeat("first", 100), strings.Repeat("second", 100)} {
		if err := os.WriteFile(path, []byte(junk), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(path); !IsCorrupt(err) {
			t.Fatalf("Open: %v, want a corruption error", err)
		}
		aside, err := SetAside(path)
		if err != nil {
			t.Fatal(err)
		}
		kept[junk] = aside
	}
	for junk, aside := range kept {
		if got, err := os.ReadFile(aside); string(got) != junk {
			t.Errorf("%s holds %.10q (%v), want %.10q", aside, got, err, junk)
		}
	}
}
