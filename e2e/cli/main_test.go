//go:build unix

// Package cli_test runs the dsh-mcp commands and the stdio bridge against the real Harness.
package cli_test

import (
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

var shared = rig.Shared(rig.Options{
	Config: rig.Object{"answerUserRequests": true, "maxConcurrentTurns": 64},
	Patch:  rig.VisionModel,
})

var sessionPattern = regexp.MustCompile(`session-[0-9a-f-]{36}`)

// expect runs dsh-mcp, which must end with the given code.
func expect(t *testing.T, h *rig.Harness, code int, args ...string) rig.Exit {
	t.Helper()
	return expectOf(t, h.Command(t, args...), code)
}

func expectOf(t *testing.T, cmd *exec.Cmd, code int) rig.Exit {
	t.Helper()
	exit := rig.Finish(t, cmd)
	if exit.Code != code {
		t.Fatalf("%q: exit %d, want %d\nstdout: %.2000s\nstderr: %.2000s", cmd.Args[1:], exit.Code, code, exit.Stdout, exit.Stderr)
	}
	return exit
}

func expectJSON(t *testing.T, h *rig.Harness, code int, args ...string) gjson.Result {
	t.Helper()
	stdout := expect(t, h, code, append(args, "--json")...).Stdout
	if !gjson.Valid(stdout) {
		t.Fatalf("%q printed %q", args, stdout)
	}
	return gjson.Parse(stdout)
}

// capture is output that a test can wait on.
type capture struct{ rig.Buffer }

func (c *capture) await(t *testing.T, text string) {
	t.Helper()
	rig.Await(t, "output with "+text, func() bool { return strings.Contains(c.String(), text) })
}

// running is a command that has been started.
type running struct {
	cmd            *exec.Cmd
	stdout, stderr capture
	input          io.WriteCloser
	ended          chan struct{}
}

// start runs cmd on pipes.
func start(t *testing.T, cmd *exec.Cmd) *running {
	t.Helper()
	r := &running{cmd: cmd}
	var err error
	r.input, err = cmd.StdinPipe()
	rig.Must(t, err)
	cmd.Stdout, cmd.Stderr = &r.stdout, &r.stderr
	rig.Must(t, cmd.Start())
	r.watch(t, func() {})
	return r
}

// startOnTerminal runs cmd as a person does. All that the terminal is sent lands in stdout.
func startOnTerminal(t *testing.T, cmd *exec.Cmd) *running {
	t.Helper()
	cmd.Env = append(cmd.Env, "TERM=xterm")
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 50, Cols: 200})
	rig.Must(t, err)
	r := &running{cmd: cmd, input: terminal}
	r.watch(t, func() { _, _ = io.Copy(&r.stdout, terminal) })
	return r
}

func (r *running) watch(t *testing.T, readAll func()) {
	r.ended = make(chan struct{})
	go func() {
		defer close(r.ended)
		readAll()
		_ = r.cmd.Wait()
	}()
	t.Cleanup(func() {
		_ = r.cmd.Process.Kill()
		<-r.ended
		_ = r.input.Close()
		if t.Failed() {
			t.Logf("%q\nstdout: %.1500q\nstderr: %.1500s", r.cmd.Args[1:], &r.stdout, &r.stderr)
		}
	})
}

func (r *running) send(t *testing.T, text string) {
	t.Helper()
	_, err := io.WriteString(r.input, text)
	rig.Must(t, err)
}

func (r *running) wantExit(t *testing.T, code int) {
	t.Helper()
	rig.Await(t, "the command's end", func() bool {
		select {
		case <-r.ended:
			return true
		default:
			return false
		}
	})
	rig.Equal(t, r.cmd.ProcessState.ExitCode(), code)
}

// killSidecar ends the sidecar of a Harness that the test owns, and waits for the next.
func killSidecar(t *testing.T, h *rig.Harness) {
	t.Helper()
	pid := h.Endpoint(t).Get("sidecarPid").Int()
	if pid <= 1 {
		t.Fatalf("sidecarPid = %d", pid)
	}
	rig.Must(t, syscall.Kill(int(pid), syscall.SIGKILL))
	h.AwaitEndpoint(t, func(file gjson.Result) bool { return file.Get("sidecarPid").Int() != pid })
}
