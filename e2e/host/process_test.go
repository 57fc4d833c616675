//go:build unix

package host

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
)

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// signal signals the sidecar that reported state.
func signal(t *testing.T, state gjson.Result, signal os.Signal) {
	t.Helper()
	process, err := os.FindProcess(int(state.Get("pid").Int()))
	rig.Must(t, err)
	rig.Must(t, process.Signal(signal))
}

// awaitExit waits until the sidecar that reported state is gone, or is a zombie for init to reap.
func awaitExit(t *testing.T, state gjson.Result) {
	t.Helper()
	rig.Await(t, "the sidecar to exit", func() bool {
		status, err := os.ReadFile("/proc/" + state.Get("pid").Raw + "/stat")
		if err == nil {
			return strings.Contains(string(status), ") Z ")
		}
		return exec.CommandContext(t.Context(), "ps", "-p", state.Get("pid").Raw).Run() != nil
	})
}

// inFlight starts a job that lingers, as the JSON-RPC request 7, and waits until it is being served.
func inFlight(t *testing.T, r remote, job string) <-chan rig.Reply {
	t.Helper()
	before := r.ready(t).Get("waiting").Int()
	replies := make(chan rig.Reply, 1)
	go func() {
		reply, _ := r.job(job).Send(context.WithoutCancel(t.Context()), http.MethodPost, []byte(`{"jsonrpc":"2.0","id":7,"method":"ping"}`))
		replies <- reply
	}()
	r.await(t, "the call to arrive", func(state gjson.Result) bool { return state.Get("waiting").Int() > before })
	return replies
}

func expectRetryable(t *testing.T, reply rig.Reply) {
	t.Helper()
	if reply.Status != http.StatusServiceUnavailable || reply.Header.Get("Retry-After") == "" || !reply.Get("error.data.retryable").Bool() {
		t.Fatalf("got HTTP %d %.200q, want a retryable 503", reply.Status, reply.Body)
	}
}
