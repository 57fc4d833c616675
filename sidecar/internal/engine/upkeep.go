package engine

import (
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/store"
)

const (
	// bootGrace keeps background reading out of the Harness's own start.
	bootGrace = 3 * time.Second
	pruneEach = time.Hour
)

// keepListCurrent loads the session list, and tells the index what changed behind the feed's back.
func (e *Engine) keepListCurrent() {
	for alive := e.sleep(bootGrace); alive; {
		select {
		case <-e.life.Done():
			return
		case <-e.outdated:
			alive = e.persist("listing sessions", e.reloadList)
		}
	}
}

func (e *Engine) reloadList() error {
	if err := e.sessions.Reload(e.life); err != nil || !e.config.SearchIndex {
		return unlessRefused(err)
	}
	revisions, err := e.host.Revisions(e.life)
	if unlessRefused(err) != nil {
		return err
	}
	rows, err := e.sessions.Rows(e.life)
	if err != nil {
		return unlessRefused(err)
	}
	existing := make(map[string]string, len(rows))
	for i := range rows {
		existing[rows[i].ID] = revisions[rows[i].ID]
	}
	e.searcher.Reconcile(existing)
	return nil
}

// unlessRefused drops a refusal by the Harness, which another try would only repeat.
func unlessRefused(err error) error {
	if cordis.CodeOf(err) != "" {
		return nil
	}
	return err
}

// keepStoreSmall prunes old runs and their snapshots.
func (e *Engine) keepStoreSmall() {
	for alive := true; alive; alive = e.sleep(pruneEach) {
		if err := e.prune(); err != nil && e.life.Err() == nil {
			e.logger.Info("pruning old runs failed", "error", err)
		}
	}
}

func (e *Engine) prune() error {
	var before int64
	if days := e.config.KeepRunsDays; days > 0 {
		before = time.Now().AddDate(0, 0, -days).UnixMilli()
	}
	if err := e.store.Write(e.life, func(t *store.Tx) error { return t.Prune(before, e.config.KeepRuns) }); err != nil {
		return err
	}
	inUse, err := e.store.Snapshots(e.life)
	if err != nil {
		return err
	}
	return e.tracker.Prune(e.life, inUse)
}
