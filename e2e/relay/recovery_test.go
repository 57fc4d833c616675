//go:build unix

package relay_test

import (
	"net"
	"strings"
	"syscall"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func killSidecar(t *testing.T, h *rig.Harness) int64 {
	t.Helper()
	pid := h.Endpoint(t).Get("sidecarPid").Int()
	if pid <= 1 {
		t.Fatalf("sidecarPid = %d", pid)
	}
	rig.Must(t, syscall.Kill(int(pid), syscall.SIGKILL))
	return pid
}

// cutPower kills the Harness and its sidecar, so that neither can tidy up after the other.
func cutPower(t *testing.T, h *rig.Harness) {
	t.Helper()
	rig.Must(t, syscall.Kill(h.PID(), syscall.SIGSTOP))
	killSidecar(t, h)
	h.Kill(t)
}

func TestRecoveryFromAKilledHarness(t *testing.T) {
	t.Parallel()
	h := rig.New(t, rig.Options{Profile: "work"})
	proxy := serve(t, h.Command(t, "stdio", "--relay"))
	wantOutage(t, proxy, "STATUS_MISSING")
	h.Boot(t)
	proxy.awaitListChanges(t, 1)

	u := newUser(t, h)
	finished := with(u.task(model.Say("Before.")), "idempotencyKey", "finished")
	onMCP := rig.Object{"prompt": model.Script(model.Say("On /mcp.")), "cwd": u.dir, "idempotencyKey": "mcp"}
	before, mcpBefore := u.complete(t, "start_run", finished), h.MCP(t).Call(t, "dsh_run_prompt", onMCP)
	cursor := u.Call(t, "read_notifications", nil).Get("nextCursor").Str
	widened, _ := u.hold(t, "sessionId", sessionOf(before), "permissionPreset", writing)
	narrowed, _ := u.hold(t, "sessionId", sessionOf(mcpBefore))
	asking := u.start(t, u.task(model.Escalate("true", "to be cut off")))
	u.awaitField(t, asking, "attentionReason", "approval_required")
	// This one is killed the moment that it is accepted, which must mean on disk.
	last := with(u.task(h.Gate(t).Hold()), "idempotencyKey", "last")
	accepted := u.start(t, last)
	cutPower(t, h)
	rig.Expect(t, accepted, "promptAdmission", "accepted")
	wantOutage(t, proxy, "STALE_ENDPOINT_DESCRIPTOR")

	// The old port is kept busy, so that the Harness must take another.
	if old, err := net.Listen("tcp", strings.TrimPrefix(h.URL, "http://")); err == nil {
		defer old.Close()
	}
	h.Boot(t)
	proxy.awaitListChanges(t, 3)
	rig.Await(t, "both leases to end unasked", func() bool {
		return permissionOf(t, h, sessionOf(widened)) == readOnly && permissionOf(t, h, sessionOf(narrowed)) == writing
	})
	// The token is the old one.
	u.URL = h.URL + route
	gap := u.refuses(t, "CURSOR_EXPIRED", "read_notifications", rig.Object{"cursor": cursor})
	rig.Expect(t, gap, "retryable", true, "nextAction", "get_run_summary", "resync.kind", "resync-required", "resync.latestCursor", gap.Get("latestCursor").Str)
	u.Call(t, "read_notifications", rig.Object{"cursor": gap.Get("latestCursor").Str})

	for _, run := range []rig.Result{widened, narrowed, asking, accepted} {
		rig.Expect(t, u.notifications(t, "", run, 1), "0.payload.nextAction", "none")
		cut := u.Call(t, "get_run", of(run))
		rig.Expect(t, cut, "status", "failed", "attentionReason", nil, "pending", nil, "promptAdmission", "accepted", "webUrl", h.URL+"/?sessionId="+sessionOf(run))
		rig.Contains(t, cut.Get("error").Str, "INTERRUPTED: ")
	}
	rig.Expect(t, u.Call(t, "get_run", of(widened)), "assistantText", "So far.")
	rig.Expect(t, u.Call(t, "get_run", of(before)), "@this", with(before.Value().(rig.Object),
		"task", "[prompt text not persisted]", "taskPersisted", false, "webUrl", h.URL+"/?sessionId="+sessionOf(before)))
	rig.Expect(t, u.start(t, finished), "runId", before.Get("runId").Str)
	rig.Expect(t, u.start(t, last), "runId", accepted.Get("runId").Str)
	u.refuses(t, "OPERATION_CONFLICT", "start_run", with(last, "task", "Another."))
	rig.Expect(t, h.MCP(t).Call(t, "dsh_run_prompt", onMCP), "runId", mcpBefore.Get("runId").Str, "text", "On /mcp.")
	u.wantSessions(t, 4)

	u = u.through(proxy.Client)
	for _, run := range []rig.Result{asking, accepted} {
		rig.Expect(t, u.complete(t, "reply_run", of(run, "task", model.Script(model.Say("After.")))), "status", "succeeded", "assistantText", "After.")
		wantPermission(t, h, sessionOf(run), readOnly)
	}
	rig.Expect(t, dial(t, descriptorOf(h)).Call(t, "doctor", nil), "ok", true, "state.runs", 8, "state.permissionLeases", 0)

	h.Stop(t)
	wantAbsent(t, descriptorOf(h))
	rig.Expect(t, statusOf(t, h), "state", "stopped", "ownerPid", nil, "ownerEpoch", nil)
	proxy.awaitListChanges(t, 4)
	wantOutage(t, proxy, "STATUS_NOT_READY")
}
