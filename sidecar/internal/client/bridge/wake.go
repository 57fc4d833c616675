package bridge

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

const (
	wakePoll     = 2 * time.Second
	wakeAttempts = 3
	// wakeTimeout bounds one look at the run, and one notice.
	wakeTimeout = 30 * time.Second
)

// A notice arrives as the user's own message, so it holds only these words and ids of this form.
var plainID = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z_-]{0,127}$`)

func noticeOf(runs []toolkit.Wake, event string) string {
	if len(runs) == 1 {
		return fmt.Sprintf("[dsh-mcp] The DeepSeek Harness run %s %s. Call dsh_wait_session with sessionId %s and runId %[1]s.",
			runs[0].RunID, event, runs[0].SessionID)
	}
	sessions := make([]string, len(runs))
	for i, run := range runs {
		sessions[i] = run.SessionID
	}
	return fmt.Sprintf("[dsh-mcp] The DeepSeek Harness job %s. Call dsh_wait_any with all: true and sessionIds %s.", event, strings.Join(sessions, ", "))
}

const (
	hasEnded   = "has ended"
	needsInput = "needs input"
)

// thread is a conversation of Codex's, with the program that can queue a message in it.
type thread struct{ id, codex string }

// threadOf returns the thread that a call comes from, if that can be woken.
func threadOf(m *message) (thread, bool) {
	meta := &m.Params.Meta
	if !plainID.MatchString(meta.ThreadID) {
		return thread{}, false
	}
	codex, err := exec.LookPath(cmp.Or(meta.Launcher.CodexExecutable, "codex"))
	return thread{meta.ThreadID, codex}, err == nil
}

func queueMessage(ctx context.Context, to thread, notice string) error {
	ctx, cancel := context.WithTimeout(ctx, wakeTimeout)
	defer cancel()
	queue := exec.CommandContext(ctx, to.codex, "queue", "--thread", to.id, "--message", notice)
	queue.WaitDelay = time.Second
	if home := Getenv("CODEX_HOME"); home != "" {
		queue.Env = append(os.Environ(), "CODEX_HOME="+home)
	}
	if output, err := queue.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %.500s", err, output)
	}
	return nil
}

// Getenv is [os.Getenv] as the client has it. Codex withholds CODEX_HOME from its servers, but puts
// CODEX_HOME/tmp/*/codex-arg0* on their PATH.
func Getenv(name string) string {
	if value := os.Getenv(name); value != "" || name != "CODEX_HOME" {
		return value
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		tmp := filepath.Dir(filepath.Dir(dir))
		if strings.HasPrefix(filepath.Base(dir), "codex-arg0") && filepath.Base(tmp) == "tmp" {
			return filepath.Dir(tmp)
		}
	}
	return ""
}

// waker follows the runs that were started with wake, for as long as the bridge lasts.
type waker struct {
	// life ends with the bridge.
	life context.Context
	send func(context.Context, link.Request) ([]byte, error)
	tell func(ctx context.Context, to thread, notice string) error
	log  io.Writer

	// followed has the function that stops following each run, by its id.
	followed sync.Map
}

// runState is the part of a run's resource that a notice depends on.
type runState struct {
	Running  bool
	Requests []string
}

// take reads the response to a thread's call. caller is the header that names whoever made it.
func (w *waker) take(response []byte, to thread, caller http.Header) {
	var reply struct {
		Result struct {
			Meta              map[string]json.RawMessage `json:"_meta"`
			StructuredContent struct {
				RunID   string
				Running *bool
			}
		}
	}
	_ = json.Unmarshal(response, &reply) // Other results have neither part.
	// A thread that has the result needs no notice.
	if result := reply.Result.StructuredContent; result.Running != nil && !*result.Running {
		if stop, ok := w.followed.Load(result.RunID); ok {
			stop.(context.CancelFunc)()
		}
	}
	var runs []toolkit.Wake
	_ = json.Unmarshal(reply.Result.Meta[toolkit.MetaKeyWake], &runs)
	if len(runs) == 0 || slices.ContainsFunc(runs, func(run toolkit.Wake) bool {
		return !plainID.MatchString(run.SessionID) || !plainID.MatchString(run.RunID)
	}) {
		return
	}
	// One attempt's result is not that of them all, so several runs are kept under a key that is no run's id.
	key := runs[0].RunID + strings.Repeat("+", len(runs)-1)
	ctx, stop := context.WithCancel(w.life)
	if _, already := w.followed.LoadOrStore(key, stop); already {
		stop()
		return
	}
	go func() {
		defer stop()
		defer w.followed.Delete(key)
		w.follow(ctx, runs, to, caller)
	}()
}

// follow polls rather than waits: only a caller's first wait that meets a request shows its form,
// and that must be the client's own.
func (w *waker) follow(ctx context.Context, runs []toolkit.Wake, to thread, caller http.Header) {
	told := map[string]bool{}
	for running := slices.Clone(runs); pause(ctx); {
		before := len(told)
		running = slices.DeleteFunc(running, func(run toolkit.Wake) bool {
			state, known := w.look(ctx, run.RunID, caller)
			for _, request := range state.Requests {
				told[request] = true
			}
			return known && !state.Running
		})
		if len(running) == 0 {
			w.notify(ctx, to, noticeOf(runs, hasEnded))
			return
		}
		if len(told) > before {
			w.notify(ctx, to, noticeOf(runs, needsInput))
		}
	}
}

// look learns nothing while the Harness is away. A run that is no longer there has ended.
func (w *waker) look(ctx context.Context, runID string, caller http.Header) (state runState, known bool) {
	ctx, cancel := context.WithTimeout(ctx, wakeTimeout)
	defer cancel()
	read := outgoing{"id": 0, "method": "resources/read", "params": map[string]string{"uri": "dsh://run/" + runID}}
	response, err := w.send(ctx, link.Request{Body: read.encode(), Header: caller})
	var reply struct {
		Error  struct{ Code int }
		Result struct{ Contents []struct{ Text string } }
	}
	if err != nil || json.Unmarshal(response, &reply) != nil || len(reply.Result.Contents) == 0 {
		return state, reply.Error.Code == jsonrpc.CodeInvalidParams
	}
	return state, json.Unmarshal([]byte(reply.Result.Contents[0].Text), &state) == nil
}

func (w *waker) notify(ctx context.Context, to thread, notice string) {
	for attempt := 1; ; attempt++ {
		err := w.tell(ctx, to, notice)
		if err == nil || ctx.Err() != nil {
			return
		}
		_, _ = fmt.Fprintf(w.log, "dsh-mcp stdio: codex queue failed: %v\n", err)
		if attempt == wakeAttempts || !pause(ctx) {
			return
		}
	}
}

func pause(ctx context.Context) bool {
	select {
	case <-time.After(wakePoll):
		return true
	case <-ctx.Done():
		return false
	}
}
