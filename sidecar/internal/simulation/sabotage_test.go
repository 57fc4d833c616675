package simulation

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/internal/model"
	"dsh-mcp/internal/soak"
	"dsh-mcp/sidecar/internal/harness/fake"
)

// sabotage breaks a rule on purpose. Where that would take a wrong sidecar, it changes the words
// that go to a right one, or come back from it.
type sabotage struct {
	rule   soak.Rule
	detail string
	// requests and replies are pairs of old and new text.
	requests, replies []string
	// during is done while the callers work, and after once they have finished.
	during, after func(*testing.T, *world)
	// onApply is done to the callers' folder after each apply.
	onApply        func(workspace string)
	noKeys, noLogs bool
}

var sabotages = []sabotage{
	{rule: soak.NoneLost, detail: "is in no log", noLogs: true},
	{rule: soak.NoneLost, detail: "and is now", noKeys: true},
	{rule: soak.NoneTwice, detail: "in the logs 2 times", noKeys: true},
	{rule: soak.NoneTwice, detail: "follow-ups", after: onPage("finish the task")},
	{rule: soak.OwnAnswer, detail: "its turns took", replies: []string{"answer to mcp-1", "answer to mcp-2"}},
	{rule: soak.TrueEnd, detail: "stopped for no reason", replies: []string{`"status":"completed"`, `"status":"cancelled"`}},
	{rule: soak.TrueEnd, detail: "has a turn that is cancelled", replies: []string{`"status":"cancelled"`, `"status":"completed"`}},
	{rule: soak.TrueEnd, detail: "never ended", during: hideWork},
	{rule: soak.NothingAfter, detail: "a turn worked", after: onPage("go on")},
	{rule: soak.NothingAfter, detail: "its job runs", requests: []string{`"wait":true`, `"wait":true,"keepJobs":true`}},
	{rule: soak.OwnSettings, detail: "ran under", requests: []string{"read-only", "workspace-write"}},
	{rule: soak.OwnSettings, detail: "ran on", requests: []string{"v4-flash", "v4-pro"}},
	{rule: soak.NoneRaised, detail: "is left at danger-full-access", after: raisePermission},
	{rule: soak.NoneGranted, detail: "was allowed", requests: []string{`"deny"`, `"allow"`}},
	{rule: soak.Retryable, detail: "no_such_tool", requests: []string{"dsh_wait_session", "no_such_tool"}},
	{rule: soak.NothingHeld, detail: "1 slots are taken", during: takeSlot},
	{rule: soak.NothingHeld, detail: "a job runs", during: leaveJob},
	{rule: soak.NothingHeld, detail: "a worktree or its branch", requests: []string{"dsh_discard_worktrees", "dsh_wait_any"}},
	{rule: soak.WholeOrAbsent, detail: "did not move", requests: []string{`"},"name":"dsh_apply`, `","dryRun":true},"name":"dsh_apply`}},
	{rule: soak.WholeOrAbsent, detail: "the fix: false", onApply: remove("*-fix")},
	{rule: soak.NoByteLost, detail: "the user's files", onApply: remove("notes.txt")},
}

func TestTheCheckerCanFail(t *testing.T) {
	for _, s := range sabotages {
		t.Run(s.detail, func(t *testing.T) {
			t.Parallel()
			// A sabotage shows once the story that it spoils has come up.
			var found soak.Violations
			for length := time.Second; length < time.Minute && !found.Has(s.rule, s.detail); length *= 3 {
				synctest.Test(t, func(t *testing.T) { found = s.play(t, length) })
			}
			if !found.Has(s.rule, s.detail) {
				t.Errorf("%q is not said to be broken; the checker found %v", s.rule, found)
			}
		})
	}
}

func TestWithoutSabotageNothingIsBroken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { sabotage{}.play(t, 27*time.Second).Report(t) })
}

// play is a soak without faults.
func (s sabotage) play(t *testing.T, length time.Duration) soak.Violations {
	w := newWorld(t, 1)
	for _, name := range []string{"mcp-1", "mcp-2"} {
		w.Add(name, soak.Main, soak.HTTPLink(func(ctx context.Context, request string) (int, string, error) {
			if s.noKeys {
				request = keyArgument.ReplaceAllString(request, "")
			}
			status, reply, err := w.sidecar.Load().post(ctx, soak.Main, name, strings.NewReplacer(s.requests...).Replace(request))
			if s.onApply != nil && strings.Contains(request, "dsh_apply_changes") {
				s.onApply(w.harness.Cwd)
			}
			return status, strings.NewReplacer(s.replies...).Replace(reply), err
		}))
	}
	w.Begin()
	if time.Sleep(length); s.during != nil {
		s.during(t, w)
	}
	if w.Finish(); s.after != nil {
		s.after(t, w)
	}
	if time.Sleep(time.Minute); s.noLogs {
		return w.Check(soak.ReadLogs(nil))
	}
	return w.Check(w.logs())
}

// firstSession is one of the callers'.
func (w *world) firstSession() string { return w.harness.Turns("")[0].SessionID }

func onPage(text string) func(*testing.T, *world) {
	return func(t *testing.T, w *world) {
		time.Sleep(time.Second)
		w.harness.TypeOnPage(t, w.firstSession(), text)
	}
}

var keyArgument = regexp.MustCompile(`"idempotencyKey":"[^"]*",`)

func remove(pattern string) func(string) {
	return func(workspace string) {
		paths, _ := filepath.Glob(filepath.Join(workspace, "*", pattern))
		for _, path := range paths {
			_ = os.Remove(path)
		}
	}
}

func raisePermission(t *testing.T, w *world) {
	if _, err := w.harness.Connect().SetPermission(t.Context(), w.firstSession(), "danger-full-access", true); err != nil {
		t.Fatal(err)
	}
}

// hideWork keeps the sidecar from learning that any work has ended.
func hideWork(_ *testing.T, w *world) {
	w.harness.Intercept(func(call fake.Call) *fake.Fault {
		if call.Method == "Work" {
			return &fake.Fault{Delay: time.Minute, Lose: true}
		}
		return nil
	})
}

func takeSlot(t *testing.T, w *world) {
	request := `{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "dsh_run_prompt", "arguments": {"wait": false, "prompt": ` +
		strconv.Quote(model.Script(model.Hold("never"))) + `}}}`
	if _, _, err := w.sidecar.Load().post(t.Context(), soak.Main, "another", request); err != nil {
		t.Fatal(err)
	}
}

func leaveJob(t *testing.T, w *world) {
	session, err := w.harness.Connect().Create(t.Context(), cordis.NewSession{})
	if err != nil {
		t.Fatal(err)
	}
	w.harness.TypeOnPage(t, session.ID, model.Script(model.Job("sleep 9999")))
}
