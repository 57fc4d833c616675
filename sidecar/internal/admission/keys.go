package admission

import (
	"context"

	"github.com/google/uuid"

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

// lockKey makes calls that share a key take turns, so that each finds what the first one did.
func (a *Admitter) lockKey(waitCtx context.Context, key Key) (unlock func(), err error) {
	if key.Value == "" {
		return func() {}, nil
	}
	if unlock, err = a.keys.Lock(waitCtx, Key{Scope: key.Scope, Value: key.Value}); err != nil {
		err = fault.New(fault.InProgress, "an earlier call with idempotency key %q is still starting; retry with the same key", key.Value)
	}
	return unlock, err
}

// operationForKey returns the operation that holds the key, which must have been the same request.
func (a *Admitter) operationForKey(ctx context.Context, key Key, kind store.OperationKind) (store.Operation, bool, error) {
	if key.Value == "" {
		return store.Operation{}, false, nil
	}
	operation, found, err := a.Store.OperationByKey(ctx, key.Scope, key.Value)
	if found && (operation.Kind != kind || operation.Hash != key.Hash) {
		conflict := fault.New(fault.KeyConflict, "idempotency key conflict: %q was used for a different request (run %s); "+
			"repeat that request exactly, or use a new key", key.Value, operation.RunID)
		conflict.RunID, conflict.OperationID = operation.RunID, operation.ID
		err = conflict
	}
	return operation, found, err
}

// RunUnder returns the id of the run for which this very request took its key, or "".
func (a *Admitter) RunUnder(ctx context.Context, key Key) string {
	operation, found, err := a.Store.OperationByKey(ctx, key.Scope, key.Value)
	if err != nil || !found || operation.Hash != key.Hash {
		return ""
	}
	return operation.RunID
}

func stillInDoubt(operation *store.Operation) error {
	doubt := fault.New(fault.InProgress, "it is not yet known whether the Harness got this request; retry with the same key")
	doubt.RunID, doubt.OperationID = operation.RunID, operation.ID
	return doubt
}

// operation returns a new operation under the key.
func (k Key) operation(kind store.OperationKind, runID, requestID string) *store.Operation {
	return &store.Operation{
		ID: uuid.NewString(), Kind: kind, RunID: runID, RequestID: requestID, State: store.Prepared, Scope: k.Scope, Key: k.Value, Hash: k.Hash,
	}
}

// makeVoid frees the key of an operation that the Harness never got.
func (a *Admitter) makeVoid(ctx context.Context, operationID string) error {
	return a.Store.Write(ctx, func(t *store.Tx) error { return t.EditOperation(operationID, (*store.Operation).MakeVoid) })
}
