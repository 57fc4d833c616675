//go:build linux

package faults_test

import (
	"context"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
)

// world is a Harness and its callers.
type world struct {
	*subject
	tmp     string
	ledger  *ledger
	callers []*caller
	// atRest is the usage before the first call.
	atRest usage

	// outages is odd while the Harness is down; pid is then 0, so that nobody calls its old port.
	outages, pid atomic.Int64
	abandoned    atomic.Bool
	working      sync.WaitGroup

	mu        sync.Mutex
	endpoint  gjson.Result
	connected context.Context //nolint:containedctx // It stands for the callers' open connections.
	hangUp    context.CancelFunc
}

func newWorld(t *testing.T, seed uint64) *world {
	t.Helper()
	w := &world{subject: &subject{workspace: rig.TempDir(t)}, tmp: rig.TempDir(t), ledger: &ledger{granted: map[string]bool{}}}
	w.connected, w.hangUp = context.WithCancel(context.Background())
	w.Harness = rig.Start(t, rig.Options{Config: w.config(), Env: map[string]string{"TMPDIR": w.tmp}})
	w.pid.Store(int64(w.PID()))
	w.atRest = usageOf(t, w.Harness)

	binary := rig.Binary(t)
	bridge := func(args ...string) link {
		return &stdioLink{command: func() *exec.Cmd { return w.Exec(binary, args...) }}
	}
	direct := func(name string, adjust func(rig.Client) rig.Client) link {
		return httpLink{func() (rig.Client, bool) {
			client, up := w.client()
			return adjust(client.Named(name).With("X-Dsh-Relay-Principal", name)), up
		}}
	}
	asIs := func(client rig.Client) rig.Client { return client }
	w.callers = []*caller{
		{name: "mcp-a", tools: dshTools{}, link: direct("mcp-a", asIs)},
		{name: "mcp-b", tools: dshTools{}, link: direct("mcp-b", asIs)},
		{name: "relay-a", tools: relayTools{}, link: direct("relay-a", relayOf)},
		{name: "relay-b", tools: relayTools{}, link: direct("relay-b", relayOf)},
		{name: "bridge", tools: dshTools{}, link: bridge("stdio")},
		{name: "proxy", tools: relayTools{}, link: bridge("stdio", "--relay")},
	}
	for i, c := range w.callers {
		c.world, c.random = w, rand.New(rand.NewPCG(seed, uint64(i+1)))
	}
	t.Cleanup(func() {
		w.abandoned.Store(true)
		w.dropConnections()
		w.working.Wait()
	})
	return w
}

// client follows the endpoint file, and keeps the last one while a reload has removed it.
func (w *world) client() (client rig.Client, up bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if data, err := os.ReadFile(filepath.Join(w.StateDir(), "endpoint.json")); err == nil {
		w.endpoint = gjson.ParseBytes(data)
	}
	pid := w.pid.Load()
	return rig.NewClient(w.endpoint.Get("url").Str, w.endpoint.Get("token").Str), pid != 0 && w.endpoint.Get("pid").Int() == pid
}

func (w *world) connection() context.Context {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.connected
}

func (w *world) dropConnections() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hangUp()
	w.connected, w.hangUp = context.WithCancel(context.Background())
}

// begin sets every caller to work; w.working waits for them.
func (w *world) begin(work func(*caller)) {
	for _, c := range w.callers {
		w.working.Go(func() {
			defer c.link.close()
			work(c)
		})
	}
}

// repeatAll has every caller send each of its requests again.
func (w *world) repeatAll() {
	w.begin((*caller).repeat)
	w.working.Wait()
}
