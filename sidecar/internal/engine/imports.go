package engine

import (
	"cmp"
	"context"
	"slices"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/store"
)

// Legacy is what another server recorded about this Harness's runs.
type Legacy struct {
	// Sources name where it came from, for [Engine.Imported].
	Sources  []string
	Services []store.Service
	// A run with no outcome gets its true one from the Harness's log.
	Runs []*store.Run
	// An operation's Scope is its caller's name.
	Operations []*store.Operation
}

// Imported reports whether a source has been taken in.
func (e *Engine) Imported(ctx context.Context, source string) bool {
	done, _ := e.store.Done(ctx, source) // Importing again changes nothing.
	return done
}

// Import adds the records that the store lacks, all or none, and takes up the unfinished runs.
func (e *Engine) Import(ctx context.Context, legacy *Legacy) error {
	slices.SortStableFunc(legacy.Runs, func(a, b *store.Run) int { return cmp.Compare(a.StartedAt, b.StartedAt) })
	// Where sources share a key, the newest request is the one that a caller may still repeat.
	slices.SortStableFunc(legacy.Operations, func(a, b *store.Operation) int { return cmp.Compare(b.CreatedAt, a.CreatedAt) })
	callers := map[string]string{}
	for _, operation := range legacy.Operations {
		callers[operation.ID] = operation.Scope
	}
	err := e.store.WriteDurably(ctx, func(t *store.Tx) (err error) {
		for i := 0; err == nil && i < len(legacy.Sources); i++ {
			_, err = t.FirstTime(legacy.Sources[i])
		}
		for i := 0; err == nil && i < len(legacy.Services); i++ {
			err = importService(t, &legacy.Services[i])
		}
		for i := 0; err == nil && i < len(legacy.Runs); i++ {
			err = e.importRun(t, legacy.Runs[i], callers[legacy.Runs[i].OperationID])
		}
		for i := 0; err == nil && i < len(legacy.Operations); i++ {
			err = importOperation(t, legacy.Operations[i])
		}
		return err
	})
	if err == nil {
		e.recoverRuns(ctx)
	}
	return err
}

func importService(t *store.Tx, service *store.Service) error {
	if _, known, err := t.Service(service.ID); known || err != nil {
		return err
	}
	return t.PutService(service)
}

func (e *Engine) importRun(t *store.Tx, run *store.Run, callerName string) error {
	if _, err := t.Run(run.ID); !fault.Is(err, fault.NotFound) {
		return err
	}
	if !e.config.Relay.PersistPromptText {
		run.Task = ""
	}
	if callerName != "" {
		caller := access.Named(callerName, "", "")
		run.CallerID = caller.ID
		if _, err := t.Claim(&store.Owner{
			SessionID: run.SessionID, ID: caller.ID, Name: caller.Name, Since: run.StartedAt,
			Adopted: run.SessionReused, Cwd: run.Cwd, AgentPreset: run.AgentPreset,
		}); err != nil {
			return err
		}
	}
	return t.PutRun(run)
}

func importOperation(t *store.Tx, operation *store.Operation) error {
	if _, known, err := t.Operation(operation.ID); known || err != nil {
		return err
	}
	run, err := t.Run(operation.RunID)
	switch {
	case fault.Is(err, fault.NotFound):
		// A run was recorded before its prompt was sent.
		cause := operation.Error
		makeVoid(operation)
		operation.Error = cmp.Or(cause, operation.Error)
	case err != nil:
		return err
	case operation.ID == run.OperationID && run.Admission == store.Accepted && !operation.Settled():
		operation.State = store.Reconciled
	}
	_, taken, err := t.OperationByKey(operation.Scope, operation.Key)
	if err != nil {
		return err
	}
	if taken {
		operation.Key = ""
	}
	return t.PutOperation(operation)
}
