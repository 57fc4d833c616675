package runner_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"dsh-mcp/cordis"
	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/admission"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/engine"
	. "dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fake"
	"dsh-mcp/sidecar/internal/run"
)

func storedPrompts(b *Bench) int {
	entries, _ := os.ReadDir(filepath.Join(b.Dir, "prompts"))
	return len(entries)
}

func TestEachTurnHasItsOwnRunsSettings(t *testing.T) {
	eachWay(t, `{"maxConcurrentTurns": 1}`, func(b *Bench, disturb func()) {
		first := b.Task(model.Job("sleep 30"), model.Say("Running."), model.NextTurn(), model.Write("first.txt", "x"))
		first.PermissionPreset = access.ReadOnly
		reader := b.Start(first)
		second := b.Next(reader, model.Write("second.txt", "x"))
		second.PermissionPreset, second.Model = access.WorkspaceWrite, &cordis.ModelChoice{Provider: fake.Provider, Model: fake.OtherModel}
		writer := b.Start(second)
		Equal(b, writer.State, run.Waiting)
		Equal(b, storedPrompts(b), 1)
		disturb()
		b.Ended(writer, run.Completed)
		var got []string
		for _, turn := range b.Harness.Turns(reader.SessionID) {
			last := turn.Requests[len(turn.Requests)-1]
			got = append(got, last.Permission+" "+last.Model.Model)
		}
		Equal(b, strings.Join(got, "; "), "read-only deepseek-v4-flash; read-only deepseek-v4-flash; workspace-write deepseek-v4-pro")
		Equal(b, b.Exists("first.txt"), false)
		Equal(b, b.Exists("second.txt"), true)
		Equal(b, storedPrompts(b), 0)
	})
}

func TestALeaseCoversExactlyItsRunsWork(t *testing.T) {
	eachWay(t, "", func(b *Bench, disturb func()) {
		earlier := b.Complete(b.Task(model.Say("Hello.")))
		review := b.Next(earlier, model.Job("sleep 30"), model.Say("Running."), model.NextTurn(), model.Write("review.txt", "x"))
		review.Exclusive, review.PermissionPreset = true, access.ReadOnly
		b.Start(review)
		b.Refused(review, fault.LeaseConflict, "until it ends")
		queued := b.Start(b.Next(earlier, model.Write("queued.txt", "x")))
		disturb()
		b.Ended(queued, run.Completed)
		Equal(b, b.Exists("review.txt"), false)
		Equal(b, b.Exists("queued.txt"), true)
	})
}

func TestAQueuedRunKeepsItsCeiling(t *testing.T) {
	Test(t, "", func(b *Bench) {
		secret, err := b.Auth.CreateToken(b.T.Context(), "ci", access.ReadOnly, nil)
		b.Must(err)
		limited, _ := b.Auth.TokenHolder(b.T.Context(), secret)
		first := b.Task(model.Sleep(time.Minute))
		first.Caller = limited
		session := b.Start(first)
		wider := b.Next(session, model.Say("Wider."))
		wider.PermissionPreset = access.WorkspaceWrite
		b.Start(wider)
		last := b.Next(session, model.Write("beyond.txt", "x"))
		last.Caller = limited
		b.Complete(last)
		Equal(b, b.Exists("beyond.txt"), false)
		Equal(b, b.Permission(session.SessionID), access.WorkspaceWrite)
	})
}

func TestNoPromptComesBetweenARunAndItsRepair(t *testing.T) {
	eachWay(t, "", func(b *Bench, disturb func()) {
		task := b.Task(model.Sleep(time.Minute), model.Say("Prose."), model.NextTurn(), model.Say(`{"safe":true}`))
		task.OutputSchema = verdictSchema
		first := b.Start(task)
		second := b.Start(b.Next(first, model.Write("second.txt", "x"), model.Say("Second.")))
		disturb()
		first = b.Ended(first, run.Completed)
		Equal(b, first.Outcome.Text(), "Prose.\n\n"+`{"safe":true}`)
		Equal(b, len(first.Outcome.Digest.FilesChanged), 0)
		Equal(b, b.Ended(second, run.Completed).Outcome.Text(), "Second.")
	})
}

func TestWhatGoesWrongAheadWithdrawsAQueuedPrompt(t *testing.T) {
	Test(t, "", func(b *Bench) {
		ahead := b.Start(b.Task(model.Sleep(time.Minute), model.Fail(400, "broken")))
		task := b.Next(ahead, model.Say("Never."))
		task.Key = admission.Key{Value: "once"}
		queued := b.Failed(b.Start(task), run.CodeParked, "broken")
		Equal(b, b.Start(task).ID, queued.ID)
		Equal(b, storedPrompts(b), 0)
		b.Complete(b.Next(ahead, model.Say("Again.")))
		Equal(b, len(b.Harness.Turns(ahead.SessionID)), 2)
	})
}

func TestACrashAheadWithdrawsAQueuedPrompt(t *testing.T) {
	Test(t, "", func(b *Bench) {
		ahead := b.Start(b.Task(model.Sleep(time.Hour)))
		time.Sleep(time.Minute)
		queued := b.Start(b.Next(ahead, model.Say("Never.")))
		b.Reboot(time.Second)
		b.Failed(queued, run.CodeParked, "interrupted")
		b.Complete(b.Next(ahead))
	})
}

func TestARefusedPromptsPermissionIsUndoneThoughACallIsLost(t *testing.T) {
	Test(t, "", func(b *Bench) {
		first := b.Complete(b.Task())
		wider := b.Next(first)
		wider.PermissionPreset = "danger-full-access"
		b.Harness.Once("Prompt", fake.Fault{
			Refuse: &cordis.Error{Code: "no", Message: "not now"},
			Then:   func() { b.Harness.Once("SetPermission", fake.Fault{Lose: true}) },
		})
		b.Failed(b.Start(wider), "no", "not now")
		Equal(b, b.Permission(first.SessionID), "workspace-write")
	})
}

func TestOnlyTheCancelledPromptLeavesTheQueue(t *testing.T) {
	Test(t, "", func(b *Bench) {
		ahead := b.Start(b.Task(model.Sleep(time.Minute), model.Say("First.")))
		unwanted, wanted := b.Start(b.Next(ahead, model.Say("Never."))), b.Start(b.Next(ahead, model.Say("Third.")))
		b.Must(b.Admission.Cancel(b.T.Context(), b.Caller, unwanted.ID, admission.Key{}))
		Equal(b, b.Ended(unwanted, run.Cancelled).Outcome.Turn, 0)
		Equal(b, b.Ended(wanted, run.Completed).Outcome.Turn, 2)
	})
}

func TestAPromptThatFollowsACancelRuns(t *testing.T) {
	Test(t, "", func(b *Bench) {
		ahead := b.Start(b.Task(model.Sleep(time.Hour)))
		time.Sleep(time.Second)
		b.Harness.Once("Stop", fake.Fault{Delay: time.Minute})
		b.Must(b.Admission.Cancel(b.T.Context(), b.Caller, ahead.ID, admission.Key{}))
		b.Complete(b.Next(ahead, model.Say("Instead.")))
	})
}

func TestAQueuedPromptIsSentOnceWhateverIsLost(t *testing.T) {
	for name, lost := range map[string]fake.Fault{"the call": {Lose: true}, "the reply": {LoseReply: true}, "the sidecar": {DelayReply: time.Hour}} {
		t.Run(name, func(t *testing.T) {
			eachWay(t, "", func(b *Bench, disturb func()) {
				ahead := b.Start(b.Task(model.Sleep(time.Minute)))
				queued := b.Start(b.Next(ahead, model.Say("Once.")))
				b.Harness.Once("Prompt", lost)
				time.Sleep(time.Minute + time.Second)
				disturb()
				Equal(b, b.Ended(queued, run.Completed).Outcome.Text(), "Once.")
				b.WantQuiet()
				Equal(b, len(b.Harness.Turns(ahead.SessionID)), 2)
			})
		})
	}
}

func TestAQueuedPromptIsCheckedAgainWhenItsTurnComes(t *testing.T) {
	Test(t, "", func(b *Bench) {
		ahead := b.Start(b.Task(model.Sleep(time.Minute)))
		queued := b.Start(b.Next(ahead, model.Write("a.txt", "x")))
		b.Must(os.Remove(b.Cwd))
		b.Failed(queued, fault.WrongState, b.Cwd, "no longer exists")
		b.Refused(b.Next(ahead, model.Write("a.txt", "x")), fault.WrongState, b.Cwd, "no longer exists")
	})
}

func TestASteerIsAStepOfTheRunThatItJoins(t *testing.T) {
	Test(t, "", func(b *Bench) {
		record := b.Start(b.Task(model.Job("sleep 30"), model.Say("Running.")))
		time.Sleep(time.Second)
		steer := b.Next(record, model.Say("Steered."))
		steer.Steer, steer.PermissionPreset, steer.Key = true, access.FullAccess, admission.Key{Value: "once"}
		b.Refused(steer, fault.WrongState, "permissionPreset", "queue")
		steer.PermissionPreset = ""
		Equal(b, b.Start(steer).ID, record.ID)
		Equal(b, b.Start(steer).ID, record.ID)
		record = b.Ended(record, run.Completed)
		Equal(b, kindsOf(record), "task steer")
		b.Contains(record.Outcome.Text(), "Running.\n\nSteered.")
	})
}

func TestASteerCannotReplaceItsRunsSchema(t *testing.T) {
	Test(t, "", func(b *Bench) {
		task := b.Task(model.Bash("sleep 30"))
		task.OutputSchema = verdictSchema
		steer := b.Next(b.Start(task), model.Say(`{"safe":true}`))
		steer.Steer, steer.OutputSchema = true, []byte(`{"type":"string"}`)
		b.Refused(steer, fault.WrongState, "outputSchema", "queue")
		steer.OutputSchema = append([]byte(" "), verdictSchema...)
		Equal(b, string(b.Complete(steer).Outcome.Output), `{"safe":true}`)
	})
}

func TestASteerFromAnotherProcessBringsItsBudget(t *testing.T) {
	Test(t, "", func(b *Bench) {
		b.Runners.Standalone = true
		record := b.Start(b.Task(model.Bash("sleep 3600")))
		other, err := engine.Open(b.T.Context(), engine.Options{
			Host: b.Harness.Connect(), Config: &b.Config, Dir: b.Dir, Logger: hclog.NewNullLogger(), Standalone: true,
		})
		b.Must(err)
		defer other.Close()
		steer := b.Next(record, model.Say("Steered."))
		steer.Steer, steer.Budget.MaxTurnMs = true, 10_000
		_, err = other.Admission.Start(b.T.Context(), steer)
		b.Must(err)
		Equal(b, b.Ended(record, run.Cancelled).StoppedBy, run.LimitTime)
	})
}

func TestAPromptQueuedJustBeforeAResumeCountsOnThatRun(t *testing.T) {
	Test(t, "", func(b *Bench) {
		task := b.Task(model.Bash("sleep 999"), model.NextTurn(), model.Sleep(time.Minute), model.Fail(400, "out of credit"))
		task.Resume = true
		ahead := b.Start(task)
		time.Sleep(time.Second)
		b.Reboot(time.Minute)
		time.Sleep(time.Second)
		b.Failed(b.Start(b.Next(ahead, model.Say("Never."))), run.CodeParked, "out of credit")
	})
}

func TestACancelBeforeItsFirstTurnWithdrawsWhatIsQueuedBehindARun(t *testing.T) {
	eachWay(t, "", func(b *Bench, disturb func()) {
		first := b.Start(b.Task(model.Sleep(time.Minute)))
		fix := b.Next(first, model.Say("Fixed."))
		fix.Setup = command("sleep 300")
		ahead, queued := b.Start(fix), b.Start(b.Next(first, model.Say("Deployed.")))
		time.Sleep(2 * time.Minute)
		Equal(b, b.WaitFor(ahead, time.Second).Activity, "running the setup command")
		b.Must(b.Admission.Cancel(b.T.Context(), b.Caller, ahead.ID, admission.Key{}))
		disturb()
		Equal(b, b.Ended(queued, run.Cancelled).Outcome.Parked, true)
		Equal(b, len(b.Harness.Turns(first.SessionID)), 1)
		b.Complete(b.Next(first))
	})
}
