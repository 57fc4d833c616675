package relay

import (
	"cmp"
	"context"
	"slices"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/store"
)

// legacyState is what another server recorded about this Harness's runs.
type legacyState struct {
	// Sources name where it came from, for [store.Store.Done].
	Sources  []string
	Services []store.Service
	// A run with no outcome gets its true one from the Harness's log.
	Runs []*run.Record
	// An operation's Scope is its caller's name.
	Operations []*store.Operation
}

// takeIn adds the records that the store lacks, all or none, and takes up the unfinished runs.
func (t *tools) takeIn(ctx context.Context, legacy *legacyState) error {
	slices.SortStableFunc(legacy.Runs, func(a, b *run.Record) int { return cmp.Compare(a.StartedAt, b.StartedAt) })
	// Where sources share a key, the newest request is the one that a caller may still repeat.
	slices.SortStableFunc(legacy.Operations, func(a, b *store.Operation) int { return cmp.Compare(b.CreatedAt, a.CreatedAt) })
	callers := map[string]string{}
	for _, operation := range legacy.Operations {
		callers[operation.ID] = operation.Scope
	}
	err := t.Engine.Store.WriteDurably(ctx, func(tx *store.Tx) (err error) {
		for i := 0; err == nil && i < len(legacy.Sources); i++ {
			_, err = tx.FirstTime(legacy.Sources[i])
		}
		for i := 0; err == nil && i < len(legacy.Services); i++ {
			err = importService(tx, &legacy.Services[i])
		}
		for i := 0; err == nil && i < len(legacy.Runs); i++ {
			err = t.importRun(tx, legacy.Runs[i], callers[legacy.Runs[i].OperationID])
		}
		for i := 0; err == nil && i < len(legacy.Operations); i++ {
			err = importOperation(tx, legacy.Operations[i])
		}
		return err
	})
	if err == nil {
		t.Engine.Runners.Recover(ctx)
	}
	return err
}

func importService(tx *store.Tx, service *store.Service) error {
	if _, known, err := tx.Service(service.ID); known || err != nil {
		return err
	}
	return tx.PutService(service)
}

func (t *tools) importRun(tx *store.Tx, record *run.Record, callerName string) error {
	if _, err := tx.Run(record.ID); !fault.Is(err, fault.NotFound) {
		return err
	}
	if !t.Config.KeepPromptText {
		record.Task = ""
	}
	record.JobGraceMs = t.Engine.Admission.Config.JobGrace.Milliseconds()
	if callerName != "" {
		caller := access.Named(callerName, "", "")
		record.CallerID = caller.ID
		if _, err := tx.Claim(&store.Owner{
			SessionID: record.SessionID, ID: caller.ID, Name: caller.Name, Since: record.StartedAt,
			Adopted: record.SessionReused, Cwd: record.Cwd, AgentPreset: record.AgentPreset,
		}); err != nil {
			return err
		}
	}
	return tx.PutRun(record)
}

func importOperation(tx *store.Tx, operation *store.Operation) error {
	if _, known, err := tx.Operation(operation.ID); known || err != nil {
		return err
	}
	record, err := tx.Run(operation.RunID)
	switch {
	case fault.Is(err, fault.NotFound):
		// A run was recorded before its prompt was sent.
		cause := operation.Error
		operation.MakeVoid()
		operation.Error = cmp.Or(cause, operation.Error)
	case err != nil:
		return err
	case operation.ID == record.OperationID && record.Delivery() == run.Accepted && !operation.Settled():
		operation.State = store.Reconciled
	}
	_, taken, err := tx.OperationByKey(operation.Scope, operation.Key)
	if err != nil {
		return err
	}
	if taken {
		operation.Key = ""
	}
	return tx.PutOperation(operation)
}
