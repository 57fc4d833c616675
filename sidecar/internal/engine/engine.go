// Package engine wires together the packages that hold the rules about runs, sessions, decisions
// and access, and shuts them down. None of them knows of MCP: the vocabularies only translate.
package engine

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/hashicorp/go-hclog"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/admission"
	"dsh-mcp/sidecar/internal/approval"
	"dsh-mcp/sidecar/internal/auth"
	"dsh-mcp/sidecar/internal/base/background"
	"dsh-mcp/sidecar/internal/base/keylock"
	"dsh-mcp/sidecar/internal/browse"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/evidence"
	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/landing"
	"dsh-mcp/sidecar/internal/reporting"
	"dsh-mcp/sidecar/internal/runner"
	"dsh-mcp/sidecar/internal/search"
	"dsh-mcp/sidecar/internal/store"
)

// Options are what an engine stands on.
type Options struct {
	Host   cordis.Host
	Config *config.Config
	// Dir holds the store, the index, snapshots and worktrees.
	Dir string
	// Home is the Harness's. Its files, like those in Dir, are never shown or copied.
	Home   string
	Logger hclog.Logger
	// Standalone means that Host is the web API, and that other processes may serve callers from the same Dir.
	Standalone bool
	// Observer, if set, hears what happens to runs.
	Observer Observer
}

// Observer hears what happens to runs, on the engine's goroutines. It must return quickly.
type Observer interface {
	approval.Observer
	// RunChanged gets a run that has stalled, recovered or ended.
	RunChanged(reporting.Report)
}

// Engine drives one Harness. It is safe for concurrent use.
type Engine struct {
	Admission *admission.Admitter
	Approvals *approval.Desk
	Auth      *auth.Guard
	Browse    *browse.Browser
	Evidence  *evidence.Recorder
	Landing   *landing.Lander
	Reports   *reporting.Reporter
	Runners   *runner.Pool
	Store     *store.Store

	options Options
	group   *background.Group
	mirror  *mirror.Registry
}

// Open subscribes to the Harness and takes up the runs that an earlier process left unfinished.
// When ctx ends, waits return with what they have; everything else works until Close.
func Open(ctx context.Context, options Options) (*Engine, error) {
	runs, err := store.Open(ctx, filepath.Join(options.Dir, "runs.db"))
	if err != nil {
		return nil, err
	}
	if runs.Warning != "" {
		options.Logger.Warn(runs.Warning)
	}
	if runs.Refusal != nil {
		options.Logger.Warn(runs.Refusal.Error())
	}
	e := &Engine{Store: runs, options: options, group: background.NewGroup(ctx, options.Logger)}
	e.wire()
	runCtx := e.group.Context()
	if err := e.mirror.Watch(runCtx); err != nil {
		e.Close()
		return nil, err
	}
	e.Auth.LoadClients(ctx)
	e.group.WarnIf(e.Landing.EndWrites(ctx), "ending an apply or an undo")
	e.Runners.Recover(ctx)
	if runs.Refusal != nil {
		// A store that could not even be read has shown none of its runs yet.
		e.group.Go(func() {
			if e.group.Retry("opening the run store", func() error { return runs.Check(runCtx) }) {
				e.Runners.Recover(runCtx)
			}
		})
	}
	e.group.Go(func() { e.Browse.Searcher.Run(runCtx) })
	e.group.Go(e.Browse.KeepListCurrent)
	e.group.Go(e.Auth.KeepClientsSaved)
	e.group.Go(e.keepStoreSmall)
	// Another process may be about to use a worktree that it has just made.
	if earlier, _ := e.Landing.Git.All(); len(earlier) > 0 && !options.Standalone && runs.Refusal == nil {
		e.group.Go(func() {
			e.group.Retry("removing stranded worktrees", func() error { return e.Landing.RemoveStranded(runCtx, earlier) })
		})
	}
	return e, nil
}

func (e *Engine) wire() {
	host, settings, dir, group := e.options.Host, e.options.Config, e.options.Dir, e.group
	private := []string{dir, cmp.Or(e.options.Home, dir)}
	worktrees := git.NewWorktrees(filepath.Join(dir, "worktrees"), private...)
	slots, sessionLocks := admission.NewSlots(settings.MaxConcurrentTurns), &keylock.Locks[string]{}
	outdated := make(chan struct{}, 1)

	e.mirror = mirror.New(host, mirror.Hooks{
		Asked:    func(request *mirror.Request) { group.Go(func() { e.Approvals.Attend(request) }) },
		Wrote:    func(sessionID string) { e.Browse.Searcher.Touch(sessionID) },
		Outdated: func() { background.Nudge(outdated) },
	})
	e.Auth = auth.New(auth.Options{Host: host, Config: settings, Store: e.Store, Mirror: e.mirror, Git: worktrees, Group: group})
	e.Evidence = &evidence.Recorder{
		Host: host, Store: e.Store, Mirror: e.mirror, Auth: e.Auth, Snapshots: git.NewStore(filepath.Join(dir, "snapshots")), Private: private,
	}
	e.Runners = &runner.Pool{
		Host: host, Store: e.Store, Mirror: e.mirror, Auth: e.Auth, Evidence: e.Evidence, Group: group,
		StallAfter: settings.StallAfter, Standalone: e.options.Standalone, Slots: slots, Git: worktrees, CacheDir: filepath.Join(dir, "caches"),
		Changed: e.publish,
	}
	e.Landing = landing.New(landing.Options{
		Store: e.Store, Mirror: e.mirror, Auth: e.Auth, Evidence: e.Evidence, Runners: e.Runners, Git: worktrees,
		SessionLocks: sessionLocks, Journals: filepath.Join(dir, "journals"),
	})
	e.Approvals = &approval.Desk{
		Host: host, Config: settings, Store: e.Store, Mirror: e.mirror, Auth: e.Auth, Runners: e.Runners, Group: group,
		Observer: e.options.Observer,
	}
	e.Browse = &browse.Browser{
		Host: host, Config: settings, Store: e.Store, Mirror: e.mirror, Auth: e.Auth, Approvals: e.Approvals, Runners: e.Runners,
		Group: group, SessionLocks: sessionLocks, Outdated: outdated,
	}
	e.Browse.Searcher = search.New(search.Options{
		Path: filepath.Join(dir, "index.db"), Indexed: settings.SearchIndex, Source: e.Browse.SearchSource, Logger: group.Logger,
	})
	e.Reports = &reporting.Reporter{
		Host: host, Store: e.Store, Mirror: e.mirror, Auth: e.Auth, Approvals: e.Approvals, Evidence: e.Evidence,
		Runners: e.Runners, Git: worktrees, Group: group,
	}
	e.Admission = &admission.Admitter{
		Host: host, Config: settings, Store: e.Store, Mirror: e.mirror, Auth: e.Auth, Browse: e.Browse, Landing: e.Landing,
		Runners: e.Runners, Slots: slots, Group: group, SessionLocks: sessionLocks, Standalone: e.options.Standalone,
	}
}

func (e *Engine) publish(changed *runner.Runner) {
	if e.options.Observer == nil {
		return
	}
	if news, err := e.Reports.Of(e.group.Context(), changed); err == nil && news.SessionID != "" {
		e.options.Observer.RunChanged(news)
	}
}

// Close stops the runners, whose runs go on in the Harness, and closes the store.
func (e *Engine) Close() {
	e.group.Close()
	e.group.WarnIf(e.Store.Close(), "closing the run store")
}
