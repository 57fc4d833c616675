// Package approval looks after the approvals and questions that agents raise: who may answer them,
// and what happens when nobody does.
package approval

import (
	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth"
	"dsh-mcp/sidecar/internal/base/background"
	"dsh-mcp/sidecar/internal/base/keylock"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/runner"
	"dsh-mcp/sidecar/internal/store"
)

// Desk has the open requests. It is safe for concurrent use.
type Desk struct {
	Host    cordis.Host
	Config  *config.Config
	Store   *store.Store
	Mirror  *mirror.Registry
	Auth    *auth.Guard
	Runners *runner.Pool
	Group   *background.Group
	// Observer, if set, hears of the requests that hold runs up.
	Observer Observer

	// settling lets one answer to a request through at a time.
	settling keylock.Locks[string]
}

// Observer hears of requests. It must return quickly.
type Observer interface {
	// RequestOpened gets a request and the run that it holds up.
	RequestOpened(*run.Record, Pending)
	// RequestClosed follows RequestOpened. The outcome is empty if we lost track of the request.
	RequestClosed(record *run.Record, request Pending, outcome string)
}
