//go:build unix

package cli_test

import (
	"path/filepath"
	"strings"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// brokenModule returns a repository with uncommitted Go code whose test fails.
func brokenModule(t *testing.T, h *rig.Harness) string {
	t.Helper()
	repo := rig.TempDir(t)
	expectOf(t, h.Exec("git", "init", "-q", repo), 0)
	rig.WriteFile(t, filepath.Join(repo, "go.mod"), "module sum\n\ngo 1.21\n")
	rig.WriteFile(t, filepath.Join(repo, "sum.go"), "package sum\n\nfunc Sum(a, b int) int { return a - b }\n")
	rig.WriteFile(t, filepath.Join(repo, "sum_test.go"),
		"package sum\n\nimport \"testing\"\n\nfunc TestSum(t *testing.T) {\n\tif Sum(1, 2) != 3 {\n\t\tt.Error(\"wrong sum\")\n\t}\n}\n")
	return repo
}

func TestAttemptsPrintTheBestIDAlone(t *testing.T) {
	t.Parallel()
	h := shared(t)
	repo := brokenModule(t, h)
	fix := model.Script(model.Read("sum.go"), model.Edit("sum.go", "a - b", "a + b"), model.Say("Fixed."))
	exit := expect(t, h, 0, "run", "-C", repo, "--attempts", "2", "--verify", "go test ./...", "--exclude", "**/*_test.go", fix)
	ids := sessionPattern.FindAllString(exit.Stderr, 2)
	rig.Equal(t, exit.Stdout, ids[0]+"\n")
	rig.Equal(t, strings.Count(exit.Stderr, "completed  passed"), 2)
	rig.Equal(t, expect(t, h, 0, "wait", ids[0], ids[1]).Stdout, exit.Stdout)
	rig.Contains(t, expect(t, h, 0, "apply", ids[0][:16]).Stderr, "Verified")
	rig.Contains(t, rig.ReadFile(t, filepath.Join(repo, "sum.go")), "a + b")
	rig.Expect(t, h.MCP(t).Call(t, "dsh_list_runs", rig.Object{"cwd": repo}).Get("runs"),
		"#.verdict", []string{"passed", "passed"}, "#(applied==true)#.sessionId", ids[:1])
}

func TestTheFirstPassStopsTheOtherAttempts(t *testing.T) {
	t.Parallel()
	h := shared(t)
	gate := h.Gate(t)
	r := start(t, h.Command(t, "run", "-C", brokenModule(t, h), "--attempts", "2", "--verify", "test -e made", "--stop-at-first-pass",
		model.Script(gate.Hold(), model.Bash(`until [ -e go ] || [ ! -d "$PWD" ]; do sleep 0.05; done`), model.Write("made", "x"))))
	winner := gate.AwaitCount(t, 2)[1]
	gate.Release()
	rig.WriteFile(t, filepath.Join(h.MCP(t).Call(t, "dsh_read_session", rig.Object{"sessionId": winner}).Get("cwd").Str, "go"), "")
	r.wantExit(t, 0)
	rig.Equal(t, r.stdout.String(), winner+"\n")
	rig.Contains(t, r.stderr.String(), "completed  passed", "cancelled")
}

func TestAChangeOutsideTheWriteScopeFails(t *testing.T) {
	t.Parallel()
	h := shared(t)
	failure := expectJSON(t, h, 1, "run", "-C", brokenModule(t, h), "--worktree", "--write-scope", "docs/**", "--write-scope", "*.md",
		model.Script(model.Write("docs/a.txt", "x"), model.Write("b.md", "x"), model.Write("stray.txt", "x"))).Get("error").Str
	rig.Contains(t, failure, "OUT_OF_SCOPE", "stray.txt")
	rig.Equal(t, strings.Contains(failure, "a.txt") || strings.Contains(failure, "b.md"), false)
}

func TestAVerifyThatStillFailsExitsWith7(t *testing.T) {
	t.Parallel()
	h := shared(t)
	failing := []string{"run", "-C", brokenModule(t, h), "--setup", "echo ready >made", "--verify", "cat made; exit 3", "--verify-retries", "0", "do nothing"}
	rig.Contains(t, expect(t, h, 7, failing...).Stderr, "verify  cat made; exit 3 (failed, exit 3)\n        | ready\n", "VERIFY_FAILED")
	exit := expect(t, h, 7, append(failing, "--attempts", "2")...)
	rig.Equal(t, exit.Stdout, "")
	rig.Contains(t, exit.Stderr, "There is no best")
	rig.Contains(t, expect(t, h, 1, "run", "--setup", "echo no network; false", "do nothing").Stderr, "(failed, exit 1)\n        | no network\n")
}

func TestWaitingForSeveralGivesEachStatus(t *testing.T) {
	t.Parallel()
	h := shared(t)
	detach := func(steps ...model.Step) string {
		return strings.TrimSpace(expect(t, h, 0, "run", "--detach", model.Script(steps...)).Stdout)
	}
	done, asking := detach(model.Say("Done.")), detach(model.Escalate("true", "to test"), model.Fail(400, "out of credit"))
	rig.Contains(t, expect(t, h, 4, "wait", done, asking).Stderr, "$ true", "resume: dsh-mcp wait "+done+" "+asking)
	expect(t, h, 0, "answer", asking, "deny")
	rig.Contains(t, expect(t, h, 1, "wait", done, asking).Stdout, done+": completed\n", asking+": error", "out of credit")
}
