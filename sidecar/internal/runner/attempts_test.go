package runner_test

import (
	"strings"
	"testing"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/admission"
	"dsh-mcp/sidecar/internal/auth/access"
	. "dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fake"
	"dsh-mcp/sidecar/internal/reporting"
	"dsh-mcp/sidecar/internal/run"
)

func verdictsOf(b *Bench, first *run.Record) (verdicts []string) {
	reports, err := b.Reports.WaitAttempts(b.T.Context(), b.Caller, first.ID, reporting.Wait{Until: time.Now().Add(Patience)})
	b.Must(err)
	for i := range reports {
		verdicts = append(verdicts, string(reports[i].Outcome.Verdict))
	}
	return verdicts
}

func TestAttemptsWaitForSlotsAndStartOnce(t *testing.T) {
	eachWay(t, `{"maxConcurrentTurns": 2}`, func(b *Bench, disturb func()) {
		initRepository(b)
		task := b.Task(model.Sleep(time.Minute), model.Write("a.go", "1\n2\n"))
		task.Key, task.Verify = admission.Key{Value: "once"}, command("test -e a.go")
		task.Attempts = &admission.Attempts{Count: 3, Models: []*cordis.ModelChoice{
			{Provider: fake.Provider, Model: fake.OtherModel}, {Provider: fake.Provider, Model: fake.DefaultModel},
		}}
		first := b.Start(task)
		time.Sleep(time.Second)
		disturb()
		Equal(b, b.Start(task).ID, first.ID)
		time.Sleep(time.Second)
		Equal(b, len(b.Harness.Turns("")), 2)
		Equal(b, strings.Join(verdictsOf(b, first), " "), "completed completed completed")
		first = b.Ended(first, run.Completed)
		Equal(b, first.Outcome.LinesChanged, 2)
		Equal(b, first.Outcome.Digest.Model, fake.Provider+"/"+fake.OtherModel)
		Equal(b, b.Exists("a.go"), false)
		b.WantQuiet()
	})
}

func TestTheFirstPassCancelsTheRest(t *testing.T) {
	Test(t, `{"maxConcurrentTurns": 1}`, func(b *Bench) {
		initRepository(b)
		task := b.Task(model.Sleep(time.Minute), model.Write("a.go", "x"))
		task.Attempts = &admission.Attempts{Count: 3, StopAtFirstPass: true}
		b.Refused(task, fault.Invalid, "needs verify")
		task.Verify = command("true")
		verdicts := strings.Join(verdictsOf(b, b.Start(task)), " ")
		Equal(b, strings.Count(verdicts, "completed"), 1)
		Equal(b, strings.Count(verdicts, "cancelled"), 2)
		b.WantQuiet()
	})
}

func TestAttemptsStartAllOrNone(t *testing.T) {
	Test(t, "", func(b *Bench) {
		initRepository(b)
		task := b.Task(model.Sleep(time.Minute))
		task.Key, task.Attempts = admission.Key{Value: "once"}, &admission.Attempts{Count: 2}
		b.Harness.Once("Create", fake.Fault{Refuse: &cordis.Error{Code: "no-room", Message: "no room"}})
		b.Refused(task, "no-room", "no room")
		time.Sleep(time.Second)
		b.WantQuiet()
		Equal(b, strings.Join(verdictsOf(b, b.Start(task)), " "), "completed completed")
	})
}

func TestAnAttemptThatNeverBeganLeavesItsSessionAsItWasAskedFor(t *testing.T) {
	Test(t, `{"maxConcurrentTurns": 1}`, func(b *Bench) {
		initRepository(b)
		b.Start(b.Task(model.Sleep(time.Minute)))
		task := b.Task(model.Say("Never."))
		task.PermissionPreset, task.Model = access.ReadOnly, &cordis.ModelChoice{Provider: fake.Provider, Model: fake.OtherModel}
		task.Attempts = &admission.Attempts{Count: 2}
		first := b.Start(task)
		b.Must(b.Admission.Cancel(b.T.Context(), b.Caller, first.ID, admission.Key{}))
		b.Complete(b.Next(b.Ended(first, run.Cancelled), model.Say("Hello.")))
		turn := b.Harness.Turns(first.SessionID)[0]
		Equal(b, turn.Permission, access.ReadOnly)
		Equal(b, turn.Requests[0].Model.Model, fake.OtherModel)
	})
}
