package model

import (
	"context"
	"slices"
	"sync"
)

// Gate stops replies until a test releases it. Once released it stays open.
type Gate struct {
	name     string
	released chan struct{}
	release  sync.Once

	mu      sync.Mutex
	arrived []string
}

func newGate(name string) *Gate { return &Gate{name: name, released: make(chan struct{})} }

// Hold is the step that waits at this gate.
func (g *Gate) Hold() Step { return Hold(g.name) }

// Release lets every held reply go on. It may be called again.
func (g *Gate) Release() { g.release.Do(func() { close(g.released) }) }

// Arrived returns the session id of each reply that has reached the gate so far.
func (g *Gate) Arrived() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.arrived)
}

func (g *Gate) pass(ctx context.Context, sessionID string) {
	g.mu.Lock()
	g.arrived = append(g.arrived, sessionID)
	g.mu.Unlock()
	select {
	case <-g.released:
	case <-ctx.Done():
	}
}
