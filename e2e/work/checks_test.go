//go:build linux

package work_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

const (
	brokenSum = "package sum\n\nfunc Sum(a, b int) int { return a - b }\n"
	sumTest   = "package sum\n\nimport \"testing\"\n\nfunc TestSum(t *testing.T) {\n\tif Sum(1, 2) != 3 {\n\t\tt.Error(\"wrong sum\")\n\t}\n}\n"
)

var mendSum = model.Bash("sed -i 's/a - b/a + b/' sum.go")

// withModule makes the user's folder a repository with a Go module whose test fails.
func (u user) withModule() user {
	for name, content := range map[string]string{"go.mod": "module sum\n\ngo 1.22\n", "sum.go": brokenSum, "sum_test.go": sumTest} {
		rig.WriteFile(u.t, filepath.Join(u.dir, name), content)
	}
	git := exec.Command("sh", "-ec", "git init -q; git add -A; git -c user.name=T -c user.email=t@example.invalid commit -qm first")
	git.Dir, git.Env = u.dir, []string{"PATH=" + os.Getenv("PATH")}
	rig.Equal(u.t, rig.Finish(u.t, git).Code, 0)
	return u
}

func TestVerifyRunsInTheSandboxUntilItPasses(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t)).withModule()
	// The sandbox may write in /tmp, where the tests' folders are.
	outside := filepath.Join("/var/tmp", "dsh-mcp-"+rand.Text())
	defer os.Remove(outside)
	// go build needs its cache as go test does, and compiles none of the standard library.
	const verify = "test -e made-by-setup && go build ./... && echo log >verify.log && grep 'a + b' sum.go | cat"
	result := u.run(rig.Object{
		"worktree": true, "setup": "touch made-by-setup; ! touch " + outside, "verify": verify, "excludedPaths": []string{"**/*_test.go"},
	}, model.Bash("echo >>sum_test.go"), model.Say("Done."),
		model.NextTurn(), model.Bash("sed -i '$d' sum_test.go"), model.Say("Taken back."),
		model.NextTurn(), mendSum, model.Say("Mended."))
	rig.Expect(t, result, "status", "completed", "digest.filesChanged", []string{"sum.go"}, "setup", nil,
		"verify.command", verify, "verify.passed", true, "verify.exitCode", 0, "verify.rounds", 2)
	rig.Contains(t, result.Get("verify.output").Str, "a + b")
	if _, err := os.Stat(outside); err == nil {
		t.Error("setup ran outside the sandbox")
	}

	failed := u.next(result, rig.Object{"verify": "echo broken >&2; exit 4", "verifyRetries": 0}, model.Say("Done."))
	rig.Expect(t, failed, "status", "error", "verify.exitCode", 4, "verify.rounds", 1, "verify.output", "broken\n",
		"cwd", result.Get("cwd").Str, "worktree.path", result.Get("worktree.path").Str)
	rig.Contains(t, failed.Get("error").Str, "VERIFY_FAILED")

	unready := u.run(rig.Object{"setup": "echo no network; false"}, model.Say("Never."))
	rig.Expect(t, unready, "status", "error", "setup.output", "no network\n")
	rig.Equal(t, len(u.h.Model.Requests(unready.Get("sessionId").Str)), 0)
}

func TestAttemptsAreComparedInOneTable(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t)).withModule()
	// The attempts share a script, so each takes the next number from a folder that all can write in.
	const number = `n=1; until mkdir %s/$n 2>/dev/null; do n=$((n+1)); done; `
	script := fmt.Sprintf(number, t.TempDir()) + `[ $n = 1 ] || sed -i 's/a - b/a + b/' sum.go; [ $n != 2 ] || seq 5 >notes.txt`
	result := u.Call(t, "dsh_run_attempts", task(rig.Object{
		"cwd": u.dir, "attempts": 3, "verify": "grep -q 'a + b' sum.go", "verifyRetries": 0,
		"models": []string{"deepseek-official/deepseek-v4-pro", "deepseek-official/deepseek-v4-flash"},
	}, model.Bash(script), model.Say("Tried.")))
	rig.Expect(t, result, "status", "completed", "best", result.Get(`attempts.#(lines==2).sessionId`).Str, "filesChanged", []string{"sum.go"},
		`attempts.#(lines==7).verdict`, "passed", `attempts.#(lines==0).verdict`, "failed",
		"attempts.0.model", "deepseek-official/deepseek-v4-pro", "attempts.1.model", "deepseek-official/deepseek-v4-flash")
	rig.Equal(t, rig.ReadFile(t, filepath.Join(u.dir, "sum.go")), brokenSum)
	rig.Expect(t, u.Call(t, "dsh_wait_any", rig.Object{"sessionIds": result.Get("attempts.#.sessionId").Value(), "all": true}),
		"best", result.Get("best").Str, "attempts", result.Get("attempts").Value())
}

func TestARunIsResumedAfterTheHarnessIsKilledAndAfterItIsStopped(t *testing.T) {
	t.Parallel()
	u := newUser(t, rig.Start(t, rig.Options{}))
	started := u.run(rig.Object{"wait": false, "resume": true},
		model.Bash("touch begun; "+untilTouched), model.NextTurn(), model.Bash("touch resumed; "+untilTouched))
	defer u.touch("go")
	rig.Await(t, "the command", func() bool { return u.exists("begun") })
	u.h.Kill(t)
	u.h.Boot(t)
	u.Client = u.h.MCP(t)
	rig.Await(t, "the resume", func() bool { return u.exists("resumed") })
	requests := u.h.Model.Requests(started.Get("sessionId").Str)
	rig.Contains(t, requests[len(requests)-1].Prompt, "restarted", "unknown", "touch begun")

	// As it stops, the Harness throws away a steer that the agent has not read.
	u.next(started, rig.Object{"wait": false, "mode": "steer"}, model.Say("Steered."))
	unresumed := u.run(noWait, model.Job(untilTouched), model.Say("Tests are running."))
	u.awaitOpen(unresumed, "until [")
	u.h.Restart(t)
	u.Client = u.h.MCP(t)
	rig.Expect(t, u.wait(started), "status", "completed", "text", "Steered.")
	rig.Contains(t, u.wait(unresumed).Get("error").Str, "INTERRUPTED", "background work")
}

func TestARunIsResumedInMidGoal(t *testing.T) {
	t.Parallel()
	u := newUser(t, rig.Start(t, rig.Options{}))
	defer u.touch("go")
	cutOff := func(name string, afterRestart ...model.Step) rig.Result {
		started := u.run(rig.Object{"wait": false, "resume": true}, append([]model.Step{
			model.Goal("ship it", 9), model.Say("Begun."), model.NextTurn(), model.Bash("touch " + name + "; " + untilTouched), model.NextTurn(),
		}, afterRestart...)...)
		rig.Await(t, "the goal's first round", func() bool { return u.exists(name) })
		return started
	}
	finished := cutOff("first", model.ResumeGoal(), model.Say("Resumed."), model.NextTurn(), model.CompleteGoal(), model.Say("Shipped."))
	dropped := cutOff("second", model.Say("Enough."))
	u.h.Kill(t)
	u.h.Boot(t)
	u.Client = u.h.MCP(t)
	rig.Expect(t, u.wait(finished), "status", "completed", "text", "Begun.\n\nResumed.\n\nShipped.", "goal.status", "complete", "goal.rounds", 2)
	dropped = u.wait(dropped)
	rig.Expect(t, dropped, "status", "error", "goal.status", "stopped")
	rig.Contains(t, dropped.Get("error").Str, "GOAL_UNFINISHED")
}
