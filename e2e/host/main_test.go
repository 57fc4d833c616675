//go:build unix

// Package host tests the shim and the host adapters: one contract for every adapter, and what the
// shim does when its sidecar or a client misbehaves. The test binary is its own sidecar.
package host

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/cordis"
	"dsh-mcp/e2e/internal/rig"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == "sidecar" {
		cordis.Serve(activateProbe)
		return
	}
	os.Exit(rig.Main(m))
}

// probeBundle copies the shim into a bundle whose sidecar is this test binary.
func probeBundle(t *testing.T) string {
	t.Helper()
	dir := rig.TempDir(t)
	rig.Must(t, os.CopyFS(filepath.Join(dir, "bundle"), os.DirFS("../../bundle")))
	for _, name := range []string{"package.json", "cordis.patch.yml", "dsh.bundle"} {
		rig.WriteFile(t, filepath.Join(dir, name), rig.ReadFile(t, filepath.Join("../..", name)))
	}
	setSidecar(t, dir, probeScript(t))
	return dir
}

func probeScript(t *testing.T) string {
	t.Helper()
	self, err := os.Executable()
	rig.Must(t, err)
	// The race detector otherwise sleeps for a second at exit.
	return `GORACE="halt_on_error=1 atexit_sleep_ms=0" exec '` + self + `' "$@"`
}

// setSidecar makes a shell script the bundle's sidecar.
func setSidecar(t *testing.T, bundle, script string) {
	t.Helper()
	next := filepath.Join(bundle, "bin", "next")
	rig.WriteFile(t, next, "#!/bin/sh\n"+script+"\n")
	rig.Must(t, os.Chmod(next, 0o700))
	rig.Must(t, os.Rename(next, filepath.Join(bundle, "bin", "dsh-mcp")))
}

// remote is a client of a [probe].
type remote struct{ url string }

// probeOf serves a probe of a Host that lives in the test's own process.
func probeOf(t *testing.T, host cordis.Host) remote {
	t.Helper()
	watcher := &probe{host: host}
	rig.Must(t, host.Watch(t.Context(), watcher.record))
	server := httptest.NewServer(watcher)
	t.Cleanup(server.Close)
	return remote{server.URL + "/"}
}

func (r remote) job(job string) rig.Client { return rig.NewClient(r.url+"?"+job, "") }

func (r remote) get(t *testing.T, job string) rig.Reply {
	t.Helper()
	return r.job(job).Post(t, "")
}

// await returns the probe's state once it is serving and the state satisfies want.
func (r remote) await(t *testing.T, what string, want func(state gjson.Result) bool) gjson.Result {
	t.Helper()
	var reply rig.Reply
	rig.Await(t, what, func() bool {
		reply = r.get(t, "state")
		return reply.Status == http.StatusOK && want(reply.Result)
	})
	return reply.Result
}

func (r remote) ready(t *testing.T) gjson.Result {
	t.Helper()
	return r.await(t, "the probe", func(gjson.Result) bool { return true })
}

func (r remote) try(t *testing.T, method string, arguments ...any) gjson.Result {
	t.Helper()
	body, err := json.Marshal(arguments)
	rig.Must(t, err)
	reply := r.job("host="+method).Post(t, string(body))
	if reply.Status != http.StatusOK {
		t.Fatalf("%s: HTTP %d: %s", method, reply.Status, reply.Body)
	}
	return reply.Result
}

// call calls a Host method that must succeed.
func (r remote) call(t *testing.T, method string, arguments ...any) gjson.Result {
	t.Helper()
	outcome := r.try(t, method, arguments...)
	if failure := outcome.Get("error"); failure.Exists() {
		t.Fatalf("%s: %s", method, failure)
	}
	return outcome.Get("value")
}

// refused calls a Host method that must fail with code.
func (r remote) refused(t *testing.T, code, method string, arguments ...any) string {
	t.Helper()
	outcome := r.try(t, method, arguments...)
	if outcome.Get("code").Str != code {
		t.Errorf("%s gave %s, want the code %s", method, outcome.Raw, code)
	}
	return outcome.Get("error").Str
}

// notice waits until a gjson query finds something among a session's notices.
func (r remote) notice(t *testing.T, sessionID, query string) gjson.Result {
	t.Helper()
	var found gjson.Result
	rig.Await(t, "a notice that matches "+query, func() bool {
		found = r.get(t, "notices="+sessionID).Get(query)
		return found.Exists()
	})
	return found
}
