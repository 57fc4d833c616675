//go:build unix

package evidence_test

import (
	"path/filepath"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestAWorktreeKeepsARunApart(t *testing.T) {
	t.Parallel()
	client, dir := shared(t).MCP(t), repository(t)
	shell(t, dir, "echo mine >>sub/c.txt")
	arguments := task(rig.Object{"cwd": filepath.Join(dir, "sub"), "worktree": true, "idempotencyKey": dir},
		model.Bash("touch made; pwd; git branch --show-current; cat c.txt"), model.EchoResult())
	run := client.Call(t, "dsh_run_prompt", arguments)
	path, branch := run.Get("worktree.path").Str, run.Get("worktree.branch").Str
	rig.Expect(t, run, "text", path+"/sub\n"+branch+"\nc\nmine", "digest.filesChanged", words("sub/made"))
	rig.Expect(t, client.Call(t, "dsh_run_prompt", arguments), "worktree.path", path)
	rig.Expect(t, changesOf(t, client, run), "root", path, "files.#.path", words("sub/made"))
	same(t, "the checkout", shell(t, dir, "git fsck; git status --short --branch; git branch --format='%(refname:short)'"),
		"## main\n M sub/c.txt\n"+branch+"\nmain\n")
	rig.Contains(t, shell(t, dir, "git worktree list"), path)
}

func TestAWorktreeThatCannotBeMadeIsRefused(t *testing.T) {
	t.Parallel()
	client := shared(t).MCP(t)
	for setup, reason := range map[string]string{
		"true": "not in a git repository",
		"git init -q -b dsh; git commit -qm first --allow-empty": `the branch "dsh"`,
	} {
		dir := rig.TempDir(t)
		shell(t, dir, setup)
		rig.Contains(t, client.Refused(t, "dsh_run_prompt", task(rig.Object{"cwd": dir, "worktree": true})), reason)
		rig.Expect(t, client.Call(t, "dsh_list_sessions", rig.Object{"query": dir}), "sessions", []any{})
	}
}

func TestPruneSparesUnmergedWork(t *testing.T) {
	h, dir := shared(t), repository(t)
	client, gate := h.MCP(t), h.Gate(t)
	const commit = "git add -A; git commit -qm work"
	runs, paths := map[string]rig.Result{}, map[string]string{}
	for _, name := range words("clean dirty committed merged squashed") {
		runs[name] = client.Call(t, "dsh_run_prompt", task(rig.Object{"cwd": dir, "worktree": true}, model.Write(name, "x")))
		paths[name] = runs[name].Get("worktree.path").Str
	}
	shell(t, paths["clean"], "rm clean")
	for _, name := range words("committed merged squashed") {
		shell(t, paths[name], commit)
	}
	shell(t, dir, "git merge -q "+runs["merged"].Get("worktree.branch").Str+"; git merge -q --squash "+runs["squashed"].Get("worktree.branch").Str+";"+commit)
	started := gjson.Parse(succeed(t, h.Command(t, "run", "--worktree", "-C", dir, "--detach", "--json", model.Script(gate.Hold()))))
	busy := started.Get("worktree.path").Str
	gate.Await(t)

	entry := func(name, state string) string {
		return paths[name] + "\n  branch   " + runs[name].Get("worktree.branch").Str + "\n  session  " + sessionOf(runs[name]) + "\n  state    " + state + "\n"
	}
	rig.Contains(t, succeed(t, h.Command(t, "worktree", "list")), entry("clean", "clean"), entry("dirty", "uncommitted changes"),
		entry("committed", "unmerged"), entry("merged", "clean"), entry("squashed", "unmerged"), "state    running")

	rig.Contains(t, succeed(t, h.Command(t, "worktree", "prune")), "removed "+paths["clean"], "removed "+paths["merged"],
		"kept    "+paths["dirty"], "kept    "+paths["committed"], "kept    "+paths["squashed"], "--force")
	absent(t, paths["clean"])
	same(t, "uncommitted work", rig.ReadFile(t, filepath.Join(paths["dirty"], "dirty")), "x")
	same(t, "committed work", shell(t, dir, "git show "+runs["committed"].Get("worktree.branch").Str+":committed"), "x")

	rig.Contains(t, succeed(t, h.Command(t, "worktree", "prune", "--force", "--all")), "removed "+paths["dirty"], "kept    "+busy, "is still working")
	same(t, "the branches", shell(t, dir, "git branch --format='%(refname:short)'"), started.Get("worktree.branch").Str+"\nmain\n")
	rig.Lacks(t, shell(t, dir, "git worktree list"), paths["dirty"])
	rig.Contains(t, client.Refused(t, "dsh_continue_session", task(about(runs["dirty"]))), "has been removed")
	rig.Expect(t, changesOf(t, client, runs["dirty"]), "source", "git", "files.#.path", words("dirty"))
	gate.Release()
	client.Call(t, "dsh_wait_session", about(started))
}

func TestAForkGoesOnFromTheSameContext(t *testing.T) {
	t.Parallel()
	h, dir := shared(t), repository(t)
	client := h.MCP(t)
	// The scripted model finds the next turn's steps only in the conversation that it is sent.
	source := client.Call(t, "dsh_run_prompt", task(rig.Object{"cwd": dir, "model": "deepseek-official/deepseek-v4-pro"},
		model.Write("before.txt", "x"), model.Say("Planned."), model.NextTurn(), model.Bash("touch forked"), model.Say("As planned.")))
	forker := client.Named("forker")
	fork := forker.Call(t, "dsh_fork_session", about(source))
	rig.Expect(t, fork, "forkedFrom", sessionOf(source), "cwd", dir, "owner.id", "forker")
	rig.Expect(t, changesOf(t, forker, fork), "files", []any{})

	rig.Expect(t, forker.Call(t, "dsh_continue_session", rig.Object{"sessionId": sessionOf(fork), "prompt": "Go on."}),
		"text", "As planned.", "digest.toolCalls", 1, "digest.filesChanged", words("forked"), "digest.model", "deepseek-official/deepseek-v4-pro")
	rig.Expect(t, client.Call(t, "dsh_continue_session", task(about(source), model.Say("Another way."))), "text", "Another way.")
	rig.Expect(t, changesOf(t, forker, fork), "files.#.path", words("forked"))
	for result, want := range map[*rig.Result]string{&source: "Another way.", &fork: "As planned."} {
		rig.Expect(t, client.Call(t, "dsh_read_session", about(result)), `messages.#(role=="assistant")#.text`, []string{"Planned.", want})
	}
}

func TestAForkHasOnlyEndedTurnsAndThePresentPermission(t *testing.T) {
	t.Parallel()
	h := shared(t)
	client, first, second := h.MCP(t), h.Gate(t), h.Gate(t)
	run := startIn(t, client, rig.Object{"cwd": rig.TempDir(t), "permissionPreset": "danger-full-access"}, first.Hold(), model.Say("One."))
	session := rig.Object{"sessionId": first.Await(t)}
	rig.Contains(t, client.Refused(t, "dsh_fork_session", session), "no completed turn")
	rig.Contains(t, client.Refused(t, "dsh_fork_session", rig.Object{"sessionId": "session-none"}), "not found")
	first.Release()
	client.Call(t, "dsh_wait_session", run)

	client.Go(t, "dsh_continue_session", task(session, second.Hold()))
	second.Await(t)
	client.Call(t, "dsh_run_command", rig.Object{"sessionId": run["sessionId"], "line": "/permission read-only"})
	fork := client.Call(t, "dsh_fork_session", session)
	rig.Expect(t, client.Call(t, "dsh_continue_session", task(about(fork), model.Say("Two."))), "status", "completed", "text", "Two.")
	rig.Expect(t, client.Call(t, "dsh_read_session", about(fork)), "permissionPreset", "read-only", "messages.#", 4)
}

func TestWaitAny(t *testing.T) {
	t.Parallel()
	h := shared(t)
	client, gates := h.MCP(t), []rig.Gate{h.Gate(t), h.Gate(t), h.Gate(t)}
	var ids []any
	for i, text := range words("zero one two") {
		ids = append(ids, startIn(t, client, rig.Object{"cwd": rig.TempDir(t)}, gates[i].Hold(), model.Say(text))["sessionId"])
	}
	one := client.Go(t, "dsh_wait_any", rig.Object{"sessionIds": ids})
	all := client.Go(t, "dsh_wait_any", rig.Object{"sessionIds": ids, "all": true})
	none := client.Call(t, "dsh_wait_any", rig.Object{"sessionIds": append(ids, ids[0]), "timeoutMs": 1000})
	rig.Expect(t, none, "results", []any{}, "stillRunning", ids)

	gates[1].Release()
	rig.Expect(t, one.Wait(t), "results.#.text", words("one"), "results.0.digest.usage.inputTokens", 100, "stillRunning", []any{ids[0], ids[2]})
	again := client.Call(t, "dsh_wait_any", rig.Object{"sessionIds": ids})
	alone := client.Call(t, "dsh_wait_session", rig.Object{"sessionId": ids[1], "runId": again.Get("results.0.runId").Str})
	rig.Expect(t, again, "results.#.status", words("completed"), "results.0.@keys", alone.Get("@keys").Value(), "results.0.text", "one", "results.0.turnEndReason", "completed")
	rig.Expect(t, client.Call(t, "dsh_wait_any", rig.Object{"sessionIds": ids, "all": true, "timeoutMs": 1000}), "results.#", 1, "stillRunning.#", 2)

	gates[0].Release()
	client.Call(t, "dsh_cancel_session", rig.Object{"sessionId": ids[2]})
	rig.Expect(t, all.Wait(t), "results.#.sessionId", ids, "results.#.turnEndReason", words("completed completed aborted"), "stillRunning", []any{})

	rig.Contains(t, client.Call(t, "dsh_wait_any", rig.Object{"sessionIds": words("session-none")}).Get("results.0.note").Str, "no such session")
	rig.Contains(t, client.Refused(t, "dsh_wait_any", rig.Object{"sessionIds": []any{}}), "sessionIds")
}

func TestWaitAnyEndsWhenOneNeedsInput(t *testing.T) {
	t.Parallel()
	h := shared(t)
	client, in := h.MCP(t), rig.Object{"cwd": rig.TempDir(t)}
	held, asking := startIn(t, client, in, h.Gate(t).Hold()), startIn(t, client, in, model.Ask("Colour?", "red", "blue"))
	for _, all := range []bool{true, false} {
		rig.Expect(t, client.Call(t, "dsh_wait_any", rig.Object{"sessionIds": []any{held["sessionId"], asking["sessionId"]}, "all": all}),
			"results.#.status", words("needsInput"), "results.0.pending.questions.0.questions.0.question", "Colour?", "stillRunning", []any{held["sessionId"]})
	}
	client.Call(t, "dsh_cancel_session", rig.Object{"sessionId": asking["sessionId"]})
}
