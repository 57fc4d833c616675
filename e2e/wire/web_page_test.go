package wire_test

import (
	"encoding/json"
	"io"
	"os/exec"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

type browser struct {
	steps   io.Writer
	replies lines
}

func startBrowser(t *testing.T, h *rig.Harness) browser {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("install Chromium, which this test needs: %v", err)
	}
	cmd := node(t, h, "wire/browser.mjs", chromium)
	input, err := cmd.StdinPipe()
	rig.Must(t, err)
	return browser{input, startLines(t, cmd, input)}
}

// do runs one of the steps of browser.mjs.
func (b browser) do(t *testing.T, step, target string) gjson.Result {
	t.Helper()
	rig.Must(t, json.NewEncoder(b.steps).Encode([]string{step, target}))
	return gjson.Get(b.replies.next(t), "value")
}

// This runs before the parallel tests, whose sessions would push its own out of the sidebar.
func TestThePageShowsADelegatedSessionAndItsCard(t *testing.T) {
	const title, answer, card = "Delegated over MCP", "All done here.", "[data-approval-key]"
	h := shared(t)
	client := h.MCP(t).Named("delegator")
	run := client.Call(t, "dsh_run_prompt", rig.Object{
		"cwd": rig.TempDir(t), "prompt": model.Script(model.Escalate("echo from-the-shell", "to reach outside"), model.Say(answer)),
	})
	rig.Expect(t, run, "status", "needsInput")
	session := run.Get("sessionId").Str
	h.Page(t).Call(t, "session.rename", rig.Object{"sessionId": session, "title": title})

	client.Call(t, "dsh_run_prompt", rig.Object{"cwd": rig.TempDir(t), "prompt": model.Script(model.Say("A newer session."))})

	// This is the form of Relay's webUrl.
	b := startBrowser(t, h)
	b.do(t, "open", h.URL+"/?sessionId="+session)
	rig.Contains(t, b.do(t, "read", `role=treeitem[name=/`+title+`/]`).Str, title)
	rig.Contains(t, b.do(t, "read", card+`:has-text("echo from-the-shell")`).Str, "to reach outside", "Allow once")
	client.Call(t, "dsh_answer_request", rig.Object{"requestId": run.Get("pending.approvals.0.id").Str, "decision": "allow"})
	b.do(t, "awaitGone", card)
	rig.Equal(t, b.do(t, "read", "text="+answer).Str, answer)
	rig.Equal(t, h.Page(t).History(t, session, "approval/decided")[0].Get("data.outcome").Str, "allowed-once")

	// A link to no session gives the start page. A browser that we sign in gets the id after a #.
	b.do(t, "open", h.URL+"/?sessionId=%3C/script%3Eabsent")
	b.do(t, "click", `role=dialog >> role=button[name="Continue"]`)
	rig.Equal(t, b.do(t, "count", "text="+answer).Int(), 0)
	b.do(t, "open", h.URL+"/?token=any#sessionId="+session)
	rig.Equal(t, b.do(t, "read", "text="+answer).Str, answer)
}
