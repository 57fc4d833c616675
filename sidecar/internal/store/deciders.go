package store

import (
	"context"
	"time"

	"dsh-mcp/sidecar/internal/harness/fold"
)

// PutDecider records who decides a request of a session or its subagents. The Harness's log has
// only the outcome.
func (t *Tx) PutDecider(sessionID, request string, decider fold.Decider, replace bool) error {
	return t.put(decider, `INSERT INTO deciders (session_id, request, written_at, doc) VALUES (?1, ?2, ?3, ?5)
		ON CONFLICT DO UPDATE SET doc = excluded.doc WHERE ?4`, sessionID, request, time.Now().UnixMilli(), replace)
}

// Decider returns what [Tx.PutDecider] recorded, or the zero value.
func (s *Store) Decider(ctx context.Context, sessionID, request string) (fold.Decider, error) {
	decider, _, err := first(read[fold.Decider](ctx, s, `SELECT doc FROM deciders WHERE session_id = ? AND request = ?`, sessionID, request))
	return decider, err
}
