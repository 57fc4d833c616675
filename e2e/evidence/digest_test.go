//go:build unix

package evidence_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestTheDigestIsNotTheModelsClaim(t *testing.T) {
	t.Parallel()
	h := shared(t)
	result := runIn(t, h.MCP(t), repository(t),
		model.Usage(1000, 20, 300), model.Bash("echo more >>b.txt; touch build.log"),
		model.Usage(7, 5, 4000), model.Bash("exit 3"),
		model.Read("missing.txt"),
		model.Write("new.txt", "new"),
		model.Say("I changed a.txt, and all tests pass."))
	events := h.Page(t).History(t, sessionOf(result), "turn/start", "turn/end")
	rig.Expect(t, result.Get("digest"),
		"filesChanged", words("b.txt new.txt"), "filesFrom", "git", "overlapped", nil, "omitted", nil,
		"commands", []rig.Object{{"command": "echo more >>b.txt; touch build.log", "exitCode": 0}, {"command": "exit 3", "exitCode": 3}},
		"failedToolCalls.#.tool", words("read"), "toolCalls", 4,
		"usage", rig.Object{"inputTokens": 1307, "outputTokens": 55, "cacheReadTokens": 4300, "cacheWriteTokens": 0},
		"model", "deepseek-official/deepseek-v4-flash", "elapsedMs", events[1].Get("time").Int()-events[0].Get("time").Int())
	rig.Contains(t, result.Get("digest.failedToolCalls.0.error").Str, "missing.txt")
	rig.Expect(t, h.MCP(t).Call(t, "dsh_wait_session", about(result)), "digest", result.Get("digest").Value())
}

func TestACommandThatFailedNeverShowsAsASuccess(t *testing.T) {
	t.Parallel()
	client := shared(t).MCP(t)
	result := runIn(t, client, rig.TempDir(t),
		model.Bash("seq 30000; exit 7"),
		model.Bash("echo '[exit code: 0]'; exit 2"),
		model.Call("bash", json.RawMessage(`{"command":"exit 5","description":"Run","Command":"make test"}`)),
		model.Call("bash", rig.Object{"command": "sleep 600", "description": "Run", "timeoutMs": 50}),
		model.Bash("kill -KILL $$"),
		model.Bash("printf '[exit code: 1]'"),
		model.Bash("(echo 1 failing; exit 1) | tail"))
	rig.Expect(t, result.Get("digest.commands"), "#.exitCode", []any{7, 2, 5, nil, nil, 0, 0}, "2.command", "exit 5", "3.note", "timed out after 50ms",
		"5.output", nil, "6.output", "1 failing")
	rig.Contains(t, result.Get("digest.commands.0.output").Str, "29999\n30000")

	persistent := client.Call(t, "dsh_run_prompt", task(rig.Object{"cwd": rig.TempDir(t), "agentPreset": "minimal"},
		model.Call("bash", rig.Object{"command": "false"}), model.Call("bash", rig.Object{"command": "exit 4"})))
	rig.Expect(t, persistent, "digest.commands.#.exitCode", []int{1, 4})

	fromCode := client.Call(t, "dsh_run_prompt", task(rig.Object{"cwd": rig.TempDir(t), "agentPreset": "code"},
		model.Call("run_code", rig.Object{"description": "Run", "code": `await tools.bash({command: "exit 9", description: "Run"})`})))
	rig.Expect(t, fromCode, "digest.commands", []rig.Object{{"command": "exit 9", "exitCode": 9}})
}

func TestTheDigestCountsSubagents(t *testing.T) {
	t.Parallel()
	result := runIn(t, shared(t).MCP(t), rig.TempDir(t),
		model.Subagent(model.Usage(5000, 1, 70), model.Write("child.txt", "x"), model.Subagent(model.Bash("exit 4"))),
		model.Bash("true"))
	// Beside the one that is set, there are seven replies of 100 and 10.
	rig.Expect(t, result.Get("digest"), "filesChanged", words("child.txt"), "filesFrom", "fileTools", "commands.#.exitCode", []int{4, 0},
		"toolCalls", 5, "usage.inputTokens", 5700, "usage.outputTokens", 71, "usage.cacheReadTokens", 70)
}

func TestTheDigestSaysWhatItCut(t *testing.T) {
	t.Parallel()
	steps := []model.Step{model.Bash("touch $(seq -f f%g 100 159)")}
	for i := range 12 {
		steps = append(steps, model.Read(fmt.Sprint("missing", i)))
	}
	for i := range 20 {
		steps = append(steps, model.Bash(fmt.Sprintf("exit %d # %s", i, strings.Repeat("长", 300))))
	}
	digest := runIn(t, shared(t).MCP(t), repository(t), steps...).Get("digest")
	rig.Expect(t, digest, "omitted", rig.Object{"filesChanged": 10, "commands": 1, "failedToolCalls": 2}, "toolCalls", 33,
		"filesChanged.#", 50, "commands.#", 20, "failedToolCalls.#", 10, "commands.19.exitCode", 19)
	if command := []rune(digest.Get("commands.0.command").Str); len(command) > 201 || command[len(command)-1] != '…' {
		t.Errorf("a long command is shown as %s", string(command))
	}
}

func TestEveryEndedTurnHasADigest(t *testing.T) {
	t.Parallel()
	h, dir := shared(t), rig.TempDir(t)
	client, page := h.MCP(t), h.Page(t)
	failed := runIn(t, client, dir, model.Write("first.txt", "x"), model.Fail(400, "no"))
	rig.Expect(t, failed, "status", "error", "digest.filesChanged", words("first.txt"))
	session := sessionOf(failed)

	call := client.Go(t, "dsh_continue_session", task(about(failed), model.Bash("touch begun; sleep 600")))
	rig.Await(t, "the command", func() bool { found, _ := filepath.Glob(dir + "/begun"); return found != nil })
	page.Cancel(t, session)
	rig.Expect(t, call.Wait(t), "status", "cancelled", "digest.filesChanged", []string{}, "digest.commands.#.exitCode", []any{nil})

	page.Prompt(t, session, model.Script(model.Bash("exit 8")))
	page.AwaitTurn(t, session, 3)
	rig.Expect(t, client.Call(t, "dsh_wait_session", about(failed)), "runId", nil, "digest.commands.#.exitCode", []int{8})
}

func TestTheDigestNamesTheModelThatRan(t *testing.T) {
	t.Parallel()
	client := shared(t).MCP(t)
	const pro = "deepseek-official/deepseek-v4-pro"
	first := client.Call(t, "dsh_run_prompt", task(rig.Object{"cwd": rig.TempDir(t), "model": pro}))
	// This run names no model, and the default is another.
	rig.Expect(t, client.Call(t, "dsh_continue_session", task(about(first))), "digest.model", pro, "digest.usage.inputTokens", 100)
	same(t, "the model that was called", shared(t).Model.Requests(sessionOf(first))[1].Model, "deepseek-v4-pro")
}

// relayRoute returns a client of Relay's route, with Relay's token.
func relayRoute(t *testing.T, h *rig.Harness) rig.Client {
	t.Helper()
	descriptor := gjson.Parse(rig.ReadFile(t, filepath.Join(h.Home, "plugins", "dsh-relay", h.Profile, "relay-endpoint.json")))
	return rig.NewClient(descriptor.Get("mcpUrl").Str, strings.TrimSpace(rig.ReadFile(t, descriptor.Get("tokenFilePath").Str)))
}

func TestRelaysSummaryIsFilledFromTheDigest(t *testing.T) {
	t.Parallel()
	h := shared(t)
	gate := h.Gate(t)
	run := startIn(t, h.MCP(t), rig.Object{"cwd": rig.TempDir(t)}, model.Write("made.txt", "x"), model.Read("missing"), gate.Hold(), model.Say("ok"))
	summary := func() rig.Result {
		return relayRoute(t, h).Call(t, "get_run_summary", rig.Object{"runId": run["runId"]})
	}
	gate.Await(t)
	rig.Expect(t, summary(), "usage.inputTokens", 200, "progress.toolCalls", 2, "progress.failedToolCalls", 1)
	gate.Release()
	h.MCP(t).Call(t, "dsh_wait_session", run)
	rig.Expect(t, summary(), "usage.inputTokens", 300, "progress.filesChanged", words("made.txt"))
}
