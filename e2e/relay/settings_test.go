//go:build unix

package relay_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestRelaysVariablesHold(t *testing.T) {
	t.Parallel()
	root, other, token := rig.TempDir(t), rig.TempDir(t), strings.Repeat("t", 43)
	link := filepath.Join(other, "link")
	rig.Must(t, os.Symlink(root, link))
	descriptor := filepath.Join(rig.TempDir(t), "new", "endpoint.json")
	h := rig.Start(t, rig.Options{Patch: rig.VisionModel, Env: map[string]string{
		"DSH_RELAY_TOKEN": token, "DSH_RELAY_ENDPOINT_DESCRIPTOR": descriptor, "DSH_RELAY_ALLOWED_WORKSPACE_ROOTS": link + ":" + other,
		"DSH_RELAY_PERSIST_PROMPT_TEXT": "true", "DSH_RELAY_RUN_STALL_MS": "1000", "DSH_RELAY_POLL_INTERVAL_MS": "750",
		"DSH_RELAY_MAX_TASK_CHARACTERS": "2000", "DSH_RELAY_MAX_ASSISTANT_TEXT_BYTES": "1024",
		"DSH_RELAY_MAX_IMAGES": "3", "DSH_RELAY_MAX_IMAGE_BYTES": "1000", "DSH_RELAY_MAX_MESSAGE_IMAGE_BYTES": "2000",
	}})
	u := user{h: h, name: "me", dir: filepath.Join(root, "project")}.through(rig.NewClient(h.URL+route, token))
	rig.Must(t, os.Mkdir(u.dir, 0o700))

	t.Run("the proxy finds the token and the descriptor", func(t *testing.T) {
		wantAbsent(t, descriptorOf(h))
		rig.Expect(t, serve(t, h.Command(t, "stdio", "--relay")).Call(t, "list_workspaces", nil), "mode", "configured-roots", "roots", []string{link, other})
	})
	t.Run("roots", func(t *testing.T) {
		registered := register(t, h)
		rig.Must(t, os.Symlink(registered, filepath.Join(root, "out")))
		rig.Must(t, os.Mkdir(root+"-sibling", 0o700))
		t.Cleanup(func() { _ = os.Remove(root + "-sibling") })
		for _, dir := range []string{registered, filepath.Join(root, "out"), root + "-sibling"} {
			rig.Contains(t, u.refuses(t, "PERMISSION_DENIED", "start_run", with(u.task(), "workspace", dir)).Text, "DSH_RELAY_ALLOWED_WORKSPACE_ROOTS")
		}
		rig.Expect(t, u.Call(t, "list_workspace_sessions", rig.Object{"workspace": u.dir}), "sessions", []any{})
		u.complete(t, "start_run", u.task())
		rig.Expect(t, h.Page(t).Call(t, "workspace.list", nil), `items.#(path=="`+u.dir+`").sessionIds.#`, 1)
	})
	t.Run("limits", func(t *testing.T) {
		fits := pngOf(t, 28, 28)
		for variable, request := range map[string]rig.Object{
			"DSH_RELAY_MAX_TASK_CHARACTERS": u.seeing(text(strings.Repeat("x", 2001))), "DSH_RELAY_MAX_IMAGES": u.seeing(fits, fits, fits, fits),
			"DSH_RELAY_MAX_IMAGE_BYTES": u.seeing(pngOf(t, 40, 40)), "DSH_RELAY_MAX_MESSAGE_IMAGE_BYTES": u.seeing(fits, fits, fits),
		} {
			rig.Contains(t, u.refuses(t, "LIMIT_EXCEEDED", "start_run", request).Get("message").Str, "("+variable+")")
		}
		run := u.complete(t, "start_run", u.seeing(text(model.Prompt("PELICAN", model.Repeat(400, "€"))), fits, fits))
		rig.Expect(t, run, "assistantText", strings.Repeat("€", 341), "assistantTextBytes", 1023, "assistantTextTruncated", true)
		stored := storeBytes(t, h)
		rig.Contains(t, stored, "PELICAN")
		rig.Lacks(t, stored, fits["data"].(string)[:200])
	})
	t.Run("a stalled run stays active", func(t *testing.T) { testStall(t, u) })
}

func testStall(t *testing.T, u user) {
	run, gate := u.hold(t)
	rig.Expect(t, u.awaitField(t, run, "attentionReason", "run_stalled"), "status", "needs_attention", "finishedAt", nil)
	rig.Expect(t, u.Call(t, "list_runs", nil), "runs.@reverse.0.attentionReason", "run_stalled")
	rig.Expect(t, u.h.MCP(t).Call(t, "dsh_wait_session", of(run, "sessionId", sessionOf(run), "timeoutMs", 1000)), "status", "timedOut", "stalled", true)
	rig.Await(t, "word of the stall", func() bool {
		return u.notifications(t, "", run, 1).Get("@reverse.0.payload.attention.reason").Str == "run_stalled"
	})
	u.refuses(t, "INVALID_STATE", "reply_run", of(run, "task", "Too early."))

	cursor, second := u.Call(t, "read_notifications", nil).Get("nextCursor").Str, u.h.Gate(t)
	rig.Expect(t, u.Call(t, "steer_run", of(run, "task", model.Script(second.Hold()))), "accepted", true)
	gate.Release()
	second.Await(t)
	rig.Await(t, "word of the recovery", func() bool {
		return u.notifications(t, cursor, run, 1).Get(`#(payload.status=="running")`).Exists()
	})

	u.awaitField(t, run, "attentionReason", "run_stalled")
	wait := u.as("waiter").Go(t, "wait_run", of(run))
	awaitRequests(t, u.h, "waiter", 1)
	u.Call(t, "cancel_run", of(run))
	rig.Expect(t, wait.Wait(t), "status", "cancelled")
}

// awaitRequests waits until the sidecar has taken that many requests from a principal.
func awaitRequests(t *testing.T, h *rig.Harness, principal string, count int64) {
	t.Helper()
	asked := int64(0)
	rig.Await(t, "the requests to arrive", func() bool {
		asked++
		return h.MCP(t).Named(principal).Call(t, "dsh_whoami", nil).Get("client.requests").Int()-asked >= count
	})
}

func TestTheRowsSettingsHold(t *testing.T) {
	t.Parallel()
	h := rig.Start(t, rig.Options{Config: rig.Object{"clientsFlushMs": 3_600_000, "relay": rig.Object{"maxConcurrency": 1}}})
	u := newUser(t, h)
	list := rig.Request("tools/list", nil)

	t.Run("events and reads write nothing", func(t *testing.T) {
		first, second := h.Gate(t), h.Gate(t)
		run := u.start(t, u.task(first.Hold(), model.Stream(50, "."), model.Read("absent"), second.Hold()))
		first.Await(t)
		before := storeBytes(t, h)
		first.Release()
		u.awaitField(t, run, "assistantText", strings.Repeat(".", 50))
		u.Call(t, "list_runs", nil)
		if storeBytes(t, h) != before {
			t.Error("the store has changed")
		}
		second.Release()
		u.ended(t, run)
	})
	t.Run("waits take no slot", func(t *testing.T) {
		run, _ := u.hold(t)
		var waits []*rig.PendingCall
		for range 20 {
			waits = append(waits, u.as("waiter").Go(t, "wait_run", of(run)))
		}
		awaitRequests(t, h, "waiter", 20)
		u.Call(t, "list_services", nil)
		u.Call(t, "cancel_run", of(run))
		for _, wait := range waits {
			rig.Expect(t, wait.Wait(t), "status", "cancelled")
		}
	})
	t.Run("other calls do", func(t *testing.T) {
		var refusal rig.Reply
		rig.Await(t, "two calls to meet", func() bool {
			call := []byte(rig.Request("tools/call", rig.Object{"name": "list_capabilities"}))
			replies := make(chan rig.Reply)
			for range 8 {
				go func() {
					reply, _ := u.Send(t.Context(), http.MethodPost, call) // A failure is no refusal.
					replies <- reply
				}()
			}
			for range 8 {
				if reply := <-replies; reply.Status == http.StatusTooManyRequests {
					refusal = reply
				}
			}
			return refusal.Status != 0
		})
		wantHTTP(t, refusal, 429, "CONCURRENCY_LIMIT")
	})
	t.Run("answering is off", func(t *testing.T) {
		run := u.start(t, u.task(model.Escalate("true", "because")))
		pending := u.Call(t, "wait_run", of(run)).Get("pending.approvals.0")
		rig.Expect(t, pending, "answerable", false)
		refusal := u.refuses(t, "PERMISSION_DENIED", "answer_request", rig.Object{"requestId": pending.Get("requestId").Str, "decision": "allow"})
		rig.Contains(t, refusal.Text, "answerUserRequests")
		rig.Expect(t, u.Call(t, "wait_run", of(run)), "attentionReason", "approval_required")
		page := h.Page(t)
		page.Decide(t, page.AwaitCard(t, sessionOf(run)), false)
		rig.Expect(t, u.ended(t, run), "status", "succeeded")
	})
	t.Run("a new sidecar ends the last one's lease", func(t *testing.T) {
		run, gate := u.hold(t, "sessionId", sessionOf(u.complete(t, "start_run", u.task())), "permissionPreset", writing)
		killed := killSidecar(t, h)
		gate.Release()
		h.AwaitEndpoint(t, func(file gjson.Result) bool { return file.Get("sidecarPid").Int() != killed })
		rig.Await(t, "the lease to end unasked", func() bool { return permissionOf(t, h, sessionOf(run)) == readOnly })
		rig.Expect(t, u.ended(t, run), "status", "succeeded", "assistantText", "So far.\n\nThe rest.")
		rig.Expect(t, statusOf(t, h), "state", "ready", "ownerEpoch", 1)
	})
	t.Run("a reload returns the waits", func(t *testing.T) {
		run, gate := u.hold(t)
		wait := u.as("patient").Go(t, "wait_run", of(run))
		awaitRequests(t, h, "patient", 1)
		h.Reconfigure(t, rig.Object{"restrictToOwner": true, "answerUserRequests": true})
		rig.Expect(t, wait.Wait(t), "status", "running", "runId", run.Get("runId").Str)
		gate.Release()
		rig.Expect(t, u.ended(t, run), "assistantText", "So far.\n\nThe rest.")
	})
	t.Run("restrictToOwner", func(t *testing.T) { testOwners(t, u) })
	t.Run("another route, directory and limits", func(t *testing.T) {
		dir := rig.TempDir(t)
		old := oldRun("old", "session-gone", u.dir, "", "task", "PELICAN", "taskPersisted", true)
		rig.WriteFile(t, filepath.Join(dir, "state.json"), encode(t, rig.Object{"schemaVersion": 1, "runs": []any{old}}))
		h.Reconfigure(t, rig.Object{"relay": rig.Object{
			"route": "/relay", "stateDirectory": dir, "persistPromptText": true, "rateLimitPerMinute": 2, "requestBodyLimitBytes": 1024,
		}})
		wantAbsent(t, descriptorOf(h))
		descriptor := filepath.Join(dir, "relay-endpoint.json")
		rig.Expect(t, readJSON(t, descriptor), "mcpUrl", h.URL+"/relay", "tokenFilePath", filepath.Join(dir, "relay-token"))
		moved := u.through(dial(t, descriptor))
		wantHTTP(t, moved.as("large").Post(t, list+strings.Repeat(" ", 1024)), 413, "BODY_TOO_LARGE")
		moved.Call(t, "list_services", nil)
		moved.Call(t, "list_services", nil)
		wantHTTP(t, moved.Post(t, list), 429, "RATE_LIMIT")
		rig.Expect(t, moved.as("another").Call(t, "get_run", rig.Object{"runId": "old"}), "task", "PELICAN", "taskPersisted", true)

		proxy := serve(t, h.Command(t, "stdio", "--relay"), "DSH_RELAY_ENDPOINT_DESCRIPTOR="+descriptor)
		var reply rig.Reply
		rig.Await(t, "the proxy to meet the limit", func() bool {
			reply = proxy.RPC(t, "tools/call", rig.Object{"name": "list_services"})
			return !reply.Get("result.structuredContent.services").Exists()
		})
		rig.Expect(t, reply, "error.data.code", "RATE_LIMIT")
		if proxy.listChanges.Load() > 0 {
			t.Error("the proxy took a refusal for an outage")
		}
	})
	t.Run("a token file as an editor saves it, and a default model", func(t *testing.T) {
		file, token := filepath.Join(rig.TempDir(t), "token"), strings.Repeat("e", 43)
		rig.WriteFile(t, file, "\ufeff"+token+" \r\n")
		h.Reconfigure(t, rig.Object{"defaultModel": provider + "/deepseek-v4-pro", "relay": rig.Object{"tokenFile": file}})
		wantHTTP(t, u.Post(t, list), 401, "AUTHENTICATION_REQUIRED")
		rig.Expect(t, u.through(u.WithToken(token)).complete(t, "start_run", u.task()), "modelSelection.model", "deepseek-v4-pro")

		rig.WriteFile(t, file, "too short")
		h.Reconfigure(t, rig.Object{"relay": rig.Object{"tokenFile": file}})
		wantHTTP(t, u.WithToken("too short").Post(t, list), 503, "MISCONFIGURED")
		rig.Contains(t, h.Run(t, "doctor").Stdout, file)
	})
	t.Run("a wrong setting closes only this route", func(t *testing.T) {
		h.Reconfigure(t, rig.Object{"relay": rig.Object{"allowedWorkspaceRoots": "relative"}})
		wantHTTP(t, u.Post(t, list), 503, "MISCONFIGURED")
		wantOutage(t, serve(t, h.Command(t, "stdio", "--relay")), "STATUS_FAILED")
		rig.Contains(t, statusOf(t, h).Get("lastError.message").Str, "relay.allowedWorkspaceRoots")
		h.MCP(t).Call(t, "dsh_list_workspaces", nil)
	})
	t.Run("relay: false", func(t *testing.T) {
		h.Reconfigure(t, rig.Object{"relay": true})
		wantContract(t, u.Client)
		h.Reconfigure(t, rig.Object{"relay": false})
		wantAbsent(t, descriptorOf(h))
		rig.Expect(t, statusOf(t, h), "state", "stopped")
		unserved := u.At("/plugins/never/served").Post(t, list).Status
		rig.Await(t, "the route to go", func() bool { return u.Post(t, list).Status == unserved })
		h.MCP(t).Call(t, "dsh_list_workspaces", nil)
	})
}

func testOwners(t *testing.T, owner user) {
	stranger := owner.as("stranger")
	run := owner.start(t, owner.task(model.Escalate("true", "because")))
	answer := rig.Object{"requestId": owner.Call(t, "wait_run", of(run)).Get("pending.approvals.0.requestId").Str, "decision": "allow"}
	operation, session := rig.Object{"operationId": run.Get("operationId").Str}, rig.Object{"sessionId": sessionOf(run)}
	for tool, arguments := range map[string]rig.Object{
		"get_run": of(run), "status_run": of(run), "wait_run": of(run), "get_run_summary": of(run), "open_run": of(run), "cancel_run": of(run),
		"steer_run": of(run, "task", "Mine."), "reply_run": of(run, "task", "Mine."), "start_run": with(session, "workspace", owner.dir, "task", "Mine."),
		"get_operation": operation, "reconcile_operation": operation, "reconcile_permissions": session, "answer_request": answer,
	} {
		stranger.refuses(t, "PERMISSION_DENIED", tool, arguments)
	}
	owner.Call(t, "answer_request", answer)
	rig.Expect(t, owner.ended(t, run), "status", "succeeded")
	owner.notifications(t, "", run, 1)
	rig.Expect(t, stranger.Call(t, "list_runs", nil), "runs", []any{})
	rig.Expect(t, stranger.Call(t, "read_notifications", nil), "notifications", []any{})
	rig.Expect(t, stranger.Call(t, "list_workspace_sessions", rig.Object{"workspace": owner.dir}), "sessions", []any{})
	rig.Expect(t, stranger.complete(t, "start_run", with(owner.task(), "sessionMode", "latest-idle")), "sessionReused", false)
	rig.Expect(t, owner.h.MCP(t).Named(owner.name).Call(t, "dsh_wait_session", of(run, "sessionId", sessionOf(run))), "status", "completed")
}
