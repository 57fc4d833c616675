//go:build unix

package relay_test

import (
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestARunIsTheSameRunOnBothRoutes(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	mcp := u.h.MCP(t).Named(u.name)
	ours, gate := u.hold(t)
	waiting := mcp.Go(t, "dsh_wait_session", of(ours, "sessionId", sessionOf(ours)))
	gate.Release()
	rig.Expect(t, waiting.Wait(t), "status", "completed", "runId", ours.Get("runId").Str, "text", "So far.\n\nThe rest.", "mine", true)

	gate = u.h.Gate(t)
	theirs := mcp.Call(t, "dsh_run_prompt", rig.Object{"prompt": model.Script(gate.Hold()), "cwd": u.dir, "wait": false})
	gate.Await(t)
	rig.Expect(t, u.Call(t, "cancel_run", of(theirs)), "sessionId", sessionOf(theirs), "workspace", u.dir, "serviceId", nil)
	rig.Expect(t, u.ended(t, theirs), "status", "cancelled")
	reply := u.complete(t, "reply_run", of(theirs, "task", model.Script(model.Say("Later."))))
	rig.Expect(t, reply, "permissionPreset", readOnly)
	wantPermission(t, u.h, sessionOf(theirs), writing)

	rig.Expect(t, mcp.Call(t, "dsh_wait_session", of(theirs, "sessionId", sessionOf(theirs))), "status", "cancelled")
	rig.Expect(t, mcp.Call(t, "dsh_wait_session", of(reply, "sessionId", sessionOf(theirs))), "status", "completed", "text", "Later.")
	rig.Contains(t, mcp.Refused(t, "dsh_wait_session", of(reply, "sessionId", sessionOf(ours))), "belongs to session")
}

func TestRelaySetsNoRunToWorkOutsideItsWorkspaces(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	run := u.h.MCP(t).Named(u.name).Call(t, "dsh_run_prompt", rig.Object{"prompt": model.Script(model.Escalate("true", "because")), "cwd": rig.TempDir(t)})
	pending := u.Call(t, "get_run", of(run)).Get("pending.approvals.0")
	rig.Expect(t, pending, "answerable", false)
	answer := rig.Object{"requestId": pending.Get("requestId").Str, "decision": "allow"}
	rig.Contains(t, u.refuses(t, "PERMISSION_DENIED", "answer_request", answer).Text, "not registered")
	u.refuses(t, "PERMISSION_DENIED", "steer_run", of(run, "task", "Mine."))
	rig.Expect(t, u.Call(t, "answer_request", with(answer, "decision", "deny")), "outcome", "rejected")
	u.ended(t, run)
	u.refuses(t, "PERMISSION_DENIED", "reply_run", of(run, "task", "Mine."))
	wantPrompts(t, u.h, sessionOf(run), 1)
}

func TestKeysAndImagesOnMCP(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	mcp := u.h.MCP(t).Named(u.name)
	image := func(side int) []rig.Object {
		return []rig.Object{with(pngOf(t, side, side), "type", nil, "name", "a.png")}
	}
	repeat := func(tool string, request rig.Object) rig.Result {
		t.Helper()
		calls := make([]*rig.PendingCall, 20)
		for i := range calls {
			calls[i] = mcp.Go(t, tool, request)
		}
		run := calls[0].Wait(t)
		for _, call := range calls {
			rig.Expect(t, call.Wait(t), "status", "completed", "runId", run.Get("runId").Str, "text", model.Plain)
		}
		rig.Contains(t, mcp.Refused(t, tool, with(request, "prompt", "Another.")), "conflict", run.Get("runId").Str)
		rig.Contains(t, mcp.Refused(t, tool, with(request, "images", image(7))), "conflict")
		return run
	}

	run := repeat("dsh_run_prompt", rig.Object{"prompt": "Look.", "cwd": u.dir, "model": provider + "/eye", "images": image(2), "idempotencyKey": "one"})
	wantImages(t, u.h, sessionOf(run), image(2)...)
	next := repeat("dsh_continue_session", rig.Object{"prompt": "Again.", "sessionId": sessionOf(run), "images": image(3), "idempotencyKey": "two"})
	wantImages(t, u.h, sessionOf(run), image(3)...)
	rig.Expect(t, u.Call(t, "get_run", of(next)), "idempotencyKey", "two", "taskImageCount", 1, "sessionReused", true)

	rig.Contains(t, mcp.Refused(t, "dsh_run_prompt", rig.Object{"prompt": "Look.", "cwd": u.dir, "images": image(2)}), "does not support image")
	u.wantSessions(t, 1)
	wantPrompts(t, u.h, sessionOf(run), 2)
}

func TestModelsAndWorkspacesOnMCP(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	mcp, page := u.h.MCP(t), u.h.Page(t)
	offered := page.Call(t, "llm.models", nil).Get(`groups.#(id=="` + provider + `").models`)
	rig.Expect(t, mcp.Call(t, "dsh_list_models", nil), "default.provider", provider, "default.model", "deepseek-v4-flash",
		"models.#.id", []string{"deepseek-v4-flash", "deepseek-v4-pro", "eye"}, "models.2.model", provider+"/eye", "models.1.textOnly", true, "models.2.textOnly", nil,
		"models.1.efforts", offered.Get("1.reasoning.efforts.#.id").Value(),
		"agentPresets.#.id", page.Call(t, "agentPreset.list", nil).Get("presets.#.id").Value())

	own := `.#(path=="` + u.dir + `")`
	rig.Expect(t, mcp.Call(t, "dsh_list_workspaces", nil).Get("workspaces"+own),
		"workspaceId", page.Call(t, "workspace.list", nil).Get("items"+own+".workspaceId").Str, "sessionCount", 0)
}
