package store

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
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
		record.SessionID = fmt.Sprint(n % 2)
		record.Outcome.Output = fmt.Appendf(nil, "%q", strings.Repeat(answer(n), 1+random.IntN([]int{10, 40, 400}[n%3])))
		must(t, s.Write(t.Context(), func(tx *Tx) error { return tx.PutRun(&record) }))
	}

	// leaveCopy deletes a row without overwriting it, as an earlier version did.
	leaveCopy := func() {
		put(9000)
		plain, err := sqlitefile.Open(path)
		must(t, err)
		_, err = plain.ExecContext(t.Context(), `UPDATE runs SET doc = doc || printf('%.9000c', ' ') WHERE id = '9000';
			DELETE FROM runs WHERE id = '9000'; PRAGMA wal_checkpoint(TRUNCATE)`)
		must(t, errors.Join(err, plain.Close()))
		if !onDisk(answer(9000)) {
			t.Fatal("a plain deletion left nothing, so this test shows nothing")
		}
	}
	leaveCopy()
	must(t, s.ErasePruned(t.Context()))
	if onDisk(answer(9000)) {
		t.Error("what an earlier version deleted is still there")
	}

	// Rows that grow and shrink move between pages, which may leave copies in pages that stay.
	const runs, keep = 400, 200
	for i := range 3 * runs {
		put(i / 3)
		put(max(0, i/3-random.IntN(20)))
	}
	must(t, s.Write(t.Context(), func(tx *Tx) error { return tx.Prune(math.MaxInt64, 0, "1") }))
	kept, err := read[string](t.Context(), s, `SELECT json_quote('answer-' || id || ';') FROM runs ORDER BY 1`)
	must(t, err)
	answersOnDisk := func() []string {
		found := regexp.MustCompile(`answer-\d+;`).FindAllString(string(slices.Concat(contentOf(t, path), contentOf(t, path+"-wal"))), -1)
		return slices.Compact(slices.Sorted(slices.Values(found)))
	}
	// That happens to about one row in a thousand, so here is a copy for certain.
	leaveCopy()
	must(t, s.ErasePruned(t.Context()))
	if found := answersOnDisk(); len(kept) != keep || !slices.Equal(found, kept) {
		t.Errorf("%d answers are on disk, want the %d that are kept", len(found), keep)
	}
}
