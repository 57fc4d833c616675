package selftest

import (
	"os/exec"
	"strings"
	"time"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/endpoint"
)

var checks = []struct {
	name, promise string
	run           func(*trial)
}{
	{"answer", "a task gets its answer, tokens and true exit codes", checkAnswer},
	{"queue", "a second prompt waits its turn and gets its own answer", checkQueue},
	{"cancel", "a cancelled run stops, and its session can go on", checkCancel},
	{"approval", "a command waits for approval, and runs once allowed", checkApproval},
	{"subagent", "a run lasts until its subagent has reported", checkSubagent},
	{"job", "a run lasts until its background job has ended", checkJob},
	{"sandbox", "a read-only run cannot write", checkSandbox},
	{"diff", "the diff has what tools and commands wrote", checkDiff},
	{"verify", "a failed check goes back to the agent, until it passes", checkVerify},
	{"restart", "a run outlasts the sidecar, and its result the Harness", checkRestart},
}

func checkAnswer(t *trial) {
	result := t.await(t.start(nil, shell("exit 3", nil), model.Say("Answered.")), "completed", "Answered.")
	digest := result.Get("digest")
	t.require(digest.Get("usage.outputTokens").Int() == 20, "the digest has %s output tokens, not 20", digest.Get("usage.outputTokens"))
	t.require(digest.Get("commands.0.exitCode").Int() == 3, "`exit 3` is reported as %s", digest.Get("commands").Raw)
}

func checkQueue(t *trial) {
	first := t.start(nil, t.gate.Hold(), model.Say("First."))
	t.awaitGate()
	second := t.followUp(first, model.Say("Second."))
	t.gate.Release()
	t.await(first, "completed", "First.")
	text := t.await(second, "completed", "Second.").Get("text").Str
	t.require(text == "Second.", "the second answer is %q", text)
}

func checkCancel(t *trial) {
	run := t.start(nil, t.gate.Hold(), model.Write("late.txt", "late"))
	t.awaitGate()
	t.do("dsh_cancel_session", link.Args{"sessionId": run.Get("sessionId").Str})
	t.await(run, "cancelled", "")
	t.gate.Release()
	t.await(t.followUp(run, model.Say("Again.")), "completed", "Again.")
	t.require(!t.exists("late.txt"), "the cancelled run went on to write a file")
}

func checkApproval(t *trial) {
	wider := link.Args{"sandbox_permissions": "workspace-write", "justification": "To test approvals."}
	run := t.start(link.Args{"permissionPreset": "read-only"}, shell("echo a > granted.txt", wider), model.Say("Granted."))
	asked := t.await(run, "needsInput", "").Get("pending.approvals.0")
	t.require(asked.Get("command").Str == "echo a > granted.txt", "the request does not show its command: %s", asked.Raw)
	t.require(!t.exists("granted.txt"), "the command ran before it was allowed")
	t.do("dsh_answer_request", link.Args{"requestId": asked.Get("requestId").Str, "decision": "allow"})
	t.await(run, "completed", "Granted.")
	t.require(t.exists("granted.txt"), "the allowed command did not run")
}

func checkSubagent(t *trial) {
	child := model.BackgroundSubagent(model.Sleep(time.Second), model.Write("child.txt", "a"))
	result := t.await(t.start(nil, child, model.Say("Waiting."), model.NextTurn(), model.Say("Reported.")), "completed", "Reported.")
	t.require(strings.Contains(result.Get("digest.filesChanged").Raw, "child.txt"), "the digest lacks the subagent's file")
}

func checkJob(t *trial) {
	job := shell("sleep 2; echo a > job.txt", link.Args{"run_in_background": true})
	t.await(t.start(nil, job, model.Say("Waiting."), model.NextTurn(), model.Say("Ended.")), "completed", "Ended.")
	t.require(t.exists("job.txt"), "the run ended before its job had written")
}

func checkSandbox(t *trial) {
	steps := []model.Step{model.Write("tool.txt", "a"), shell("echo a > command.txt", nil), model.Say("Tried.")}
	t.await(t.start(link.Args{"permissionPreset": "read-only"}, steps...), "completed", "Tried.")
	t.require(!t.exists("tool.txt"), "a read-only run wrote with a file tool")
	t.require(!t.exists("command.txt"), "a read-only run wrote with a command")
	// That proves nothing unless the same steps can write.
	t.await(t.start(nil, steps...), "completed", "Tried.")
	t.require(t.exists("tool.txt") && t.exists("command.txt"), "a workspace-write run could not write either")
}

func checkDiff(t *trial) {
	git := exec.CommandContext(t.ctx, "git", "init", "-q")
	git.Dir, git.Env = t.dir, t.environment()
	output, err := git.CombinedOutput()
	t.require(err == nil, "git init failed: %v %s", err, output)
	run := t.start(nil, model.Write("tool.txt", "by a tool\n"), shell("echo a > command.txt", nil), model.Say("Wrote."))
	t.await(run, "completed", "Wrote.")
	diff := t.do("dsh_get_changes", link.Args{"sessionId": run.Get("sessionId").Str}).Get("diff").Str
	t.require(strings.Contains(diff, "+by a tool") && strings.Contains(diff, "command.txt"), "the diff is %q", diff)
}

func checkVerify(t *trial) {
	run := t.start(link.Args{"verify": "cat fixed.txt"}, model.Say("Done."), model.NextTurn(), model.Write("fixed.txt", "a"), model.Say("Fixed."))
	verify := t.await(run, "completed", "Fixed.").Get("verify")
	t.require(verify.Get("passed").Bool() && verify.Get("rounds").Int() == 2, "it should pass in its second round: %s", verify.Raw)
}

func checkRestart(t *trial) {
	run := t.start(nil, t.gate.Hold(), model.Say("Survived."))
	t.awaitGate()
	published, err := endpoint.Read(t.endpointFile())
	t.require(err == nil, "%v", err)
	if t.err != nil {
		return
	}
	killProcess(published.SidecarPID)
	t.gate.Release()
	t.await(run, "completed", "Survived.")
	t.kill()
	err = t.boot(t.ctx)
	t.require(err == nil, "%v", err)
	t.await(run, "completed", "Survived.")
	t.require(len(t.gate.Arrived()) == 1, "the prompt was sent %d times", len(t.gate.Arrived()))
}
