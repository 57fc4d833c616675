package store

import (
	"context"

	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// PutDecider records who decides a request of a session or its subagents. The Harness's log has
// only the outcome.
func (t *Tx) PutDecider(sessionID, request string, decider fold.Decider, replace bool) error {
	return t.put(decider, `INSERT INTO deciders (session_id, request, written_at, doc) VALUES (?1, ?2, ?3, ?5)
		ON CONFLICT DO UPDATE SET doc = excluded.doc WHERE ?4`, sessionID, request, clock.NowMs(), replace)
}

// Decider returns what [Tx.PutDecider] recorded, or the zero value.
func (s *Store) Decider(ctx context.Context, sessionID, request string) (fold.Decider, error) {
	decider, _, err := first(read[fold.Decider](ctx, s, `SELECT doc FROM deciders WHERE session_id = ? AND request = ?`, sessionID, request))
	return decider, err
}

// MarkAnswerable records, for a request that has a decider, the first time at which callers could
// answer it. If they cannot, it forgets that.
func (t *Tx) MarkAnswerable(sessionID, request string, answerable bool, at int64) error {
	return t.exec(`UPDATE deciders SET doc = iif(?3, json_insert(doc, '$.answerableAt', ?4), json_remove(doc, '$.answerableAt'))
		WHERE session_id = ?1 AND request = ?2`, sessionID, request, answerable, at)
}

// AnswerableSince returns what [Tx.MarkAnswerable] recorded, or 0.
func (s *Store) AnswerableSince(ctx context.Context, sessionID, request string) (int64, error) {
	mark, _, err := first(read[struct{ AnswerableAt int64 }](ctx, s, `SELECT doc FROM deciders WHERE session_id = ? AND request = ?`, sessionID, request))
	return mark.AnswerableAt, err
}
