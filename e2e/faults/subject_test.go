//go:build linux

package faults_test

import (
	"context"
	"maps"
	"net/http"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// subject is a Harness that is to suffer faults.
type subject struct {
	*rig.Harness
	workspace string
	// settings are laid over the usual ones.
	settings rig.Object
	reloads  int
}

// config differs each time, so that writing it reloads the row.
func (s *subject) config() rig.Object {
	s.reloads++
	config := rig.Object{
		"answerUserRequests": true, "maxConcurrentTurns": 100 + s.reloads, "keepRuns": 100_000 + s.reloads,
		"relay": rig.Object{"token": relayToken, "allowedWorkspaceRoots": []string{s.workspace}},
	}
	maps.Copy(config, s.settings)
	return config
}

func (s *subject) reload(t *testing.T) { s.Reconfigure(t, s.config()) }

// restartSidecar kills the sidecar, and waits for the next. meanwhile runs while none is at work.
func (s *subject) restartSidecar(t *testing.T, meanwhile func()) {
	t.Helper()
	pid := sidecarOf(t, s.Harness)
	signal(t, pid, syscall.SIGSTOP)
	meanwhile()
	signal(t, pid, syscall.SIGKILL)
	s.awaitSuccessor(t, pid)
}

func (s *subject) awaitSuccessor(t *testing.T, pid int) gjson.Result {
	t.Helper()
	return s.AwaitEndpoint(t, func(endpoint gjson.Result) bool { return endpoint.Get("sidecarPid").Int() != int64(pid) })
}

func (s *subject) task(key string, steps ...model.Step) rig.Object {
	return rig.Object{"prompt": model.Prompt("task "+key, steps...), "cwd": s.workspace, "idempotencyKey": key}
}

func with(arguments rig.Object, name string, value any) rig.Object {
	arguments[name] = value
	return arguments
}

func idsOf(run rig.Result) rig.Object {
	return rig.Object{"sessionId": run.Get("sessionId").Str, "runId": run.Get("runId").Str}
}

// raise starts a Relay run that holds a wider permission than its session's until the gate opens.
func (s *subject) raise(t *testing.T, relay rig.Client, gate rig.Gate) (run rig.Object, sessionID string) {
	t.Helper()
	first := relay.Call(t, "start_run", rig.Object{"workspace": s.workspace, "task": "hello"}).Get("runId").Str
	rig.Expect(t, relay.Call(t, "wait_run", rig.Object{"runId": first}), "status", "succeeded")
	reply := relay.Call(t, "reply_run", rig.Object{"runId": first, "task": model.Script(gate.Hold(), model.Say("raised")), "permissionPreset": workspaceWrite})
	gate.Await(t)
	sessionID = reply.Get("sessionId").Str
	s.wantPermission(t, sessionID, workspaceWrite)
	return rig.Object{"runId": reply.Get("runId").Str}, sessionID
}

func (s *subject) wantPermission(t *testing.T, sessionID, preset string) {
	t.Helper()
	if got := readLogs(t, s.Harness).Permissions[sessionID]; got != preset {
		t.Errorf("the session's log on disk has permission %q, want %q", got, preset)
	}
}

// awaitCalls waits until the sidecar has that many calls from a caller that had made none.
func awaitCalls(t *testing.T, caller rig.Client, count int64) {
	t.Helper()
	rig.Await(t, "the calls to arrive", func() bool {
		count++
		return caller.Call(t, "dsh_status", nil).Get("caller.requests").Int() >= count
	})
}

// begin sends a call whose answer may be any HTTP response.
func begin(client rig.Client, tool string, arguments rig.Object) <-chan rig.Reply {
	replies := make(chan rig.Reply, 1)
	go func() {
		request := rig.Request("tools/call", rig.Object{"name": tool, "arguments": arguments})
		reply, _ := client.Send(context.Background(), http.MethodPost, []byte(request)) // a failure leaves no status
		replies <- reply
	}()
	return replies
}

func wantRetryable(t *testing.T, reply rig.Reply) {
	t.Helper()
	if !reply.Get("error.data.retryable").Bool() && !reply.Get("result._meta.dsh-mcp/error.retryable").Bool() {
		t.Errorf("got HTTP %d %.500q, want a retryable answer", reply.Status, reply.Body)
	}
}
