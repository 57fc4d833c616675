//go:build unix

package evidence_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func within(t *testing.T, limit string, amount int) rig.Object {
	t.Helper()
	return rig.Object{"cwd": rig.TempDir(t), limit: amount}
}

// spend is a reply that costs this many tokens, all but two of them cached, and does not end the turn.
func spend(tokens int) []model.Step {
	return []model.Step{model.Usage(1, 1, tokens-2), model.Read("missing")}
}

func TestABudgetStopsARunThatNobodyWaitsFor(t *testing.T) {
	t.Parallel()
	h := shared(t)
	client, page := h.MCP(t), h.Page(t)
	for limit, amount := range map[string]int{"maxTurnMs": 300, "maxTokens": 4999} {
		run := startIn(t, client, within(t, limit, amount), append(spend(5000), h.Gate(t).Hold())...)
		same(t, "the turn's end", page.AwaitTurn(t, run["sessionId"].(string), 1).Reason, "aborted")
		stopped := client.Call(t, "dsh_wait_session", run)
		rig.Expect(t, stopped, "status", "cancelled", "stoppedBy", limit, "error", nil)
		rig.Expect(t, client.Call(t, "dsh_wait_session", about(stopped)), "stoppedBy", limit)
		// The budget was that run's alone.
		rig.Expect(t, client.Call(t, "dsh_continue_session", task(about(stopped), spend(9000)...)), "status", "completed", "stoppedBy", nil)
	}
}

func TestARunThatEndsByItselfIsNotStopped(t *testing.T) {
	t.Parallel()
	client := shared(t).MCP(t)
	exact := task(within(t, "maxTokens", 5000), append(spend(5000), model.Usage(0, 0, 0), model.Bash("true"), model.Usage(0, 0, 0), model.Say("Done."))...)
	exact["maxTurnMs"] = 3_600_000
	rig.Expect(t, client.Call(t, "dsh_run_prompt", exact), "status", "completed", "stoppedBy", nil)
	rig.Expect(t, client.Call(t, "dsh_run_prompt", task(within(t, "maxTokens", 1), model.Say("Whole."))), "status", "completed", "stoppedBy", nil, "text", "Whole.")
}

func TestABudgetCoversSubagents(t *testing.T) {
	t.Parallel()
	h := shared(t)
	never, begun := h.Gate(t).Hold(), h.Gate(t)
	spender := append(spend(5000), never)
	// A background subagent's report starts a turn in its parent, even if it was stopped.
	inBackground := func(child []model.Step, sequel ...model.Step) []model.Step {
		return append([]model.Step{model.BackgroundSubagent(child...), model.Say("Begun."), model.NextTurn()}, sequel...)
	}
	for name, c := range map[string]struct {
		limit string
		steps []model.Step
	}{
		"one that is waited for":    {"maxTokens", []model.Step{model.Subagent(model.Subagent(spender...)), never}},
		"one in the background":     {"maxTokens", inBackground(spender, never)},
		"one that only takes long":  {"maxTurnMs", inBackground([]model.Step{never}, never)},
		"the turn after its report": {"maxTokens", inBackground([]model.Step{begun.Hold()}, spender...)},
	} {
		t.Run(name, func(t *testing.T) {
			page, arguments := h.Page(t), within(t, c.limit, 2000)
			run := startIn(t, h.MCP(t), arguments, c.steps...)
			page.AwaitTurn(t, run["sessionId"].(string), 1)
			if name == "the turn after its report" {
				begun.Release()
			}
			rig.Expect(t, h.MCP(t).Call(t, "dsh_wait_session", run), "status", "cancelled", "stoppedBy", c.limit)
			running := page.Call(t, "session.list", rig.Object{}).Get(`items.#(cwd=="` + arguments["cwd"].(string) + `")#.running`)
			if len(running.Array()) == 0 || strings.Contains(running.Raw, "true") {
				t.Errorf("the session and its subagents are running: %s", running.Raw)
			}
		})
	}
}

func TestABudgetedRunAnswersAfterItsSubagents(t *testing.T) {
	t.Parallel()
	h := shared(t)
	gate := h.Gate(t)
	arguments := withSchema(t, verdictSchema)
	arguments["maxTokens"] = 100_000
	run := startIn(t, h.MCP(t), arguments,
		model.BackgroundSubagent(gate.Hold(), model.Bash("exit 2")), model.Say("Begun."), model.NextTurn(), model.Say(`{"safe":false}`))
	h.Page(t).AwaitTurn(t, run["sessionId"].(string), 1)
	gate.Release()
	rig.Expect(t, h.MCP(t).Call(t, "dsh_wait_session", run),
		"status", "completed", "output.safe", false, "digest.commands.#.exitCode", []int{2}, "digest.usage.inputTokens", 500)
}

func TestARepairComesOutOfTheBudget(t *testing.T) {
	t.Parallel()
	h := shared(t)
	arguments := withSchema(t, verdictSchema)
	arguments["maxTokens"] = 50
	result := h.MCP(t).Call(t, "dsh_run_prompt", task(arguments, model.Say("Prose."), model.NextTurn(), model.Say(`{"safe":true}`)))
	rig.Expect(t, result, "status", "cancelled", "stoppedBy", "maxTokens", "output", nil, "digest.usage.inputTokens", 100)
}

func TestABudgetStopsNoOtherRun(t *testing.T) {
	t.Parallel()
	h := shared(t)
	client, gate := h.MCP(t), h.Gate(t)
	first := startIn(t, client, rig.Object{"cwd": rig.TempDir(t)}, append(spend(5000), gate.Hold(), model.Say("First."))...)
	gate.Await(t)
	queued := client.Call(t, "dsh_continue_session",
		task(rig.Object{"sessionId": first["sessionId"], "maxTurnMs": 200, "maxTokens": 1000, "timeoutMs": 1000}, h.Gate(t).Hold()))
	rig.Expect(t, queued, "status", "timedOut", "stoppedBy", nil)
	gate.Release()
	rig.Expect(t, client.Call(t, "dsh_wait_session", first), "status", "completed", "text", "First.")
	first["runId"] = queued.Get("runId").Str
	rig.Expect(t, client.Call(t, "dsh_wait_session", first), "status", "cancelled", "stoppedBy", "maxTurnMs")
}

func TestAWrongBudgetIsRefusedNotIgnored(t *testing.T) {
	t.Parallel()
	client := shared(t).MCP(t)
	for name, value := range map[string]any{"maxTokens": -5, "maxTurnMs": "soon", "maxTokns": 100} {
		rig.Contains(t, client.Refused(t, "dsh_run_prompt", task(rig.Object{name: value})), name)
	}
}

func TestTheRunCommandOffersItAll(t *testing.T) {
	t.Parallel()
	h, dir := shared(t), repository(t)
	run := func(steps ...model.Step) rig.Exit {
		return h.Run(t, "run", "-C", dir, "--worktree", "--output-schema", verdictSchema, "--max-tokens", "4000", "--max-turn-ms", "1h", model.Script(steps...))
	}
	done := run(model.Bash("touch made; exit 3"), model.Say(`{"safe":true}`))
	rig.Expect(t, gjson.Parse(done.Stdout), "safe", true)
	rig.Contains(t, done.Stderr, "on branch dsh/", "(exit 3)", "changed made", "deepseek-v4-flash")
	stopped := run(append(spend(5000), h.Gate(t).Hold())...)
	rig.Contains(t, stopped.Stderr, "maxTokens")
	if done.Code != 0 || stopped.Code != 6 {
		t.Errorf("the exit codes are %d and %d, want 0 and 6", done.Code, stopped.Code)
	}
}

func TestBudgetsSchemasAndTokensOutlastTheSidecar(t *testing.T) {
	h, dir := shared(t), repository(t)
	client, gate, never := h.MCP(t), h.Gate(t), h.Gate(t).Hold()
	limited := client.WithToken(newToken(t, h, "survivor", "read-only"))
	// Neither the subagent's spending before the restart nor that after it is enough alone.
	child := append(append(spend(3000), gate.Hold()), append(spend(3000), never)...)
	tokens := startIn(t, client, within(t, "maxTokens", 5000), model.Subagent(child...))
	checked := startIn(t, client, rig.Object{"cwd": dir, "outputSchema": verdictSchema},
		model.Bash("touch made"), gate.Hold(), model.Say("Prose."), model.NextTurn(), model.Say(`{"safe":true}`))
	gate.AwaitCount(t, 2)
	timed := startIn(t, client, within(t, "maxTurnMs", 2000), never)

	pid := h.Endpoint(t).Get("sidecarPid").Int()
	if pid <= 1 {
		t.Fatalf("sidecarPid = %d", pid)
	}
	rig.Must(t, syscall.Kill(int(pid), syscall.SIGKILL))
	h.AwaitEndpoint(t, func(file gjson.Result) bool { return file.Get("sidecarPid").Int() != pid })
	gate.Release()

	page := h.Page(t)
	for limit, run := range map[string]rig.Object{"maxTokens": tokens, "maxTurnMs": timed} {
		same(t, "the turn's end", page.AwaitTurn(t, run["sessionId"].(string), 1).Reason, "aborted")
		rig.Expect(t, client.Call(t, "dsh_wait_session", run), "status", "cancelled", "stoppedBy", limit)
	}
	rig.Expect(t, client.Call(t, "dsh_wait_session", checked), "output.safe", true, "digest.filesChanged", words("made"))
	rig.Expect(t, limited.Call(t, "dsh_whoami", nil), "client.limits.maxPermission", "read-only")
}
