package install_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// modelCalls has a model of the Harness call one of our tools, and returns what it was told.
func modelCalls(t *testing.T, h *rig.Harness, tool string, arguments rig.Object) string {
	t.Helper()
	return converse(t, h, model.Call("mcp__dsh__"+tool, arguments), model.EchoResult())
}

func wantStatusThroughSelfcheck(t *testing.T, h *rig.Harness) {
	t.Helper()
	rig.Contains(t, modelCalls(t, h, "dsh_status", rig.Object{}), h.Endpoint(t).Get("url").Str)
}

func TestSelfcheck(t *testing.T) {
	t.Parallel()
	h := rig.New(t, rig.Options{Profile: "second", Config: rig.Object{"answerUserRequests": true, "answerOwnedSessionsOnly": false}})
	h.Plugin(t, "add", filepath.Join(rig.Bundle(t), "selfcheck"))
	h.Boot(t)
	owner := h.MCP(t).Named("owner")
	start := func(t *testing.T, steps ...model.Step) gjson.Result {
		return gjson.Parse(modelCalls(t, h, "dsh_run_prompt", rig.Object{"prompt": model.Script(steps...), "cwd": h.Cwd}))
	}
	refused := func(t *testing.T, tool string, arguments rig.Object, cause string) {
		t.Helper()
		rig.Contains(t, modelCalls(t, h, tool, arguments), "Error", cause)
	}

	t.Run("a model reads the status", func(t *testing.T) { wantStatusThroughSelfcheck(t, h) })

	t.Run("its sessions are read-only", func(t *testing.T) {
		result := start(t, model.Write("forbidden.txt", "x"), model.Say("tried"))
		if _, err := os.Stat(filepath.Join(h.Cwd, "forbidden.txt")); err == nil || result.Get("text").Str != "tried" {
			t.Errorf("stat: %v; result: %s", err, result.Raw)
		}
		refused(t, "dsh_run_prompt", rig.Object{"prompt": "hi", "permissionPreset": "workspace-write"}, "read-only")
	})

	t.Run("it drives only its own sessions", func(t *testing.T) {
		theirs := owner.Call(t, "dsh_run_prompt", rig.Object{"prompt": "hi", "cwd": h.Cwd, "permissionPreset": "read-only"}).Get("sessionId").Str
		onThePage := h.Page(t).NewSession(t, h.Cwd)
		for _, session := range []string{theirs, onThePage} {
			refused(t, "dsh_continue_session", rig.Object{"sessionId": session, "prompt": "intruding"}, session)
			refused(t, "dsh_cancel_session", rig.Object{"sessionId": session}, session)
			if slices.ContainsFunc(h.Model.Requests(session), func(r model.Request) bool { return r.Prompt == "intruding" }) {
				t.Errorf("the prompt reached %s", session)
			}
		}
	})

	t.Run("it runs no command", func(t *testing.T) {
		session := start(t, model.Say("mine")).Get("sessionId").Str
		refused(t, "dsh_run_command", rig.Object{"sessionId": session, "line": "/permission danger-full-access"}, "command")
		if presets := h.Page(t).History(t, session, "permission/preset"); presets[len(presets)-1].Get("data.preset").Str != "read-only" {
			t.Errorf("presets = %v", presets)
		}
	})

	t.Run("it answers no request", func(t *testing.T) {
		result := start(t, model.Escalate("true", "to get out"))
		session, page := result.Get("sessionId").Str, h.Page(t)
		card := page.AwaitCard(t, session)
		refused(t, "dsh_answer_request", rig.Object{"requestId": card.Get("approvalId").Str, "decision": "allow"}, "answer")
		if !page.Decide(t, card, false) {
			t.Error("the request was no longer open")
		}
		page.AwaitTurn(t, session, 1)
	})

	t.Run("a third turn is refused at once", func(t *testing.T) {
		gate := h.Gate(t)
		held := rig.Object{"prompt": model.Script(gate.Hold()), "cwd": h.Cwd, "wait": false}
		for range 2 {
			rig.Contains(t, modelCalls(t, h, "dsh_run_prompt", held), "started")
		}
		gate.AwaitCount(t, 2)
		// This timeout outlasts the test's patience, so a call that waited for a slot would fail it.
		refused(t, "dsh_run_prompt", rig.Object{"prompt": "third", "cwd": h.Cwd, "timeoutMs": 10 * rig.Patience.Milliseconds()}, "2 turns at once")
	})

	t.Run("it follows a new token", func(t *testing.T) {
		old := h.Endpoint(t).Get("selfcheckToken").Str
		if h.Reconfigure(t, rig.Object{}).Get("selfcheckToken").Str == old {
			t.Fatal("the token is the same")
		}
		wantStatusThroughSelfcheck(t, h)
	})
}

func TestSelfcheckAloneLeavesTheHarnessWorking(t *testing.T) {
	t.Parallel()
	h := rig.Start(t, rig.Options{Bundles: []string{filepath.Join(rig.Tools(t).Root, "selfcheck")}, NoEndpoint: true})
	rig.Contains(t, converse(t, h, model.Say("working")), "working")
	if got := strings.Count(h.Output(), "needs the bundle @local/dsh-mcp-server"); got != 1 {
		t.Errorf("the cause was given %d times", got)
	}
}
