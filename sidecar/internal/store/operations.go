package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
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

// An operation is Prepared until its runner takes it up, and Submitted from just before the Harness is told. One whose fate was in doubt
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
	// Steer is a steer as the runner is to get it, should that be another process's.
	Steer *run.Steer `json:"steer,omitempty"`
}

// Settled reports whether the operation's fate is known.
func (o *Operation) Settled() bool {
	return o.State == Acknowledged || o.State == Reconciled || o.State == Refused
}

const (
	operationByID   = `SELECT doc FROM operations WHERE id = ?`
	operationsOfRun = `SELECT doc FROM operations WHERE run_id = ? ORDER BY rowid`
	operationByKey  = `SELECT doc FROM operations WHERE scope = ? AND key = ?`
)

// Operation returns the operation with that id.
func (s *Store) Operation(ctx context.Context, id string) (Operation, bool, error) {
	return first(read[Operation](ctx, s, operationByID, id))
}

// Operation is [Store.Operation] inside a write.
func (t *Tx) Operation(id string) (Operation, bool, error) {
	return first(records[Operation](t.ctx, t.tx, operationByID, id))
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
		operation.ID, operation.RunID, operation.Scope, key, clock.NowMs())
}

// EditOperation changes an operation, if there is one with that id.
func (t *Tx) EditOperation(id string, edit func(*Operation)) error {
	operation, found, err := first(records[Operation](t.ctx, t.tx, operationByID, id))
	if !found {
		return err
	}
	edit(&operation)
	operation.UpdatedAt = clock.NowMs()
	return t.PutOperation(&operation)
}

// ErrKeyTaken is the refusal of an operation whose key is not free.
var ErrKeyTaken = fault.New(fault.InProgress, "another process has just taken this idempotency key; repeat the call")

// AddOperation records a new operation under its key, which must be free.
func (t *Tx) AddOperation(operation *Operation) (err error) {
	if operation.Key != "" {
		if _, taken, err := t.OperationByKey(operation.Scope, operation.Key); err != nil {
			return err
		} else if taken {
			return ErrKeyTaken
		}
	}
	operation.CreatedAt = clock.NowMs()
	operation.UpdatedAt = operation.CreatedAt
	if operation.Holder, err = t.Hold(); err != nil {
		return err
	}
	return t.PutOperation(operation)
}

// OperationsOf returns a run's operations, oldest first.
func (s *Store) OperationsOf(ctx context.Context, runID string) ([]Operation, error) {
	return read[Operation](ctx, s, operationsOfRun, runID)
}

// MakeVoid marks an operation that the Harness never got.
func (o *Operation) MakeVoid() {
	o.State, o.Void, o.Error = Refused, true, "the Harness never got this request"
}

// Track brings an operation up to date with its step of the run.
func (o *Operation) Track(record *run.Record) {
	step := record.Step(o.RequestID)
	if step != nil && step.MessageID != "" {
		o.MessageID = step.MessageID
	}
	switch {
	case o.State == Refused || o.Kind == Cancel:
	case step == nil && !o.Settled() && record.Outcome != nil, step != nil && step.NeverDelivered:
		o.MakeVoid()
	case step == nil || o.Settled():
	case step.Reconciled:
		o.State, o.Error = Reconciled, ""
	case step.Delivery == run.Accepted || step.Stored && record.SessionID != "":
		o.State = Acknowledged
	case step.Delivery == run.Rejected:
		o.State, o.Error = Refused, cmp.Or(step.Error, record.NotRunning()).Message
	case step.Delivery == run.Unknown:
		o.State, o.Error = InDoubt, cmp.Or(step.Error, &fault.Error{Message: o.Error}).Message
	case step.ConfirmBy != 0:
		o.State = Submitted
	}
}

// TrackOperations brings a run's operations up to date with it.
func (t *Tx) TrackOperations(record *run.Record) error {
	operations, err := records[Operation](t.ctx, t.tx, operationsOfRun, record.ID)
	for i := 0; err == nil && i < len(operations); i++ {
		operation := operations[i]
		if operation.Track(record); operation != operations[i] {
			operation.UpdatedAt = clock.NowMs()
			err = t.PutOperation(&operation)
		}
	}
	return err
}

// Hash returns an [Operation.Hash] for a request's JSON form.
func Hash(request any) string {
	sum := sha256.New()
	// Requests are made of strings, numbers and JSON that has been parsed, which always encode.
	_ = json.NewEncoder(sum).Encode(request)
	return hex.EncodeToString(sum.Sum(nil))
}
