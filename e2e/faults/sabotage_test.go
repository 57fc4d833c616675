//go:build linux

package faults_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
	"dsh-mcp/internal/soak"
)

// TestTheProcessChecksCanFail breaks on purpose the rules that only real processes can. The
// simulation does the same for the rest.
func TestTheProcessChecksCanFail(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1)
	client := w.MCP(t)
	// breaks shows that a check says something only after the sabotage.
	breaks := func(broken soak.Rule, detail string, checker func() soak.Violations, sabotage func()) {
		t.Helper()
		says := func() bool { return checker().Has(broken, detail) }
		if says() {
			t.Fatalf("%q is broken too soon: %v", broken, checker())
		}
		sabotage()
		rig.Await(t, "the checker to say: "+detail, says)
	}

	gate := w.Gate(t)
	held := client.Call(t, "dsh_run_prompt", with(w.task("held", model.Job("sleep 600; echo seen"), gate.Hold()), "wait", false))
	gate.Await(t)
	rig.Await(t, "the job to be seen", func() bool { return strings.Contains(fmt.Sprint(w.jobs()), "echo seen") })
	before := usageOf(t, w.Harness)
	for range 40 {
		client.Go(t, "dsh_wait_session", idsOf(held))
	}
	rig.Await(t, "the checker to see both goroutines and sockets", func() bool { return len(checkRest(t, w.Harness, before, 0)) == 2 })

	remains := func() soak.Violations { return checkRemains(w.Harness, w.tmp, 0) }
	breaks(soak.NoExit, "exited with status 0", remains, func() { signal(t, sidecarOf(t, w.Harness), syscall.SIGTERM) })
	breaks(soak.NoExit, "the Harness", func() soak.Violations { return checkRunning(w.Harness) }, func() { w.Stop(t) })
	breaks(soak.NothingRemains, "socket directory dsh-mcp-left", remains, func() { rig.Must(t, os.Mkdir(filepath.Join(w.tmp, "dsh-mcp-left"), 0o700)) })
	stray := w.Exec("sleep", "600")
	breaks(soak.NothingRemains, "sleep", remains, func() { rig.Must(t, stray.Start()) })
	rig.Must(t, stray.Process.Kill())
	_ = stray.Wait()
}
