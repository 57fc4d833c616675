//go:build unix

package host

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"dsh-mcp/cordis"
	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// lab is one adapter in front of a Harness that several tests share.
type lab struct {
	remote
	model scripted
	web   bool
}

// chat is a session of a [lab], in a folder of its own.
type chat struct {
	lab
	id, dir string
}

// inParallel runs tests side by side, and returns when all have ended.
func (l lab) inParallel(t *testing.T, name string, tests map[string]func(*testing.T, lab)) {
	t.Run(name, func(t *testing.T) {
		for name, test := range tests {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, l)
			})
		}
	})
}

func (l lab) gate(t *testing.T) rig.Gate { return subject{model: l.model}.gate(t) }

func (l lab) open(t *testing.T, preset string) chat {
	t.Helper()
	dir := rig.TempDir(t)
	return chat{l, l.call(t, "Create", cordis.NewSession{Cwd: dir, AgentPreset: preset}).Get("id").Str, dir}
}

func (l lab) begin(t *testing.T, steps ...model.Step) chat {
	t.Helper()
	c := l.open(t, "")
	c.say(t, steps...)
	return c
}

func (c chat) say(t *testing.T, steps ...model.Step) {
	t.Helper()
	c.call(t, "Prompt", promptOf(c.id, model.Script(steps...)))
}

// until is a command that lasts until the test calls touch.
func until(name string) string { return "until [ -e " + name + " ]; do sleep 0.05; done" }

func (c chat) touch(t *testing.T, name string) { rig.WriteFile(t, filepath.Join(c.dir, name), "") }

// awaitWork asks for the session's work again and again, so as to fall into any gap.
func (c chat) awaitWork(t *testing.T, what string, want func(cordis.Work) bool) cordis.Work {
	t.Helper()
	var work cordis.Work
	rig.Await(t, what, func() bool {
		for range 20 {
			work = cordis.Work{}
			rig.Must(t, json.Unmarshal([]byte(c.call(t, "Work", c.id).Raw), &work))
			if want(work) {
				return true
			}
		}
		return false
	})
	return work
}

func isOver(w cordis.Work) bool {
	return w.NextSeq > 0 && !w.Running && len(w.Subagents) == 0 && !w.Goal.Open() &&
		!slices.ContainsFunc(w.Jobs, func(job cordis.Job) bool { return job.EndedAt == 0 && !job.Detached })
}

// finished waits for the end of all work, and checks how many turns had then begun and what was said last.
func (c chat) finished(t *testing.T, turns int, answer string) cordis.Work {
	t.Helper()
	work := c.awaitWork(t, "the end of the work", isOver)
	events := c.call(t, "Log", cordis.LogQuery{SessionID: c.id}).Get(`events.#(Seq<` + strconv.FormatInt(work.NextSeq, 10) + `)#`)
	rig.Expect(t, events, `#(Type=="turn/start")#|#`, turns, `#(Type=="turn/end")#|#`, turns, answers+"|@reverse|0", answer)
	return work
}

func (c chat) awaitIdleWithJobs(t *testing.T, count int) []cordis.Job {
	t.Helper()
	return c.awaitWork(t, "only jobs to be left", func(w cordis.Work) bool { return !w.Running && len(w.Jobs) == count }).Jobs
}

// workContract holds for the shim and for the in-memory Harness.
var workContract = map[string]func(*testing.T, lab){
	"a job": testJobWakes, "subagents": testSubagentsReport, "a goal": testGoalRounds,
	"stop": testStop, "kill": testKillJobs,
	"commands": testCommandEnds, "files": testFilesWritten, "whole results": testWholeResults, "subagents ask": testSubagentsAsk,
	"execute": testExecute, "offer": testOfferTool, "withhold": testWithholdCode, "unconfined": testUnconfined,
}

func testJobWakes(t *testing.T, l lab) {
	command := until("go") + "; exit 9"
	c := l.begin(t, model.Job(command), model.Say("waiting"), model.NextTurn(), model.Say("it ended"))
	if job := c.awaitIdleWithJobs(t, 1)[0]; job.Label != command || job.SessionID != c.id || job.EndedAt != 0 || job.StartedAt == 0 {
		t.Errorf("the running job is %+v", job)
	}
	c.notice(t, c.id, `#(kind=="work")`)
	c.touch(t, "go")
	if job := c.finished(t, 2, "it ended").Jobs[0]; job.ExitCode == nil || *job.ExitCode != 9 || job.Killed {
		t.Errorf("the ended job is %+v", job)
	}
}

func testSubagentsReport(t *testing.T, l lab) {
	gate := l.gate(t)
	c := l.begin(t,
		model.BackgroundSubagent(
			model.BackgroundSubagent(gate.Hold(), model.Job("exit 4"), model.AwaitJob(), model.Say("deep")),
			model.Say("waiting too"), model.NextTurn(), model.Say("passed on")),
		model.Say("waiting"), model.NextTurn(), model.Say("reported"))
	grandchild := gate.Await(t)
	c.awaitWork(t, "only subagents to be left", func(w cordis.Work) bool { return !w.Running && slices.Contains(w.Subagents, grandchild) })
	gate.Release()
	jobs := c.finished(t, 2, "reported").Jobs
	if len(jobs) != 1 || jobs[0].SessionID != grandchild || jobs[0].ExitCode == nil || *jobs[0].ExitCode != 4 {
		t.Errorf("the settled subagent's jobs are %+v", jobs)
	}
}

func testGoalRounds(t *testing.T, l lab) {
	c := l.begin(t, model.Goal("tidy up", 5), model.NextTurn(), model.Say("one"), model.NextTurn(), model.CompleteGoal(), model.Say("tidy"))
	if goal := c.finished(t, 3, "tidy").Goal; goal == nil || goal.Phase != cordis.GoalComplete || goal.Objective != "tidy up" || goal.Rounds != 2 {
		t.Errorf("the completed goal is %+v", goal)
	}
	c = l.begin(t, model.Goal("never", 1))
	if goal := c.finished(t, 2, model.Plain).Goal; goal == nil || goal.Phase != cordis.GoalBlocked || !strings.Contains(goal.Reason, "limit of 1") {
		t.Errorf("the goal that ran out is %+v", goal)
	}
}

// beginEverything starts a job, a goal, and subagents two deep, and holds the turn.
func beginEverything(t *testing.T, l lab) chat {
	t.Helper()
	deep, own := l.gate(t), l.gate(t)
	c := l.begin(t, model.Job("sleep 600"), model.Goal("go on", 5),
		model.BackgroundSubagent(model.BackgroundSubagent(model.Job("sleep 600"), deep.Hold())), model.Say("held"), own.Hold())
	deep.Await(t)
	own.Await(t)
	c.notice(t, c.id, `#(event.Type=="assistant/streaming")`)
	return c
}

func testStop(t *testing.T, l lab) {
	c := beginEverything(t, l)
	parked := promptOf(c.id, "a prompt that waits")
	c.call(t, "Prompt", parked)
	c.call(t, "Stop", cordis.Stop{SessionID: c.id, LastTurn: 1})
	work := c.awaitWork(t, "the stop", isOver)
	if len(work.Jobs) != 2 || !work.Jobs[0].Killed || !work.Jobs[1].Killed || work.Jobs[0].ExitCode != nil || work.Goal.Armed {
		t.Errorf("after the stop there is %+v, and the goal %+v", work, work.Goal)
	}
	rig.Expect(t, c.ended(t, c.id), `#(Type=="turn/start")#|#`, 1, endReason, cordis.EndAborted)

	// The session still takes prompts, the parked one first, and can still start subagents.
	c.say(t, model.BackgroundSubagent(model.Say("again")), model.Say("last"), model.NextTurn(), model.Say("last"))
	c.awaitWork(t, "the next prompts", isOver)
	rig.Expect(t, c.ended(t, c.id), `#(Message.Source=="user")#.Message.Text|1`, "a prompt that waits", `#(Message.Source=="subagent-settled")#|#`, 1)
}

func testStopEndsTerminals(t *testing.T, l lab) {
	c := l.open(t, "minimal")
	c.say(t, model.Call("bash", rig.Object{"command": "(while :; do echo >>beat; sleep 0.05; done) &"}), model.Say("started"))
	c.finished(t, 1, "started")
	beat := filepath.Join(c.dir, "beat")
	rig.Await(t, "the first beat", func() bool { return exists(beat) })
	c.call(t, "Stop", cordis.Stop{SessionID: c.id, LastTurn: 1})
	beats := rig.ReadFile(t, beat)
	pause := model.Call("bash", rig.Object{"command": "sleep 0.3; echo works"})
	c.say(t, pause, pause, model.EchoResult())
	c.finished(t, 2, "works")
	rig.Equal(t, rig.ReadFile(t, beat), beats)
}

func testKillJobs(t *testing.T, l lab) {
	c := l.begin(t, model.Job("sleep 600"), model.Say("started"))
	ids := []string{c.awaitIdleWithJobs(t, 1)[0].ID}
	c.call(t, "DetachJobs", l.create(t), ids)
	c.call(t, "KillJobs", c.id, ids)
	if job := c.finished(t, 1, "started").Jobs[0]; !job.Killed || job.Detached {
		t.Errorf("the job is %+v", job)
	}
}

func testWebStop(t *testing.T, l lab) {
	c := beginEverything(t, l)
	work := c.awaitWork(t, "the stop", func(w cordis.Work) bool {
		if !isOver(w) {
			c.call(t, "Stop", cordis.Stop{SessionID: c.id, LastTurn: 99})
		}
		return isOver(w)
	})
	if !slices.Equal(work.Unseen, []string{cordis.UnseenJobs}) || work.Goal.Phase != cordis.GoalPaused {
		t.Errorf("after the stop there is %+v, and the goal %+v", work, work.Goal)
	}
	rig.Contains(t, c.refused(t, cordis.CodeUnavailable, "KillJobs", c.id, []string{"bash-1"}), "kill background jobs")
}
