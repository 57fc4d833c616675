package mcp

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// TestEditingTheRow takes one Harness through many settings, with no restart.
func TestEditingTheRow(t *testing.T) {
	t.Parallel()
	h := rig.Start(t, rig.Options{})
	for _, step := range []struct {
		name string
		test func(*testing.T, *rig.Harness)
	}{
		{"the endpoint file", testEndpointFile},
		{"token and path", testTokenAndPath},
		{"defaults", testDefaults},
		{"the default model is read at each call", testUsersDefaultModel},
		{"turn slots", testSlots},
		{"silence is a refusal", testSilence},
		{"answering for unowned sessions", testAnsweringUnowned},
		{"the later dsh-mcp-server's guards", testGuards},
		{"files", testFiles},
		{"wrong values", testWrongValues},
		{"a missing service", testMissingService},
	} {
		t.Run(step.name, func(t *testing.T) { step.test(t, h) })
	}
}

func expectStatus(t *testing.T, client rig.Client, want int) {
	t.Helper()
	reply := client.RPC(t, "ping", nil)
	if reply.Status != want {
		t.Errorf("HTTP %d %.200s, want %d", reply.Status, reply.Body, want)
	}
}

func testEndpointFile(t *testing.T, h *rig.Harness) {
	h.Endpoint(t)
	rig.Await(t, "the file", func() bool { return exists(h.EndpointFile()) })
	first := gjson.Parse(rig.ReadFile(t, h.EndpointFile()))
	rig.Expect(t, first, "url", h.URL+"/mcp", "path", "/mcp", "pid", h.PID(), "serverName", "dsh-mcp-server", "tools.#", 28, "stdioCommand.1", "stdio")
	if !exists(first.Get("stdioBridge").Str) || len(first.Get("token").Str) != 43 {
		t.Errorf("the bridge %s is missing, or the token is not 32 bytes", first.Get("stdioBridge").Raw)
	}
	for path, want := range map[string]os.FileMode{h.EndpointFile(): 0o600, filepath.Dir(h.EndpointFile()): 0o700} {
		info, err := os.Stat(path)
		rig.Must(t, err)
		if info.Mode().Perm() != want {
			t.Errorf("%s has mode %o", path, info.Mode().Perm())
		}
	}
	old := h.MCP(t)
	expectStatus(t, old, http.StatusOK)
	expectStatus(t, old.WithToken(""), http.StatusUnauthorized)
	h.Reconfigure(t, object{"clientsFlushMs": 0})
	expectStatus(t, old, http.StatusOK)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func testTokenAndPath(t *testing.T, h *rig.Harness) {
	old := h.MCP(t)
	endpoint := h.Reconfigure(t, object{"token": "a-fixed-token", "path": "/other/mcp", "instructions": "Be brief.", "maxBodyBytes": 2000})
	rig.Expect(t, endpoint, "token", "a-fixed-token", "url", h.URL+"/other/mcp")
	client := h.MCP(t)
	rig.Expect(t, client.RPC(t, "initialize", object{"protocolVersion": "2025-06-18"}), "result.instructions", "Be brief.")
	expectStatus(t, old.At("/other/mcp"), http.StatusUnauthorized)
	rig.Await(t, "the old route to go", func() bool { return !client.At("/mcp").RPC(t, "ping", nil).Get("jsonrpc").Exists() })
	if reply := client.RPC(t, "ping", object{"pad": strings.Repeat("x", 2000)}); reply.Status != http.StatusRequestEntityTooLarge {
		t.Errorf("a large body got HTTP %d", reply.Status)
	}
}

func testDefaults(t *testing.T, h *rig.Harness) {
	inHarnessDir := callerOf(t, h).call("dsh_run_prompt", object{"prompt": "hi"}).Get("sessionId").Str
	cwd, choice := rig.TempDir(t), object{"provider": "deepseek-official", "model": "deepseek-v4-pro", "reasoningEffort": "max"}
	h.Reconfigure(t, object{"defaultCwd": cwd, "defaultModel": choice, "turnTimeoutMs": 1000})
	c, patient := callerOf(t, h), object{"timeoutMs": rig.Patience.Milliseconds()}
	rig.Expect(t, c.call("dsh_read_session", of(inHarnessDir)), "cwd", h.Cwd)
	rig.Expect(t, c.call("dsh_status"), "defaultCwd", cwd, "defaultModel", choice)
	rig.Expect(t, c.call("dsh_run_prompt", object{"prompt": model.Script(model.Bash("pwd"), model.EchoResult())}, patient), "text", cwd, "digest.model", pro)
	rig.Expect(t, c.proceed(inHarnessDir, "again", patient), "digest.model", flash)
	rig.Expect(t, c.run(model.Script(h.Gate(t).Hold())), "status", "timedOut")
}

func testUsersDefaultModel(t *testing.T, h *rig.Harness) {
	h.Reconfigure(t, object{"maxConcurrentTurns": 2})
	c, page := callerOf(t, h), h.Page(t)
	for _, name := range []string{"deepseek-v4-pro", "deepseek-v4-flash"} {
		page.Call(t, "session.selectModel", object{"sessionId": page.NewSession(t, c.cwd), "provider": "deepseek-official", "model": name})
		rig.Expect(t, c.run("hi"), "digest.model", "deepseek-official/"+name)
	}
}

func testSlots(t *testing.T, h *rig.Harness) {
	c := callerOf(t, h)
	idle := c.session()
	first, gate := c.held()
	second, _ := c.held()
	rig.Expect(t, c.call("dsh_status"), "activeTurns", 2, "maxConcurrentTurns", 2)

	elsewhere := rig.TempDir(t)
	c.refused("dsh_run_prompt", object{"prompt": "third", "cwd": elsewhere, "wait": false, "timeoutMs": 1000}, "maxConcurrentTurns", "nothing was created", "Retry")
	c.refused("dsh_continue_session", object{"sessionId": idle, "prompt": "third", "timeoutMs": 1000}, "maxConcurrentTurns")
	rig.Lacks(t, h.Page(t).Call(t, "session.list", object{}).Raw, elsewhere)
	rig.Expect(t, c.call("dsh_read_session", of(idle)), "totalMessages", 2)
	c.send(first, say("a steer needs no slot"), object{"mode": "steer"})

	// Running turns keep their slots over a reload.
	h.Reconfigure(t, object{"maxConcurrentTurns": "2"})
	c = callerOf(t, h)
	c.refused("dsh_run_prompt", object{"prompt": "third", "cwd": elsewhere, "timeoutMs": 1000}, "maxConcurrentTurns")
	patient := c.Go(t, "dsh_run_prompt", object{"prompt": say("got a slot"), "cwd": c.cwd})
	gate.Release()
	rig.Expect(t, patient.Wait(t), "status", "completed", "text", "got a slot")
	c.call("dsh_cancel_session", of(second))
	rig.Await(t, "free slots", func() bool { return c.call("dsh_status").Get("activeTurns").Int() == 0 })
}

func testSilence(t *testing.T, h *rig.Harness) {
	h.Reconfigure(t, object{"answerUserRequests": true, "requestAnswerTimeoutMs": 1000})
	c, page := callerOf(t, h), h.Page(t)
	persons := page.NewSession(t, c.cwd)
	page.Prompt(t, persons, model.Script(model.Escalate("true", "a person's own")))
	card := page.AwaitCard(t, persons)
	rig.Contains(t, c.allowCard(card).Text, "failed", "answerOwnedSessionsOnly")

	unasked := object{"wait": false, "permissionPreset": "read-only"}
	approval := c.run(model.Script(model.Escalate(writeMark, "nobody answers")), unasked).Get("sessionId").Str
	question := c.run(model.Script(model.Ask("Anyone?", "yes")), unasked).Get("sessionId").Str
	c.expectGranted(approval, false)
	rig.Expect(t, c.call("dsh_list_requests", of(approval), object{"includeSettled": true}), "sessions.0.settled.approvals.0.outcome", "rejected")
	page.AwaitTurn(t, question, 1)
	rig.Expect(t, c.finish(question), "digest.failedToolCalls.#.tool", []string{"ask_user_question"})
	if !page.Decide(t, card, false) {
		t.Error("a request that no caller could answer was timed out")
	}
}

func testAnsweringUnowned(t *testing.T, h *rig.Harness) {
	h.Reconfigure(t, object{"answerUserRequests": true, "answerOwnedSessionsOnly": false})
	c, page := callerOf(t, h), h.Page(t)
	id := page.NewSession(t, c.cwd)
	page.Prompt(t, id, model.Script(model.Escalate(writeMark, "a person's own")))
	rig.Expect(t, c.allowCard(page.AwaitCard(t, id)), "outcome", "allowed-once")
	c.expectGranted(id, true)
}

func testGuards(t *testing.T, h *rig.Harness) {
	h.Reconfigure(t, object{"preset": "strict", "answerUserRequests": true, "answerApprovals": false})
	c := callerOf(t, h)
	id, request := c.asking()
	rig.Expect(t, c.call("dsh_status"), "restrictToOwner", true, "answerApprovals", false, "answerQuestions", true)
	request["decision"] = "allow"
	rig.Contains(t, c.Refused(t, "dsh_answer_request", request), "config set answerApprovals true")
	rig.Contains(t, h.MCP(t).Named("another").Refused(t, "dsh_read_session", of(id)), "restrictToOwner")
	c.call("dsh_cancel_session", of(id))

	asked := c.run(model.Script(model.Ask("Which?", "this", "that"), model.EchoResult()))
	c.call("dsh_answer_request", object{"requestId": asked.Get("pending.questions.0.callId").Str, "answers": []object{{"id": "q1", "selected": []string{"that"}}}})
	rig.Contains(t, c.call("dsh_wait_session", of(asked.Get("sessionId").Str)).Get("text").Str, "that")
}

func testFiles(t *testing.T, h *rig.Harness) {
	elsewhere := filepath.Join(rig.TempDir(t), "new", "endpoint.json")
	rig.Await(t, "the file", func() bool { return exists(h.EndpointFile()) })
	const foreign = `{"instanceId": "another activation's"}`
	rig.WriteFile(t, h.EndpointFile(), foreign)
	h.Reconfigure(t, object{"endpointFile": elsewhere, "url": "http://localhost:9/"})
	rig.Await(t, "the file", func() bool { return exists(elsewhere) })
	rig.Expect(t, gjson.Parse(rig.ReadFile(t, elsewhere)), "url", "http://localhost:9/mcp")
	rig.Contains(t, rig.ReadFile(t, h.EndpointFile()), foreign)
	rig.Must(t, os.Remove(h.EndpointFile()))

	home := rig.TempDir(t)
	h.WriteConfig(t, object{"dshHome": home, "token": "moved"})
	rig.Await(t, "the move", func() bool { return exists(filepath.Join(home, "mcp", "dsh-mcp-endpoint.json")) && !exists(elsewhere) })

	h.WriteConfig(t, object{"writeEndpointFile": false, "token": "unpublished"})
	client := rig.NewClient(h.URL+"/mcp", "unpublished")
	rig.Await(t, "the endpoint", func() bool { return client.RPC(t, "ping", nil).Status == http.StatusOK })
	if exists(h.EndpointFile()) {
		t.Error("the endpoint file was written")
	}
}

func testWrongValues(t *testing.T, h *rig.Harness) {
	client := rig.NewClient(h.URL+"/mcp", "kept")
	for _, wrong := range []object{{"token": 12345}, {"restrictToOwner": "maybe"}, {"answerUserRequest": true}} {
		h.WriteConfig(t, merged(object{"token": "kept"}, wrong))
		for key := range wrong {
			rig.Await(t, "the route to close over "+key, func() bool {
				reply := client.RPC(t, "ping", nil)
				return reply.Status == http.StatusServiceUnavailable && strings.Contains(reply.Body, key)
			})
			h.AwaitOutput(t, key)
		}
		expectStatus(t, client.WithToken("12345"), http.StatusServiceUnavailable)
	}
	h.WriteConfig(t, object{"token": "kept", "maxConcurrentTurns": "lots", "defaultCwd": "/no/such/place", "defaultModel": "no/such"})
	h.AwaitOutput(t, "maxConcurrentTurns")
	c := callerOf(t, h)
	rig.Expect(t, c.call("dsh_status"), "maxConcurrentTurns", 8)
	c.refused("dsh_run_prompt", object{"prompt": "hi"}, "defaultCwd", "/no/such/place")
	c.refused("dsh_run_prompt", object{"prompt": "hi", "cwd": c.cwd}, "defaultModel", flash)
	rig.Expect(t, c.run(say("named both"), object{"model": flash}), "text", "named both")
}

func testMissingService(t *testing.T, h *rig.Harness) {
	h.Reconfigure(t, object{"token": "kept"})
	c := callerOf(t, h)
	id := c.session()
	h.WritePatch(t, "- {id: dsh-mcp-server, config: {token: kept}}\n- {id: commands, disabled: true}\n")
	rig.Await(t, "the service to go", func() bool { return strings.Contains(c.call("dsh_status").Get("missingServices").Raw, "commands") })
	c.refused("dsh_list_commands", of(id), "commands", "unavailable")
	rig.Expect(t, c.call("dsh_read_session", of(id)), "totalMessages", 2)
}

// TestARestart has a user come from dsh-mcp-server, and then restart the Harness once more.
func TestARestart(t *testing.T) {
	t.Parallel()
	h := rig.New(t, rig.Options{})
	preset := filepath.Join(h.Home, ".agent-presets", "short-lived")
	rig.WriteFile(t, filepath.Join(preset, "agent.cordis.yml"), "[]\n")
	h.Boot(t)
	c, page := callerOf(t, h), h.Page(t)
	own := c.session(model.Say("before the restart"))
	orphan := c.run("hi", object{"agentPreset": "short-lived"}).Get("sessionId").Str
	inherited := page.NewSession(t, c.cwd)
	page.Prompt(t, inherited, "hi")
	page.AwaitTurn(t, inherited, 1)
	rig.Await(t, "the title", func() bool {
		return c.call("dsh_list_sessions", object{"query": own}).Get("sessions.0.title").Str == model.Title
	})
	h.Stop(t)
	if exists(h.EndpointFile()) {
		t.Error("the endpoint file outlived the Harness")
	}

	// These are more owners and clients than dsh-mcp-server kept.
	owners := object{inherited: object{"ownerId": "veteran", "ownerName": "Veteran", "createdAt": 1_700_000_000_000, "adopted": true}, "no-owner": object{}}
	for i := range 1100 {
		owners[fmt.Sprint("session-", i)] = object{"ownerId": fmt.Sprint("client-", i%70), "createdAt": i}
	}
	encoded, err := json.MarshalIndent(object{"version": 1, "sessions": owners, "clients": []object{
		{"id": "veteran", "name": "Veteran", "source": "header", "firstSeenAt": 1_600_000_000_000, "lastSeenAt": 1_700_000_000_000, "requests": 41},
	}}, "", "  ")
	rig.Must(t, err)
	file, content := filepath.Join(h.Home, "mcp", "dsh-mcp-clients.json"), "\ufeff"+strings.ReplaceAll(string(encoded), "\n", "\r\n")
	rig.WriteFile(t, file, content)
	rig.Must(t, os.RemoveAll(preset))
	h.Boot(t)

	c = callerOf(t, h)
	rig.Expect(t, c.as("Veteran").call("dsh_whoami"), "client.requests", 42, "client.firstSeenAt", "2020-09-13T12:26:40.000Z",
		"ownedSessions", []object{{"sessionId": inherited, "adopted": true, "createdAt": "2023-11-14T22:13:20.000Z"}})
	if rig.ReadFile(t, file) != content {
		t.Error("the clients file was changed")
	}
	moved := filepath.Join(rig.TempDir(t), "clients.json")
	rig.WriteFile(t, moved, `{"sessions": {"session-moved": {"ownerId": "stdio-claude", "ownerName": "stdio:claude"}}}`)
	h.Reconfigure(t, object{"clientsFile": moved})
	c = callerOf(t, h)
	rig.Expect(t, c.call("dsh_status"), "clients.sessions", 1104)
	// The old bridge's name, given with --client, finds what was started through it.
	rig.Expect(t, c.as("stdio:claude").call("dsh_whoami"), "ownedSessions.#.sessionId", []string{"session-moved"})

	rig.Expect(t, c.wait(own), "status", "idle", "text", "before the restart", "mine", true)
	c.call("dsh_cancel_session", of(own))
	rig.Expect(t, c.call("dsh_list_sessions", object{"query": own, "view": "full"}), "sessions.0.title", model.Title, "sessions.0.live", false)
	rig.Expect(t, c.proceed(own, say("after it")), "text", "after it")
	rig.Contains(t, c.call("dsh_list_commands", of(inherited)).Raw, "compact")
	c.refused("dsh_continue_session", object{"sessionId": orphan, "prompt": "hi"}, "short-lived", "standard")
	rig.Expect(t, c.call("dsh_status"), "activeTurns", 0)
}
