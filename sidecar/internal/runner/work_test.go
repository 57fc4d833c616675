package runner_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"dsh-mcp/internal/model"
	. "dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/run"
)

var verdictSchema = json.RawMessage(`{"type":"object","properties":{"safe":{"type":"boolean"}},"required":["safe"]}`)

func script(steps ...model.Step) []model.Step { return steps }

// eachWay runs a test twice: as it is, and with the sidecar replaced wherever it calls disturb.
func eachWay(t *testing.T, settings string, test func(b *Bench, disturb func())) {
	t.Helper()
	t.Run("undisturbed", func(t *testing.T) { Test(t, settings, func(b *Bench) { test(b, func() {}) }) })
	t.Run("restarted", func(t *testing.T) { Test(t, settings, func(b *Bench) { test(b, b.Restart) }) })
}

func jobsOf(record *run.Record) string {
	var named []string
	for _, job := range record.Jobs {
		named = append(named, job.Command+": "+job.Status)
	}
	return strings.Join(named, ", ")
}

func kindsOf(record *run.Record) string {
	var kinds []string
	for _, step := range record.Steps {
		kinds = append(kinds, string(step.Kind))
	}
	return strings.Join(kinds, " ")
}

func TestARunLastsUntilItsSubagentHasReported(t *testing.T) {
	eachWay(t, "", func(b *Bench, disturb func()) {
		task := b.Task(model.BackgroundSubagent(model.Sleep(time.Hour), model.Write("sub.txt", "x")), model.Say("Waiting."),
			model.NextTurn(), model.Say(`{"safe":true}`))
		task.OutputSchema = verdictSchema
		record := b.Start(task)
		Equal(b, strings.Join(b.WaitFor(record, time.Minute).Open, ""), "1 subagent(s)")
		disturb()
		record = b.Ended(record, run.Completed)
		Equal(b, string(record.Outcome.Output), `{"safe":true}`)
		Equal(b, kindsOf(record), "task")
		Equal(b, strings.Join(record.Outcome.Digest.FilesChanged, ""), "sub.txt")
		b.WantQuiet()
	})
}

func TestADraftIsNoAnswerOnceTheWorkHasGoneOn(t *testing.T) {
	Test(t, "", func(b *Bench) {
		task := b.Task(model.Say(`So far: {"safe":true}`), model.Bash("exit 1"), model.Say(" "), model.NextTurn(), model.Say(`{"safe":false}`))
		task.OutputSchema = verdictSchema
		record := b.Complete(task)
		Equal(b, string(record.Outcome.Output), `{"safe":false}`)
		Equal(b, kindsOf(record), "task repair")
	})
}

func TestARunLastsUntilItsJobHasEnded(t *testing.T) {
	eachWay(t, "", func(b *Bench, disturb func()) {
		record := b.Start(b.Task(model.Job("sleep 30"), model.Say("Running."), model.NextTurn(), model.Say("Passed.")))
		b.Contains(b.WaitFor(record, time.Second).Activity, "waiting for job", "sleep 30")
		disturb()
		record = b.Ended(record, run.Completed)
		Equal(b, record.Outcome.Text(), "Running.\n\nPassed.")
		Equal(b, jobsOf(record), "")
	})
}

func TestAJobThatTheHarnessDoesNotAnnounceIsAnnouncedByUs(t *testing.T) {
	Test(t, "", func(b *Bench) {
		var steps []model.Step
		for range 5 {
			steps = append(steps, model.Job("sleep 3"), model.Say("Again."), model.NextTurn())
		}
		record := b.Complete(b.Task(append(steps, model.Say("All five passed."))...))
		b.Contains(record.Outcome.Text(), "All five passed.")
		Equal(b, kindsOf(record), "task jobs-ended")
	})
}

func TestAJobThatNeverEndsIsKilledAfterOneRequest(t *testing.T) {
	eachWay(t, `{"jobGraceMs": 5000}`, func(b *Bench, disturb func()) {
		record := b.Start(b.Task(model.Job("sleep 99999"), model.Say("Serving."), model.NextTurn(), model.Sleep(time.Minute), model.Say("Done.")))
		time.Sleep(4 * time.Second)
		Equal(b, len(b.Harness.Turns(record.SessionID)), 1)
		disturb()
		time.Sleep(10 * time.Second)
		disturb()
		record = b.Ended(record, run.Completed)
		Equal(b, kindsOf(record), "task collect-jobs")
		b.Contains(b.Harness.Turns(record.SessionID)[1].Prompts[0], "killed when this turn ends", "job_output", "wait")
		Equal(b, jobsOf(record), "sleep 99999: killed")
		Equal(b, len(b.Harness.RunningJobs()), 0)
		b.WantQuiet()
	})
}

func TestAnAgentThatIsAskedCanWaitForItsJob(t *testing.T) {
	Test(t, "", func(b *Bench) {
		record := b.Complete(b.Task(model.Job("sleep 600"), model.Say("Running."), model.NextTurn(), model.AwaitJob(), model.Say("Passed.")))
		Equal(b, jobsOf(record), "")
		Equal(b, record.Outcome.Text(), "Running.\n\nPassed.")
	})
}

func TestAJobThatDiesWithItsSubagentIsNamed(t *testing.T) {
	Test(t, "", func(b *Bench) {
		for _, delegate := range []func(...model.Step) model.Step{model.Subagent, model.BackgroundSubagent} {
			task := b.Task(delegate(model.Job("sleep 40"), model.Say("Serving.")), model.Say("Delegated."))
			for _, task.KeepJobs = range []bool{false, true} {
				Equal(b, jobsOf(b.Complete(task)), "sleep 40: killed")
			}
		}
	})
}

func TestKeptJobsOutliveLaterRuns(t *testing.T) {
	eachWay(t, "", func(b *Bench, disturb func()) {
		task := b.Task(model.Job("sleep 900"), model.Job("sleep 99999"), model.Say("Serving."))
		task.KeepJobs = true
		server := b.Complete(task)
		Equal(b, jobsOf(server), "sleep 900: left, sleep 99999: left")
		disturb()
		Equal(b, jobsOf(b.Complete(b.Next(server, model.Say("Hello.")))), "")
		held := b.Start(b.Next(server, model.Sleep(time.Hour)))
		b.Must(b.Browse.Cancel(b.T.Context(), b.Caller, server.SessionID))
		b.Ended(held, run.Cancelled)
		Equal(b, len(b.Harness.RunningJobs()), 2)
		b.WantQuiet()

		b.WantError(b.Browse.Archive(b.T.Context(), b.Caller, server.SessionID, false), "INVALID_STATE", "stopActivity")
		b.Must(b.Browse.Cancel(b.T.Context(), b.Caller, server.SessionID))
		Equal(b, len(b.Harness.RunningJobs()), 0)
	})
}

func TestAGoalIsOneRun(t *testing.T) {
	eachWay(t, "", func(b *Bench, disturb func()) {
		record := b.Start(b.Task(model.Goal("ship it", 9), model.Say("Begun."),
			model.NextTurn(), model.Sleep(time.Minute), model.Say("More."), model.NextTurn(), model.CompleteGoal(), model.Say("Shipped.")))
		Equal(b, strings.Join(b.WaitFor(record, time.Second).Open, ""), "its goal")
		disturb()
		record = b.Ended(record, run.Completed)
		Equal(b, record.Outcome.Text(), "Begun.\n\nMore.\n\nShipped.")
		Equal(b, *record.GoalResult(), run.GoalResult{Objective: "ship it", Status: "complete", Rounds: 2})
		time.Sleep(time.Second)
		Equal(b, b.Complete(b.Next(record, model.Say("Other work."))).GoalResult(), nil)
	})
}

func TestAGoalThatRunsOutOfRoundsIsAnError(t *testing.T) {
	Test(t, "", func(b *Bench) {
		record := b.Failed(b.Start(b.Task(model.Goal("ship it", 3), model.Say("Begun."))), run.CodeGoalUnfinished, "blocked", "3 round")
		Equal(b, record.Outcome.Turn, 4)
	})
}

func TestAHarnessThatDiesBetweenTurnsCompletesNothing(t *testing.T) {
	for name, open := range map[string]model.Step{
		"a job": model.Job("sleep 40"), "a subagent": model.BackgroundSubagent(model.Sleep(time.Hour)),
	} {
		t.Run(name, func(t *testing.T) {
			Test(t, "", func(b *Bench) {
				record := b.Start(b.Task(open, model.Say("I will tell you when it ends.")))
				time.Sleep(10 * time.Second)
				b.Reboot(time.Minute)
				b.Failed(record, run.CodeInterrupted, "background work")
			})
		})
	}
}

func TestThePageTakesASessionOver(t *testing.T) {
	eachWay(t, "", func(b *Bench, disturb func()) {
		record := b.Start(b.Task(model.Job("sleep 40"), model.Say("Running.")))
		time.Sleep(time.Second)
		queued := b.Start(b.Next(record, model.Say("Never.")))
		time.Sleep(time.Second)
		b.Harness.TypeOnPage(b.T, record.SessionID, model.Script(model.Write("theirs.txt", "x"), model.Say("The person's.")))
		disturb()
		b.Failed(queued, run.CodeParked, "took the session over")
		record = b.Failed(record, run.CodeTakenOver, "sleep 40")
		Equal(b, record.Outcome.Text(), "Running.")
		Equal(b, len(record.Outcome.Digest.FilesChanged), 0)
		Equal(b, jobsOf(record), "sleep 40: left")
	})
}

func TestNoRepairFollowsThePagesPrompt(t *testing.T) {
	Test(t, "", func(b *Bench) {
		task := b.Task(model.Sleep(time.Minute), model.Say("Prose."))
		task.OutputSchema = verdictSchema
		record := b.Start(task)
		b.Harness.TypeOnPage(b.T, record.SessionID, model.Script(model.Say(`{"safe":true}`)))
		record = b.Failed(record, run.CodeTakenOver)
		Equal(b, string(record.Outcome.Output), "")
		time.Sleep(time.Hour)
		Equal(b, len(b.Harness.Turns(record.SessionID)), 2)
	})
}

func TestALateFeedIsNotTakenForARestart(t *testing.T) {
	Test(t, "", func(b *Bench) {
		defer b.Harness.DropNotices()()
		record := b.Start(b.Task(model.Subagent(model.Say("Helped.")), model.Say("Done.")))
		time.Sleep(10 * time.Second)
		// Any reader brings the log up to date, though the feed has not said that the session is live.
		session, err := b.Runners.Mirror.Open(b.T.Context(), record.SessionID)
		b.Must(err)
		session.Close()
		b.Ended(record, run.Completed)
	})
}
