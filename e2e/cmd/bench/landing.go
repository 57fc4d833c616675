package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// repository is a clean checkout of 10,000 small files.
type repository struct {
	l   *lab
	dir string
}

func repositoryFile(i int) string { return fmt.Sprintf("part%d/package%d/file%d.txt", i%25, i%500, i) }

func (l *lab) newRepository() *repository {
	r := &repository{l, rig.TempDir(l.t)}
	for i := range 10_000 {
		path := filepath.Join(r.dir, repositoryFile(i))
		rig.WriteFile(l.t, path, path+"\n")
		// Git reads a file that is as young as its index, which would slow the baseline.
		rig.Must(l.t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
	}
	r.git("init")
	// One pack is far quicker to write than 10,000 objects.
	r.git("-c", "core.bigFileThreshold=1", "add", ".")
	r.git("-c", "user.name=bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0", "commit", "--quiet", "-m", "Files")
	return r
}

func (r *repository) git(args ...string) {
	if exit := rig.Finish(r.l.t, r.l.fresh().stock.Exec("git", append([]string{"-C", r.dir}, args...)...)); exit.Code != 0 {
		r.l.t.Fatalf("git %s: %s", args[0], exit.Stderr)
	}
}

// worktree takes a worktree's time to be what it adds to a run.
func worktree(l *lab) []row {
	h, r, plain := l.fresh().ours, l.repository(), filepath.Join(rig.TempDir(l.t), "plain")
	apart := func() time.Duration {
		began := time.Now()
		run := h.mcp.Call(l.t, "dsh_run_prompt", rig.Object{"prompt": trivialPrompt, "cwd": r.dir, "worktree": true})
		took := time.Since(began)
		if _, err := os.Stat(filepath.Join(run.Get("worktree.path").Str, repositoryFile(9999))); err != nil || run.Get("status").Str != "completed" {
			l.t.Fatalf("the run had no whole worktree: %s", run.Text)
		}
		h.mcp.Call(l.t, "dsh_discard_worktrees", rig.Object{"sessionIds": []string{run.Get("sessionId").Str}})
		return took
	}
	withGit := func() time.Duration {
		defer r.git("worktree", "remove", plain)
		return timed(func() { r.git("worktree", "add", "--quiet", "--detach", plain) })()
	}
	took := l.interleave(1, 5, apart, timed(func() { h.runPrompt(r.dir, trivialPrompt) }), withGit)
	return []row{ratio("A worktree of 10,000 files", took[0]-took[1], "git worktree add", took[2], 1.5)}
}

func apply(l *lab) []row {
	const changed = 20
	h, r, patch := l.fresh().ours, l.repository(), filepath.Join(rig.TempDir(l.t), "patch")
	var files []string
	for i := range changed {
		files = append(files, repositoryFile(i*499))
	}
	run := h.mcp.Call(l.t, "dsh_run_prompt", rig.Object{
		"prompt": model.Script(model.Bash("echo more | tee -a " + strings.Join(files, " "))), "cwd": r.dir, "worktree": true, "verify": "true",
	})
	session := rig.Object{"sessionId": run.Get("sessionId").Str}
	rig.WriteFile(l.t, patch, h.mcp.Call(l.t, "dsh_get_changes", session).Get("diff").Str)
	ours := h.call("dsh_apply_changes", session, func(result gjson.Result) bool {
		return result.Get("applied").Bool() && result.Get("verified").Bool() && result.Get("fileCount").Int() == changed
	})
	took := l.interleave(3, 15,
		func() time.Duration {
			defer h.mcp.Call(l.t, "dsh_undo_changes", session)
			return ours()
		},
		func() time.Duration {
			defer r.git("apply", "--reverse", patch)
			return timed(func() { r.git("status", "--porcelain"); r.git("apply", patch) })()
		},
	)
	return []row{ratio("A verified apply of 20 files among them", took[0], "git status and git apply", took[1], 3)}
}

// delegation counts what the calling model writes and reads to have a change made, verified and applied.
func delegation(l *lab) []row {
	const fixed = "fixed"
	h, r, file := l.fresh().ours, l.repository(), repositoryFile(0)
	calls, bytes := 0, 0
	call := func(tool string, arguments rig.Object) rig.Result {
		sent, err := json.Marshal(arguments)
		rig.Must(l.t, err)
		result := h.mcp.Call(l.t, tool, arguments)
		calls, bytes = calls+1, bytes+len(tool)+len(sent)+len(result.Text)
		return result
	}
	verify := "grep " + fixed + " " + file
	task := string(l.corpus().english[:promptChars])
	scripted := model.Prompt(task,
		model.Bash(verify), model.Bash("echo "+fixed+" >>"+file), model.Bash(verify), model.Say(string(l.corpus().english[:answerChars])))
	// A real model needs no script.
	bytes -= len(scripted) - len(task)
	run := call("dsh_run_prompt", rig.Object{"prompt": scripted, "cwd": r.dir, "worktree": true, "verify": verify})
	applied := call("dsh_apply_changes", rig.Object{"sessionId": run.Get("sessionId").Str})
	if !applied.Get("verified").Bool() || !strings.Contains(rig.ReadFile(l.t, filepath.Join(r.dir, file)), fixed) {
		l.t.Fatalf("the change was not verified and applied: %s\n%s", run.Text, applied.Text)
	}
	r.git("checkout", "--", file)
	return []row{
		{name: "Calls from a task to a verified, applied change", figure: float64(calls), limit: 2, unit: " calls"},
		{name: "Their arguments and results", figure: float64(bytes) / 1000, limit: 4, unit: " KB"},
	}
}
