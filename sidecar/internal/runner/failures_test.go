package runner_test

import (
	"strings"
	"testing"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/browse"
	. "dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/harness/fake"
	"dsh-mcp/sidecar/internal/run"
)

func TestARunThatLosesItsSessionKeepsWhatItWasSeenToDo(t *testing.T) {
	Test(t, "", func(b *Bench) {
		record := b.Start(b.Task(model.Write("a.txt", "x"), model.Job("sleep 30"), model.Usage(5000, 70, 0), model.Say("Written.")))
		time.Sleep(time.Second)
		b.Harness.Intercept(func(call fake.Call) *fake.Fault {
			if call.Method != "Log" && call.Method != "Work" {
				return nil
			}
			return &fake.Fault{Refuse: &cordis.Error{Code: "corrupt", Message: "the log is damaged"}}
		})
		record = b.Failed(record, run.CodeSessionUnusable, "the log is damaged")
		_, total, err := b.Browse.Usage(b.T.Context(), b.Caller, 0, browse.ByDay)
		b.Must(err)
		if total.Input < 5000 {
			b.T.Fatalf("its tokens are not counted: %+v", total)
		}
		Equal(b, record.Outcome.Text(), "Written.")
		Equal(b, strings.Join(record.Outcome.Digest.FilesChanged, " "), "a.txt")
	})
}
