//go:build unix

// Package evidence_test holds digests, diffs, worktrees, schemas, budgets, client tokens and
// elicitation to what happens on the real Harness.
//
// All tests share one Harness. Those that disturb it, by a restart or by pruning, are not parallel.
package evidence_test

import (
	"maps"
	"os"
	"os/exec"
	"strings"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

var (
	settings = rig.Object{"answerUserRequests": true, "maxConcurrentTurns": 64}
	shared   = rig.Shared(rig.Options{Config: settings})
)

// gitEnv lets git commit, and keeps the developer's own settings out.
var gitEnv = []string{
	"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull,
	"GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.invalid",
	"GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.invalid",
}

// shell runs a script that must succeed, as the user, and returns what it printed.
func shell(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, append([]string{"PATH=" + os.Getenv("PATH")}, gitEnv...)
	return succeed(t, cmd)
}

func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	exit := rig.Finish(t, cmd)
	if exit.Code != 0 {
		t.Fatalf("%q: exit %d\n%s%s", cmd.Args[1:], exit.Code, exit.Stdout, exit.Stderr)
	}
	return exit.Stdout
}

// repository returns a checkout with a.txt, b.txt and sub/c.txt committed, and *.log ignored.
func repository(t *testing.T) string {
	t.Helper()
	dir := rig.TempDir(t)
	shell(t, dir, `git init -q -b main; mkdir sub; seq 9 >a.txt; echo b >b.txt; echo c >sub/c.txt
		echo '*.log' >.gitignore; git add -A; git commit -qm first`)
	return dir
}

// task is the arguments of a scripted prompt, with more of them if given.
func task(more rig.Object, steps ...model.Step) rig.Object {
	arguments := rig.Object{"prompt": model.Script(steps...)}
	maps.Copy(arguments, more)
	return arguments
}

// runIn runs a script in a new session to its end.
func runIn(t *testing.T, client rig.Client, cwd string, steps ...model.Step) rig.Result {
	t.Helper()
	return client.Call(t, "dsh_run_prompt", task(rig.Object{"cwd": cwd}, steps...))
}

// startIn starts a script in a new session, and returns the arguments that wait for that run.
func startIn(t *testing.T, client rig.Client, more rig.Object, steps ...model.Step) rig.Object {
	t.Helper()
	arguments := task(more, steps...)
	arguments["wait"] = false
	started := client.Call(t, "dsh_run_prompt", arguments)
	return rig.Object{"sessionId": sessionOf(started), "runId": started.Get("runId").Str}
}

func sessionOf(result rig.JSON) string { return result.Get("sessionId").Str }

// about is the arguments that name a result's session.
func about(result rig.JSON) rig.Object { return rig.Object{"sessionId": sessionOf(result)} }

func words(text string) []string { return strings.Fields(text) }

func same(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n%.2000s\nwant:\n%.2000s", what, got, want)
	}
}

func absent(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Lstat(path); err == nil {
		t.Errorf("%s exists", path)
	}
}
