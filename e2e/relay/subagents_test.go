//go:build unix

package relay_test

import (
	"path/filepath"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestACancelLeavesNoSubagentsWorkRunning(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	testCancelWithSubagent(t, u, func(run rig.Result) { u.Call(t, "cancel_run", of(run)) })
	testCancelWithSubagent(t, u, func(run rig.Result) {
		u.h.MCP(t).Call(t, "dsh_cancel_session", rig.Object{"sessionId": sessionOf(run)})
	})
}

func testCancelWithSubagent(t *testing.T, u user, cancel func(run rig.Result)) {
	t.Helper()
	never := u.h.Gate(t)
	run := u.start(t, u.task(model.BackgroundSubagent(never.Hold()), never.Hold(), model.NextTurn(), never.Hold()))
	never.AwaitCount(t, 2)
	cancel(run)
	rig.Expect(t, u.ended(t, run), "status", "cancelled")
	rig.Expect(t, u.h.Page(t).Call(t, "session.list", nil), `items.#(cwd=="`+u.dir+`")#|#(running==true)`, nil)
}

func TestALeaseCoversWhatASubagentSetsOff(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	id, gate := sessionOf(u.complete(t, "start_run", with(u.task(), "permissionPreset", writing))), u.h.Gate(t)
	review := u.Call(t, "start_review", with(u.task(
		model.BackgroundSubagent(gate.Hold()), model.Say("Delegated."), model.NextTurn(), model.Write("a.txt", "written"),
	), "sessionId", id))
	page := u.h.Page(t)
	page.AwaitTurn(t, id, 2)
	rig.Expect(t, u.Call(t, "wait_run", of(review, "timeoutMs", 200)), "status", "running")
	gate.Release()
	page.AwaitTurn(t, id, 3)
	wantAbsent(t, filepath.Join(u.dir, "a.txt"))
	rig.Expect(t, u.ended(t, review), "status", "succeeded")
	wantPermission(t, u.h, id, writing)
}
