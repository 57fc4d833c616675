package store

import (
	"context"
	"time"
)

// OperationKind is what an operation asks for.
type OperationKind string

// A reply is a start that follows another run in its session.
const (
	Start  OperationKind = "start"
	Reply  OperationKind = "reply"
	Steer  OperationKind = "steer"
	Cancel OperationKind = "cancel"
)

// OperationState is how far an operation has come.
type OperationState string

// An operation is Submitted from just before the Harness is told. One whose fate was in doubt
// and that the log then showed is Reconciled.
const (
	Prepared     OperationState = "prepared"
	Submitted    OperationState = "submitted"
	Acknowledged OperationState = "acknowledged"
	InDoubt      OperationState = "unknown"
	Refused      OperationState = "failed"
	Reconciled   OperationState = "reconciled"
)

// Operation is one request to change a run. Its JSON form is a stored format.
type Operation struct {
	ID    string        `json:"id"`
	Kind  OperationKind `json:"kind"`
	RunID string        `json:"runId"`
	// Scope and Key make it unique; Hash tells a repeat from another request under the same key.
	Scope string `json:"scope"`
	Key   string `json:"key,omitempty"`
	Hash  string `json:"hash,omitempty"`
	// Void means that the Harness never got it, so that its key is free for a retry.
	Void      bool           `json:"void,omitempty"`
	Holder    string         `json:"holder,omitempty"`
	RequestID string         `json:"requestId,omitempty"`
	MessageID string         `json:"messageId,omitempty"`
	State     OperationState `json:"state"`
	Error     string         `json:"error,omitempty"`
	CreatedAt int64          `json:"createdAt"`
	UpdatedAt int64          `json:"updatedAt"`
}

// Settled reports whether the operation's fate is known.
func (o *Operation) Settled() bool {
	return o.State == Acknowledged || o.State == Reconciled || o.State == Refused
}

const (
	operationByID  = `SELECT doc FROM operations WHERE id = ?`
	operationByKey = `SELECT doc FROM operations WHERE scope = ? AND key = ?`
)

// Operation returns the operation with that id.
func (s *Store) Operation(ctx context.Context, id string) (Operation, bool, error) {
	return first(read[Operation](ctx, s, operationByID, id))
}

// OperationByKey returns the operation that holds an idempotency key.
func (s *Store) OperationByKey(ctx context.Context, scope, key string) (Operation, bool, error) {
	return first(read[Operation](ctx, s, operationByKey, scope, key))
}

// OperationByKey is [Store.OperationByKey] inside a write.
func (t *Tx) OperationByKey(scope, key string) (Operation, bool, error) {
	return first(records[Operation](t.ctx, t.tx, operationByKey, scope, key))
}

// PutOperation adds or replaces an operation.
func (t *Tx) PutOperation(operation *Operation) error {
	var key *string
	if operation.Key != "" && !operation.Void {
		key = &operation.Key
	}
	return t.put(operation, `INSERT INTO operations (id, run_id, scope, key, written_at, doc) VALUES (?, ?, ?, ?, ?, ?)
		ON CONFLICT (id) DO UPDATE SET key = excluded.key, written_at = excluded.written_at, doc = excluded.doc`,
		operation.ID, operation.RunID, operation.Scope, key, time.Now().UnixMilli())
}

// EditOperation changes an operation, if there is one with that id.
func (t *Tx) EditOperation(id string, edit func(*Operation)) error {
	operation, found, err := first(records[Operation](t.ctx, t.tx, operationByID, id))
	if !found {
		return err
	}
	edit(&operation)
	operation.UpdatedAt = time.Now().UnixMilli()
	return t.PutOperation(&operation)
}
