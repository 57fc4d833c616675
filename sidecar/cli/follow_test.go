package cli

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/server/dshtools"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

// shell runs commands against the tools on the in-memory Harness.
type shell struct {
	*enginetest.Bench
	// interruptAt is the tool at whose call the user presses Ctrl-C.
	interruptAt atomic.Value
	interrupt   atomic.Value
}

func newShell(t *testing.T) *shell {
	s := &shell{Bench: enginetest.New(t, "")}
	tools := dshtools.New(dshtools.Options{Engine: s.Engine, Config: &s.Config})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if s.interruptAt.Load() == gjson.GetBytes(body, "params.name").Str {
			s.interrupt.Load().(context.CancelFunc)()
			<-r.Context().Done()
			return
		}
		message, _ := toolkit.ParseMessage(body)
		tools.Serve(w, r, message, s.Caller)
	}))
	t.Cleanup(server.Close)
	t.Setenv("DSH_HOME", t.TempDir())
	t.Setenv("DSH_MCP_URL", server.URL)
	t.Setenv("DSH_MCP_TOKEN", "unchecked")
	t.Chdir(s.Cwd)
	return s
}

func (s *shell) expect(code int, args ...string) (stdout, stderr string) {
	s.T.Helper()
	ctx, interrupt := context.WithCancel(s.T.Context())
	defer interrupt()
	s.interrupt.Store(interrupt)
	var out, notes bytes.Buffer
	a := &app{stdin: strings.NewReader(""), stdout: &out, stderr: &notes}
	if got := a.main(ctx, args); got != code {
		s.T.Errorf("%s: exit code %d, want %d\n%s%s", args, got, code, &out, &notes)
	}
	return strings.TrimSpace(out.String()), notes.String()
}

// detach starts a task, and returns the ids of its sessions.
func (s *shell) detach(args ...string) []string {
	s.T.Helper()
	ids, _ := s.expect(exitOK, append([]string{"run", "--detach"}, args...)...)
	return strings.Fields(ids)
}

func (s *shell) initRepository() {
	s.Must(exec.Command("git", "init", "-q", s.Cwd).Run())
	for name, text := range map[string]string{".gitignore": "*.log\n", "old.log": "x"} {
		s.Must(os.WriteFile(filepath.Join(s.Cwd, name), []byte(text), 0o600))
	}
}

var writesAFile = model.Script(model.Write("a.txt", "x"))

func TestOneRunsPassDoesNotCoverAnothersFailure(t *testing.T) {
	s := newShell(t)
	s.initRepository()
	passing := s.detach("--worktree", "--verify", "true", writesAFile)[0]
	failing := s.detach("--worktree", "--verify", "false", "--verify-retries", "0", "another task")[0]
	statuses, _ := s.expect(exitUnverified, "wait", passing, failing)
	s.Contains(statuses, passing+": completed", failing+": error")

	attempts := s.detach("--attempts", "2", "--verify", "true", writesAFile)
	s.expect(exitUnverified, "wait", attempts[0], attempts[1], failing)
}

func TestOnlyAllTheAttemptsHaveABest(t *testing.T) {
	s := newShell(t)
	s.initRepository()
	task := []string{"--attempts", "3", "--verify", "true", "--key", "once", writesAFile}
	ids := s.detach(task...)
	best, _ := s.expect(exitOK, "wait", ids[0], ids[1], ids[2])
	enginetest.Equal(s.Bench, best, ids[0])
	some, _ := s.expect(exitOK, "wait", "--json", ids[1], ids[2])
	enginetest.Equal(s.Bench, gjson.Get(some, "best").Str, "")

	s.expect(exitOK, "run", "--session", ids[0], "one more thing")
	best, notes := s.expect(exitFailed, append([]string{"run"}, task...)...)
	enginetest.Equal(s.Bench, best, "")
	s.Contains(notes, "another prompt")
}

func TestAttemptsNameTheFilesThatWereLeftBehind(t *testing.T) {
	s := newShell(t)
	s.initRepository()
	_, notes := s.expect(exitOK, "run", "--attempts", "2", "a task")
	enginetest.Equal(s.Bench, strings.Count(notes, "left behind: old.log"), 1)
}

func TestALateWaitGivesTheRunThatGotNoTurn(t *testing.T) {
	s := newShell(t)
	id := s.detach(model.Script(model.Say("An old answer.")))[0]
	s.expect(exitOK, "wait", id)
	s.expect(exitFailed, "run", "--session", id, "--setup", "false", "never")
	answer, notes := s.expect(exitFailed, "wait", id)
	enginetest.Equal(s.Bench, answer, "")
	s.Contains(notes, "SETUP_FAILED")
}

func TestCtrlCStillPrintsJSON(t *testing.T) {
	s := newShell(t)
	a, b := s.detach("a task")[0], s.detach("another")[0]
	for _, c := range []struct{ line, at, path, want string }{
		{"wait " + a, "dsh_wait_session", "sessionId", a},
		{"wait " + a + " " + b, "dsh_wait_any", "sessionIds.1", b},
		{"wait last", "dsh_list_runs", "sessionId", ""},
		{"wait last last", "dsh_list_runs", "sessionIds", ""},
		{"run task --key k", "dsh_run_prompt", "idempotencyKey", "k"},
	} {
		s.interruptAt.Store(c.at)
		printed, _ := s.expect(exitInterrupted, strings.Fields(c.line+" --json")...)
		if gjson.Get(printed, "status").Str != "detached" || gjson.Get(printed, c.path).Str != c.want {
			t.Errorf("%s printed %q", c.line, printed)
		}
	}
}
