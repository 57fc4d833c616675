package engine

import (
	"errors"
	"time"

	"dsh-mcp/sidecar/internal/base/cachedir"
	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/store"
)

const pruneEach = time.Hour

// keepStoreSmall prunes old runs and their snapshots.
func (e *Engine) keepStoreSmall() {
	for alive := true; alive; alive = e.group.Sleep(pruneEach) {
		if err := e.prune(); err != nil && e.group.Context().Err() == nil {
			e.group.Logger.Info("pruning old runs failed", "error", err)
		}
	}
}

func (e *Engine) prune() error {
	e.group.WarnIf(e.Landing.Sweep(e.group.Context()), "removing half-made worktrees")
	spared, err := e.Landing.SessionsWithWorktrees(e.group.Context())
	if err != nil {
		return err
	}
	if err := e.Store.Write(e.group.Context(), func(t *store.Tx) error { return e.pruneRuns(t, spared) }); err != nil {
		return err
	}
	if err := e.Store.EraseStrayPrompts(e.group.Context()); err != nil {
		return err
	}
	const cacheDays = 7
	swept := cachedir.Sweep(e.Runners.CacheDir, time.Now().AddDate(0, 0, -cacheDays))
	return errors.Join(swept, e.Evidence.Prune(e.group.Context()), e.Store.ErasePruned(e.group.Context()))
}

func (e *Engine) pruneRuns(t *store.Tx, spared []string) error {
	now, err := t.TrustedTime(clock.NowMs())
	if err != nil {
		return err
	}
	var before int64
	if days := e.options.Config.KeepRunsDays; days > 0 {
		before = time.UnixMilli(now).AddDate(0, 0, -days).UnixMilli()
	}
	return t.Prune(before, e.options.Config.KeepRuns, spared...)
}
