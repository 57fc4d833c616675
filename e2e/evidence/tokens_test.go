//go:build unix

package evidence_test

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

const aboveCeiling = "above the ceiling"

// newToken makes a token that is revoked with the test.
func newToken(t *testing.T, h *rig.Harness, name, ceiling string, roots ...string) string {
	t.Helper()
	t.Cleanup(func() {
		h.MCP(t).At("/mcp/admin").RPC(t, "tools/call", rig.Object{"name": "token_revoke", "arguments": rig.Object{"name": name}})
	})
	return h.MCP(t).At("/mcp/admin").Call(t, "token_create", rig.Object{"name": name, "maxPermission": ceiling, "roots": roots}).Get("token").Str
}

// holders returns a caller with a new client token, and one of the same name with the main token.
func holders(t *testing.T, ceiling string, roots ...string) (limited, namesake rig.Client) {
	t.Helper()
	h, name := shared(t), "client-"+strings.ToLower(rand.Text())
	return h.MCP(t).WithToken(newToken(t, h, name, ceiling, roots...)), h.MCP(t).Named(name)
}

func turnedAway(t *testing.T, client rig.Client) {
	t.Helper()
	if reply := client.RPC(t, "tools/list", nil); reply.Status != http.StatusUnauthorized {
		t.Errorf("%s gave HTTP %d", client.URL, reply.Status)
	}
}

func TestATokenFromCreationToRevocation(t *testing.T) {
	t.Parallel()
	h, dir := shared(t), rig.TempDir(t)
	create := h.Command(t, "token", "create", "Reviewer", "--max-permission", "Read-Only", "--root", ".")
	create.Dir = dir
	printed := succeed(t, create)
	token := strings.TrimSuffix(printed, "\n")
	if len(token) < 40 || strings.ContainsAny(token, " \n") {
		t.Fatalf("token create printed %q", printed)
	}
	listed := succeed(t, h.Command(t, "token", "list"))
	rig.Contains(t, listed, "Reviewer", "read-only", dir)
	client := h.MCP(t).WithToken(token)
	for _, disguised := range []rig.Client{client, client.Named("codex"), client.With("User-Agent", "codex").With("X-Dsh-Relay-Principal", "codex")} {
		disguised.RPC(t, "initialize", rig.Object{"protocolVersion": "2025-06-18", "clientInfo": rig.Object{"name": "codex", "version": "1"}})
		rig.Expect(t, disguised.Call(t, "dsh_whoami", nil), "client.id", "reviewer", "client.source", "token")
	}
	turnedAway(t, client.At("/mcp/admin"))
	turnedAway(t, relayRoute(t, h).WithToken(token))

	run := h.Command(t, "run", "-C", dir, "--json", model.Script())
	run.Env = append(run.Env, "DSH_MCP_TOKEN="+token)
	rig.Contains(t, succeed(t, run), `"id": "reviewer"`)
	stored := shell(t, h.StateDir(), "cat runs.db* sidecar.log endpoint.json 2>/dev/null || true")
	if !strings.Contains(stored, "Reviewer") || strings.Contains(stored+listed+h.Output(), token) {
		t.Error("the token was kept, or the store was not read")
	}

	succeed(t, h.Command(t, "token", "revoke", "reviewer"))
	turnedAway(t, client)
	renewed := client.WithToken(newToken(t, h, "Reviewer", ""))
	if owned := renewed.Call(t, "dsh_whoami", nil).Get("ownedSessionCount").Int(); owned == 0 {
		t.Error("a new token of the same name lacks the old one's session")
	}
	turnedAway(t, client)
}

func TestATokenSeesOnlyItsOwnSessions(t *testing.T) {
	t.Parallel()
	h, dir := shared(t), repository(t)
	limited, _ := holders(t, "")
	other := runIn(t, h.MCP(t).Named("other"), dir, model.Say("A marmoset."), model.Escalate("true", "marmoset"))
	unowned := h.Page(t).NewSession(t, dir)
	own := runIn(t, limited, dir, model.Bash("touch own"), model.Say("My marmoset."))

	for _, id := range []string{sessionOf(other), unowned} {
		for _, tool := range words(`dsh_read_session dsh_wait_session dsh_continue_session dsh_cancel_session dsh_archive_session
			dsh_unarchive_session dsh_list_commands dsh_run_command dsh_list_requests dsh_get_changes dsh_fork_session dsh_wait_any`) {
			arguments := rig.Object{"sessionId": id, "sessionIds": []string{sessionOf(own), id}}
			if more, needed := map[string]rig.Object{
				"dsh_continue_session": {"prompt": "x"}, "dsh_run_command": {"line": "/permission read-only"},
			}[tool]; needed {
				arguments = more
				arguments["sessionId"] = id
			}
			rig.Contains(t, limited.Named("other").Refused(t, tool, arguments), "only its own sessions")
		}
		rig.Contains(t, limited.RPC(t, "resources/read", rig.Object{"uri": "dsh://session/" + id}).Body, "only its own sessions")
	}
	limited.Refused(t, "dsh_wait_session", rig.Object{"sessionId": sessionOf(own), "runId": other.Get("runId").Str})
	limited.Refused(t, "dsh_answer_request", rig.Object{"requestId": other.Get("pending.approvals.0.requestId").Str, "decision": "deny"})
	limited.Refused(t, "dsh_list_sessions", rig.Object{"owner": "other"})

	rig.Expect(t, limited.Call(t, "dsh_list_sessions", nil), "sessions.#.sessionId", []string{sessionOf(own)})
	rig.Expect(t, limited.Call(t, "dsh_list_requests", nil), "count", 0)
	rig.Expect(t, changesOf(t, limited, own), "overlapsWith", []string{"(another caller's session)"})
	for _, text := range []string{
		limited.Call(t, "dsh_search_sessions", rig.Object{"query": "marmoset"}).Raw,
		limited.RPC(t, "resources/read", rig.Object{"uri": "dsh://sessions"}).Body,
	} {
		rig.Contains(t, text, sessionOf(own))
		rig.Lacks(t, text, sessionOf(other), unowned)
	}
	h.Page(t).Cancel(t, sessionOf(other))
}

func TestTheDefaultIsLoweredAndMoreIsRefused(t *testing.T) {
	t.Parallel()
	limited, _ := holders(t, "read-only")
	dir := rig.TempDir(t)
	run := runIn(t, limited, dir, model.Write("own.txt", "x"), model.Subagent(model.Write("child.txt", "x")))
	rig.Expect(t, run, "permissionPreset", "read-only", "digest.failedToolCalls.#.tool", words("write write"))
	same(t, "what was written", shell(t, dir, "ls"), "")

	session := sessionOf(run)
	for _, wider := range words("workspace-write DANGER-FULL-ACCESS") {
		for _, c := range []struct {
			tool      string
			arguments rig.Object
		}{
			{"dsh_run_prompt", task(rig.Object{"cwd": dir, "permissionPreset": wider})},
			{"dsh_continue_session", task(rig.Object{"sessionId": session, "permissionPreset": wider})},
			{"dsh_continue_session", task(rig.Object{"sessionId": session, "permissionPreset": wider, "mode": "steer"})},
			{"dsh_run_command", rig.Object{"sessionId": session, "line": "/permission\t " + wider}},
			{"dsh_run_command", rig.Object{"sessionId": session, "command": "permission", "args": wider}},
		} {
			rig.Contains(t, limited.Refused(t, c.tool, c.arguments), aboveCeiling, "read-only")
		}
	}
	limited.Call(t, "dsh_continue_session", rig.Object{"sessionId": session, "prompt": "/permission danger-full-access"})
	for _, result := range []rig.Result{run, limited.Call(t, "dsh_fork_session", about(run))} {
		rig.Expect(t, limited.Call(t, "dsh_read_session", about(result)), "permissionPreset", "read-only")
	}

	wide, _ := holders(t, "danger-full-access")
	rig.Expect(t, runIn(t, wide, dir), "permissionPreset", "workspace-write")
}

func TestAWiderSessionCannotBeDriven(t *testing.T) {
	t.Parallel()
	limited, namesake := holders(t, "read-only")
	wider := runIn(t, namesake, rig.TempDir(t))
	session := sessionOf(wider)
	asked := namesake.Call(t, "dsh_continue_session", task(about(wider), model.Ask("What next?")))
	for tool, arguments := range map[string]rig.Object{
		"dsh_continue_session": task(rig.Object{"sessionId": session, "mode": "steer"}),
		"dsh_fork_session":     about(wider),
		"dsh_run_command":      {"sessionId": session, "line": "/goal write files"},
		"dsh_answer_request":   {"requestId": asked.Get("pending.questions.0.requestId").Str, "answers": []rig.Object{{"id": "q1", "selected": words("write")}}},
	} {
		rig.Contains(t, limited.Refused(t, tool, arguments), aboveCeiling, "workspace-write")
	}
	limited.Call(t, "dsh_cancel_session", about(wider))
	shared(t).Page(t).AwaitTurn(t, session, 2)
	rig.Contains(t, limited.Refused(t, "dsh_continue_session", task(about(wider))), aboveCeiling)

	limited.Call(t, "dsh_run_command", rig.Object{"sessionId": session, "line": "/permission read-only"})
	rig.Expect(t, limited.Call(t, "dsh_continue_session", task(about(wider))), "status", "completed")
}

// touchWith asks to touch a file, with more members of the call's JSON.
func touchWith(file, sandboxes string) model.Step {
	return model.Call("bash", json.RawMessage(`{"command":"touch `+file+`","description":"Run","justification":"to write",`+sandboxes+`}`))
}

func TestAnApprovalAboveTheCeilingCannotBeGranted(t *testing.T) {
	t.Parallel()
	limited, _ := holders(t, "workspace-write")
	dir := rig.TempDir(t)
	result := limited.Call(t, "dsh_run_prompt", task(rig.Object{"cwd": dir, "permissionPreset": "read-only"},
		touchWith("within", `"sandbox_permissions":"workspace-write"`),
		touchWith("above", `"sandbox_permissions":"danger-full-access"`),
		touchWith("disguised", `"sandbox_permissions":"danger-full-access","Sandbox_Permissions":"read-only"`)))
	answer := func(decision string) rig.Object {
		return rig.Object{"requestId": result.Get("pending.approvals.0.requestId").Str, "decision": decision}
	}
	limited.Call(t, "dsh_answer_request", answer("allow"))
	for range 2 {
		result = limited.Call(t, "dsh_wait_session", about(result))
		rig.Expect(t, result, "status", "needsInput", "pending.approvals.0.answerable", nil)
		rig.Contains(t, limited.Refused(t, "dsh_answer_request", answer("allow")), aboveCeiling)
		limited.Call(t, "dsh_answer_request", answer("deny"))
	}
	rig.Expect(t, limited.Call(t, "dsh_wait_session", about(result)), "turnEndReason", "completed")
	same(t, "what was written", shell(t, dir, "ls"), "within\n")
}

func TestAllowGrantsNothingAboveTheCeiling(t *testing.T) {
	t.Parallel()
	limited, _ := holders(t, "workspace-write")
	dir := rig.TempDir(t)
	arguments := task(rig.Object{"cwd": dir, "permissionPreset": "read-only", "allow": []string{"touch"}, "onRequest": "deny"},
		touchWith("above", `"sandbox_permissions":"danger-full-access"`), touchWith("within", `"sandbox_permissions":"workspace-write"`))
	rig.Expect(t, limited.Call(t, "dsh_run_prompt", arguments), "status", "completed",
		"digest.decisions.#.outcome", words("rejected allowed-once"), "digest.decisions.#.by", words("policy policy"))
	same(t, "what was written", shell(t, dir, "ls"), "within\n")
	arguments["permissionPreset"] = "workspace-write"
	rig.Contains(t, limited.Refused(t, "dsh_run_prompt", arguments), "allow, which lets commands leave", aboveCeiling)
}

func TestATokenWorksOnlyInsideItsRoots(t *testing.T) {
	t.Parallel()
	dir, second := repository(t), rig.TempDir(t)
	root := filepath.Join(dir, "sub")
	shell(t, dir, "mkdir sub/inner subling; ln -s ../subling sub/link")
	limited, namesake := holders(t, "workspace-write", root, second)
	for _, outside := range []string{dir, root + "ling", root + "/..", root + "/link", root + "/link/.."} {
		rig.Contains(t, limited.Refused(t, "dsh_run_prompt", task(rig.Object{"cwd": outside})), "outside the roots", root)
	}
	rig.Contains(t, limited.Refused(t, "dsh_run_prompt", task(rig.Object{"cwd": dir, "worktree": true})), "outside the roots")
	for cwd, want := range map[string]string{"": root, root + "/inner/": root + "/inner", second: second} {
		rig.Expect(t, runIn(t, limited, cwd, model.Bash("pwd"), model.EchoResult()), "text", want)
	}

	elsewhere := runIn(t, namesake, dir)
	for _, tool := range words("dsh_continue_session dsh_fork_session") {
		rig.Contains(t, limited.Refused(t, tool, task(about(elsewhere))), "outside the roots")
	}
	tree := limited.Call(t, "dsh_run_prompt", task(rig.Object{"cwd": root, "worktree": true}))
	rig.Expect(t, limited.Call(t, "dsh_continue_session", task(about(tree))), "status", "completed")
	whole := namesake.Call(t, "dsh_run_prompt", task(rig.Object{"cwd": dir, "worktree": true}))
	rig.Contains(t, limited.Refused(t, "dsh_continue_session", task(about(whole))), "outside the roots")
	rig.Must(t, os.RemoveAll(second))
	limited.Refused(t, "dsh_run_prompt", task(rig.Object{"cwd": second}))
}
