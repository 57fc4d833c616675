package engine

import (
	"context"
	"sync"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/store"
)

// Census counts what the engine looks after.
type Census struct {
	// ActiveTurns is how many of maxConcurrentTurns are taken.
	ActiveTurns int
	// Sessions and Live are nil where the Harness cannot list its sessions.
	Sessions, Live *int
	Owned          int
	Harness        cordis.Description
	Permissions    cordis.PermissionCatalog
}

// Census counts turns and sessions. A part that cannot be counted is left out.
func (e *Engine) Census(ctx context.Context) Census {
	census := Census{ActiveTurns: e.Admission.Slots.InUse()}
	var asking sync.WaitGroup
	asking.Go(func() { census.Harness, _ = e.options.Host.Describe(ctx) })
	asking.Go(func() { census.Permissions, _ = e.options.Host.PermissionPresets(ctx) })
	owners, _ := e.Store.Owners(ctx)
	census.Owned = owners.Count()
	if list, err := e.mirror.List(ctx); err == nil {
		live := 0
		for _, entry := range list.Entries {
			if entry.Live {
				live++
			}
		}
		census.Sessions, census.Live = new(len(list.Entries)), &live
	}
	asking.Wait()
	return census
}

// StoreHealth says how the run store is.
type StoreHealth struct {
	Path string `json:"path"`
	// OK means that a write has just succeeded.
	OK      bool   `json:"ok"`
	Error   string `json:"error,omitempty"`
	Warning string `json:"warning,omitempty"`
	store.Counts
}

// StoreHealth probes the run store.
func (e *Engine) StoreHealth(ctx context.Context) StoreHealth {
	health := StoreHealth{Path: e.Store.Path, Warning: e.Store.Warning}
	err := e.Store.Check(ctx)
	if err == nil {
		health.Counts, err = e.Store.Counts(ctx)
	}
	if health.OK = err == nil; err != nil {
		health.Error = err.Error()
	}
	return health
}
