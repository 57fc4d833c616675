// Package enginetest runs the real engine and store on the in-memory Harness, under synctest, so
// that hours of waiting take no time.
package enginetest

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"dsh-mcp/cordis"
	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/admission"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/clock/clocktest"
	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/engine"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fake"
	"dsh-mcp/sidecar/internal/reporting"
	"dsh-mcp/sidecar/internal/run"
)

// Patience is longer than any test's work, on the bubble's clock.
const Patience = 24 * time.Hour

// Bench is an engine and its Harness. Its methods fail the test on an error.
type Bench struct {
	*engine.Engine
	T       *testing.T
	Harness *fake.Harness
	Config  config.Config
	// Caller holds the main token. Cwd is an empty folder, and Dir the engine's own.
	Caller   access.Caller
	Cwd, Dir string

	conn *fake.Conn
}

// Test runs test in a bubble, in parallel with others. settings is the row's config as JSON, or "".
func Test(t *testing.T, settings string, test func(*Bench)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(New(t, settings)) })
}

// TestWithClock is [Test] with a wall clock that the test can move.
func TestWithClock(t *testing.T, settings string, test func(*Bench, *clocktest.Clock)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		wall := clocktest.New(t)
		test(New(t, settings), wall)
	})
}

// New returns a bench. Outside a bubble its clock is the one that stamps files.
func New(t *testing.T, settings string) *Bench {
	t.Helper()
	b := &Bench{T: t, Harness: fake.New(t), Caller: access.Named("tester", "", ""), Dir: t.TempDir()}
	var problems []config.Problem
	if b.Config, problems = config.Parse(json.RawMessage(settings), nil); len(problems) > 0 {
		t.Fatalf("the settings are wrong: %v", problems)
	}
	// The index has tests of its own.
	b.Config.SearchIndex = strings.Contains(settings, "searchIndex") && b.Config.SearchIndex
	b.Cwd = b.TempDir()
	b.Open()
	t.Cleanup(b.Kill)
	return b
}

// TempDir returns a new folder, with links resolved.
func (b *Bench) TempDir() string {
	dir, err := file.Resolve(b.T.TempDir())
	b.Must(err)
	return dir
}

// Open starts a sidecar.
func (b *Bench) Open() {
	var err error
	b.conn = b.Harness.Connect()
	b.Engine, err = engine.Open(context.Background(), engine.Options{Host: b.conn, Config: &b.Config, Dir: b.Dir, Logger: hclog.NewNullLogger()})
	b.Must(err)
}

// Kill ends the sidecar, if there is one, with no word to the Harness.
func (b *Bench) Kill() {
	if b.Engine != nil {
		b.conn.Close()
		b.Close()
		b.Engine = nil
	}
}

// Restart replaces the sidecar.
func (b *Bench) Restart() {
	b.Kill()
	b.Open()
}

// Reboot kills the Harness and its sidecar, and starts both after a while.
func (b *Bench) Reboot(after time.Duration) {
	b.Kill()
	b.Harness.Crash()
	time.Sleep(after)
	b.Harness.Restart()
	b.Open()
}

// Task returns the request for a scripted run in a new session.
func (b *Bench) Task(steps ...model.Step) *admission.Request {
	return &admission.Request{
		Caller: b.Caller, Cwd: b.Cwd, TakesSlot: true, Deadline: time.Now().Add(Patience),
		Content: []cordis.Part{{Type: cordis.PartText, Text: model.Script(steps...)}},
	}
}

// Next returns the request for a scripted run in an earlier run's session.
func (b *Bench) Next(earlier *run.Record, steps ...model.Step) *admission.Request {
	request := b.Task(steps...)
	request.SessionID, request.Cwd = earlier.SessionID, ""
	return request
}

// Start starts a run.
func (b *Bench) Start(request *admission.Request) *run.Record {
	b.T.Helper()
	started, err := b.Admission.Start(b.T.Context(), request)
	b.Must(err)
	return started.Run
}

// Refused expects a request to be refused with a code, and words that give the reason.
func (b *Bench) Refused(request *admission.Request, code fault.Code, words ...string) {
	b.T.Helper()
	_, err := b.Admission.Start(b.T.Context(), request)
	b.WantError(err, code, words...)
}

// WaitFor waits that long for a run to end or need input.
func (b *Bench) WaitFor(record *run.Record, limit time.Duration) reporting.Report {
	b.T.Helper()
	report, err := b.Reports.WaitRun(b.T.Context(), b.Caller, record.ID, reporting.Wait{Until: time.Now().Add(limit)})
	b.Must(err)
	return report
}

// Ended waits for a run to end with a verdict, and returns its record.
func (b *Bench) Ended(record *run.Record, verdict run.Verdict) *run.Record {
	b.T.Helper()
	report := b.WaitFor(record, Patience)
	if report.Outcome == nil {
		b.T.Fatalf("the run has not ended: it is %s (%s)", report.Run.State, report.Activity)
	}
	if report.Outcome.Verdict != verdict {
		b.T.Fatalf("the run ended as %s (%v), want %s", report.Outcome.Verdict, report.Outcome.Error, verdict)
	}
	return report.Run
}

// Failed waits for a run to fail with a code, and words that give the reason.
func (b *Bench) Failed(record *run.Record, code fault.Code, words ...string) *run.Record {
	b.T.Helper()
	record = b.Ended(record, run.Failed)
	b.WantError(record.Outcome.Error, code, words...)
	return record
}

// Complete starts a run and waits for it to complete.
func (b *Bench) Complete(request *admission.Request) *run.Record {
	b.T.Helper()
	return b.Ended(b.Start(request), run.Completed)
}

// Permission returns a session's permission preset.
func (b *Bench) Permission(sessionID string) string {
	b.T.Helper()
	preset, err := b.conn.Permission(b.T.Context(), sessionID)
	b.Must(err)
	return preset
}

// Exists reports whether Cwd has a file.
func (b *Bench) Exists(name string) bool {
	_, err := os.Lstat(filepath.Join(b.Cwd, name))
	return err == nil
}

// WantQuiet checks that for the next hour no turn runs and no slot is taken.
func (b *Bench) WantQuiet() {
	b.T.Helper()
	since := time.Now().UnixMilli()
	time.Sleep(time.Hour)
	for _, turn := range b.Harness.Turns("") {
		if turn.End == "" || turn.EndedAt > since {
			b.T.Errorf("turn %d of %s ran on", turn.Number, turn.SessionID)
		}
	}
	Equal(b, b.Admission.Slots.InUse(), 0)
}

// Must ends the test on an error.
func (b *Bench) Must(err error) {
	b.T.Helper()
	if err != nil {
		b.T.Fatal(err)
	}
}

// WantError checks an error's code and words.
func (b *Bench) WantError(err error, code fault.Code, words ...string) {
	b.T.Helper()
	if !fault.Is(err, code) {
		b.T.Fatalf("got %v, want an error %s", err, code)
	}
	b.Contains(err.Error(), words...)
}

// Contains checks that a text has each of the parts.
func (b *Bench) Contains(text string, parts ...string) {
	b.T.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			b.T.Errorf("%q is not in %q", part, text)
		}
	}
}

// Equal checks a value.
func Equal[V comparable](b *Bench, got, want V) {
	b.T.Helper()
	if got != want {
		b.T.Errorf("got %#v, want %#v", got, want)
	}
}
