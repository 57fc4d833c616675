//go:build unix

package evidence_test

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestAChangeIsAppliedUndoneAndDiscarded(t *testing.T) {
	t.Parallel()
	h, dir := shared(t), repository(t)
	client := h.MCP(t)
	shell(t, dir, `echo staged >>b.txt; git add b.txt; echo mine >mine.txt; echo '.env' >>.gitignore; echo key >.env; touch old.log
		echo .env >.worktreeinclude; printf '#!/bin/sh\ntouch hooked\n' >.git/hooks/post-index-change; chmod +x .git/hooks/*; cp .git/index .git/before`)
	run := client.Call(t, "dsh_run_prompt", task(rig.Object{"cwd": dir, "worktree": true},
		model.Bash("sed 1s/1/first/ a.txt >new; mv new a.txt; mv sub/c.txt c.txt; cat b.txt mine.txt .env"), model.EchoResult()))
	rig.Expect(t, run, "text", "b\nstaged\nmine\nkey", "worktree.leftBehind", words("old.log"))
	const view = "cmp .git/index .git/before; echo $(ls) $(cat a.txt)"

	shell(t, dir, "sed 9s/9/last/ a.txt >new; mv new a.txt")
	rig.Expect(t, client.Call(t, "dsh_apply_changes", rig.Object{"sessionId": sessionOf(run), "dryRun": true}), "applied", false, "fileCount", 3)
	fromBelow := h.Command(t, "apply", sessionOf(run))
	fromBelow.Dir = filepath.Join(dir, "sub")
	same(t, "what apply prints", succeed(t, fromBelow), "modified a.txt\nadded    c.txt\ndeleted  sub/c.txt\n")
	same(t, "after apply", shell(t, dir, view), "a.txt b.txt c.txt mine.txt old.log first 2 3 4 5 6 7 8 last\n")

	client.Call(t, "dsh_continue_session", task(about(run), model.Bash("sed 5s/5/agent/ a.txt >new; mv new a.txt")))
	shell(t, dir, "sed 5s/5/user/ a.txt >new; mv new a.txt")
	rig.Expect(t, client.Call(t, "dsh_apply_changes", about(run)), "applied", false, "conflicts.#.path", words("a.txt"))
	if exit := h.Run(t, "apply", sessionOf(run)); exit.Code != 1 || !strings.HasPrefix(exit.Stdout, "conflict a.txt: ") || !strings.Contains(exit.Stderr, "--markers") {
		t.Errorf("apply with a conflict: %+v", exit)
	}
	shell(t, dir, "sed 5s/user/5/ a.txt >new; mv new a.txt")
	rig.Expect(t, client.Call(t, "dsh_apply_changes", about(run)), "applied", true, "verified", false, "files.#.path", words("a.txt"), "conflicts", []any{})

	succeed(t, h.Command(t, "undo", sessionOf(run)))
	same(t, "after undo", shell(t, dir, view), "a.txt b.txt mine.txt old.log sub 1 2 3 4 5 6 7 8 last\n")
	rig.Expect(t, client.Call(t, "dsh_undo_changes", about(run)), "undone", false, "files", []any{})

	same(t, "what discard prints", succeed(t, h.Command(t, "discard", sessionOf(run))), "removed "+run.Get("worktree.path").Str+"\n")
	absent(t, run.Get("worktree.path").Str)
	rig.Expect(t, client.Call(t, "dsh_apply_changes", about(run)), "applied", true)
	same(t, "after a second apply", shell(t, dir, view+"; git branch"), "a.txt b.txt c.txt mine.txt old.log first 2 3 4 agent 6 7 8 last\n* main\n")
}

func TestAWorktreeStartsFromABase(t *testing.T) {
	t.Parallel()
	h, dir := shared(t), repository(t)
	shell(t, dir, "echo second >b.txt; git commit -qam second; echo mine >b.txt")
	same(t, "the answer", succeed(t, h.Command(t, "run", "-C", dir, "--base", "HEAD~1", model.Script(model.Bash("cat b.txt"), model.EchoResult()))), "b\n")
}

// killSidecarAt kills the sidecar once a file matches pattern, and waits for the next.
func killSidecarAt(t *testing.T, h *rig.Harness, pattern string, begin func()) {
	t.Helper()
	pid := h.Endpoint(t).Get("sidecarPid").Int()
	if pid <= 1 {
		t.Fatalf("sidecarPid = %d", pid)
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		begin()
	}()
	for waiting := true; waiting; {
		select {
		case <-ended:
			waiting = false
		default:
			found, _ := filepath.Glob(pattern)
			waiting = len(found) == 0
		}
	}
	rig.Must(t, syscall.Kill(int(pid), syscall.SIGKILL))
	<-ended
	h.AwaitEndpoint(t, func(file gjson.Result) bool { return file.Get("sidecarPid").Int() != pid })
}

// A kill that comes too late must meet the same checks, so the test cannot fail by timing.
func TestAKillLeavesNoHalfOfAWorktreeOrAnApply(t *testing.T) {
	h, dir := shared(t), repository(t)
	client := h.MCP(t)
	send := func(tool string, arguments rig.Object) func() {
		return func() { client.Post(t, rig.Request("tools/call", rig.Object{"name": tool, "arguments": arguments})) }
	}
	run := client.Call(t, "dsh_run_prompt", task(rig.Object{"cwd": dir, "worktree": true}, model.Bash("mkdir many; cd many; touch $(seq 100 499)")))

	killSidecarAt(t, h, filepath.Join(dir, "many", "110"), send("dsh_apply_changes", about(run)))
	again := client.Call(t, "dsh_apply_changes", about(run))
	if count := again.Get("fileCount").Int(); count != 0 && count != 400 {
		t.Errorf("the restart left %d of 400 files unwritten", count)
	}
	same(t, "the checkout", shell(t, dir, "ls many | wc -l | xargs; git status --short --ignored"), "400\n?? many/\n")

	worktrees := filepath.Join(h.StateDir(), "worktrees")
	shell(t, dir, "mv many copied")
	killSidecarAt(t, h, filepath.Join(worktrees, "*", "copied"), send("dsh_run_prompt", task(rig.Object{"cwd": dir, "worktree": true})))
	// A whole one that no run was given goes too, and may do so while we look.
	rig.Await(t, "only whole worktrees, and their branches, to be left", func() bool {
		partial, _ := filepath.Glob(filepath.Join(worktrees, "*.partial"))
		left, _ := filepath.Glob(filepath.Join(worktrees, "*", "copied"))
		files, _ := filepath.Glob(filepath.Join(worktrees, "*", "copied", "*"))
		return len(partial) == 0 && len(files) == 400*len(left) && strings.Count(shell(t, dir, "git branch"), "dsh/") == 1+len(left)
	})
}
