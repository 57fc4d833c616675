//go:build linux

package faults_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/history"
	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// lateWrites stretches the 200 ms for which the Harness keeps events from the disk to an hour.
const lateWrites = `- id: session-persistence-jsonl
  config:
    root: !!js dshHomePath('sessions')
    writeBatchMaxDelayMs: 3600000
`

func TestRecovery(t *testing.T) {
	t.Parallel()
	plugin, err := filepath.Abs("testdata/slow-prompts.mjs")
	rig.Must(t, err)
	s := &subject{workspace: rig.TempDir(t)}
	tmp := rig.TempDir(t)
	s.Harness = rig.Start(t, rig.Options{
		Config: s.config(), Env: map[string]string{"TMPDIR": tmp},
		Patch: lateWrites + fmt.Sprintf("- insert: [{id: slow-prompts, name: %q}]\n", plugin),
	})
	step := steps(t)
	step("a killed sidecar", func(t *testing.T) { s.testReplacement(t, syscall.SIGKILL) })
	step("a hung sidecar", func(t *testing.T) { s.testReplacement(t, syscall.SIGSTOP) })
	step("a reload", s.testReload)
	step("missed events", s.testMissedEvents)
	step("a prompt that outlives its sidecar", func(t *testing.T) {
		s.testLatePrompt(t, "killed", func() { s.restartSidecar(t, func() {}) })
	})
	step("a prompt that outlives a reload", func(t *testing.T) { s.testLatePrompt(t, "reloaded", func() { s.reload(t) }) })
	step("a killed Harness", func(t *testing.T) { s.testKilledHarness(t, tmp) })
	step("a damaged index", s.testDamagedIndex)
	step("pruning", s.testPruning)
	step("a damaged store", s.testDamagedStore)
	step("a newer store", s.testNewerStore)
	step("two profiles", s.testTwoProfiles)
	step("1,000 waits on 50 turns", s.testLoad)
}

// openApproval starts a run that waits for an approval, and returns a check that it can be given.
func (s *subject) openApproval(t *testing.T, key string) (grant func(rig.Client)) {
	t.Helper()
	run := s.MCP(t).Call(t, "dsh_run_prompt", s.task(key, model.Escalate("echo granted", "to test"), model.EchoResult()))
	rig.Expect(t, run, "status", "needsInput")
	id := run.Get("pending.approvals.0.requestId").Str
	return func(client rig.Client) {
		rig.Expect(t, client.Call(t, "dsh_wait_session", idsOf(run)), "pending.approvals.#.requestId", []string{id})
		client.Call(t, "dsh_answer_request", rig.Object{"requestId": id, "decision": "allow"})
		rig.Expect(t, client.Call(t, "dsh_wait_session", idsOf(run)), "status", "completed", "text", "granted")
	}
}

func (s *subject) testReplacement(t *testing.T, fault syscall.Signal) {
	before, client, gate := s.Endpoint(t), s.MCP(t), s.Gate(t)
	grant := s.openApproval(t, fmt.Sprint("approve-", int(fault)))
	task := s.task(fmt.Sprint("held-", int(fault)), gate.Hold(), model.Say("survived"))
	inFlight := begin(client, "dsh_run_prompt", task)
	gate.Await(t)

	pid := sidecarOf(t, s.Harness)
	signal(t, pid, fault)
	if fault == syscall.SIGSTOP {
		wantRetryable(t, <-begin(relayOf(client), "list_runs", rig.Object{}))
	}
	wantRetryable(t, <-inFlight)
	// The shim holds this call until the new sidecar is up, unless the machine is very slow.
	rig.Await(t, "an answer", func() bool {
		reply := <-begin(client, "dsh_whoami", rig.Object{})
		if reply.Status != http.StatusOK {
			wantRetryable(t, reply)
		}
		return reply.Status == http.StatusOK || t.Failed()
	})
	rig.Expect(t, s.awaitSuccessor(t, pid), "token", before.Get("token").Str, "url", before.Get("url").Str)

	grant(client)
	gate.Release()
	rig.Expect(t, client.Call(t, "dsh_run_prompt", task), "status", "completed", "text", "survived")
	if arrived := gate.Arrived(); len(arrived) != 1 {
		t.Errorf("the prompt ran in %v", arrived)
	}
}

func (s *subject) testReload(t *testing.T) {
	client, gate, relayGate := s.MCP(t), s.Gate(t), s.Gate(t)
	grant := s.openApproval(t, "approve-reload")
	waiting := client.Go(t, "dsh_run_prompt", s.task("reload", gate.Hold(), model.Say("resumed")))
	gate.Await(t)
	raised, sessionID := s.raise(t, relayOf(client), relayGate)
	relayWaiting := relayOf(client).With("X-Dsh-Relay-Principal", "waiter").Go(t, "wait_run", raised)
	awaitCalls(t, client.Named("waiter"), 1)

	s.reload(t)
	interrupted := waiting.Wait(t)
	rig.Expect(t, interrupted, "status", "timedOut", "running", true)
	rig.Expect(t, relayWaiting.Wait(t), "status", "running")

	client = s.MCP(t)
	grant(client)
	gate.Release()
	relayGate.Release()
	rig.Expect(t, client.Call(t, "dsh_wait_session", idsOf(interrupted)), "status", "completed", "text", "resumed")
	rig.Expect(t, relayOf(client).Call(t, "wait_run", raised), "status", "succeeded", "assistantText", "raised")
	s.wantPermission(t, sessionID, readOnly)
}

// testMissedEvents has a run end, and a person go on in its session, with no sidecar to see it.
func (s *subject) testMissedEvents(t *testing.T) {
	client, page, gate := s.MCP(t), s.Page(t), s.Gate(t)
	run := client.Call(t, "dsh_run_prompt", with(s.task("unseen", gate.Hold(), model.Say("mine")), "wait", false))
	sessionID := gate.Await(t)
	s.restartSidecar(t, func() {
		page.Prompt(t, sessionID, model.Script(model.Say("the person's")))
		gate.Release()
		page.AwaitTurn(t, sessionID, 2)
	})
	rig.Expect(t, client.Call(t, "dsh_wait_session", with(idsOf(run), "limit", 4)),
		"status", "completed", "text", "mine", `messages.#(role=="assistant")#.text`, []string{"mine", "the person's"})
}

// testLatePrompt keeps a prompt on its way into the log for longer than the 5 s after which a new
// sidecar would give it up.
func (s *subject) testLatePrompt(t *testing.T, key string, fault func()) {
	dir := t.TempDir()
	task := rig.Object{"prompt": model.Prompt("slow "+dir, model.Say("once")), "cwd": s.workspace, "idempotencyKey": key, "wait": false}
	first := begin(s.MCP(t), "dsh_run_prompt", task)
	rig.Await(t, "the prompt to reach the Harness", func() bool { return os.Remove(filepath.Join(dir, "entered")) == nil })
	fault()
	wantRetryable(t, <-first)

	client := s.MCP(t)
	rig.Contains(t, client.Refused(t, "dsh_run_prompt", with(task, "timeoutMs", 7000)), "not yet known", "same key")
	rig.WriteFile(t, filepath.Join(dir, "released"), "")
	delete(task, "timeoutMs")
	rig.Expect(t, client.Call(t, "dsh_run_prompt", with(task, "wait", true)), "status", "completed", "text", "once")
	if os.Remove(filepath.Join(dir, "entered")) == nil {
		t.Error("the prompt was sent again")
	}
}

func (s *subject) testKilledHarness(t *testing.T, tmp string) {
	client, gate, relayGate := s.MCP(t), s.Gate(t), s.Gate(t)
	answered := client.Call(t, "dsh_run_prompt", s.task("answered", model.Say("given")))
	cutOff := client.Call(t, "dsh_run_prompt", with(s.task("cut-off", gate.Hold()), "wait", false))
	queued := client.Call(t, "dsh_continue_session", rig.Object{"sessionId": gate.Await(t), "prompt": "task queued", "wait": false})
	raised, raisedSession := s.raise(t, relayOf(client), relayGate)
	doomed := client.Call(t, "dsh_run_prompt", with(s.task("doomed", model.Bash("true"), gate.Hold()), "wait", false))
	gate.AwaitCount(t, 2)

	// Even a paused sidecar must leave.
	signal(t, sidecarOf(t, s.Harness), syscall.SIGSTOP)
	s.Kill(t)
	checkRemains(s.Harness, tmp, rig.Patience).Report(t)
	if _, err := os.Stat(s.EndpointFile()); err == nil {
		t.Error("the endpoint file is left")
	}

	doomedDir := history.Dir(t, s.Harness, doomed.Get("sessionId").Str)
	history.Damage(t, doomedDir)
	s.Boot(t)
	client = s.MCP(t)
	lost := client.Call(t, "dsh_wait_session", idsOf(doomed))
	rig.Expect(t, lost, "status", "error")
	rig.Contains(t, lost.Text, "cannot read or wake")
	rig.Must(t, os.RemoveAll(doomedDir))
	rig.Expect(t, client.Call(t, "dsh_wait_session", idsOf(answered)), "status", "completed", "text", "given")
	rig.Expect(t, client.Call(t, "dsh_wait_session", idsOf(cutOff)), "status", "error", "turnEndReason", "interrupted")
	rig.Expect(t, client.Call(t, "dsh_wait_session", idsOf(queued)), "status", "error", "parked", true)
	rig.Expect(t, relayOf(client).Call(t, "wait_run", raised), "status", "failed")
	s.wantPermission(t, raisedSession, readOnly)
	logs := readLogs(t, s.Harness)
	if turn := logs.Messages["answered"][0].Turn; turn.End != "completed" || turn.Answer != "given" {
		t.Errorf("the log lost an answer that was given: %+v", turn)
	}
	if len(logs.Messages["queued"]) > 0 {
		t.Error("the queued prompt was sent")
	}
}

func (s *subject) testTwoProfiles(t *testing.T) {
	other := &subject{workspace: s.workspace}
	other.Harness = rig.Start(t, rig.Options{Profile: "other", UserHome: s.UserHome, Config: other.config()})
	gate, otherGate := s.Gate(t), other.Gate(t)
	// The same caller and key mean one run in each profile.
	run := s.MCP(t).Call(t, "dsh_run_prompt", with(s.task("same", gate.Hold(), model.Say("web")), "wait", false))
	otherRun := other.MCP(t).Call(t, "dsh_run_prompt", with(s.task("same", otherGate.Hold(), model.Say("other")), "wait", false))
	gate.Await(t)
	otherGate.Await(t)

	// A sidecar that recovered the other's run would find its session cold, and end it.
	other.restartSidecar(t, func() {})
	s.restartSidecar(t, func() {})
	rig.Contains(t, other.MCP(t).Refused(t, "dsh_wait_session", idsOf(run)), "there is no run")
	otherGate.Release()
	rig.Expect(t, other.MCP(t).Call(t, "dsh_wait_session", idsOf(otherRun)), "status", "completed", "text", "other")

	// The shared endpoint file is the last starter's.
	rig.Await(t, "the shared file", func() bool { return gjson.Get(rig.ReadFile(t, s.EndpointFile()), "profile").Str == s.Profile })
	other.Stop(t)
	for _, path := range []string{
		s.EndpointFile(), filepath.Join(s.StateDir(), "endpoint.json"), filepath.Join(s.Home, "plugins", "dsh-relay", s.Profile, "relay-endpoint.json"),
	} {
		rig.Contains(t, rig.ReadFile(t, path), s.URL)
	}
	gate.Release()
	rig.Expect(t, s.MCP(t).Call(t, "dsh_wait_session", idsOf(run)), "status", "completed", "text", "web")
}
