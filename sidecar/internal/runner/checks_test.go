package runner_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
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
	"dsh-mcp/sidecar/internal/run"
)

func command(line string) run.Command {
	return run.Command{Line: line, TimeoutMs: 600_000, Retries: 2}
}

func initRepository(b *Bench) {
	b.Must(os.WriteFile(filepath.Join(b.Cwd, "a_test.go"), []byte("test\n"), 0o644))
	git := exec.Command("sh", "-ec", "git init -q; git add -A; git -c user.name=T -c user.email=t@example.invalid commit -qm first")
	git.Dir, git.Env = b.Cwd, []string{"PATH=" + os.Getenv("PATH")}
	b.Must(git.Run())
}

func filesOf(record *run.Record) string { return strings.Join(record.Outcome.Digest.FilesChanged, " ") }

func TestTheAgentGetsVerifysFailureAndGoesOn(t *testing.T) {
	eachWay(t, "", func(b *Bench, disturb func()) {
		initRepository(b)
		task := b.Task(model.Say("Done."), model.NextTurn(), model.Write("fixed.txt", "x"), model.Say("Fixed."))
		task.Setup, task.Verify = command("sleep 30; echo made >setup.txt"), command("sleep 30; echo log >verify.txt; cat fixed.txt")
		record := b.Start(task)
		b.Contains(b.WaitFor(record, time.Second).Activity, "setup")
		disturb()
		b.Contains(b.WaitFor(record, 45*time.Second).Activity, "verify")
		disturb()
		record = b.Ended(record, run.Completed)
		Equal(b, record.Verify.Rounds, 2)
		Equal(b, record.Passed(), true)
		Equal(b, filesOf(record), "fixed.txt")
		b.Contains(b.Harness.Turns(record.SessionID)[1].Prompts[0], "exited with code 1", "fixed.txt", "No such file")
	})
}

func TestVerifyGivesUp(t *testing.T) {
	Test(t, "", func(b *Bench) {
		task := b.Task(model.Say("Done."))
		task.Verify = command("echo broken; false")
		record := b.Failed(b.Start(task), run.CodeVerifyFailed, "code 1")
		Equal(b, record.Verify.Rounds, 3)
		Equal(b, record.Verify.Output, "broken\n")

		task.Verify = run.Command{Line: "sleep 999", TimeoutMs: 5000}
		Equal(b, b.Failed(b.Start(task), run.CodeVerifyFailed, "stopped after 5000 ms").Verify.Rounds, 1)
	})
}

func TestVerifyKeepsToTheBudgets(t *testing.T) {
	Test(t, "", func(b *Bench) {
		task := b.Task(model.Say("Done."))
		task.Verify, task.Budget = command("true"), run.Budget{MaxTokens: 1}
		Equal(b, b.Complete(task).Verify.Passed, true)
		task.Verify = command("false")
		Equal(b, b.Ended(b.Start(task), run.Cancelled).StoppedBy, run.LimitTokens)
		task.Verify, task.Budget = command("sleep 300; touch late.txt"), run.Budget{MaxTurnMs: 10_000}
		Equal(b, b.Ended(b.Start(task), run.Cancelled).StoppedBy, run.LimitTime)
		b.WantQuiet()
		Equal(b, b.Exists("late.txt"), false)
	})
}

func TestACancelStopsSetupAndVerify(t *testing.T) {
	Test(t, "", func(b *Bench) {
		setup, verify := b.Task(model.Say("Done.")), b.Task(model.Say("Done."))
		setup.Setup, verify.Verify = command("sleep 300; touch late.txt"), command("sleep 300; touch late.txt")
		for _, task := range []*admission.Request{setup, verify} {
			record := b.Start(task)
			time.Sleep(time.Second)
			b.Must(b.Browse.Cancel(b.T.Context(), b.Caller, record.SessionID))
			Equal(b, b.Ended(record, run.Cancelled).Verify.Passed, false)
		}
		b.WantQuiet()
		Equal(b, b.Exists("late.txt"), false)
	})
}

func TestAFailedSetupCallsNoModel(t *testing.T) {
	Test(t, "", func(b *Bench) {
		task := b.Task(model.Say("Never."))
		task.Setup = command("echo no network; exit 3")
		Equal(b, b.Failed(b.Start(task), run.CodeSetupFailed, "code 3").Setup.Output, "no network\n")
		Equal(b, len(b.Harness.Turns("")), 0)
		Equal(b, storedPrompts(b), 0)
	})
}

func TestCommandsNeedWorkspaceWrite(t *testing.T) {
	Test(t, "", func(b *Bench) {
		task := b.Task(model.Sleep(time.Minute))
		task.PermissionPreset = access.ReadOnly
		ahead := b.Start(task)
		task.Verify = command("true")
		b.Refused(task, fault.Forbidden, "workspace-write")
		queued := b.Next(ahead, model.Say("Never."))
		queued.Verify = command("true")
		b.Failed(b.Start(queued), fault.Forbidden, "workspace-write")
		Equal(b, len(b.Harness.Executions()), 0)
	})
}

func TestABreachOfScopeIsSentBackOnce(t *testing.T) {
	Test(t, "", func(b *Bench) {
		initRepository(b)
		breach := script(model.Write("a.go", "x"), model.Bash("echo weaker >a_test.go"), model.Say("Done."), model.NextTurn())
		task := b.Task(append(breach, model.Bash("echo test >a_test.go"))...)
		task.Scope.Excluded = []string{"**/*_test.go"}
		mended := b.Complete(task)
		Equal(b, filesOf(mended), "a.go")
		turns := b.Harness.Turns(mended.SessionID)
		b.Contains(turns[0].Prompts[0], "**/*_test.go")
		b.Contains(turns[1].Prompts[0], "a_test.go", "is the user's")

		task = b.Task(model.Write("b.txt", "x"), model.Write("src/b.go", "x"))
		task.Scope.Write, task.Verify, task.Worktree = []string{"src"}, command("true"), true
		failed := b.Failed(b.Start(task), run.CodeOutOfScope, ": b.txt.")
		Equal(b, kindsOf(failed), "task revert")
		Equal(b, failed.Verify.Rounds, 0)
		Equal(b, strings.Contains(b.Harness.Turns(failed.SessionID)[1].Prompts[0], "user's"), false)
	})
}

func TestAResumedRunIsTheSameRun(t *testing.T) {
	eachWay(t, "", func(b *Bench, disturb func()) {
		task := b.Task(model.Say("Begun."), model.Bash("sleep 500"), model.NextTurn(), model.Say("Finished."))
		task.Resume, task.Budget.MaxTurnMs = true, 60_000
		record := b.Start(task)
		queued := b.Start(b.Next(record, model.Say("Behind.")))
		time.Sleep(10 * time.Second)
		b.Reboot(time.Hour)
		time.Sleep(3*time.Second + time.Millisecond)
		disturb()
		record = b.Ended(record, run.Completed)
		Equal(b, kindsOf(record), "task resume")
		b.Contains(record.Outcome.Text(), "Begun.")
		b.Contains(b.Harness.Turns(record.SessionID)[1].Prompts[0], "unknown", "sleep 500")
		Equal(b, b.Ended(queued, run.Completed).Outcome.Turn, 3)
	})
}

func TestARunIsResumedThreeTimesAndNeverAfterACancel(t *testing.T) {
	Test(t, "", func(b *Bench) {
		var steps []model.Step
		for range 5 {
			steps = append(steps, model.Bash("sleep 500"), model.NextTurn())
		}
		task := b.Task(steps...)
		task.Resume = true
		record, unwanted := b.Start(task), b.Start(task)
		for i := range 4 {
			time.Sleep(10 * time.Second)
			b.Reboot(time.Minute)
			if i == 0 {
				b.Must(b.Admission.Cancel(b.T.Context(), b.Caller, unwanted.ID, admission.Key{}))
			}
		}
		Equal(b, kindsOf(b.Failed(record, run.CodeInterrupted)), "task resume resume resume")
		Equal(b, kindsOf(b.WaitFor(unwanted, Patience).Run), "task")
	})
}

func TestAResumedRunStillGetsItsSteer(t *testing.T) {
	eachWay(t, "", func(b *Bench, disturb func()) {
		task := b.Task(model.Bash("sleep 99999"))
		task.Resume = true
		record := b.Start(task)
		time.Sleep(time.Second)
		steer := b.Next(record, model.Bash("sleep 99999"), model.NextTurn(), model.Say("Steered."))
		steer.Steer = true
		b.Start(steer)
		time.Sleep(2 * time.Hour)
		disturb()
		for range 2 {
			b.Reboot(time.Minute)
			time.Sleep(time.Minute)
		}
		b.Contains(b.Ended(record, run.Completed).Outcome.Text(), "Steered.")
		turns := b.Harness.Turns(record.SessionID)
		Equal(b, strings.Count(strings.Join(slices.Concat(turns[1].Prompts, turns[2].Prompts), ""), steer.Content[0].Text), 1)
		Equal(b, storedPrompts(b), 0)
	})
}

func TestAResumeRepeatsWhatATurnTookAndNeverRead(t *testing.T) {
	Test(t, "", func(b *Bench) {
		b.Harness.StepDelay = time.Hour
		task := b.Task(model.Bash("sleep 99999"), model.NextTurn(), model.Say("Did the task."))
		task.Resume, task.Model = true, &cordis.ModelChoice{Provider: fake.Provider, Model: fake.OtherModel}
		record := b.Start(task)
		// The first crash loses the task, the second its repeat, and the third comes in the command.
		for _, after := range []time.Duration{time.Minute, time.Minute, 2 * time.Hour} {
			time.Sleep(after)
			Equal(b, storedPrompts(b), 1)
			b.Reboot(time.Minute)
		}
		time.Sleep(2 * time.Hour)
		Equal(b, b.Ended(record, run.Completed).Outcome.Text(), "Did the task.")
		var read []string
		for _, turn := range b.Harness.Turns(record.SessionID) {
			read = append(read, turn.Prompts...)
			for _, request := range turn.Requests {
				Equal(b, request.Model.Model, fake.OtherModel)
			}
		}
		Equal(b, strings.Count(strings.Join(read, ""), task.Content[0].Text), 1)
		Equal(b, storedPrompts(b), 0)
	})
}

func TestNoRunIsResumedInAFolderThatIsGone(t *testing.T) {
	Test(t, "", func(b *Bench) {
		task := b.Task(model.Bash("sleep 500"), model.NextTurn(), model.Write("a.txt", "x"))
		task.Resume = true
		record := b.Start(task)
		time.Sleep(time.Second)
		b.Must(os.Remove(b.Cwd))
		b.Reboot(time.Minute)
		b.Failed(record, run.CodeInterrupted)
		Equal(b, b.Exists("."), false)
	})
}

func TestAFollowUpHasItsRunsLimitsAfterARestart(t *testing.T) {
	Test(t, "", func(b *Bench) {
		task := b.Task(model.Sleep(time.Minute), model.Say("Prose."), model.NextTurn(), model.Say(`{"safe":true}`))
		task.PermissionPreset, task.OutputSchema = access.ReadOnly, verdictSchema
		record := b.Start(task)
		b.Kill()
		time.Sleep(time.Hour)
		b.Reboot(time.Minute)
		Equal(b, kindsOf(b.Ended(record, run.Completed)), "task repair")
		for _, request := range b.Harness.Model.Requests(record.SessionID) {
			Equal(b, slices.Contains(request.Tools, "workflow"), false)
		}
	})
}

func TestAFailedSetupLeavesTheSessionItsModel(t *testing.T) {
	Test(t, "", func(b *Bench) {
		first := b.Complete(b.Task(model.Say("Hello.")))
		task := b.Next(first, model.Say("Never."))
		task.Setup, task.Model = command("false"), &cordis.ModelChoice{Provider: fake.Provider, Model: fake.OtherModel}
		b.Failed(b.Start(task), run.CodeSetupFailed, "code 1")
		Equal(b, b.Complete(b.Next(first, model.Say("Hello."))).Outcome.Digest.Model, first.Outcome.Digest.Model)
		task.Setup = command("true")
		Equal(b, b.Complete(task).Outcome.Digest.Model, fake.Provider+"/"+fake.OtherModel)
	})
}
