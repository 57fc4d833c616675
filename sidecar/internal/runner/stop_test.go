package runner_test

import (
	"testing"
	"time"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/admission"
	. "dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/harness/fake"
	"dsh-mcp/sidecar/internal/run"
)

func TestStoppedMeansStopped(t *testing.T) {
	sequel := script(model.NextTurn(), model.Sleep(time.Minute), model.Write("late.txt", "x"))
	works := map[string][]model.Step{
		"a job and a turn": script(model.Job("sleep 40"), model.Sleep(time.Hour)),
		"only a job":       script(model.Job("sleep 40"), model.Say("Running.")),
		"a subagent's job": script(model.BackgroundSubagent(model.Job("sleep 40"), model.Sleep(time.Hour)), model.Say("Delegated.")),
		"a goal":           script(model.Goal("never stop", 99), model.Say("Begun.")),
	}
	stops := map[string]func(*Bench, *run.Record){
		"a budget": func(*Bench, *run.Record) {},
		"the run's cancel": func(b *Bench, r *run.Record) {
			b.Must(b.Admission.Cancel(b.T.Context(), b.Caller, r.ID, admission.Key{}))
		},
		"the session's": func(b *Bench, r *run.Record) { b.Must(b.Browse.Cancel(b.T.Context(), b.Caller, r.SessionID)) },
		"archiving":     func(b *Bench, r *run.Record) { b.Must(b.Browse.Archive(b.T.Context(), b.Caller, r.SessionID, true)) },
	}
	for work, steps := range works {
		for way, stop := range stops {
			t.Run(work+", "+way, func(t *testing.T) {
				Test(t, "", func(b *Bench) {
					task := b.Task(append(steps[:len(steps):len(steps)], sequel...)...)
					task.Budget.MaxTurnMs = 20_000
					record := b.Start(task)
					time.Sleep(10 * time.Second)
					stop(b, record)
					record = b.Ended(record, run.Cancelled)
					Equal(b, record.StoppedBy != "", way == "a budget")
					Equal(b, len(b.Harness.RunningJobs()), 0)
					Equal(b, jobsOf(record) == "sleep 40: killed", work != "a goal")
					b.WantQuiet()
					Equal(b, b.Exists("late.txt"), false)
				})
			})
		}
	}
}

func TestACancelOutlivesItsSidecar(t *testing.T) {
	Test(t, "", func(b *Bench) {
		record := b.Start(b.Task(model.Job("sleep 40"), model.Sleep(time.Hour)))
		time.Sleep(time.Second)
		b.Harness.Once("Stop", fake.Fault{Delay: time.Hour})
		b.Must(b.Admission.Cancel(b.T.Context(), b.Caller, record.ID, admission.Key{}))
		time.Sleep(time.Second)
		b.Restart()
		Equal(b, jobsOf(b.Ended(record, run.Cancelled)), "sleep 40: killed")
		b.WantQuiet()
	})
}

func TestWorkThatBeginsWhileAStopIsOnItsWayHasNotCompleted(t *testing.T) {
	for name, begin := range map[string]model.Step{
		"a job": model.Job("sleep 900"), "a subagent": model.BackgroundSubagent(model.Sleep(time.Hour)),
	} {
		t.Run(name, func(t *testing.T) {
			Test(t, "", func(b *Bench) {
				record := b.Start(b.Task(model.Sleep(2*time.Second), begin, model.Say("I will tell you when it ends.")))
				time.Sleep(time.Second)
				b.Harness.Once("Stop", fake.Fault{Delay: 5 * time.Second})
				b.Must(b.Admission.Cancel(b.T.Context(), b.Caller, record.ID, admission.Key{}))
				time.Sleep(time.Second / 2)
				// Nothing of this is seen until the stop has arrived.
				defer b.Harness.Intercept(func(call fake.Call) *fake.Fault {
					if call.Method == "Work" {
						return &fake.Fault{Delay: 10 * time.Second}
					}
					return nil
				})()
				b.Ended(record, run.Cancelled)
			})
		})
	}
}

func TestATurnThatGoesWrongTakesItsJobsWithIt(t *testing.T) {
	Test(t, "", func(b *Bench) {
		failed := b.Start(b.Task(model.Job("sleep 40"), model.Fail(400, "out of credit")))
		Equal(b, jobsOf(b.Ended(failed, run.Failed)), "sleep 40: killed")
		stopped := b.Start(b.Task(model.Job("sleep 40"), model.Sleep(time.Hour)))
		time.Sleep(time.Second)
		b.Harness.CancelOnPage(stopped.SessionID)
		Equal(b, jobsOf(b.Ended(stopped, run.Cancelled)), "sleep 40: killed")
		b.WantQuiet()
	})
}

func TestTheTokenBudgetCoversTheTurnThatAJobStarts(t *testing.T) {
	Test(t, "", func(b *Bench) {
		task := b.Task(model.Job("sleep 4"), model.Say("Running."), model.NextTurn(), model.Usage(9000, 1, 0), model.Bash("true"), model.Sleep(time.Hour))
		task.Budget.MaxTokens = 5000
		Equal(b, b.Ended(b.Start(task), run.Cancelled).StoppedBy, run.LimitTokens)
	})
}

func TestACancelStopsThePagesWorkToo(t *testing.T) {
	Test(t, "", func(b *Bench) {
		earlier := b.Complete(b.Task(model.Say("Hello.")))
		b.Harness.TypeOnPage(b.T, earlier.SessionID, model.Script(model.Job("sleep 40"), model.BackgroundSubagent(model.Sleep(time.Hour)), model.Sleep(time.Hour)))
		time.Sleep(time.Second)
		queued := b.Start(b.Next(earlier, model.Say("Never.")))
		b.Must(b.Browse.Cancel(b.T.Context(), b.Caller, earlier.SessionID))
		Equal(b, b.Ended(queued, run.Cancelled).Outcome.Parked, true)
		Equal(b, len(b.Harness.RunningJobs()), 0)
		b.WantQuiet()
		b.Complete(b.Next(earlier, model.Say("Again.")))
	})
}

func TestAPanicFailsItsRunAndFreesWhatItHeld(t *testing.T) {
	for _, method := range []string{"Work", "Prompt", "Log"} {
		t.Run(method, func(t *testing.T) {
			Test(t, `{"maxConcurrentTurns": 1}`, func(b *Bench) {
				earlier := b.Complete(b.Task(model.Say("Hello.")))
				ahead := b.Start(b.Next(earlier, model.Sleep(time.Minute), model.Job("sleep 20"), model.Say("Running.")))
				queued := b.Start(b.Next(earlier, model.Say("Behind.")))
				time.Sleep(time.Second)
				remove := b.Harness.Intercept(func(call fake.Call) *fake.Fault {
					if call.Method == method {
						panic("a bug")
					}
					return nil
				})
				time.Sleep(time.Hour)
				remove()
				if method == "Prompt" {
					ahead = queued
				}
				b.Failed(ahead, "INTERNAL_ERROR", "a bug")
				b.Ended(queued, run.Failed)
				b.Complete(b.Task(model.Say("The slot is free.")))
			})
		})
	}
}
