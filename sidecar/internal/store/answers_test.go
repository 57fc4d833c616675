package store

import (
	"slices"
	"strings"
	"testing"

	"dsh-mcp/sidecar/internal/run"
)

func TestLongAnswersAreStoredInPiecesAndReadWhole(t *testing.T) {
	s, record := open(t, newPath(t)), ended("long")
	answers := []string{"first", strings.Repeat("鲸\x00\"", pieceBytes/2), "", strings.Repeat("x", pieceBytes)}
	record.SessionID, record.Outcome.Answers = "session", slices.Clone(answers)
	pieces := func() int {
		count, _, err := first(read[int](t.Context(), s, `SELECT count(*) FROM answer_pieces`))
		must(t, err)
		return count
	}
	must(t, s.Write(t.Context(), func(tx *Tx) error { return tx.PutRun(&record) }))
	must(t, s.Write(t.Context(), func(tx *Tx) error { return tx.SetLease(record.ID, &run.Lease{Released: true}) }))

	byID, err := s.Run(t.Context(), record.ID)
	must(t, err)
	inSession, err := s.RunsIn(t.Context(), record.SessionID, -1)
	must(t, err)
	listed, err := s.RunsAfter(t.Context(), 0, "", 1)
	must(t, err)
	for i, got := range []*run.Record{&record, &byID, &inSession[0], &listed[0].Record} {
		if !slices.Equal(got.Outcome.Answers, answers) {
			t.Errorf("reading %d has other answers", i)
		}
	}
	if got := pieces(); got != 5 {
		t.Errorf("there are %d pieces, want 5", got)
	}
	must(t, s.Write(t.Context(), func(tx *Tx) error { return tx.DeleteRun(record.ID) }))
	if got := pieces(); got != 0 {
		t.Errorf("%d pieces outlast their run", got)
	}
}
