// Package browse has what callers do with sessions besides running them: list, read, search,
// fork, archive and slash commands, and the Harness's catalogs.
package browse

import (
	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/approval"
	"dsh-mcp/sidecar/internal/auth"
	"dsh-mcp/sidecar/internal/base/background"
	"dsh-mcp/sidecar/internal/base/keylock"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/runner"
	"dsh-mcp/sidecar/internal/search"
	"dsh-mcp/sidecar/internal/store"
)

// Browser serves those calls. It is safe for concurrent use.
type Browser struct {
	Host      cordis.Host
	Config    *config.Config
	Store     *store.Store
	Mirror    *mirror.Registry
	Auth      *auth.Guard
	Approvals *approval.Desk
	Runners   *runner.Pool
	Searcher  *search.Searcher
	Group     *background.Group
	// SessionLocks orders, by session id, a new run and whatever needs the session to have none.
	SessionLocks *keylock.Locks[string]
	// Outdated asks for the session list to be loaded again.
	Outdated <-chan struct{}
}
