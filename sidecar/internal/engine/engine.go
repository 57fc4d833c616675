// Package engine holds every rule about runs, sessions, decisions and access, once. It knows
// nothing of MCP: the vocabularies only translate to and from it.
package engine

import (
	"context"
	"path/filepath"
	"runtime/debug"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/search"
	"dsh-mcp/sidecar/internal/store"
)

// Options are what an engine stands on.
type Options struct {
	Host   cordis.Host
	Config *config.Config
	// Dir holds the store, the index, snapshots and worktrees.
	Dir    string
	Logger hclog.Logger
	// Observer, if set, hears what happens to runs.
	Observer Observer
}

// Engine drives one Harness. It is safe for concurrent use.
type Engine struct {
	host      cordis.Host
	config    *config.Config
	logger    hclog.Logger
	observer  Observer
	store     *store.Store
	sessions  *mirror.Registry
	searcher  *search.Searcher
	tracker   *git.Tracker
	worktrees *git.Worktrees

	slots   *slots
	locks   keyedLocks
	clients clientBook
	// outdated asks for the session list to be loaded again.
	outdated chan struct{}

	// life ends at Close and bounds all work that outlasts a call. draining ends earlier, with
	// the activation, and releases the waits.
	life     context.Context //nolint:containedctx // The engine owns its goroutines.
	end      context.CancelFunc
	draining context.Context //nolint:containedctx // Likewise.

	mu        sync.Mutex
	workers   sync.WaitGroup
	followers map[string]*follower
}

// Open subscribes to the Harness and takes up the runs that an earlier process left unfinished.
// When ctx ends, waits return with what they have; everything else works until Close.
func Open(ctx context.Context, options Options) (*Engine, error) {
	runs, err := store.Open(ctx, filepath.Join(options.Dir, "runs.db"))
	if err != nil {
		return nil, err
	}
	e := &Engine{
		host: options.Host, config: options.Config, logger: options.Logger, observer: options.Observer, store: runs,
		tracker:   git.NewTracker(filepath.Join(options.Dir, "snapshots")),
		worktrees: git.NewWorktrees(filepath.Join(options.Dir, "worktrees")),
		slots:     newSlots(options.Config.MaxConcurrentTurns),
		clients:   clientBook{known: map[string]store.Client{}, unsaved: map[string]bool{}, dirty: make(chan struct{}, 1)},
		outdated:  make(chan struct{}, 1),
		draining:  ctx,
		followers: map[string]*follower{},
	}
	e.life, e.end = context.WithCancel(context.WithoutCancel(ctx))
	if runs.Warning != "" {
		e.logger.Warn(runs.Warning)
	}
	if runs.Refusal != nil {
		e.logger.Warn(runs.Refusal.Error())
	}
	e.searcher = search.New(search.Options{
		Path: filepath.Join(options.Dir, "index.db"), Indexed: e.config.SearchIndex, Source: e.searchSource, Logger: e.logger,
	})
	e.sessions = mirror.New(e.host, mirror.Hooks{
		Asked:    func(request *mirror.Request) { e.spawn(func() { e.mind(request) }) },
		Wrote:    e.searcher.Touch,
		Outdated: func() { nudge(e.outdated) },
	})
	if err := e.sessions.Watch(e.life); err != nil {
		e.Close()
		return nil, err
	}
	e.loadClients(ctx)
	e.recoverRuns(ctx)
	if runs.Refusal != nil {
		// A store that could not even be read has shown none of its runs yet.
		e.spawn(func() {
			if e.persist("opening the run store", func() error { return runs.Check(e.life) }) {
				e.recoverRuns(e.life)
			}
		})
	}
	e.spawn(func() { e.searcher.Run(e.life) })
	e.spawn(e.keepListCurrent)
	e.spawn(e.keepStoreSmall)
	e.spawn(e.flushClients)
	return e, nil
}

// Close stops following runs, which go on in the Harness, and closes the store.
func (e *Engine) Close() {
	e.mu.Lock()
	e.end()
	e.mu.Unlock()
	e.workers.Wait()
	e.warnIf(e.store.Close(), "closing the run store")
}

// spawn runs work on a goroutine that Close waits for. After Close it does nothing.
func (e *Engine) spawn(work func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.life.Err() != nil {
		return
	}
	e.workers.Go(func() {
		defer func() {
			if cause := recover(); cause != nil {
				e.logger.Error("a background task failed", "panic", cause, "stack", string(debug.Stack()))
			}
		}()
		work()
	})
}

func (e *Engine) warnIf(err error, doing string) {
	if err != nil {
		e.logger.Warn(doing+" failed", "error", err)
	}
}

// sleep reports false if the engine closes before d has passed.
func (e *Engine) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-e.life.Done():
		return false
	}
}

// persist repeats try, ever more slowly, until it succeeds or the engine closes.
func (e *Engine) persist(doing string, try func() error) bool {
	const firstPause, longestPause = 50 * time.Millisecond, 2 * time.Second
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := try()
		if err == nil {
			return true
		}
		if pause == firstPause && e.life.Err() == nil {
			e.logger.Info(doing+" failed and will be tried again", "error", err)
		}
		if !e.sleep(pause) {
			return false
		}
	}
}

// nudge signals a channel with room for one, unless that is done already.
func nudge(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

func nowMs() int64 { return time.Now().UnixMilli() }

// alarm fires at an epoch time; zero means never.
func alarm(atMs int64) <-chan time.Time {
	if atMs == 0 {
		return nil
	}
	return time.After(time.Until(time.UnixMilli(atMs)))
}
