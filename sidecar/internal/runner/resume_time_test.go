package runner_test

import (
	"testing"
	"time"

	"dsh-mcp/internal/model"
	. "dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/run"
)

func TestAResumedRunHasOnlyWhatIsLeftOfItsTime(t *testing.T) {
	for name, silent := range map[string]model.Step{
		"a command": model.Bash("sleep 9999"), "a subagent": model.BackgroundSubagent(model.Bash("sleep 9999")),
	} {
		t.Run(name, func(t *testing.T) {
			Test(t, "", func(b *Bench) {
				task := b.Task(silent, model.NextTurn(), model.Bash("sleep 30; touch early.txt"), model.Bash("sleep 60; touch late.txt"))
				task.Resume, task.Budget.MaxTurnMs = true, 600_000
				record := b.Start(task)
				time.Sleep(9 * time.Minute)
				b.Reboot(time.Hour)
				Equal(b, b.Ended(record, run.Cancelled).StoppedBy, run.LimitTime)
				Equal(b, b.Exists("early.txt"), true)
				Equal(b, b.Exists("late.txt"), false)
			})
		})
	}
}

func TestAnOutageDuringVerifyCostsAResumedRunNoTime(t *testing.T) {
	for line, verdict := range map[string]run.Verdict{"sleep 200": run.Completed, "sleep 500": run.Cancelled} {
		t.Run(line, func(t *testing.T) {
			Test(t, "", func(b *Bench) {
				task := b.Task(model.Say("Done."))
				task.Resume, task.Budget.MaxTurnMs, task.Verify = true, 600_000, command(line)
				record := b.Start(task)
				time.Sleep(3 * time.Minute)
				b.Reboot(time.Hour)
				b.Ended(record, verdict)
			})
		})
	}
}
