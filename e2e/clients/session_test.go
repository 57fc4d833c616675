//go:build unix

package clients_test

import (
	"bytes"
	"io"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
)

// patience bounds a client's start or one of its calls, while several share a slow machine.
const patience = 4 * time.Minute

// session is a running client, whose model the test plays.
type session struct {
	model  *clientModel
	cmd    *exec.Cmd
	output rig.Buffer
	exited chan struct{}
	// latest is the request that awaits the model's reply.
	latest  *request
	replies int
}

// startHeadless starts the client on a prompt, with no terminal, and waits for its first request.
func (u *user) startHeadless(t *testing.T, prompt string, env ...string) *session {
	t.Helper()
	s := &session{model: u.model, cmd: u.client(slices.Concat(u.headless, []string{prompt})...)}
	s.cmd.Env, s.cmd.Stdout, s.cmd.Stderr = append(s.cmd.Env, env...), &s.output, &s.output
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	s.cmd.WaitDelay = time.Second
	rig.Must(t, s.cmd.Start())
	return s.begin(t)
}

// startInTerminal is startHeadless for the client's interactive mode.
func (u *user) startInTerminal(t *testing.T, args ...string) *session {
	t.Helper()
	s := &session{model: u.model, cmd: u.client(args...)}
	terminal, err := pty.StartWithSize(s.cmd, &pty.Winsize{Rows: 40, Cols: 120})
	rig.Must(t, err)
	t.Cleanup(func() { _ = terminal.Close() })
	go func() { _, _ = io.Copy(io.MultiWriter(&s.output, cursorReporter{terminal}), terminal) }()
	return s.begin(t)
}

// cursorReporter answers the one query without which Codex does not start.
type cursorReporter struct{ keyboard io.Writer }

func (c cursorReporter) Write(shown []byte) (int, error) {
	if bytes.Contains(shown, []byte("\x1b[6n")) {
		_, _ = io.WriteString(c.keyboard, "\x1b[1;1R")
	}
	return len(shown), nil
}

func (s *session) begin(t *testing.T) *session {
	t.Helper()
	s.exited = make(chan struct{})
	go func() {
		defer close(s.exited)
		_ = s.cmd.Wait()
	}()
	t.Cleanup(func() {
		// The client leads a process group, which has its bridge too.
		_ = syscall.Kill(-s.cmd.Process.Pid, syscall.SIGKILL)
		<-s.exited
		if output := s.output.String(); t.Failed() {
			t.Logf("the client's output ends:\n%q", output[max(0, len(output)-4000):])
		}
	})
	s.next(t)
	return s
}

// next waits for the client's next request to its model.
func (s *session) next(t *testing.T) *request {
	t.Helper()
	select {
	case s.latest = <-s.model.requests:
	case <-s.exited:
		t.Fatalf("the client has ended (%s)", s.cmd.ProcessState)
	case <-time.After(patience):
		t.Fatal("the client did not turn to its model")
	}
	return s.latest
}

func (s *session) reply(r reply) {
	s.replies++
	r.id = strconv.Itoa(s.replies)
	s.latest.reply <- r
}

// send has the model call a tool.
func (s *session) send(t *testing.T, name string, arguments object) {
	t.Helper()
	// Claude Code shows its model most tools only once that has asked for them.
	if search, defers := s.latest.offers("ToolSearch"); defers {
		if _, loaded := s.latest.offers(name); !loaded {
			s.reply(reply{tool: search, arguments: object{"query": name}})
			s.next(t)
		}
	}
	offered, found := s.latest.offers(name)
	if !found {
		t.Fatalf("the model is not offered %s, only %v", name, s.latest.tools())
	}
	s.reply(reply{tool: offered, arguments: arguments})
}

// receive returns the JSON that the model is shown as the result of its call.
func (s *session) receive(t *testing.T) gjson.Result {
	t.Helper()
	text := s.next(t).result()
	start := strings.Index(text, "{")
	if start < 0 {
		t.Fatalf("the model was shown no result, but %q", text)
	}
	return gjson.Parse(text[start:])
}

func (s *session) call(t *testing.T, name string, arguments object) gjson.Result {
	t.Helper()
	s.send(t, name, arguments)
	return s.receive(t)
}

func (s *session) endTurn() { s.reply(reply{}) }

// finish ends the turn of a headless client, which must then exit cleanly.
func (s *session) finish(t *testing.T) {
	t.Helper()
	s.endTurn()
	select {
	case <-s.exited:
		rig.Equal(t, s.cmd.ProcessState.ExitCode(), 0)
	case <-time.After(patience):
		t.Error("the client did not exit")
	}
}

func (s *session) awaitOutput(t *testing.T, text string) {
	t.Helper()
	rig.AwaitWithin(t, patience, "the client to show "+text, func() bool { return strings.Contains(s.output.String(), text) })
}
