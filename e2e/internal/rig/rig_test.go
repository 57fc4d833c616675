package rig_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

var stock = rig.Shared(rig.Options{NoBundle: true, Patch: rig.QuickRetries})

// begin sends a prompt to a new session of the stock Harness.
func begin(t *testing.T, cwd, prompt string) (*rig.Page, string) {
	t.Helper()
	page := stock(t).Page(t)
	session := page.NewSession(t, cwd)
	page.Prompt(t, session, prompt)
	return page, session
}

func wantTurn(t *testing.T, got rig.Turn, reason, text string) {
	t.Helper()
	if got.Reason != reason || !strings.Contains(got.Text, text) {
		t.Errorf("turn = %+v, want %s with %q", got, reason, text)
	}
}

func TestScriptsPlayOnTheRealHarness(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ prompt, reason, text string }{
		"no script":             {"hello", "completed", model.Plain},
		"chunks":                {model.Script(model.Stream(3, "a"), model.Repeat(2, "b")), "completed", "aaabb"},
		"text after the script": {model.Script(model.Say("hi")) + "\n\nAnswer in JSON.", "completed", "hi"},
		"sandboxed bash":        {model.Script(model.Bash("echo $((6*7)) > n && cat n"), model.EchoResult()), "completed", "42"},
		"file tools":            {model.Script(model.Write("f", "old"), model.Edit("f", "old", "new"), model.Read("f"), model.EchoResult()), "completed", "new"},
		"repeated calls":        {model.Script(model.Bash(":"), model.Bash(":"), model.Bash(":"), model.Bash(":"), model.Say("end")), "completed", "end"},
		"ends on a call":        {model.Script(model.Bash(":")), "completed", model.Done},
		"subagent":              {model.Script(model.Subagent(model.Say("from the child")), model.EchoResult()), "completed", "from the child"},
		"HTTP 400":              {model.Script(model.Fail(400, "no")), "error", ""},
		"HTTP 500":              {model.Script(model.Fail(500, "no")), "error", ""},
		"max tokens":            {model.Script(model.Say("cut"), model.MaxTokens()), "max-tokens", "cut"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cwd := t.TempDir()
			rig.WriteFile(t, filepath.Join(cwd, "AGENTS.md"), "The Harness injects this as a user message.")
			page, session := begin(t, cwd, c.prompt)
			wantTurn(t, page.AwaitTurn(t, session, 1), c.reason, c.text)
		})
	}
}

func TestTheNewestPromptDecides(t *testing.T) {
	t.Parallel()
	steered, cancelled := stock(t).Gate(t), stock(t).Gate(t)
	page, session := begin(t, t.TempDir(), model.Script(steered.Hold(), model.Say("first")))
	steered.Await(t)
	page.Steer(t, session, model.Script(model.Say("steered"), model.NextTurn(), cancelled.Hold()))
	steered.Release()
	wantTurn(t, page.AwaitTurn(t, session, 1), "completed", "steered")

	page.Prompt(t, session, "go on")
	page.Cancel(t, cancelled.Await(t))
	wantTurn(t, page.AwaitTurn(t, session, 2), "aborted", "")

	page.Prompt(t, session, "and now?")
	wantTurn(t, page.AwaitTurn(t, session, 3), "completed", model.Plain)
}

func TestABackgroundSubagentStartsTheNextTurn(t *testing.T) {
	t.Parallel()
	gate := stock(t).Gate(t)
	page, session := begin(t, t.TempDir(), model.Script(model.BackgroundSubagent(gate.Hold()), model.Say("sent"), model.NextTurn(), model.Say("back")))
	wantTurn(t, page.AwaitTurn(t, session, 1), "completed", "sent")
	gate.Release()
	wantTurn(t, page.AwaitTurn(t, session, 2), "completed", "back")
}

func TestThePageAnswersCards(t *testing.T) {
	t.Parallel()
	page, session := begin(t, t.TempDir(), model.Script(model.Escalate("true", "to test"), model.Ask("Colour?", "red", "blue"), model.EchoResult()))
	approval := page.AwaitCard(t, session)
	if !page.Decide(t, approval, true) {
		t.Fatalf("approval not taken: %s", approval)
	}
	page.AwaitWithdrawn(t, approval)
	question := page.AwaitCard(t, session)
	if !page.Choose(t, question, "blue") {
		t.Fatalf("answer not taken: %s", question)
	}
	page.AwaitWithdrawn(t, question)
	wantTurn(t, page.AwaitTurn(t, session, 1), "completed", "blue")
}

func TestUsageAndRequestsAreRecorded(t *testing.T) {
	t.Parallel()
	prompt := model.Script(model.Usage(7, 5, 3), model.Say("counted"))
	page, session := begin(t, t.TempDir(), prompt)
	page.AwaitTurn(t, session, 1)
	if got := page.History(t, session, "assistant/message")[0].Get("data.usage.[inputTokens,outputTokens,cacheReadTokens]").Raw; got != "[7,5,3]" {
		t.Errorf("usage = %s", got)
	}
	requests := stock(t).Model.Requests(session)
	if len(requests) != 1 || requests[0].Prompt != prompt || requests[0].Model != "deepseek-v4-flash" || requests[0].Effort != "high" {
		t.Errorf("requests = %+v", requests)
	}
}
