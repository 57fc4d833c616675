package runner_test

import (
	"sync/atomic"
	"testing"
	"time"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/admission"
	. "dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/harness/fake"
	"dsh-mcp/sidecar/internal/run"
)

func TestOnlyARunThatCompletesKeepsItsJobs(t *testing.T) {
	for name, c := range map[string]struct {
		verify  string
		budget  run.Budget
		cancel  bool
		verdict run.Verdict
	}{
		"a cancel during verify": {verify: "sleep 300", cancel: true, verdict: run.Cancelled},
		"a cancel during a fix":  {verify: "false", cancel: true, verdict: run.Cancelled},
		"the time budget":        {verify: "sleep 300", budget: run.Budget{MaxTurnMs: 10_000}, verdict: run.Cancelled},
		"the token budget":       {verify: "false", budget: run.Budget{MaxTokens: 1500}, verdict: run.Cancelled},
		"a verify that fails":    {verify: "false", verdict: run.Failed},
	} {
		t.Run(name, func(t *testing.T) {
			eachWay(t, "", func(b *Bench, disturb func()) {
				earlier := b.Task(model.Job("sleep 88888"), model.Say("Serving."))
				earlier.KeepJobs = true
				server := b.Complete(earlier)
				time.Sleep(time.Second)
				task := b.Next(server, model.Job("sleep 99999"), model.Usage(2000, 1, 0), model.Say("Serving."), model.NextTurn(), model.Sleep(time.Minute))
				task.KeepJobs, task.Verify, task.Budget = true, command(c.verify), c.budget
				record := b.Start(task)
				time.Sleep(time.Second)
				if disturb(); c.cancel {
					b.Must(b.Admission.Cancel(b.T.Context(), b.Caller, record.ID, admission.Key{}))
				}
				record = b.Ended(record, c.verdict)
				Equal(b, jobsOf(record), "sleep 99999: killed")
				Equal(b, record.Outcome.Digest.Commands[0].Note, "killed in the background")
				running := b.Harness.RunningJobs()
				Equal(b, len(running), 1)
				Equal(b, running[0].Label, "sleep 88888")
				b.WantQuiet()
			})
		})
	}
}

func TestAKeptJobThatHasEndedIsNotSaidToRun(t *testing.T) {
	Test(t, "", func(b *Bench) {
		task := b.Task(model.Job("sleep 10"), model.Job("sleep 99999"), model.Say("Serving."))
		task.KeepJobs, task.Verify = true, command("sleep 30")
		record := b.Complete(task)
		Equal(b, jobsOf(record), "sleep 99999: left")
		Equal(b, record.Outcome.Digest.Commands[0].Note, "ran in the background")

		record = b.Start(task)
		time.Sleep(time.Second)
		b.Reboot(time.Minute)
		Equal(b, jobsOf(b.Ended(record, run.Completed)), "sleep 10: killed, sleep 99999: killed")
	})
}

// Terminals are in no list, so only the call shows that they were ended.
func TestAStopDuringVerifyReachesTheHarness(t *testing.T) {
	Test(t, "", func(b *Bench) {
		var stopped atomic.Bool
		b.Harness.Once("Stop", fake.Fault{Then: func() { stopped.Store(true) }})
		task := b.Task(model.Say("Done."))
		task.Verify, task.Budget.MaxTurnMs = command("sleep 300"), 10_000
		b.Ended(b.Start(task), run.Cancelled)
		Equal(b, stopped.Load(), true)
	})
}

func TestARunThatDoesNotCompleteLeavesNoTerminal(t *testing.T) {
	open := model.Call("terminal_open", map[string]any{})
	for name, c := range map[string]struct {
		steps   []model.Step
		verify  string
		verdict run.Verdict
		stops   bool
	}{
		"a cancel on the page": {script(open, model.Sleep(time.Hour)), "", run.Cancelled, true},
		"a turn that fails":    {script(open, model.Fail(400, "broken")), "", run.Failed, true},
		"a check that fails":   {script(open, model.Say("Done.")), "false", run.Failed, true},
		"a run that completes": {script(open, model.Say("Done.")), "true", run.Completed, false},
		// A stop would also kill what a person has started in the session.
		"no terminal": {script(model.Sleep(time.Hour)), "", run.Cancelled, false},
	} {
		t.Run(name, func(t *testing.T) {
			Test(t, "", func(b *Bench) {
				var stopped atomic.Bool
				b.Harness.Once("Stop", fake.Fault{Then: func() { stopped.Store(true) }})
				task := b.Task(c.steps...)
				task.Verify = command(c.verify)
				record := b.Start(task)
				time.Sleep(time.Minute)
				b.Harness.CancelOnPage(record.SessionID)
				b.Ended(record, c.verdict)
				Equal(b, stopped.Load(), c.stops)
			})
		})
	}
}
