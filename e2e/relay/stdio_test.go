//go:build unix

package relay_test

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
)

// stdioServer is a program that serves MCP on stdio. Its Client carries each request to the
// program's stdin and the reply back, so that one set of helpers serves both transports.
type stdioServer struct {
	rig.Client
	cmd      *exec.Cmd
	greeting gjson.Result
	// listChanges counts notifications/tools/list_changed.
	listChanges atomic.Int64

	stdin   io.WriteCloser
	replies sync.Map
	exited  chan struct{}
}

// serve starts cmd with more variables, and shakes hands with it.
func serve(t *testing.T, cmd *exec.Cmd, env ...string) *stdioServer {
	t.Helper()
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = append(cmd.Env, env...), &stderr
	stdin, err := cmd.StdinPipe()
	rig.Must(t, err)
	stdout, err := cmd.StdoutPipe()
	rig.Must(t, err)
	rig.Must(t, cmd.Start())
	s := &stdioServer{cmd: cmd, stdin: stdin, exited: make(chan struct{})}
	go s.read(stdout)
	front := httptest.NewServer(s)
	t.Cleanup(func() {
		s.kill()
		front.Close()
		if t.Failed() {
			t.Logf("stderr of %q:\n%s", cmd.Args[1:], &stderr)
		}
	})

	s.Client = rig.NewClient(front.URL, "")
	s.greeting = s.RPC(t, "initialize", rig.Object{
		"protocolVersion": "2025-06-18", "capabilities": rig.Object{}, "clientInfo": rig.Object{"name": "test", "version": "1"},
	}).Get("result")
	_, err = io.WriteString(stdin, `{"jsonrpc":"2.0","method":"notifications/initialized"}`+"\n")
	rig.Must(t, err)
	return s
}

func (s *stdioServer) read(stdout io.Reader) {
	defer close(s.exited)
	defer func() { _ = s.cmd.Wait() }()
	for lines := bufio.NewReader(stdout); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return
		}
		if reply, awaited := s.replies.LoadAndDelete(gjson.Get(line, "id").Raw); awaited {
			reply.(chan string) <- line
		} else if gjson.Get(line, "method").Str == "notifications/tools/list_changed" {
			s.listChanges.Add(1)
		}
	}
}

func (s *stdioServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request, _ := io.ReadAll(r.Body)
	reply := make(chan string, 1)
	s.replies.Store(gjson.GetBytes(request, "id").Raw, reply)
	_, _ = s.stdin.Write(append(request, '\n')) // A program that has gone shows below.
	select {
	case line := <-reply:
		_, _ = io.WriteString(w, line)
	case <-s.exited:
		http.Error(w, "the program has ended", http.StatusBadGateway)
	case <-r.Context().Done():
	}
}

func (s *stdioServer) kill() {
	_ = s.cmd.Process.Kill()
	<-s.exited
}

// hangUp ends the program as a client does, and expects it to leave without complaint.
func (s *stdioServer) hangUp(t *testing.T) {
	t.Helper()
	rig.Must(t, s.stdin.Close())
	rig.Await(t, "the program's end", func() bool {
		select {
		case <-s.exited:
			return true
		default:
			return false
		}
	})
	if code := s.cmd.ProcessState.ExitCode(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func (s *stdioServer) awaitListChanges(t *testing.T, count int64) {
	t.Helper()
	rig.Await(t, "the list of tools to change", func() bool { return s.listChanges.Load() >= count })
}

func toolsOf(t *testing.T, client rig.Client) gjson.Result {
	t.Helper()
	return client.RPC(t, "tools/list", nil).Get("result.tools")
}
