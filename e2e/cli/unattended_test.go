//go:build unix

package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestARunWithAPolicyNeedsNobody(t *testing.T) {
	t.Parallel()
	h, dir := shared(t), rig.TempDir(t)
	result := expectJSON(t, h, 0, "run", "-C", dir, "-p", "read-only", "--allow", "touch", "--on-request", "deny", model.Script(
		model.Subagent(model.Escalate("touch child", "to write"), model.Escalate("mkdir child-dir", "to write")),
		model.Escalate("touch own 2>&1", "to write"), model.Escalate("touch a; mkdir own-dir", "to write"),
		model.Ask("Which colour?", "red", "blue"), model.EchoResult(),
	))
	rig.Expect(t, result.Get("digest.decisions"),
		"#.request", []string{"touch child", "mkdir child-dir", "touch own 2>&1", "touch a; mkdir own-dir", "Which colour?"},
		"#.outcome", []string{"allowed-once", "rejected", "allowed-once", "rejected", "answered"},
		"#.by", []string{"policy", "policy", "policy", "policy", "policy"}, "#.subagent", []bool{true, true})
	rig.Contains(t, result.Get("text").Str, "state in your final answer what you assumed")
	written, err := filepath.Glob(filepath.Join(dir, "*"))
	rig.Must(t, err)
	rig.Equal(t, strings.Join(written, " "), dir+"/child "+dir+"/own")
}

func TestARequestIsDeniedAtTheRunsDeadline(t *testing.T) {
	t.Parallel()
	h := shared(t)
	session := strings.TrimSpace(expect(t, h, 0, "run", "--detach", "--request-timeout", "1s",
		model.Script(model.Escalate("echo hi", "to greet"), model.Say("Did without."))).Stdout)
	rig.Await(t, "the run's end", func() bool { return rig.Finish(t, h.Command(t, "wait", session)).Code == 0 })
	rig.Expect(t, expectJSON(t, h, 0, "wait", session), "text", "Did without.", "digest.decisions.#.outcome", []string{"rejected"})
}

func TestKeptJobsOutliveTheCommand(t *testing.T) {
	t.Parallel()
	h := shared(t)
	result := expectJSON(t, h, 0, "run", "--keep-jobs", model.Script(model.Job("tail -f /dev/null"), model.Say("Serving.")))
	defer expect(t, h, 0, "cancel", result.Get("sessionId").Str)
	rig.Expect(t, result, "text", "Serving.", "jobs.#.status", []string{"left"})
}

func TestNarrationGoesToStderrAsItComes(t *testing.T) {
	t.Parallel()
	h := shared(t)
	gate := h.Gate(t)
	r := start(t, h.Command(t, "run", model.Script(model.Say("Looking."), model.Bash("true"), gate.Hold(), model.Say("Testing."), model.Bash("true"), model.Say("Fixed."))))
	r.stderr.await(t, "| Looking.\n")
	gate.Release()
	r.wantExit(t, 0)
	later := expect(t, h, 0, "wait", gate.Await(t))
	for _, exit := range []rig.Exit{{Stdout: r.stdout.String(), Stderr: r.stderr.String()}, later} {
		rig.Equal(t, exit.Stdout, "Fixed.\n")
		rig.Equal(t, strings.Count(exit.Stderr, "| Looking.\n")+strings.Count(exit.Stderr, "| Testing.\n"), 2)
	}
}

func TestTheMorningAfter(t *testing.T) {
	t.Parallel()
	h, repo := shared(t), rig.TempDir(t)
	sub := filepath.Join(repo, "sub")
	rig.Must(t, os.Mkdir(sub, 0o755))
	expectOf(t, h.Exec("git", "init", "-q", repo), 0)
	here := func(code int, args ...string) rig.Exit {
		t.Helper()
		cmd := h.Command(t, args...)
		cmd.Dir = sub
		return expectOf(t, cmd, code)
	}
	rig.Contains(t, here(1, "wait", "last").Stderr, "there has been no run in "+repo)

	editor := h.MCP(t).Named("an-editor")
	wrote := editor.Call(t, "dsh_run_prompt", rig.Object{"cwd": repo, "worktree": true,
		"prompt": model.Script(model.Usage(1000, 20, 30_000), model.Write("a.txt", "a\n"), model.Say("Wrote it."))})
	asks := editor.Call(t, "dsh_run_prompt", rig.Object{"cwd": sub, "prompt": model.Script(model.Escalate("echo hi", "to greet"), model.Say("Greeted."))})
	expect(t, h, 0, "run", model.Script(model.Say("Elsewhere.")))

	rig.Expect(t, editor.Call(t, "dsh_list_runs", rig.Object{"cwd": repo, "since": "1d"}).Get("runs"),
		"#.status", []string{"needsInput", "completed"}, "#.folder", []string{sub, repo}, "0.needs", "approval: echo hi",
		"1.files", 1, "1.tokens", 31_130, "1.applied", false, "1.client", "an-editor")
	short := wrote.Get("runId").Str[:8]
	table := here(0, "runs", "--here", "--since", "1d").Stdout
	rig.Contains(t, table, short, "31,130", "[approval: echo hi]")
	rig.Equal(t, strings.Count(table, "\n"), 3)

	rig.Equal(t, here(0, "wait", short).Stdout, "Wrote it.\n")
	rig.Contains(t, here(0, "changes", short).Stdout, "+++ b/a.txt")
	here(0, "answer", "last", "allow")
	exit := here(0, "wait", "last")
	rig.Equal(t, exit.Stdout, "Greeted.\n")
	rig.Contains(t, exit.Stderr, "echo hi (allowed-once by dsh-mcp-cli)")
	session := asks.Get("sessionId").Str
	rig.Contains(t, here(0, "run", "--session", strings.TrimPrefix(session, "session-")[:8], "go on").Stderr, session)
	rig.Contains(t, here(2, "cancel", "session-").Stderr, "several ids start with")

	rig.Expect(t, expectJSON(t, h, 0, "usage", "--by", "repo").Get(`groups.#(name=="`+repo+`")`),
		"runs", 3, "inputTokens", 1400, "cacheReadTokens", 30_000, "outputTokens", 60)
	rig.Contains(t, expect(t, h, 0, "usage", "--by", "client").Stdout, "CACHED", "an-editor", "30,000")
}

func TestLastIsARunInPlaceAndASessionInAWorktree(t *testing.T) {
	t.Parallel()
	h, repo := shared(t), rig.TempDir(t)
	expectOf(t, h.Exec("git", "init", "-q", repo), 0)
	here := func(args ...string) string {
		t.Helper()
		cmd := h.Command(t, args...)
		cmd.Dir = repo
		return expectOf(t, cmd, 0).Stdout
	}
	write := func(name string) string { return model.Script(model.Write(name, "x")) }
	here("run", write("a"))
	here("run", "--session", "last", write("b"))
	inner := filepath.Join(repo, "inner")
	expectOf(t, h.Exec("git", "init", "-q", inner), 0)
	here("run", "--cwd", inner, write("not this repository's"))
	rig.Equal(t, here("undo", "last"), "deleted  b\n")
	rig.Must(t, os.RemoveAll(inner))
	here("run", "--worktree", write("c"))
	here("run", "--session", "last", write("d"))
	rig.Equal(t, here("apply", "last"), "added    c\nadded    d\n")
	here("discard", "last")
	rig.Expect(t, gjson.Parse(here("runs", "--here", "--json")).Get("runs"), "#.applied", []bool{true, true, false}, "#.worktree", []bool{true, true})
}

func TestARunsIDStandsForNoOtherRunOfItsSession(t *testing.T) {
	t.Parallel()
	h := shared(t)
	first := expectJSON(t, h, 0, "run", model.Script(model.Say("First.")))
	session, old := first.Get("sessionId").Str, first.Get("runId").Str[:8]
	asking := expectJSON(t, h, 4, "run", "-s", session, model.Script(model.Escalate("echo hi", "to greet"), model.Say("Greeted."))).Get("runId").Str
	queued := expectJSON(t, h, 0, "run", "-d", "-s", session, model.Script(model.Say("Never."))).Get("runId").Str

	rig.Contains(t, expect(t, h, 1, "answer", old, "allow").Stderr, "no request")
	rig.Contains(t, expect(t, h, 2, "wait", queued, old).Stderr, "run "+first.Get("runId").Str+" is not the newest")
	rig.Contains(t, expect(t, h, 0, "cancel", old).Stdout, "already-ended")
	rig.Contains(t, expect(t, h, 0, "cancel", queued).Stdout, "cancel-requested")
	expect(t, h, 6, "wait", queued)
	expect(t, h, 0, "answer", asking, "allow")
	rig.Equal(t, expect(t, h, 0, "wait", asking).Stdout, "Greeted.\n")
}
