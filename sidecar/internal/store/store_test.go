package store

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string) *Store {
	t.Helper()
	s, err := Open(t.Context(), path)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "runs.db") }

func contentOf(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

func execute(t *testing.T, s *Store, query string, args ...any) {
	t.Helper()
	must(t, s.Write(t.Context(), func(tx *Tx) error { return tx.exec(query, args...) }))
}

// add stores runs, each with an operation whose key is the run's id.
func add(t *testing.T, s *Store, runs ...run.Record) error {
	return s.Write(t.Context(), func(tx *Tx) (err error) {
		for _, record := range runs {
			err = errors.Join(err, tx.PutRun(&record), tx.PutOperation(&Operation{ID: record.ID, RunID: record.ID, Key: record.ID}))
		}
		return err
	})
}

func ended(id string) run.Record {
	return run.Record{ID: id, SessionID: "s", Outcome: &run.Outcome{Verdict: run.Completed}}
}

// wantRuns compares the stored runs, and the keys that are taken, with ids.
func wantRuns(t *testing.T, s *Store, ids ...string) {
	t.Helper()
	for _, query := range []string{`SELECT json_quote(id) FROM runs ORDER BY serial`, `SELECT json_quote(key) FROM operations ORDER BY rowid`} {
		got, err := read[string](t.Context(), s, query)
		must(t, err)
		if !slices.Equal(got, ids) {
			t.Errorf("%s gave %q, want %q", query, got, ids)
		}
	}
}

func wantRefusal(t *testing.T, err error, remedy string) {
	t.Helper()
	if !fault.Is(err, fault.StoreFailed) || !strings.Contains(err.Error(), remedy) {
		t.Errorf("got %v, want a store failure that says %q", err, remedy)
	}
}

// crashed returns a copy of an open store, as the death of its process would leave it.
func crashed(t *testing.T, s *Store) string {
	t.Helper()
	path := newPath(t)
	for _, suffix := range []string{"", "-wal"} {
		must(t, os.WriteFile(path+suffix, contentOf(t, s.Path+suffix), 0o600))
	}
	return path
}

func TestACrashKeepsCommitsAndAFailedWriteNothing(t *testing.T) {
	s := open(t, newPath(t))
	must(t, add(t, s, ended("kept")))
	refusal := fault.New(fault.WrongState, "no")
	if err := s.Write(t.Context(), func(tx *Tx) error { return errors.Join(tx.PutRun(&run.Record{ID: "undone"}), refusal) }); !errors.Is(err, refusal) {
		t.Errorf("got %v, want the change's own error", err)
	}
	after := open(t, crashed(t, s))
	wantRuns(t, after, "kept")
	if after.Warning != "" || after.Refusal != nil {
		t.Errorf("a crash was taken for damage: %q, %v", after.Warning, after.Refusal)
	}
}

func TestAKeyIsTakenOnceUntilItIsVoid(t *testing.T) {
	s := open(t, newPath(t))
	put := func(id, scope string) error {
		return s.Write(t.Context(), func(tx *Tx) error { return tx.PutOperation(&Operation{ID: id, Scope: scope, Key: "k"}) })
	}
	must(t, put("first", "a"))
	must(t, put("another caller's", "b"))
	if put("second", "a") == nil {
		t.Error("a key was taken twice")
	}
	must(t, s.Write(t.Context(), func(tx *Tx) error { return tx.EditOperation("first", func(o *Operation) { o.Void = true }) }))
	must(t, put("second", "a"))
	if holder, _, err := s.OperationByKey(t.Context(), "a", "k"); holder.ID != "second" {
		t.Errorf("the key is held by %q (%v)", holder.ID, err)
	}
}

func TestAHolderLastsAsLongAsItsStore(t *testing.T) {
	path := newPath(t)
	one, other := open(t, path), open(t, path)
	var name string
	must(t, one.Write(t.Context(), func(tx *Tx) (err error) { name, err = tx.Hold(); return err }))
	if one.HeldElsewhere(name) || !other.HeldElsewhere(name) {
		t.Error("the holder is not told from the other process")
	}
	must(t, one.Close())
	if other.HeldElsewhere(name) {
		t.Error("a closed store still holds its runs")
	}
	wantRefusal(t, add(t, one, ended("late")), "reloading or stopping")
}

func TestADamagedStoreIsSetAsideAsItWas(t *testing.T) {
	const page = 4096
	s := open(t, newPath(t))
	for i := range 200 {
		must(t, add(t, s, ended(fmt.Sprint("run-", i))))
	}
	must(t, add(t, s, run.Record{ID: "active", Cwd: "marker"}))
	must(t, s.Close())
	sound := contentOf(t, s.Path)

	for name, damaged := range map[string][]byte{
		"text":             []byte("this was never a database, though it is long enough to be taken for one\n"),
		"no header":        slices.Concat(make([]byte, 100), sound[100:]),
		"cut in half":      sound[:len(sound)/2],
		"a page of junk":   slices.Concat(sound[:page], bytes.Repeat([]byte{0xa5}, page), sound[2*page:]),
		"a garbled schema": bytes.Replace(sound, []byte("CREATE TABLE runs"), []byte("CRE#TE TABLE runs"), 1),
		"a garbled record": bytes.ReplaceAll(sound, []byte(`"marker"`), []byte(`"marker\`)),
	} {
		t.Run(name, func(t *testing.T) {
			path := newPath(t)
			// The second time shows that the first copy is not overwritten.
			for round := 1; round <= 2; round++ {
				must(t, os.WriteFile(path, damaged, 0o600))
				s := open(t, path)
				wantRuns(t, s)
				must(t, errors.Join(add(t, s, ended("new")), s.Close()))
				aside, err := filepath.Glob(path + ".damaged-*[0-9]")
				must(t, err)
				if len(aside) != round || !slices.ContainsFunc(aside, func(name string) bool { return strings.Contains(s.Warning, name) }) {
					t.Fatalf("set aside: %q; warning: %q", aside, s.Warning)
				}
				for _, name := range aside {
					if !bytes.Equal(contentOf(t, name), damaged) {
						t.Errorf("%s is not what was found", name)
					}
				}
			}
		})
	}
}

func TestANewerStoreIsRefusedUntouched(t *testing.T) {
	for name, change := range map[string]string{
		"plain": "",
		"with a schema that this SQLite cannot read": "PRAGMA writable_schema = ON; " +
			"UPDATE sqlite_schema SET sql = sql || ' WITH FUTURE' WHERE name = 'marks';",
	} {
		t.Run(name, func(t *testing.T) {
			newer := open(t, newPath(t))
			must(t, add(t, newer, ended("theirs")))
			execute(t, newer, change+fmt.Sprintf("PRAGMA user_version = %d", len(migrations)+1))
			killed := crashed(t, newer)
			must(t, newer.Close())

			for _, files := range [][]string{{newer.Path}, {killed, killed + "-wal"}} {
				var before [][]byte
				for _, file := range files {
					before = append(before, contentOf(t, file))
				}
				s := open(t, files[0])
				wantRefusal(t, s.Refusal, "upgrade the bundle")
				s.triedAt = time.Time{}
				wantRefusal(t, add(t, s, ended("ours")), "upgrade the bundle")
				wantRuns(t, s)
				must(t, s.Close())
				for i, file := range files {
					if !bytes.Equal(contentOf(t, file), before[i]) {
						t.Errorf("%s was changed", file)
					}
				}
			}
		})
	}
}

func TestAStoreThatWouldNotOpenIsTriedAgain(t *testing.T) {
	obstacle := filepath.Join(t.TempDir(), "state")
	must(t, os.WriteFile(obstacle, nil, 0o600))
	s := open(t, filepath.Join(obstacle, "runs.db"))
	wantRefusal(t, add(t, s, ended("early")), "make the file writable")
	must(t, os.Remove(obstacle))
	s.triedAt = time.Time{}
	must(t, add(t, s, ended("late")))
	wantRuns(t, open(t, s.Path), "late")
}

func TestPruning(t *testing.T) {
	leased := ended("leased")
	leased.Lease = &run.Lease{Previous: "read-only", Granted: "workspace-write"}
	for name, test := range map[string]struct {
		before int64
		keep   int
		left   []string
	}{
		"no bound":  {0, 0, []string{"active", "leased", "old", "recent", "newest"}},
		"by age":    {1000, 0, []string{"active", "leased", "recent", "newest"}},
		"by number": {0, 1, []string{"active", "leased", "newest"}},
		"with room": {0, 3, []string{"active", "leased", "old", "recent", "newest"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := open(t, newPath(t))
			must(t, add(t, s, run.Record{ID: "active"}, leased, ended("old")))
			execute(t, s, `UPDATE runs SET written_at = 1; UPDATE operations SET written_at = 1`)
			must(t, add(t, s, ended("recent"), ended("newest")))
			must(t, s.Write(t.Context(), func(tx *Tx) error { return tx.Prune(test.before, test.keep) }))
			wantRuns(t, s, test.left...)
		})
	}
}

// A long run may be the oldest by its start and the newest by its end, and its caller has yet to read it.
func TestPruningCountsEndedRunsByTheirEnd(t *testing.T) {
	s := open(t, newPath(t))
	must(t, add(t, s, run.Record{ID: "long"}, ended("short"), ended("shorter"), run.Record{ID: "active"}))
	execute(t, s, `UPDATE runs SET written_at = serial`)
	must(t, add(t, s, ended("long")))
	must(t, s.Write(t.Context(), func(tx *Tx) error { return tx.Prune(0, 2) }))
	wantRuns(t, s, "long", "shorter", "active")
}

func TestANewStoreOpensForSeveralAtOnce(t *testing.T) {
	for range 30 {
		path := newPath(t)
		var opening sync.WaitGroup
		for range 3 {
			opening.Go(func() {
				if s, err := Open(t.Context(), path); err != nil || s.Close() != nil || s.Refusal != nil || s.Warning != "" {
					t.Errorf("got %+v, %v", s, err)
				}
			})
		}
		opening.Wait()
	}
}
