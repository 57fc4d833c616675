package reporting_test

import (
	"strings"
	"testing"
	"time"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/admission"
	. "dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/reporting"
	"dsh-mcp/sidecar/internal/run"
)

func waitSession(b *Bench, id string, limit time.Duration) reporting.Report {
	b.T.Helper()
	report, err := b.Reports.WaitSession(b.T.Context(), b.Caller, id, reporting.Wait{Until: time.Now().Add(limit)})
	b.Must(err)
	return report
}

func TestAWaitFollowsWorkThatBelongsToNoRunToItsEnd(t *testing.T) {
	for name, begin := range map[string]model.Step{
		"a goal": model.Goal("ship it", 1), "a subagent": model.BackgroundSubagent(model.Sleep(time.Hour)),
	} {
		t.Run(name, func(t *testing.T) {
			Test(t, "", func(b *Bench) {
				id := b.Complete(b.Task(model.Say("Hello."))).SessionID
				b.Harness.TypeOnPage(b.T, id, model.Script(model.Sleep(time.Minute), begin, model.Say("Begun."),
					model.NextTurn(), model.Sleep(time.Hour), model.Say("Finished.")))
				time.Sleep(time.Second)
				for range 2 {
					report := waitSession(b, id, 2*time.Minute)
					Equal(b, report.Active(), true)
				}
				report := waitSession(b, id, Patience)
				Equal(b, report.Idle, false)
				Equal(b, report.Outcome.Verdict, run.Completed)
				Equal(b, strings.HasSuffix(report.Text(), "Finished."), true)
				report = waitSession(b, id, Patience)
				Equal(b, report.Idle, true)
				Equal(b, report.Text(), "Finished.")
			})
		})
	}
}

func TestAnIdleSessionGivesItsRunsVerdictBehindAnyNumberOfWithdrawnPrompts(t *testing.T) {
	Test(t, "", func(b *Bench) {
		task := b.Task(model.Sleep(time.Minute), model.Say("Done."))
		task.Verify = run.Command{Line: "false", TimeoutMs: 1000}
		failing := b.Start(task)
		for range 6 {
			b.Start(b.Next(failing, model.Say("Never.")))
		}
		time.Sleep(time.Hour)
		report := waitSession(b, failing.SessionID, Patience)
		Equal(b, report.Outcome.Verdict, run.Failed)
		b.WantError(report.Outcome.Error, run.CodeVerifyFailed, "code 1")
		Equal(b, report.Withdrawn != nil, true)
	})
}

func TestAnIdleSessionDoesNotHideARunThatGotNoTurn(t *testing.T) {
	Test(t, "", func(b *Bench) {
		first := b.Start(b.Task(model.Sleep(time.Minute), model.Say("An old answer.")))
		dropped := b.Start(b.Next(first, model.Say("Never.")))
		b.Must(b.Admission.Cancel(b.T.Context(), b.Caller, dropped.ID, admission.Key{}))
		b.Ended(first, run.Completed)
		Equal(b, waitSession(b, first.SessionID, Patience).Run.ID, first.ID)

		task := b.Next(first, model.Say("Never."))
		task.Setup = run.Command{Line: "sleep 1; false", TimeoutMs: 9000}
		unready := b.Failed(b.Start(task), run.CodeSetupFailed, "code 1")
		report := waitSession(b, first.SessionID, Patience)
		Equal(b, report.Idle, true)
		Equal(b, report.Run.ID, unready.ID)
		Equal(b, report.Text(), "")

		b.Start(task)
		parked := b.Failed(b.Start(b.Next(first, model.Say("Never."))), run.CodeParked, "setup")
		Equal(b, waitSession(b, first.SessionID, Patience).Run.ID, parked.ID)

		b.Harness.TypeOnPage(b.T, first.SessionID, model.Script(model.Sleep(time.Second), model.Say("Typed.")))
		time.Sleep(time.Minute)
		Equal(b, waitSession(b, first.SessionID, Patience).Text(), "Typed.")
	})
}
