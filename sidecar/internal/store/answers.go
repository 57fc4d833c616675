package store

import (
	"cmp"
	"context"
	"database/sql"
	"strings"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
)

// pieceBytes is the most of a run's answers that one row holds. Writing a row copies it five times.
const pieceBytes = 256 << 10

// runDoc is a run as its row has it.
type runDoc struct {
	ListedRun
	// AnswerBytes has the length of each answer, if they are in answer_pieces instead.
	AnswerBytes []int `json:"answerBytes,omitempty"`
}

// docOf returns what a run's row is to hold, and stores long answers apart.
func (t *Tx) docOf(record *run.Record) (*runDoc, error) {
	doc := &runDoc{ListedRun: ListedRun{Record: *record}}
	if record.Outcome == nil {
		return doc, nil
	}
	lengths, total := make([]int, len(record.Outcome.Answers)), 0
	for i, answer := range record.Outcome.Answers {
		lengths[i], total = len(answer), total+len(answer)
	}
	if total <= pieceBytes {
		return doc, nil
	}
	doc.Outcome = new(*record.Outcome)
	doc.Outcome.Answers, doc.AnswerBytes = nil, lengths
	number := 0
	for _, rest := range record.Outcome.Answers {
		for ; rest != ""; number++ {
			piece := rest[:min(len(rest), pieceBytes)]
			if err := t.exec(`INSERT OR REPLACE INTO answer_pieces VALUES (?, ?, CAST(? AS BLOB))`, record.ID, number, piece); err != nil {
				return nil, err
			}
			rest = rest[len(piece):]
		}
	}
	return doc, nil
}

// joinAnswers gives a run the answers that were stored apart.
func (doc *runDoc) joinAnswers(ctx context.Context, db querier) error {
	if doc.AnswerBytes == nil {
		return nil
	}
	rows, err := db.QueryContext(ctx, `SELECT text FROM answer_pieces WHERE run_id = ? ORDER BY number`, doc.ID)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for _, length := range doc.AnswerBytes {
		var answer strings.Builder
		for answer.Grow(length); answer.Len() < length; {
			if !rows.Next() {
				return cmp.Or[error](rows.Err(), fault.New(fault.NotFound, "run %q has just been pruned", doc.ID))
			}
			var piece sql.RawBytes
			if err := rows.Scan(&piece); err != nil {
				return err
			}
			answer.Write(piece)
		}
		doc.Outcome.Answers = append(doc.Outcome.Answers, answer.String())
	}
	return nil
}

// wholeRuns is [records] for runs with their answers.
func wholeRuns(ctx context.Context, db querier, query string, args ...any) ([]ListedRun, error) {
	docs, err := records[runDoc](ctx, db, query, args...)
	var runs []ListedRun
	for i := range docs {
		if err := docs[i].joinAnswers(ctx, db); err != nil {
			return nil, err
		}
		runs = append(runs, docs[i].ListedRun)
	}
	return runs, err
}

// readRuns is [wholeRuns] outside a write.
func (s *Store) readRuns(ctx context.Context, query string, args ...any) ([]ListedRun, error) {
	s.replacing.RLock()
	defer s.replacing.RUnlock()
	runs, err := wholeRuns(context.WithoutCancel(ctx), s.db, query, args...)
	return runs, s.explain(err)
}

func recordsOf(runs []ListedRun, err error) ([]run.Record, error) {
	var all []run.Record
	for i := range runs {
		all = append(all, runs[i].Record)
	}
	return all, err
}
