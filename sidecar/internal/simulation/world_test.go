package simulation

import (
	"context"
	"fmt"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"modernc.org/sqlite"

	"dsh-mcp/internal/soak"
	"dsh-mcp/sidecar/internal/base/clock/clocktest"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/harness/fake"
)

// world is an in-memory Harness, one sidecar after another, and their callers.
type world struct {
	*soak.Soak
	clock    *clocktest.Clock
	harness  *fake.Harness
	settings config.Config
	stateDir string
	// logger takes the sidecars' lines and the faults, in order.
	logger  hclog.Logger
	journal strings.Builder

	sidecar atomic.Pointer[sidecar]
	// diskFull counts the reasons for which the store takes no writes.
	diskFull atomic.Int32
	// onCommit, if set, sees each write of the store before it is committed, and may refuse it.
	onCommit atomic.Pointer[func() (commit bool)]
}

func newWorld(t *testing.T, seed uint64) *world {
	t.Helper()
	w := &world{clock: clocktest.New(t), harness: fake.New(t), stateDir: t.TempDir()}
	// In every other episode, faults also come between a step's taking a prompt and reading it.
	w.harness.StepDelay = time.Duration(seed%2) * 250 * time.Millisecond
	w.logger = hclog.New(&hclog.LoggerOptions{Output: &w.journal, TimeFormat: "15:04:05.000"})
	var problems []config.Problem
	w.settings, problems = config.Parse(fmt.Appendf(nil, `{"answerUserRequests": true, "searchIndex": false, "maxConcurrentTurns": %d, "jobGraceMs": %d,
		"relay": {"allowedWorkspaceRoots": [%q], "rateLimitPerMinute": 100000}}`, soak.Slots, soak.JobGraceMs, w.harness.Cwd), nil)
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	worlds.Store(w.stateDir, w)
	w.Soak = soak.New(soak.Site{Workspace: w.harness.Cwd, Model: &w.harness.Model, Jobs: w.jobs, Restart: w.reload}, seed)

	w.harness.Intercept(w.spinWatch())
	w.sidecar.Store(newSidecar(w.harness))
	var supervising sync.WaitGroup
	supervising.Go(func() {
		for t.Context().Err() == nil {
			current := w.sidecar.Load()
			stop := context.AfterFunc(t.Context(), current.dispose)
			current.serve(w)
			stop()
			time.Sleep(50 * time.Millisecond)
			w.sidecar.Store(newSidecar(w.harness))
		}
	})
	t.Cleanup(func() {
		w.Abandon()
		supervising.Wait()
		worlds.Delete(w.stateDir)
	})
	return w
}

// spinWatch reports a sidecar that calls the Harness over and over without waiting for anything,
// and slows it down. In a bubble, time would otherwise stand still for ever.
func (w *world) spinWatch() func(fake.Call) *fake.Fault {
	const most = 1000
	var mu sync.Mutex
	var instant time.Time
	calls := 0
	return func(call fake.Call) *fake.Fault {
		mu.Lock()
		defer mu.Unlock()
		if now := time.Now(); !now.Equal(instant) && calls < most {
			instant, calls = now, 0
		}
		if calls++; calls < most {
			return nil
		} else if calls == most {
			w.Broke(soak.NoSpin, "%d calls at %s, the last %+v from\n%s", most, instant.Format(time.StampMilli), call, debug.Stack())
		}
		return &fake.Fault{Delay: 50 * time.Millisecond}
	}
}

func (w *world) addCaller(name string, tools soak.Vocabulary) {
	w.Add(name, tools, soak.HTTPLink(func(ctx context.Context, request string) (int, string, error) {
		return w.sidecar.Load().post(ctx, tools, name, request)
	}))
}

func (w *world) reload() { w.sidecar.Load().dispose() }

func (w *world) jobs() (lines []string) {
	for _, job := range w.harness.RunningJobs() {
		lines = append(lines, job.Label)
	}
	return lines
}

func (w *world) logs() *soak.Logs { return soak.ReadLogs(w.harness.ExportLogs()) }

// worlds maps state directories to their worlds.
var worlds sync.Map

// SQLite's commit hook sees every write of the real store, and turns a refused one into a rollback.
func init() {
	sqlite.RegisterConnectionHook(func(conn sqlite.ExecQuerierContext, dsn string) error {
		worlds.Range(func(dir, w any) bool {
			if strings.Contains(dsn, fmt.Sprint(dir, "/runs.db")) {
				conn.(sqlite.HookRegisterer).RegisterCommitHook(w.(*world).commit)
			}
			return true
		})
		return nil
	})
}

func (w *world) commit() (refused int32) {
	watch := w.onCommit.Load()
	if w.sidecar.Load().alive.Err() != nil || w.diskFull.Load() > 0 || watch != nil && !(*watch)() {
		return 1
	}
	return 0
}
