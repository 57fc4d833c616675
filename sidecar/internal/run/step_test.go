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

func TestASteerThatOnlyTheFeedShowsIsNotYetAccepted(t *testing.T) {
	for _, delivery := range []Delivery{Pending, Unknown} {
		record := &Record{State: Working, SessionID: "s", Steps: []Step{
			{Kind: StepTask, RequestID: "task", Delivery: Accepted}, {Kind: StepSteer, RequestID: "steer", Delivery: delivery, ConfirmBy: 5000},
		}}
		obs := &Observation{Live: true, Prompts: map[string]Prompt{"task": {Turn: 1}, "steer": {Waiting: true}}, Turns: []fold.Turn{{Number: 1}}}
		if decision := Decide(record, obs, nil, 1); decision.Record.Steps[1].Settled() || !decision.Reread {
			t.Errorf("by the feed alone the steer is %s; reread: %t", decision.Record.Steps[1].Delivery, decision.Reread)
		}
		for _, flushed := range []bool{false, true} {
			obs.Work, obs.Flushed = &cordis.Work{Running: true}, flushed
			if steer := Decide(record, obs, nil, 1).Record.Steps[1]; steer.Delivery == Accepted != flushed {
				t.Errorf("the steer is %s; flushed: %t", steer.Delivery, flushed)
			}
		}
	}
}

func TestALostSteerFreesItsKeyOnlyIfNobodyWasToldOfIt(t *testing.T) {
	for delivery, free := range map[Delivery]bool{Unknown: true, Accepted: false} {
		record := &Record{State: Working, SessionID: "s", Steps: []Step{
			{Kind: StepTask, RequestID: "task", Delivery: Accepted}, {Kind: StepSteer, RequestID: "steer", Delivery: delivery, ConfirmBy: 1},
		}}
		obs := &Observation{Prompts: map[string]Prompt{"task": {Turn: 1}}, Turns: []fold.Turn{{Number: 1}}, Work: &cordis.Work{}, ReadAt: 2}
		steer := Decide(record, obs, nil, 2).Record.Steps[1]
		if steer.Delivery != Rejected || steer.NeverDelivered != free || steer.wasAccepted() == free {
			t.Errorf("a steer that was %s is now %+v", delivery, steer)
		}
	}
}
