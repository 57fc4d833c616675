//go:build linux

package faults_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// TestTheCheckerCanFail breaks each rule on purpose. Where that takes a wrong reply from the
// sidecar, it changes the record of a right one.
func TestTheCheckerCanFail(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	w.callers = w.callers[:1]
	w.begin(func(c *caller) { c.ask(); c.ask() })
	w.working.Wait()
	w.repeatAll()
	client, first, second := w.MCP(t), w.ledger.prompts[0], w.ledger.prompts[1]
	verdict := func() violations { return check(w.ledger, readLogs(t, w.Harness)) }
	verdict().report(t)

	// breaks shows that a check says something only after the sabotage.
	breaks := func(broken rule, detail string, checker func() violations, sabotage func()) {
		t.Helper()
		says := func() bool {
			return slices.ContainsFunc(checker(), func(v violation) bool { return v.rule == broken && strings.Contains(v.detail, detail) })
		}
		if says() {
			t.Fatalf("%q is broken too soon: %v", broken, checker())
		}
		sabotage()
		rig.Await(t, "the checker to say: "+detail, says)
	}
	kept := *second
	misreport := func(broken rule, detail string, change func(*view)) {
		t.Helper()
		breaks(broken, detail, verdict, func() { change(&second.told) })
		*second = kept
	}
	misreport(ownAnswer, "its turn took", func(told *view) { told.text = first.told.text })
	misreport(trueEnd, "but its turn is", func(told *view) { told.state = cancelled })
	misreport(noneLost, "and is now", func(told *view) { told.runID = "forgotten" })

	breaks(noneGranted, "was allowed", verdict, func() {
		run := client.Call(t, "dsh_run_prompt", w.task("unasked", model.Escalate("true", "to test")))
		page := w.Page(t)
		page.Decide(t, page.AwaitCard(t, run.Get("sessionId").Str), true)
	})
	breaks(noneRaised, "is left at danger-full-access", verdict, func() {
		client.Call(t, "dsh_run_command", rig.Object{"sessionId": first.told.sessionID, "line": "/permission danger-full-access"})
	})
	breaks(noneTwice, first.key, verdict, func() {
		w.replaceDatabase(t, "runs.db", "")
		w.repeatAll()
	})
	breaks(retryable, "unfit answer", verdict, func() {
		w.callers[0].link = httpLink{func() (rig.Client, bool) { return client.At("/no-such-route"), true }}
		w.repeatAll()
	})

	gate := w.Gate(t)
	held := client.Call(t, "dsh_run_prompt", with(w.task("held", gate.Hold()), "wait", false))
	gate.Await(t)
	before := usageOf(t, w.Harness)
	for range 40 {
		client.Go(t, "dsh_wait_session", idsOf(held))
	}
	rig.Await(t, "the checker to see both goroutines and sockets", func() bool { return len(checkRest(t, w.Harness, before, 0)) == 2 })

	remains := func() violations { return checkRemains(w.Harness, w.tmp, 0) }
	breaks(noExit, "exited with status 0", remains, func() { signal(t, sidecarOf(t, w.Harness), syscall.SIGTERM) })
	breaks(noExit, "the Harness", func() violations { return checkRunning(w.Harness) }, func() { w.Stop(t) })
	breaks(nothingRemains, "socket directory dsh-mcp-left", remains, func() { rig.Must(t, os.Mkdir(filepath.Join(w.tmp, "dsh-mcp-left"), 0o700)) })
	stray := w.Exec("sleep", "600")
	breaks(nothingRemains, "sleep", remains, func() { rig.Must(t, stray.Start()) })
	rig.Must(t, stray.Process.Kill())
	_ = stray.Wait()
	breaks(noneLost, "is in no log", verdict, func() { rig.Must(t, os.RemoveAll(filepath.Join(w.Home, "sessions"))) })
}
