//go:build linux

package faults_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// testLoad shows that status and cancel queue behind nothing: they answer while every turn slot is
// taken and all the waits, which only the test can end, are still parked.
func (s *subject) testLoad(t *testing.T) {
	const turns, waits = 50, 1000
	s.Reconfigure(t, with(s.config(), "maxConcurrentTurns", turns))
	client, gate := s.MCP(t), s.Gate(t)
	client.Timeout = rig.BuildPatience
	atRest := usageOf(t, s.Harness)
	runs := make([]rig.Result, turns)
	for i := range runs {
		runs[i] = client.Call(t, "dsh_run_prompt", with(s.task(fmt.Sprint("load-", i), gate.Hold(), model.Say(fmt.Sprint(i))), "wait", false))
	}
	gate.AwaitCount(t, turns)
	crowd := client.Named("crowd")
	calls := make([]*rig.PendingCall, waits)
	for i := range calls {
		calls[i] = crowd.Go(t, "dsh_wait_session", idsOf(runs[i%turns]))
		// Node's backlog of connections is 511.
		if i%250 == 249 {
			awaitCalls(t, crowd, 250)
			crowd = client.Named(fmt.Sprint("crowd-", i))
		}
	}

	const stopped = 10
	var statusTimes, cancelTimes []time.Duration
	timed := func(times *[]time.Duration, tool string, arguments rig.Object) rig.Result {
		began := time.Now()
		defer func() { *times = append(*times, time.Since(began).Round(100*time.Microsecond)) }()
		return client.Call(t, tool, arguments)
	}
	for i := range stopped {
		rig.Expect(t, timed(&statusTimes, "dsh_status", nil), "activeTurns", turns-i)
		timed(&cancelTimes, "dsh_cancel_session", rig.Object{"sessionId": runs[i].Get("sessionId").Str})
		for j := i; j < waits; j += turns {
			rig.Expect(t, calls[j].Wait(t), "status", "cancelled")
		}
	}
	slices.Sort(statusTimes)
	slices.Sort(cancelTimes)
	t.Logf("status: %v\ncancel: %v", statusTimes, cancelTimes)

	for i, call := range calls {
		if i%turns < stopped {
			continue
		}
		select {
		case <-call.Done():
			t.Fatalf("wait %d ended early: %s", i, call.Outcome(t).Text)
		default:
		}
		if i >= waits/2 {
			call.Disconnect()
		}
	}
	gate.Release()
	for i, call := range calls[:waits/2] {
		if i%turns >= stopped {
			rig.Expect(t, call.Wait(t), "status", "completed", "text", fmt.Sprint(i%turns))
		}
	}
	checkRest(t, s.Harness, atRest, rig.Patience).Report(t)
}
