package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"time"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/store"
)

// Key makes a request idempotent. With an empty Value the request is carried out every time.
type Key struct {
	// Scope keeps different callers' keys apart.
	Scope string
	Value string
	// Hash covers everything in the request that changes what is done.
	Hash string
}

// Hash returns a [Key.Hash] for a request's JSON form.
func Hash(request any) string {
	sum := sha256.New()
	// Requests are made of strings, numbers and JSON that has been parsed, which always encode.
	_ = json.NewEncoder(sum).Encode(request)
	return hex.EncodeToString(sum.Sum(nil))
}

var errKeyTaken = fault.New(fault.InProgress, "another process has just taken this idempotency key; repeat the call")

// patience bounds a wait by its deadline, if it has one, and by the engine's draining.
func (e *Engine) patience(ctx context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stopDraining := context.AfterFunc(e.draining, cancel)
	stopTimer := func() bool { return false }
	if !deadline.IsZero() {
		stopTimer = time.AfterFunc(time.Until(deadline), cancel).Stop
	}
	return ctx, func() { stopDraining(); stopTimer(); cancel() }
}

// lockKey makes calls that share a key take turns, so that each finds what the first one did.
func (e *Engine) lockKey(patience context.Context, key Key) (unlock func(), err error) {
	if key.Value == "" {
		return func() {}, nil
	}
	if unlock, err = e.locks.lock(patience, lockName{kind: "key", scope: key.Scope, name: key.Value}); err != nil {
		err = fault.New(fault.InProgress, "an earlier call with idempotency key %q is still starting; retry with the same key", key.Value)
	}
	return unlock, err
}

// earlier returns the operation that holds the key, which must have been the same request.
func (e *Engine) earlier(ctx context.Context, key Key, kind store.OperationKind) (store.Operation, bool, error) {
	if key.Value == "" {
		return store.Operation{}, false, nil
	}
	operation, found, err := e.store.OperationByKey(ctx, key.Scope, key.Value)
	if found && (operation.Kind != kind || operation.Hash != key.Hash) {
		conflict := fault.New(fault.KeyConflict, "idempotency key conflict: %q was used for a different request (run %s); "+
			"repeat that request exactly, or use a new key", key.Value, operation.RunID)
		conflict.RunID, conflict.OperationID = operation.RunID, operation.ID
		err = conflict
	}
	return operation, found, err
}

// RunUnder returns the id of the run for which this very request took its key, or "".
func (e *Engine) RunUnder(ctx context.Context, key Key) string {
	operation, found, err := e.store.OperationByKey(ctx, key.Scope, key.Value)
	if err != nil || !found || operation.Hash != key.Hash {
		return ""
	}
	return operation.RunID
}

// addOperation records a new operation under its key, which must be free.
func addOperation(t *store.Tx, key Key, operation *store.Operation) (err error) {
	if key.Value != "" {
		_, taken, err := t.OperationByKey(key.Scope, key.Value)
		if err != nil {
			return err
		}
		if taken {
			return errKeyTaken
		}
	}
	operation.Scope, operation.Key, operation.Hash = key.Scope, key.Value, key.Hash
	operation.CreatedAt = nowMs()
	operation.UpdatedAt = operation.CreatedAt
	if operation.Holder, err = t.Hold(); err != nil {
		return err
	}
	return t.PutOperation(operation)
}

func stillInDoubt(operation *store.Operation) error {
	doubt := fault.New(fault.InProgress, "it is not yet known whether the Harness got this request; retry with the same key")
	doubt.RunID, doubt.OperationID = operation.RunID, operation.ID
	return doubt
}
