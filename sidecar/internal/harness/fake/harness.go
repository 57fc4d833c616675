// Package fake is an in-memory DeepSeek Harness for tests. It behaves as 0.1.0-rc.8 does, and the
// contract suite in e2e/host holds it to the real one. It works inside a [testing/synctest] bubble,
// where all of its waits take no real time.
//
//	h := fake.New(t)
//	host := h.Connect() // a cordis.Host
//	gate := h.Gate()
//	prompt := model.Script(model.Job("sleep 4"), gate.Hold(), model.NextTurn(), model.Write("a.txt", "done"))
//
// Prompts carry scripts, as [model] describes. The agent has the tools bash, read, write, edit,
// ask_user_question, exit_plan_mode, subagent, job_output, job_kill, create_goal and update_goal,
// and a workflow that does nothing.
// Files are really written, and commands really run.
//
// To go wrong, use [Harness.Intercept] and [Harness.Once] for calls, [Harness.DropNotices] for the
// feed, [Conn.Close] for a sidecar's death, and [Harness.Crash] for the Harness's. Its times follow package
// clock, which clocktest can move. To see what truly happened, crashes or not, use [Harness.Turns].
//
// It is simpler than the real one in these ways: every agent preset has the same tools; a failed
// model call is never retried; workspace-write does not cover the temporary folder; and the sandbox
// knows only the file tools, redirections, and the programs in [writers].
package fake

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/internal/model"
)

// How long things take. Each leaves a moment in which the real Harness looks idle and is not.
const (
	replyTime  = 5 * time.Millisecond
	reportTime = 20 * time.Millisecond
	roundTime  = 5 * time.Millisecond
	// writeTime is how long an event that nobody flushes takes to reach the disk.
	writeTime = 200 * time.Millisecond
)

// Harness is one Harness, with its disk. It is safe for concurrent use.
type Harness struct {
	// Cwd is where a session works when its creator names no folder.
	Cwd string
	// Model plays the scripts.
	Model model.Model
	// StepDelay, if set, passes between a step's taking its input and logging it.
	StepDelay time.Duration

	agents sync.WaitGroup

	// mu stands for the Harness's one thread. An agent holds it except while it waits.
	mu sync.Mutex
	// process ends with a crash.
	process context.Context
	kill    context.CancelFunc

	sessions   []*session
	byID       map[string]*session
	jobs       []*job
	requests   []*request
	workspaces []*workspace
	archived   []string
	watchers   []*watcher
	dropping   int
	hooks      []*hook
	turns      []*Turn
	executions []*Execution
	lastID     int
}

// New starts a Harness, which stops when the test ends. In a bubble, call it inside.
func New(t testing.TB) *Harness {
	h := &Harness{Cwd: t.TempDir(), byID: map[string]*session{}}
	h.process, h.kill = context.WithCancel(context.Background())
	t.Cleanup(func() {
		h.Crash()
		h.agents.Wait()
	})
	return h
}

// Gate is a place in a script at which the model waits for the test.
type Gate struct{ *model.Gate }

// Gate returns a new gate.
func (h *Harness) Gate() Gate {
	h.mu.Lock()
	defer h.mu.Unlock()
	return Gate{h.Model.Gate(h.newID("gate"))}
}

// Await waits until a turn has reached the gate, and returns its session's id.
func (g Gate) Await(t testing.TB) string {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); len(g.Arrived()) == 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("no turn reached the gate in a minute")
		}
	}
	return g.Arrived()[0]
}

// TypeOnPage queues a prompt as the person at the Harness's page would, and returns its request id.
func (h *Harness) TypeOnPage(t testing.TB, sessionID, text string) string {
	t.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	prompt := cordis.Prompt{SessionID: sessionID, RequestID: h.newID("page"), Content: []cordis.Part{{Type: cordis.PartText, Text: text}}}
	if err := h.prompt(prompt); err != nil {
		t.Fatal(err)
	}
	return prompt.RequestID
}

// CancelOnPage presses the page's stop button. As on rc.8, the turn logs no end if its model has not
// begun to answer, which is so at a Hold that a Fail follows.
func (h *Harness) CancelOnPage(sessionID string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s := h.byID[sessionID]; s != nil && s.turn != nil {
		s.turn.endLost = s.turn.unanswered
		s.turn.abort()
	}
}

func (h *Harness) newID(kind string) string {
	h.lastID++
	return fmt.Sprintf("%s-%06d", kind, h.lastID)
}

// spawn runs work with the lock, in a goroutine of its own.
func (h *Harness) spawn(work func()) {
	h.agents.Go(func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		work()
	})
}

// after runs work with the lock, after a delay, unless the Harness has crashed by then.
func (h *Harness) after(delay time.Duration, work func()) {
	process := h.process
	h.spawn(func() {
		if h.unlocked(func() { pause(process, delay) }); process.Err() == nil {
			work()
		}
	})
}

// unlocked lets others run during wait.
func (h *Harness) unlocked(wait func()) {
	h.mu.Unlock()
	defer h.mu.Lock()
	wait()
}

// await lets others run until done is closed or ctx ends.
func (h *Harness) await(ctx context.Context, done <-chan struct{}) {
	h.unlocked(func() {
		select {
		case <-done:
		case <-ctx.Done():
		}
	})
}

func pause(ctx context.Context, d time.Duration) {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
}

// now is for what only tests see. What a Host carries bears the wall clock's time, which may jump.
func now() int64 { return time.Now().UnixMilli() }

func refusal(code, format string, arguments ...any) error {
	return &cordis.Error{Code: code, Message: fmt.Sprintf(format, arguments...)}
}
