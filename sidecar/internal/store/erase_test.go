package store

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"dsh-mcp/sidecar/internal/base/sqlitefile"
)

func TestPrunedAnswersLeaveTheFiles(t *testing.T) {
	path := newPath(t)
	s := open(t, path)
	onDisk := func(text string) bool {
		return bytes.Contains(slices.Concat(contentOf(t, path), contentOf(t, path+"-wal")), []byte(text))
	}
	random := rand.New(rand.NewPCG(1, 2))
	answer := func(n int) string { return fmt.Sprintf("answer-%d;", n) }
	put := func(n int) {
		record := ended(fmt.Sprint(n))
		record.Outcome.Output = fmt.Appendf(nil, "%q", strings.Repeat(answer(n), 1+random.IntN([]int{10, 40, 400}[n%3])))
		must(t, s.Write(t.Context(), func(tx *Tx) error { return tx.PutRun(&record) }))
	}

	put(9000)
	earlierVersion, err := sqlitefile.Open(path)
	must(t, err)
	_, err = earlierVersion.ExecContext(t.Context(), `UPDATE runs SET doc = doc || printf('%.9000c', ' '); DELETE FROM runs; PRAGMA wal_checkpoint(TRUNCATE)`)
	must(t, err)
	must(t, earlierVersion.Close())
	if !onDisk(answer(9000)) {
		t.Fatal("a plain deletion left nothing, so this test shows nothing")
	}
	must(t, s.ErasePruned(t.Context()))
	if onDisk(answer(9000)) {
		t.Error("what an earlier version deleted is still there")
	}

	// Rows that grow and shrink move between pages, which may leave copies.
	const runs, keep = 200, 50
	for i := range 3 * runs {
		put(min(i/3+random.IntN(5), runs-1))
	}
	must(t, s.Write(t.Context(), func(tx *Tx) error { return tx.Prune(0, keep) }))
	must(t, s.ErasePruned(t.Context()))
	kept, err := read[string](t.Context(), s, `SELECT json_quote(id) FROM runs`)
	must(t, err)
	for n := range runs {
		if want := slices.Contains(kept, fmt.Sprint(n)); onDisk(answer(n)) != want || len(kept) != keep {
			t.Errorf("run %d, of %d kept: on disk is not %v", n, len(kept), want)
		}
	}
}
