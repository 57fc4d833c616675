package run

import (
	"testing"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// The feed shows a turn taking a prompt before that is on disk, so it can be a dying Harness's last word.
func TestOnlyAHarnessThatStillAnswersConfirmsATask(t *testing.T) {
	record := &Record{State: Unconfirmed, SessionID: "s", Steps: []Step{{Kind: StepTask, RequestID: "task", Delivery: Unknown, ConfirmBy: 5000}}}
	obs := &Observation{Live: true, Prompts: map[string]Prompt{"task": {Turn: 1}}, Turns: []fold.Turn{{Number: 1}}}
	if decision := Decide(record, obs, nil, 1); decision.Record.Delivery() != Unknown || !decision.Reread {
		t.Errorf("by the feed alone the task is %s; reread: %t", decision.Record.Delivery(), decision.Reread)
	}
	obs.Work = &cordis.Work{Running: true}
	if decision := Decide(record, obs, nil, 1); decision.Record.Delivery() != Accepted {
		t.Errorf("after a reread the task is %s", decision.Record.Delivery())
	}
}
