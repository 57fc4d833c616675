//go:build linux

// Package work_test holds runs with subagents, jobs, goals and queued prompts to what happens on
// the real Harness. Their variants are in sidecar/internal/runner.
package work_test

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

var shared = rig.Shared(rig.Options{Config: rig.Object{"maxConcurrentTurns": 64}})

// user works in a folder of its own.
type user struct {
	rig.Client
	t   *testing.T
	h   *rig.Harness
	dir string
}

func newUser(t *testing.T, h *rig.Harness) user {
	t.Helper()
	return user{Client: h.MCP(t), t: t, h: h, dir: rig.TempDir(t)}
}

func task(more rig.Object, steps ...model.Step) rig.Object {
	arguments := rig.Object{"prompt": model.Script(steps...)}
	maps.Copy(arguments, more)
	return arguments
}

func (u user) run(more rig.Object, steps ...model.Step) rig.Result {
	u.t.Helper()
	arguments := task(more, steps...)
	arguments["cwd"] = u.dir
	return u.Call(u.t, "dsh_run_prompt", arguments)
}

func (u user) next(earlier rig.Result, more rig.Object, steps ...model.Step) rig.Result {
	u.t.Helper()
	arguments := task(more, steps...)
	arguments["sessionId"] = earlier.Get("sessionId").Str
	return u.Call(u.t, "dsh_continue_session", arguments)
}

func (u user) wait(started rig.Result) rig.Result {
	u.t.Helper()
	return u.Call(u.t, "dsh_wait_session", idsOf(started))
}

func idsOf(result rig.Result) rig.Object {
	return rig.Object{"sessionId": result.Get("sessionId").Str, "runId": result.Get("runId").Str}
}

// awaitOpen waits until a run has only this left open.
func (u user) awaitOpen(started rig.Result, what string) {
	u.t.Helper()
	arguments := idsOf(started)
	arguments["timeoutMs"] = 1000
	rig.Await(u.t, what, func() bool {
		waited := u.Call(u.t, "dsh_wait_session", arguments)
		rig.Expect(u.t, waited, "status", "timedOut")
		return u.t.Failed() || strings.Contains(waited.Get("note").Str, "waiting for") && strings.Contains(waited.Get("open").Raw, what)
	})
}

func (u user) exists(name string) bool {
	_, err := os.Lstat(filepath.Join(u.dir, name))
	return err == nil
}

func (u user) touch(name string) { rig.WriteFile(u.t, filepath.Join(u.dir, name), "") }

// untilTouched is a command that ends when the test touches "go", or has removed its folder.
const untilTouched = `until [ -e go ] || [ ! -d "$PWD" ]; do sleep 0.05; done`

// endless is a command that never ends, and whose process can be found.
func (u user) endless() string { return "tail -f /dev/null " + u.dir + "/marker" }

func (u user) endlessRuns() bool {
	processes, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, process := range processes {
		if line, _ := os.ReadFile(process); strings.HasPrefix(string(line), "tail\x00") && strings.Contains(string(line), u.dir+"/marker") {
			return true
		}
	}
	return false
}

var noWait = rig.Object{"wait": false}

func TestARunCoversItsSubagentItsJobAndItsGoal(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	gate := u.h.Gate(t)
	started := u.run(rig.Object{"wait": false, "outputSchema": `{"type":"object","required":["ok"]}`},
		model.BackgroundSubagent(gate.Hold(), model.Write("sub.txt", "x")), model.Say("Delegated."),
		model.NextTurn(), model.Job(untilTouched), model.Say("Tests are running."),
		model.NextTurn(), model.Say(`{"ok":true}`))
	u.awaitOpen(started, "1 subagent")
	gate.Release()
	u.awaitOpen(started, "until [")
	u.touch("go")
	rig.Expect(t, u.wait(started), "status", "completed", "text", "Delegated.\n\nTests are running.\n\n"+`{"ok":true}`,
		"output.ok", true, "digest.filesChanged", []string{"sub.txt"}, "jobs", nil, "goal", nil)

	rig.Expect(t, u.next(started, nil, model.Goal("ship it", 9), model.Say("Begun."), model.NextTurn(), model.Say("More."),
		model.NextTurn(), model.CompleteGoal(), model.Say("Shipped.")),
		"status", "completed", "text", "Begun.\n\nMore.\n\nShipped.", "goal.status", "complete", "goal.rounds", 2)
	unfinished := u.next(started, nil, model.Goal("too much", 2), model.Say("Begun."))
	rig.Expect(t, unfinished, "status", "error", "goal.status", "blocked")
	rig.Contains(t, unfinished.Get("error").Str, "GOAL_UNFINISHED")
	rig.Expect(t, u.Call(t, "dsh_wait_any", rig.Object{"sessionIds": []string{started.Get("sessionId").Str}}),
		"results.0.status", "error", "results.0.runId", unfinished.Get("runId").Str)
}

func TestAJobThatNeverEnds(t *testing.T) {
	t.Parallel()
	u := newUser(t, rig.Start(t, rig.Options{Config: rig.Object{"jobGraceMs": 300}}))
	u.touch("marker")
	killed := u.run(nil, model.Job(u.endless()), model.Say("Serving."), model.NextTurn(), model.Say("Finished."))
	rig.Expect(t, killed, "status", "completed", "text", "Serving.\n\nFinished.", "jobs.#.status", []string{"killed"})
	if note := killed.Get("note").Str; !strings.HasPrefix(note, "Killed") || u.endlessRuns() {
		t.Errorf("the job runs on, or the note does not begin with it: %s", note)
	}

	kept := u.next(killed, rig.Object{"keepJobs": true}, model.Job(u.endless()), model.Say("Serving."))
	rig.Expect(t, kept, "status", "completed", "jobs.#.status", []string{"left"})
	rig.Expect(t, u.next(kept, nil, model.Say("Other work.")), "status", "completed", "text", "Other work.", "jobs", nil)
	rig.Await(t, "the kept job", u.endlessRuns)
	u.Call(t, "dsh_cancel_session", rig.Object{"sessionId": kept.Get("sessionId").Str})
	rig.Equal(t, u.endlessRuns(), false)
}

func TestStoppedMeansStopped(t *testing.T) {
	t.Parallel()
	for tool, more := range map[string]rig.Object{"dsh_cancel_session": {}, "dsh_archive_session": {"stopActivity": true}} {
		u := newUser(t, shared(t))
		u.touch("marker")
		started := u.run(noWait, model.Job(u.endless()), model.BackgroundSubagent(u.h.Gate(t).Hold()), model.Say("Begun."),
			model.NextTurn(), model.Write("late.txt", "x"))
		u.awaitOpen(started, "tail")
		rig.Await(t, "the job", u.endlessRuns)
		id := started.Get("sessionId").Str
		more["sessionId"] = id
		u.Call(t, tool, more)
		rig.Equal(t, u.endlessRuns(), false)
		rig.Expect(t, u.wait(started), "status", "cancelled", "jobs.#.status", []string{"killed"})
		// Whatever was left in the inbox would run before this prompt.
		u.Call(t, "dsh_unarchive_session", rig.Object{"sessionId": id})
		rig.Expect(t, u.next(started, nil, model.Say("Next.")), "status", "completed", "text", "Next.")
		rig.Equal(t, len(u.h.Page(t).History(t, id, "turn/start")), 2)
		rig.Equal(t, u.exists("late.txt"), false)
	}
}

func TestAQueuedPromptChangesNothingAheadOfIt(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	gate := u.h.Gate(t)
	reader := u.run(rig.Object{"wait": false, "permissionPreset": "read-only"}, gate.Hold(), model.Write("reader.txt", "x"))
	id := gate.Await(t)
	writer := u.next(reader, rig.Object{"wait": false, "permissionPreset": "workspace-write", "model": "deepseek-official/deepseek-v4-pro"},
		model.Write("writer.txt", "x"))
	stored := filepath.Join(u.h.StateDir(), "prompts", writer.Get("requestId").Str+".json")
	rig.Contains(t, rig.ReadFile(t, stored), "Follow the script")
	gate.Release()
	rig.Expect(t, u.wait(reader), "status", "completed", "digest.failedToolCalls.#", 1, "digest.model", "deepseek-official/deepseek-v4-flash")
	rig.Expect(t, u.wait(writer), "status", "completed", "digest.model", "deepseek-official/deepseek-v4-pro", "sessionId", id)
	rig.Equal(t, u.exists("reader.txt"), false)
	rig.Equal(t, u.exists("writer.txt"), true)
	if _, err := os.Stat(stored); err == nil {
		t.Error("the prompt is still stored")
	}
}

func TestThePageTakesASessionOver(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	started := u.run(noWait, model.Job(untilTouched), model.Say("Running."))
	defer u.touch("go")
	u.awaitOpen(started, "until [")
	u.h.Page(t).Prompt(t, started.Get("sessionId").Str, model.Script(model.Write("theirs.txt", "x"), model.Say("The person's.")))
	ended := u.wait(started)
	rig.Expect(t, ended, "status", "error", "text", "Running.", "digest.filesChanged", []string{}, "jobs.#.status", []string{"left"})
	rig.Contains(t, ended.Get("error").Str, "SESSION_TAKEN_OVER", "until [")
}
