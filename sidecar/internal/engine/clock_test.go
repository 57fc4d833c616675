package engine_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/admission"
	"dsh-mcp/sidecar/internal/base/clock/clocktest"
	et "dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
)

const day = 24 * time.Hour

// eachJump runs a test with a jump forward and with one back.
func eachJump(t *testing.T, settings string, test func(b *et.Bench, jump func())) {
	for _, by := range []time.Duration{2 * day, -2 * day} {
		t.Run(by.String(), func(t *testing.T) {
			et.TestWithClock(t, settings, func(b *et.Bench, wall *clocktest.Clock) { test(b, func() { wall.Jump(by) }) })
		})
	}
}

func TestABudgetIgnoresAJump(t *testing.T) {
	eachJump(t, "", func(b *et.Bench, jump func()) {
		request := b.Task(model.Sleep(2*time.Minute), model.Bash("true"), model.Sleep(time.Hour))
		request.Budget.MaxTurnMs = (10 * time.Minute).Milliseconds()
		record := b.Start(request)
		time.Sleep(time.Minute)
		jump()
		time.Sleep(2 * time.Minute)
		b.Restart()
		et.Equal(b, b.WaitFor(record, 6*time.Minute).Outcome, nil)
		et.Equal(b, b.WaitFor(record, 2*time.Minute).Run.StoppedBy, run.LimitTime)
		ended := b.Ended(record, run.Cancelled)
		et.Equal(b, ended.Outcome.FinishedAt >= ended.StartedAt, true)
	})
}

func TestAStallIgnoresAJump(t *testing.T) {
	eachJump(t, `{"relay": {"runStallMs": 600000}}`, func(b *et.Bench, jump func()) {
		record := b.Start(b.Task(model.Sleep(time.Hour)))
		time.Sleep(time.Minute)
		jump()
		et.Equal(b, b.WaitFor(record, 8*time.Minute).Stalled, false)
		et.Equal(b, b.WaitFor(record, 2*time.Minute).Stalled, true)
	})
}

func TestWorkAfterAJumpIsTheRunsOwn(t *testing.T) {
	eachJump(t, "", func(b *et.Bench, jump func()) {
		b.Must(exec.Command("git", "init", "--quiet", b.Cwd).Run())
		b.Must(os.WriteFile(filepath.Join(b.Cwd, "mine"), nil, 0o600))
		gate := b.Harness.Gate()
		record := b.Start(b.Task(gate.Hold(), model.Write("by-tool", "a"), model.Subagent(model.Bash("echo b >by-subagent")),
			model.Job("sleep 5; echo c >by-job"), model.Say("waiting"), model.NextTurn(), model.Say("done")))
		gate.Await(b.T)
		jump()
		gate.Release()
		outcome := b.Ended(record, run.Completed).Outcome
		et.Equal(b, fmt.Sprint(outcome.Answers, outcome.Digest.FilesChanged, outcome.Digest.ToolCalls), "[waiting done] [by-job by-subagent by-tool] 4")
	})
}

func TestAnEarlierRunsJobStaysItsOwnWhenTheClockRepeatsItself(t *testing.T) {
	et.TestWithClock(t, "", func(b *et.Bench, wall *clocktest.Clock) {
		began := time.Now()
		first := b.Start(b.Task(model.Job("sleep 99999")))
		time.Sleep(time.Second)
		b.Must(b.Admission.Cancel(b.T.Context(), b.Caller, first.ID, admission.Key{}))
		b.Ended(first, run.Cancelled)
		wall.Jump(-time.Since(began))
		b.Complete(b.Next(first, model.Bash("true")))
	})
}

func TestARequestTimesOutAfterTheClockWasSetBack(t *testing.T) {
	et.TestWithClock(t, "", func(b *et.Bench, wall *clocktest.Clock) {
		request := b.Task(model.Escalate("true", "to be decided"))
		request.Policy.RequestTimeoutMs = time.Minute.Milliseconds()
		record := b.Start(request)
		time.Sleep(time.Second)
		wall.Jump(-2 * day)
		b.Restart()
		time.Sleep(2 * time.Minute)
		et.Equal(b, b.WaitFor(record, time.Second).Outcome != nil, true)
	})
}

func TestAJumpForwardAgesRunsOnlyAfterADay(t *testing.T) {
	et.TestWithClock(t, `{"keepRunsDays": 30}`, func(b *et.Bench, wall *clocktest.Clock) {
		record := b.Complete(b.Task())
		wall.Jump(365 * day)
		for range 2 {
			b.Restart()
			time.Sleep(11 * time.Hour)
		}
		b.Ended(record, run.Completed)
		time.Sleep(4 * time.Hour)
		_, err := b.Reports.Run(b.T.Context(), b.Caller, record.ID)
		b.WantError(err, fault.NotFound, "pruned")
	})
}

func TestPruningKeepsTheNewestRunAfterTheClockWasSetBack(t *testing.T) {
	et.TestWithClock(t, `{"keepRuns": 2}`, func(b *et.Bench, wall *clocktest.Clock) {
		oldest := b.Complete(b.Task())
		b.Complete(b.Task())
		wall.Jump(-2 * day)
		newest := b.Complete(b.Task())
		time.Sleep(61 * time.Minute)
		b.Ended(newest, run.Completed)
		_, err := b.Reports.Run(b.T.Context(), b.Caller, oldest.ID)
		b.WantError(err, fault.NotFound, "pruned")
	})
}
