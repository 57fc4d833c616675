//go:build unix

package cli_test

import (
	"bytes"
	"image"
	"image/png"
	"path/filepath"
	"strings"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestRunPrintsOnlyTheAnswerOnStdout(t *testing.T) {
	t.Parallel()
	cmd := shared(t).Command(t, "run", model.Script(model.Write("made.txt", "x"), model.Bash("exit 3"), model.Say("All done.")))
	cmd.Dir = rig.TempDir(t)
	exit := expectOf(t, cmd, 0)
	rig.Equal(t, exit.Stdout, "All done.\n")
	rig.Contains(t, exit.Stderr, "session session-", "exit 3 (exit 3)", "changed made.txt", "completed", "tokens in", "deepseek-v4-flash")
	rig.Equal(t, rig.ReadFile(t, filepath.Join(cmd.Dir, "made.txt")), "x")
}

func TestRunReadsTheTaskFromStdinAndCutsNoAnswer(t *testing.T) {
	t.Parallel()
	cmd := shared(t).Command(t, "run")
	cmd.Stdin = strings.NewReader("\ufeff" + model.Script(model.Repeat(20000, "长句")) + "\r\n")
	rig.Equal(t, expectOf(t, cmd, 0).Stdout == strings.Repeat("长句", 20000)+"\n", true)
}

func TestRunPassesItsFlagsOn(t *testing.T) {
	t.Parallel()
	h := shared(t)
	first := expectJSON(t, h, 0, "run", "-m", "deepseek-official/deepseek-v4-pro", "--effort", "off", "-p", "read-only", "--agent-preset", "standard", "hello")
	session := first.Get("sessionId").Str
	rig.Equal(t, first.Get("digest.model").Exists(), true)
	rig.Equal(t, h.Model.Requests(session)[0].Model+" "+h.Model.Requests(session)[0].Effort, "deepseek-v4-pro off")
	rig.Equal(t, h.MCP(t).Call(t, "dsh_read_session", rig.Object{"sessionId": session}).Get("permissionPreset").Str, "read-only")

	var picture bytes.Buffer
	rig.Must(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 2, 2))))
	path := filepath.Join(t.TempDir(), "shot.JPG")
	rig.WriteFile(t, path, picture.String())
	second := expectJSON(t, h, 0, "run", "--session", session, "-m", "deepseek-official/eye", "--image", path, model.Script(model.Say("grey")))
	rig.Equal(t, second.Get("sessionId").Str+" "+second.Get("text").Str, session+" grey")
	rig.Contains(t, strings.Join(h.Model.Requests(session)[1].Images, ""), "data:image/png;base64,")

	rig.Equal(t, expect(t, h, 0, "wait", session).Stdout, "grey\n")
	rig.Equal(t, expect(t, h, 0, "wait", session, "--run", first.Get("runId").Str).Stdout, model.Plain+"\n")
}

func TestTheSameKeyGivesTheSameRun(t *testing.T) {
	t.Parallel()
	h, key := shared(t), rig.TempDir(t)
	first := expectJSON(t, h, 0, "run", "--key", key, "once")
	again := expectJSON(t, h, 0, "run", "--key", key, "--timeout", "2m", "once")
	rig.Equal(t, again.Get("runId").Str, first.Get("runId").Str)
	rig.Equal(t, len(h.Model.Requests(first.Get("sessionId").Str)), 1)
	rig.Contains(t, expect(t, h, 1, "run", "--key", key, "twice").Stderr, "different")
}

func TestOutputSchema(t *testing.T) {
	t.Parallel()
	h, schema := shared(t), filepath.Join(t.TempDir(), "schema.json")
	rig.WriteFile(t, schema, "\ufeff{\"type\":\"object\",\r\n\"required\":[\"safe\"]}\r\n")
	repaired := model.Script(model.Say("It is safe."), model.NextTurn(), model.Say(`{"safe":true}`))
	rig.Equal(t, expect(t, h, 0, "run", "--output-schema", schema, repaired).Stdout, "{\n  \"safe\": true\n}\n")
	rig.Contains(t, expect(t, h, 1, "run", "--output-schema", `{"type":"object"}`, "never JSON").Stderr, "error")
}

func TestExitCodesTellHowATurnEnded(t *testing.T) {
	t.Parallel()
	h := shared(t)
	for name, c := range map[string]struct {
		args   []string
		code   int
		stderr string
	}{
		"model error":     {[]string{"run", model.Script(model.Fail(400, "bad request"))}, 1, "bad request"},
		"refused":         {[]string{"run", "-p", "nope", "x"}, 1, "read-only"},
		"unknown session": {[]string{"wait", "session-nope"}, 1, "dsh-mcp: There is no such session"},
		"out of tokens":   {[]string{"run", model.Script(model.Say("cut"), model.MaxTokens())}, 1, "session-"},
		"time budget":     {[]string{"run", "--max-turn-ms", "1s", model.Script(h.Gate(t).Hold())}, 6, "maxTurnMs"},
		"token budget":    {[]string{"run", "--max-tokens", "1000", model.Script(model.Usage(5000, 5000, 0), model.Bash(":"), h.Gate(t).Hold())}, 6, "maxTokens"},
		"wait runs out":   {[]string{"run", "--timeout", "1s", model.Script(h.Gate(t).Hold())}, 5, "resume: dsh-mcp wait session-"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig.Contains(t, expect(t, h, c.code, c.args...).Stderr, c.stderr)
		})
	}
}

func TestDetachSteerAndCancel(t *testing.T) {
	t.Parallel()
	h := shared(t)
	first, second := h.Gate(t), h.Gate(t)
	session := strings.TrimSpace(expect(t, h, 0, "run", "--detach", model.Script(first.Hold(), model.Say("begun"))).Stdout)
	rig.Equal(t, first.Await(t), session)
	waiter := start(t, h.Command(t, "wait", session))

	expect(t, h, 0, "run", "-d", "-s", session, "--steer", model.Script(second.Hold()))
	first.Release()
	second.Await(t)
	rig.Contains(t, expect(t, h, 0, "cancel", session).Stdout, "cancel-requested")
	waiter.wantExit(t, 6)
	rig.Contains(t, waiter.stderr.String(), "cancelled")
	rig.Equal(t, len(h.Page(t).History(t, session, "turn/end")), 1)
}

func TestWaitTellsHowATurnFromThePageEnded(t *testing.T) {
	t.Parallel()
	h := shared(t)
	page, gate := h.Page(t), h.Gate(t)
	session := page.NewSession(t, rig.TempDir(t))
	rig.Contains(t, expect(t, h, 1, "wait", session).Stderr, "no turn")
	page.Prompt(t, session, model.Script(model.Say("typed")))
	page.AwaitTurn(t, session, 1)
	rig.Equal(t, expect(t, h, 0, "wait", session).Stdout, "typed\n")
	page.Prompt(t, session, model.Script(gate.Hold()))
	page.Cancel(t, gate.Await(t))
	page.AwaitTurn(t, session, 2)
	expect(t, h, 6, "wait", session)
}

func TestAScriptIsToldHowToAnswer(t *testing.T) {
	t.Parallel()
	h := shared(t)
	// suggested returns the words of the command that follows a label.
	suggested := func(text, label string) []string {
		_, rest, _ := strings.Cut(text, label)
		line, _, _ := strings.Cut(rest, "\n")
		return strings.Fields(line)[1:]
	}
	asked := expect(t, h, 4, "run", model.Script(model.Escalate("echo granted", "to test"), model.Ask("Colour?", "red", "blue"), model.EchoResult()))
	rig.Equal(t, asked.Stdout, "")
	rig.Contains(t, asked.Stderr, "Approval needed for bash", "$ echo granted", "to test")
	allow, resume := suggested(asked.Stderr, "allow:"), suggested(asked.Stderr, "resume:")
	rig.Contains(t, expect(t, h, 0, "answer").Stdout, allow[1], "$ echo granted")
	rig.Contains(t, expect(t, h, 2, "answer", allow[1], "alow").Stderr, "allow or deny")
	rig.Equal(t, expect(t, h, 0, allow...).Stdout, "allowed-once\n")
	rig.Contains(t, expect(t, h, 1, allow...).Stderr, "no request")

	asked = expect(t, h, 4, resume...)
	rig.Contains(t, asked.Stderr, "Colour?", "2. blue")
	expect(t, h, 0, "answer", suggested(asked.Stderr, "answer:")[1], "BLUE")
	rig.Contains(t, expect(t, h, 0, resume...).Stdout, `"selected":["blue"]`)
}
