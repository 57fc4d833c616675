//go:build unix

package cli_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestATerminalAsksThePerson(t *testing.T) {
	t.Parallel()
	dir := rig.TempDir(t)
	run := startOnTerminal(t, shared(t).Command(t, "run", "-C", dir, model.Script(
		model.Escalate("echo 1 > denied", "first"), model.Escalate("echo 2 > allowed", "second"),
		model.Ask("Colour?", "red", "blue"), model.EchoResult())))
	prompted := func(times int) {
		rig.Await(t, "a prompt", func() bool { return strings.Count(run.stdout.String(), "Allow? [y/n]") == times })
	}
	prompted(1)
	run.send(t, "\n") // Enter alone decides nothing.
	prompted(2)
	run.send(t, "n\n")
	prompted(3)
	run.send(t, "y\n")
	run.stdout.await(t, "Answer to q1")
	run.send(t, "2\n")
	run.wantExit(t, 0)

	rig.Contains(t, run.stdout.String(), "$ echo 1 > denied", `"selected":["blue"]`)
	made, err := filepath.Glob(filepath.Join(dir, "*"))
	rig.Must(t, err)
	rig.Equal(t, strings.Join(made, " "), filepath.Join(dir, "allowed"))
}

func TestThePromptGoesWhenThePageAnswersFirst(t *testing.T) {
	t.Parallel()
	h := shared(t)
	page := h.Page(t)
	run := startOnTerminal(t, h.Command(t, "run", model.Script(model.Escalate("true", "to test"), model.Say("went on"))))
	run.stdout.await(t, "Allow?")
	page.Decide(t, page.AwaitCard(t, sessionPattern.FindString(run.stdout.String())), true)
	run.wantExit(t, 0)
	rig.Contains(t, run.stdout.String(), "no longer open", "went on")
}

func TestCtrlCDetaches(t *testing.T) {
	t.Parallel()
	h := shared(t)
	gate := h.Gate(t)
	run := startOnTerminal(t, h.Command(t, "run", model.Script(gate.Hold(), model.Say("survived"))))
	session := gate.Await(t)
	run.stdout.await(t, "\r\x1b[K") // Progress is drawn in place.
	run.send(t, "\x03")
	run.wantExit(t, 130)
	rig.Contains(t, run.stdout.String(), "dsh-mcp wait "+session, "dsh-mcp cancel "+session)

	gate.Release()
	rig.Equal(t, expect(t, h, 0, "wait", session).Stdout, "survived\n")
}

func TestAModelCannotSteerTheTerminal(t *testing.T) {
	t.Parallel()
	const hostile = "\x1b]0;owned\a\x1b[2J\u009b31m\u202e"
	h := shared(t)
	onTerminal := func(args ...string) *running {
		cmd := h.Command(t, args...)
		cmd.Env = append(cmd.Env, "NO_COLOR=1")
		return startOnTerminal(t, cmd)
	}
	run := onTerminal("run", "-C", rig.TempDir(t), "--client", "marked\u202e", model.Script(
		model.Write("f\u202e.txt", hostile), model.Escalate("true #"+hostile, hostile), model.Say("zebra"+hostile)))
	run.stdout.await(t, "Allow?")
	run.send(t, "y\n")
	run.wantExit(t, 0)
	session := sessionPattern.FindString(run.stdout.String())

	// Erasing the progress line is the one sequence of our own that NO_COLOR leaves.
	steering := regexp.MustCompile(`[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\x{202e}]`)
	for _, shown := range []*running{
		run, onTerminal("search", "zebra"), onTerminal("sessions", session), onTerminal("changes", session), onTerminal("wait", session, "--json"),
	} {
		shown.wantExit(t, 0)
		text := strings.ReplaceAll(shown.stdout.String(), "\r\x1b[K", "")
		if steering.MatchString(text) || !strings.Contains(text, `\u202e`) {
			t.Errorf("%s showed %q", shown.cmd.Args[1], text)
		}
	}
}

func TestColourIsForTerminalsThatWantIt(t *testing.T) {
	t.Parallel()
	h := shared(t)
	for variable, coloured := range map[string]bool{"NO_COLOR=": true, "NO_COLOR=1": false} {
		cmd := h.Command(t, "doctor")
		cmd.Env = append(cmd.Env, variable)
		doctor := startOnTerminal(t, cmd)
		doctor.wantExit(t, 0)
		rig.Equal(t, strings.Contains(doctor.stdout.String(), "\x1b[32mok"), coloured)
	}
	rig.Lacks(t, expect(t, h, 0, "doctor").Stdout, "\x1b")
}

func TestSessionsAreRedrawnOnATerminal(t *testing.T) {
	t.Parallel()
	h := shared(t)
	watch := startOnTerminal(t, h.Command(t, "sessions", "--watch", "--owner", "drawn"))
	watch.stdout.await(t, "SESSION")
	session := expectJSON(t, h, 0, "run", "--client", "drawn", "hello").Get("sessionId").Str
	watch.stdout.await(t, session)
	watch.send(t, "\x03")
	watch.wantExit(t, 0)
	frames := strings.Split(watch.stdout.String(), "\x1b[H\x1b[2J")
	rig.Equal(t, strings.Count(frames[len(frames)-1], "SESSION"), 1)
}

func TestCtrlCAtAnApprovalLeavesItForAnswer(t *testing.T) {
	t.Parallel()
	h := shared(t)
	run := startOnTerminal(t, h.Command(t, "run", model.Script(model.Escalate("echo later", "to test"), model.EchoResult())))
	run.stdout.await(t, "Allow?")
	run.send(t, "\x03")
	run.wantExit(t, 130)
	session := sessionPattern.FindString(run.stdout.String())

	request := expectJSON(t, h, 4, "wait", session).Get("pending.approvals.0.requestId").Str
	answer := startOnTerminal(t, h.Command(t, "answer", request))
	answer.stdout.await(t, "Allow?")
	answer.send(t, " Yes \n")
	answer.wantExit(t, 0)
	rig.Contains(t, expect(t, h, 0, "wait", session).Stdout, "later")
}

func TestSetupAsksBeforeItWrites(t *testing.T) {
	t.Parallel()
	h, user := shared(t), t.TempDir()
	for _, c := range []struct {
		typed string
		code  int
	}{{"\n", 1}, {"\x03", 130}, {"y\n", 0}} {
		cmd := h.Command(t, "setup", "codex")
		cmd.Env = append(cmd.Env, "HOME="+user)
		setup := startOnTerminal(t, cmd)
		setup.stdout.await(t, "Make this change?")
		rig.Contains(t, setup.stdout.String(), "+ [mcp_servers.dsh]")
		setup.send(t, c.typed)
		setup.wantExit(t, c.code)
		_, missing := os.Stat(filepath.Join(user, ".codex", "config.toml"))
		rig.Equal(t, missing == nil, c.code == 0)
		rig.Equal(t, strings.Contains(setup.stdout.String(), "Checked"), c.code == 0)
	}
}
