package search

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"dsh-mcp/sidecar/internal/base/sqlitefile"
)

func execute(t *testing.T, s *Searcher, statement string) {
	t.Helper()
	check(t, s.withIndex(func(x *index) error {
		_, err := x.conn.ExecContext(t.Context(), statement)
		return err
	}))
}

func wantRebuilt(t *testing.T, s *Searcher, l *logs) {
	t.Helper()
	settle()
	l.takeReads()
	same(t, "hits", find(t, s, "needle", "a"), []string{"a:needle"})
	same(t, "reads", l.takeReads(), 0)
	same(t, "state", s.State(), State{Indexed: true, Sessions: 1})
}

func TestAnUnusableFileIsRebuiltAtOpen(t *testing.T) {
	for name, spoil := range map[string]func(*testing.T, string){
		"junk": func(t *testing.T, path string) {
			check(t, os.WriteFile(path, bytes.Repeat([]byte("junk"), 2000), 0o600))
		},
		"cut short": func(t *testing.T, path string) { check(t, os.Truncate(path, 5000)) },
		"another format": func(t *testing.T, path string) {
			db, err := sqlitefile.Open(path)
			check(t, err)
			_, err = db.ExecContext(t.Context(), "UPDATE format SET name = '999'; DELETE FROM messages")
			check(t, err)
			check(t, db.Close())
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, path := newLogs(map[string][]string{"a": {"needle"}}), indexPath(t)
				_, stop := start(t, path, l)
				settle()
				stop()
				spoil(t, path)
				s, _ := start(t, path, l)
				wantRebuilt(t, s, l)
			})
		})
	}
}

func TestDamageInUseCostsNoAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, path := newLogs(map[string][]string{"a": {"needle"}}), indexPath(t)
		s, _ := start(t, path, l)
		settle()
		execute(t, s, "PRAGMA wal_checkpoint(TRUNCATE); PRAGMA shrink_memory")
		check(t, os.WriteFile(path, bytes.Repeat([]byte("junk"), 20000), 0o600))
		same(t, "hits", find(t, s, "needle", "a"), []string{"a:needle"})
		same(t, "state", s.State(), State{})
		wantRebuilt(t, s, l)
	})
}

func TestAnIndexThatCannotBeWrittenGivesWayToScanning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLogs(map[string][]string{"a": {"hay"}})
		blocker := filepath.Join(t.TempDir(), "state")
		check(t, os.WriteFile(blocker, nil, 0o600))
		s, _ := start(t, filepath.Join(blocker, "index.db"), l)
		settle()
		same(t, "state", s.State(), State{})
		same(t, "hits", find(t, s, "hay", "a"), []string{"a:hay"})
		check(t, os.Remove(blocker))
		settle()

		execute(t, s, "PRAGMA max_page_count = 1") // SQLite now reports a full disk
		l.with(func() { l.texts["a"] = append(l.texts["a"], strings.Repeat("hay ", 5000), "needle") })
		s.Reconcile(l.inventory())
		synctest.Wait()
		sleep(t.Context(), 2*touchGather)
		same(t, "state on a full disk", s.State(), State{})
		same(t, "hits on a full disk", find(t, s, "needle", "a"), []string{"a:needle"})
		wantRebuilt(t, s, l)
	})
}

func TestASecondOwnerScansUntilTheFirstLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := indexPath(t)
		first, stop := start(t, path, newLogs(map[string][]string{"a": {"other needle"}}))
		settle()
		l := newLogs(map[string][]string{"a": {"needle"}})
		second, _ := start(t, path, l)
		settle()
		same(t, "the first's hits", find(t, first, "needle", "a"), []string{"a:other needle"})
		same(t, "the second's hits", find(t, second, "needle", "a"), []string{"a:needle"})
		stop()
		wantRebuilt(t, second, l)
	})
}

func TestDeletedTextLeavesTheDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, path := newLogs(map[string][]string{"a": {"needle"}, "b": {"the 秘密词 is here"}}), indexPath(t)
		onDisk := func() (found bool) {
			files, err := filepath.Glob(path + "*")
			check(t, err)
			for _, file := range files {
				content, err := os.ReadFile(file)
				check(t, err)
				found = found || bytes.Contains(content, []byte("密词"))
			}
			return found
		}
		s, stop := start(t, path, l)
		settle()
		same(t, "on disk at first", onDisk(), true)
		l.with(func() { delete(l.texts, "b") })
		s.Reconcile(l.inventory())
		wantRebuilt(t, s, l)
		same(t, "on disk after deletion", onDisk(), false)

		stop()
		New(Options{Path: path, Source: l.source})
		left, err := os.ReadDir(filepath.Dir(path))
		check(t, err)
		same(t, "files left with the index off", len(left), 0)
	})
}
