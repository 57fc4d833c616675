package reporting_test

import (
	"strings"
	"testing"
	"time"

	"dsh-mcp/internal/model"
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
