package engine

import (
	"context"
	"sync"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/search"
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
	census := Census{ActiveTurns: e.slots.inUse()}
	var asking sync.WaitGroup
	asking.Go(func() { census.Harness, _ = e.host.Describe(ctx) })
	asking.Go(func() { census.Permissions, _ = e.host.PermissionPresets(ctx) })
	owners, _ := e.store.Owners(ctx)
	census.Owned = owners.Count()
	if rows, err := e.sessions.Rows(ctx); err == nil {
		live := 0
		for i := range rows {
			if rows[i].Live {
				live++
			}
		}
		census.Sessions, census.Live = new(len(rows)), &live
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
	health := StoreHealth{Path: e.store.Path, Warning: e.store.Warning}
	err := e.store.Check(ctx)
	if err == nil {
		health.Counts, err = e.store.Counts(ctx)
	}
	if health.OK = err == nil; err != nil {
		health.Error = err.Error()
	}
	return health
}

// IndexState says how far the search index has come.
func (e *Engine) IndexState() search.State { return e.searcher.State() }
