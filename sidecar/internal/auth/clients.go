package auth

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/background"
	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/store"
)

// maxClients bounds the record of visits, since a caller may use any number of names. Owners are
// kept apart from it, and for ever.
const maxClients = 1000

// clientBook counts callers' visits in memory, and is written out a little later.
type clientBook struct {
	mu      sync.Mutex
	known   map[string]store.Client
	unsaved map[string]bool
	dirty   chan struct{}
}

// LoadClients takes in the stored record of callers.
func (g *Guard) LoadClients(ctx context.Context) {
	stored, err := g.Store.Clients(ctx)
	g.Group.WarnIf(err, "reading the clients")
	g.clients.mu.Lock()
	defer g.clients.mu.Unlock()
	for _, client := range stored {
		if _, seen := g.clients.known[client.ID]; !seen {
			g.clients.known[client.ID] = client
		}
	}
}

// Seen records a caller's message.
func (g *Guard) Seen(caller access.Caller) {
	book := &g.clients
	book.mu.Lock()
	defer book.mu.Unlock()
	client, known := book.known[caller.ID]
	if !known && len(book.known) >= maxClients {
		oldest := slices.MinFunc(slices.Collect(maps.Values(book.known)), func(a, b store.Client) int {
			return cmp.Compare(a.LastSeenAt, b.LastSeenAt)
		})
		delete(book.known, oldest.ID)
		delete(book.unsaved, oldest.ID)
	}
	book.known[caller.ID] = store.Client{
		ID: caller.ID, Name: caller.Name, Version: caller.Version, Source: caller.Source, UserAgent: access.Label(caller.UserAgent),
		FirstSeenAt: cmp.Or(client.FirstSeenAt, clock.NowMs()), LastSeenAt: max(client.LastSeenAt, clock.NowMs()), Requests: client.Requests + 1,
	}
	book.unsaved[caller.ID] = true
	background.Nudge(book.dirty)
}

// KeepClientsSaved writes the record of callers out now and then, until the engine closes.
func (g *Guard) KeepClientsSaved() {
	book := &g.clients
	for alive := true; alive; {
		select {
		case <-book.dirty:
			alive = g.Group.Sleep(g.Config.ClientsFlush)
		case <-g.Group.Context().Done():
			alive = false
		}
		book.mu.Lock()
		var clients []store.Client
		for id := range book.unsaved {
			clients = append(clients, book.known[id])
		}
		clear(book.unsaved)
		book.mu.Unlock()
		if len(clients) > 0 {
			// Only counts of visits are at stake, and runs report a failing store.
			_ = g.Store.Write(g.Group.Context(), func(t *store.Tx) error { return t.PutClients(clients, maxClients) })
		}
	}
}

// Client returns the record of a caller's visits, and how many callers there are.
func (g *Guard) Client(caller access.Caller) (client store.Client, seen int) {
	g.clients.mu.Lock()
	defer g.clients.mu.Unlock()
	client = g.clients.known[caller.ID]
	// Another program with the same id may have called since.
	client.ID, client.Name, client.Version, client.Source = caller.ID, caller.Name, caller.Version, caller.Source
	return client, len(g.clients.known)
}

// Owned returns the records of a caller's sessions, newest first.
func (g *Guard) Owned(ctx context.Context, caller access.Caller) ([]*store.Owner, error) {
	owners, err := g.Store.Owners(ctx)
	owned := owners.OwnedBy(caller.ID)
	slices.SortFunc(owned, func(a, b *store.Owner) int {
		return cmp.Or(cmp.Compare(b.Since, a.Since), cmp.Compare(a.SessionID, b.SessionID))
	})
	return owned, err
}
