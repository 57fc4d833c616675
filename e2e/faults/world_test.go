//go:build linux

package faults_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/soak"
)

// world is a Harness and its callers.
type world struct {
	*subject
	*soak.Soak
	tmp string
	// atRest is the usage before the first call.
	atRest usage
	// pid is 0 while the Harness is down, so that nobody calls its old port.
	pid atomic.Int64

	mu       sync.Mutex
	endpoint gjson.Result
}

func newWorld(t *testing.T, seed uint64) *world {
	t.Helper()
	w := &world{subject: &subject{workspace: rig.TempDir(t)}, tmp: rig.TempDir(t)}
	w.settings = rig.Object{"maxConcurrentTurns": soak.Slots, "jobGraceMs": soak.JobGraceMs}
	t.Cleanup(func() { w.killOrphans(t) })
	w.Harness = rig.Start(t, rig.Options{Config: w.config(), Env: map[string]string{"TMPDIR": w.tmp}})
	w.pid.Store(int64(w.PID()))
	w.atRest = usageOf(t, w.Harness)
	restart := func() {
		// What this sidecar has leaked would go with it.
		checkRest(t, w.Harness, w.atRest, rig.Patience).Report(t)
		w.reload(t)
	}
	w.Soak = soak.New(soak.Site{Workspace: w.workspace, Model: &w.Model.Model, Jobs: w.jobs, Restart: restart}, seed)
	t.Cleanup(w.Abandon)
	return w
}

// addDirect adds a caller that speaks HTTP.
func (w *world) addDirect(name string, tools soak.Vocabulary) {
	w.Add(name, tools, soak.HTTPLink(func(ctx context.Context, request string) (int, string, error) {
		client, up := w.client()
		if !up {
			return 0, "", errors.New("the Harness is down")
		}
		if client = client.Named(name); tools == soak.Relay {
			client = relayOf(client).With("X-Dsh-Relay-Principal", name)
		}
		reply, err := client.Send(ctx, http.MethodPost, []byte(request))
		return reply.Status, reply.Body, err
	}))
}

// addBridged adds a caller that speaks to the binary, run with args.
func (w *world) addBridged(t *testing.T, name string, tools soak.Vocabulary, args ...string) {
	binary := rig.Binary(t)
	w.Add(name, tools, &stdioLink{command: func() *exec.Cmd { return w.Exec(binary, args...) }})
}

// jobs returns the command lines of what runs in the sessions' folder.
func (w *world) jobs() (lines []string) {
	for _, each := range processesIn(w.workspace) {
		if line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", each.pid)); len(line) > 0 {
			lines = append(lines, strings.ReplaceAll(string(line), "\x00", " "))
		}
	}
	return lines
}

// killOrphans ends the jobs that a killed Harness leaves behind, which no sidecar can reach.
func (w *world) killOrphans(t *testing.T) {
	rig.Await(t, "the jobs to end", func() bool {
		left := processesIn(w.workspace)
		for _, each := range left {
			signal(t, each.pid, syscall.SIGKILL)
		}
		return len(left) == 0
	})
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
