// Package browse has what callers do with sessions besides running them: list, read, search,
// fork, archive and slash commands, and the Harness's catalogs.
package browse

import (
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/approval"
	"dsh-mcp/sidecar/internal/auth"
	"dsh-mcp/sidecar/internal/base/background"
	"dsh-mcp/sidecar/internal/base/keylock"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/fault"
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

// bootGrace keeps background reading out of the Harness's own start.
const bootGrace = 3 * time.Second

// KeepListCurrent loads the session list, and tells the index what changed behind the feed's back.
func (b *Browser) KeepListCurrent() {
	for alive := b.Group.Sleep(bootGrace); alive; {
		select {
		case <-b.Group.Context().Done():
			return
		case <-b.Outdated:
			alive = b.Group.Retry("listing sessions", b.reloadList)
		}
	}
}

func (b *Browser) reloadList() error {
	if err := b.Mirror.Reload(b.Group.Context()); err != nil || !b.Config.SearchIndex {
		return fault.UnlessRefused(err)
	}
	revisions, err := b.Host.Revisions(b.Group.Context())
	if fault.UnlessRefused(err) != nil {
		return err
	}
	rows, err := b.Mirror.Rows(b.Group.Context())
	if err != nil {
		return fault.UnlessRefused(err)
	}
	existing := make(map[string]string, len(rows))
	for i := range rows {
		existing[rows[i].ID] = revisions[rows[i].ID]
	}
	b.Searcher.Reconcile(existing)
	return nil
}
