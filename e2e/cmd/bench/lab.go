package main

import (
	"fmt"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"dsh-mcp/e2e/internal/history"
	"dsh-mcp/e2e/internal/pack"
	"dsh-mcp/e2e/internal/rig"
)

const (
	fewSessions     = 200
	manySessions    = 10 * fewSessions
	mostSessions    = 10 * manySessions
	turnsPerSession = 3
)

// lab holds the Harnesses, each made when a row first needs it.
type lab struct {
	t       rig.T
	release string
	hosts   []*host

	corpus           func() *corpus
	template         func() *history.Template
	repository       func() *repository
	fresh, few, many func() *twins
}

// twins are two Harnesses with the same past. The stock one bears none of the bundle's cost.
type twins struct {
	ours, stock *host
	sessions    []history.Session
}

func newLab(t rig.T) *lab {
	t.Logf("building the release package")
	release, err := pack.Release(rig.Tools(t).Root, runtime.GOOS+"-"+runtime.GOARCH, rig.TempDir(t))
	rig.Must(t, err)
	l := &lab{t: t, release: release}
	l.corpus = once(func() *corpus { return readCorpus(t) })
	l.template = once(func() *history.Template {
		h := rig.Start(t, rig.Options{NoBundle: true})
		return history.Record(t, h, h.Cwd)
	})
	l.repository = once(l.newRepository)
	l.fresh = once(func() *twins { return l.newTwins(0) })
	l.few = once(func() *twins { return l.newTwins(fewSessions) })
	l.many = once(func() *twins { return l.newTwins(manySessions) })
	return l
}

// once is [sync.OnceValue] for one goroutine, whose Fatalf must not turn into a panic.
func once[V any](create func() *V) func() *V {
	var value *V
	return func() *V {
		if value == nil {
			value = create()
		}
		return value
	}
}

// newHost makes a Harness with the probe. A nil config leaves the bundle out.
func (l *lab) newHost(config rig.Object) *host {
	probe := filepath.Join(rig.Tools(l.t).Root, "e2e", "cmd", "bench", "probe.mjs")
	options := rig.Options{NoBundle: true, Patch: fmt.Sprintf("- insert: [{id: bench-probe, name: %q}]\n", probe)}
	if config != nil {
		options.NoBundle, options.Bundles, options.Config = false, []string{l.release}, config
	}
	h := &host{Harness: rig.New(l.t, options), t: l.t, bundled: config != nil}
	l.hosts = append(l.hosts, h)
	return h
}

// newTwins boots two Harnesses with that many stored sessions. Ours has a stored run for each, and
// has them all in its index.
func (l *lab) newTwins(sessions int) *twins {
	pair := &twins{ours: l.newHost(rig.Object{"maxConcurrentTurns": concurrency}), stock: l.newHost(nil)}
	if sessions > 0 {
		pair.sessions = l.corpus().sessions(sessions, turnsPerSession)
		storeRuns(l.t, pair.ours, pair.sessions)
		// At its first boot a Harness files stored sessions in workspaces, which slows every later boot.
		// Ours has had that boot with none, so this one must too.
		pair.stock.boot()
		pair.stock.Stop(l.t)
		l.template().Write(l.t, pair.sessions, pair.ours.Harness, pair.stock.Harness)
		l.template().CacheTitles(l.t, pair.sessions, pair.ours.Harness, pair.stock.Harness)
	}
	pair.stock.boot()
	pair.ours.boot()
	if sessions > 0 {
		pair.ours.awaitIndex(sessions)
	}
	return pair
}

func (h *host) awaitIndex(sessions int) {
	began := time.Now()
	rig.AwaitWithin(h.t, rig.BuildPatience, "the index to fill", func() bool {
		time.Sleep(time.Second) // asking costs a write to disk
		return h.indexed() >= sessions
	})
	h.t.Logf("        the index took in %d sessions in %.0f s", sessions, time.Since(began).Seconds())
}

// settle returns once the Harnesses and sidecars are idle, so that what one sample leaves to do
// does not slow the next.
func (l *lab) settle() {
	const window = 25 * time.Millisecond
	used := func() (total time.Duration) {
		for _, h := range l.hosts {
			if h.Running() {
				total += cpuTime(h.PID()) + cpuTime(h.sidecarPID)
			}
		}
		return total
	}
	rig.Await(l.t, "the Harnesses to go idle", func() bool {
		before := used()
		time.Sleep(window)
		return used()-before < window/20
	})
}

// together runs that many copies of work at once.
func (l *lab) together(copies int, work func(index int)) {
	var all sync.WaitGroup
	for i := range copies {
		all.Go(func() { work(i) })
	}
	all.Wait()
	if l.t.Failed() {
		l.t.Fatalf("some of the concurrent work failed")
	}
}
