//go:build unix

package relay_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

const runKeys = "runId operationId idempotencyKey serviceId sessionId sessionReused parentRunId workspace webUrl status modelSelection " +
	"permissionPreset agentPreset modelDefaultRestore warnings task taskPersisted taskImageCount cancelRequested startedAt lastProgressAt " +
	"finishedAt promptAdmission promptMessageId assistantText assistantTextBytes assistantTextTruncated lastEventSeq error hostPollContract"

func TestARunFromStartToReply(t *testing.T) {
	t.Parallel()
	testStartToReply(t, newUser(t, shared(t)))
}

func testStartToReply(t *testing.T, u user) {
	started, gate := u.hold(t, "idempotencyKey", " first ")
	id := sessionOf(started)
	wantKeys(t, started.Result, runKeys)
	rig.Expect(t, started, "status", "running", "idempotencyKey", "first", "sessionReused", false, "parentRunId", nil, "workspace", u.dir,
		"webUrl", u.h.URL+"/?sessionId="+id, "modelSelection", nil, "permissionPreset", readOnly, "agentPreset", "standard",
		"modelDefaultRestore", "not-needed", "task", u.h.Model.Requests(id)[0].Prompt, "taskPersisted", true,
		"promptAdmission", "accepted", "finishedAt", nil, "error", nil)
	if warnings := started.Get("warnings").Raw; u.name == "local-user" {
		rig.Contains(t, warnings, "standalone mode cannot withhold")
	} else {
		rig.Equal(t, warnings, "[]")
	}
	rig.Expect(t, gjson.Parse(started.Text), "@this", started.Value())

	u.awaitField(t, started, "assistantText", "So far.")
	rig.Expect(t, u.Call(t, "wait_run", of(started, "timeoutMs", 0)), "status", "running")
	rig.Expect(t, u.Call(t, "wait_run", of(started, "timeoutMs", "20")), "status", "running")
	u.refuses(t, "INVALID_STATE", "reply_run", of(started, "task", "Too early."))
	gate.Release()

	run := u.ended(t, started)
	wantKeys(t, run.Result, runKeys)
	wantTimes(t, run, "startedAt", "lastProgressAt", "finishedAt")
	rig.Expect(t, run, "status", "succeeded", "assistantText", "So far.\n\nThe rest.", "assistantTextBytes", 18, "assistantTextTruncated", false,
		"promptMessageId", prompts(t, u.h, id)[0].Get("data.id").Str, "lastEventSeq", u.h.Page(t).History(t, id, "turn/end")[0].Get("seq").Int())
	for _, tool := range []string{"get_run", "status_run", "cancel_run"} {
		rig.Expect(t, u.Call(t, tool, of(run)), "@this", run.Value())
	}
	u.refuses(t, "INVALID_STATE", "steer_run", of(run, "task", "Too late."))

	reply := u.complete(t, "reply_run", of(run, "task", model.Script(model.Say("Größer."))))
	rig.Expect(t, reply, "status", "succeeded", "assistantText", "Größer.", "assistantTextBytes", 9, "sessionId", id, "sessionReused", true,
		"parentRunId", run.Get("runId").Str, "serviceId", run.Get("serviceId").Str, "permissionPreset", readOnly)
	wantPermission(t, u.h, id, readOnly)
}

func TestHowATurnEndsDecidesTheStatus(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	failed := u.complete(t, "start_run", u.task(model.Fail(400, "no such thing")))
	rig.Expect(t, failed, "status", "failed", "promptAdmission", "accepted")
	if code, message, _ := strings.Cut(failed.Get("error").Str, ": "); code == "" || !strings.Contains(message, "no such thing") {
		t.Errorf("error = %s, want CODE: message", failed.Get("error"))
	}

	cut := u.complete(t, "reply_run", of(failed, "task", model.Script(model.Say("Half"), model.MaxTokens())))
	rig.Expect(t, cut, "status", "incomplete", "assistantText", "Half", "warnings.#", 1, "error", nil)
	rig.Expect(t, u.Call(t, "get_run_summary", of(cut)), "nextAction", "reply")

	stopped, _ := u.hold(t, "sessionId", sessionOf(cut))
	u.h.Page(t).Cancel(t, sessionOf(stopped))
	rig.Expect(t, u.ended(t, stopped), "status", "cancelled", "cancelRequested", false, "error", nil)
}

func TestARunEndsWhereAnotherPromptBegins(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	run, gate := u.hold(t)
	page := u.h.Page(t)
	page.Prompt(t, sessionOf(run), model.Script(model.Say("For the page.")))
	gate.Release()
	page.AwaitTurn(t, sessionOf(run), 2)
	rig.Expect(t, u.ended(t, run), "assistantText", "So far.\n\nThe rest.")
}

func TestSteerAndCancel(t *testing.T) {
	t.Parallel()
	testSteerAndCancel(t, newUser(t, shared(t)))
}

func testSteerAndCancel(t *testing.T, u user) {
	run, gate := u.hold(t)
	second := u.h.Gate(t)
	steer := of(run, "task", model.Script(model.Say("Steered."), model.Read("absent"), second.Hold()), "idempotencyKey", "steer")
	steered := u.Call(t, "steer_run", steer)
	wantKeys(t, steered.Result, "accepted messageId durable operationId run")
	rig.Expect(t, steered, "accepted", true, "durable", true, "run.runId", run.Get("runId").Str, "run.status", "running")
	rig.Expect(t, u.Call(t, "steer_run", steer), "replayed", true, "operationId", steered.Get("operationId").Str, "messageId", steered.Get("messageId").Str)
	u.refuses(t, "OPERATION_CONFLICT", "steer_run", with(steer, "task", "Otherwise."))
	u.refuses(t, "OPERATION_CONFLICT", "cancel_run", of(run, "idempotencyKey", "steer"))

	gate.Release()
	second.Await(t)
	rig.Expect(t, u.Call(t, "cancel_run", of(run, "idempotencyKey", "cancel")), "cancelRequested", true)
	rig.Expect(t, u.ended(t, run), "status", "cancelled", "assistantText", "So far.\n\nThe rest.\n\nSteered.")
	rig.Expect(t, u.Call(t, "cancel_run", of(run, "idempotencyKey", "cancel")), "status", "cancelled")
	rig.Expect(t, u.Call(t, "steer_run", steer), "replayed", true, "run.status", "cancelled")

	wantPrompts(t, u.h, sessionOf(run), 2)
	messageID := prompts(t, u.h, sessionOf(run))[1].Get("data.id").Str
	rig.Expect(t, steered, "messageId", messageID)
	rig.Expect(t, u.Call(t, "reconcile_operation", rig.Object{"operationId": steered.Get("operationId").Str}),
		"operation.kind", "steer", "operation.state", "acknowledged", "operation.messageId", messageID, "run.status", "cancelled")
}

func TestCancelAtAwkwardMoments(t *testing.T) {
	t.Parallel()
	testAwkwardCancels(t, newUser(t, shared(t)))
}

func testAwkwardCancels(t *testing.T, u user) {
	cancel := func(run rig.Result) {
		t.Helper()
		u.Call(t, "cancel_run", of(run))
		rig.Expect(t, u.ended(t, run), "status", "cancelled", "pending", nil)
	}
	// The Harness logs no end for a turn that is cancelled before the model's headers.
	gate := u.h.Gate(t)
	run := u.start(t, u.task(gate.Hold(), model.Fail(400, "never sent")))
	gate.Await(t)
	cancel(run)
	run = u.Call(t, "reply_run", of(run, "task", model.Script(gate.Hold(), model.Fail(400, "never sent"))))
	gate.AwaitCount(t, 2)
	u.h.Page(t).Cancel(t, sessionOf(run))
	rig.Expect(t, u.ended(t, run), "status", "cancelled")

	run = u.Call(t, "reply_run", of(run, "task", model.Script(model.Escalate("true", "because"))))
	u.awaitField(t, run, "attentionReason", "approval_required")
	cancel(run)

	run = u.Call(t, "reply_run", of(run, "task", model.Script(gate.Hold())))
	u.Call(t, "steer_run", of(run, "task", model.Script(model.Say("Never read."))))
	cancel(run)
	rig.Expect(t, u.complete(t, "reply_run", of(run, "task", model.Script(model.Say("Clean.")))), "assistantText", "Clean.")
	rig.Lacks(t, fmt.Sprint(u.h.Page(t).History(t, sessionOf(run), "assistant/message")), "Never read.")
}

func TestTheSummaryFollowsTheClockAndTheDigest(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	gate := u.h.Gate(t)
	run := u.start(t, with(u.task(
		model.Usage(200, 20, 5), model.Write("a.txt", "a"), model.Usage(300, 30, 7), model.Read("absent"), gate.Hold(), model.Usage(1, 2, 0), model.Say("Done."),
	), "permissionPreset", writing, "provider", provider, "model", "deepseek-v4-pro", "reasoningEffort", "max"))
	gate.Await(t)
	var during rig.Result
	rig.Await(t, "both tool calls to count", func() bool {
		during = u.Call(t, "get_run_summary", of(run))
		return during.Get("progress.failedToolCalls").Int() == 1
	})
	rig.Expect(t, during, "status", "running", "nextAction", "wait", "finishedAt", nil, "progress.toolCalls", 2, "usage.inputTokens", 500)
	rig.Await(t, "elapsedMs to grow without an event", func() bool {
		last := during
		during = u.Call(t, "get_run_summary", of(run))
		return during.Get("updatedAt").Str == last.Get("updatedAt").Str && during.Get("elapsedMs").Int() > last.Get("elapsedMs").Int()
	})

	gate.Release()
	run = u.ended(t, run)
	summary := u.Call(t, "get_run_summary", of(run))
	wantKeys(t, summary.Result, "runId status provider model reasoningEffort permissionMode startedAt updatedAt nextAction elapsedMs finishedAt progress usage")
	rig.Expect(t, summary, "status", "succeeded", "nextAction", "none", "permissionMode", writing,
		"provider", provider, "model", "deepseek-v4-pro", "reasoningEffort", "max",
		"elapsedMs", run.Get("finishedAt").Time().Sub(run.Get("startedAt").Time()).Milliseconds(),
		"usage", rig.Object{"inputTokens": 501, "outputTokens": 52, "cacheReadTokens": 12, "cacheWriteTokens": 0},
		"progress", rig.Object{"toolCalls": 2, "failedToolCalls": 1, "filesChanged": []string{"a.txt"}})
}

func TestAChosenModelIsOnlyTheSessions(t *testing.T) {
	t.Parallel()
	testModelChoice(t, newUser(t, shared(t)))
}

func testModelChoice(t *testing.T, u user) {
	choice := rig.Object{"provider": provider, "model": "deepseek-v4-pro", "reasoningEffort": "max"}
	run := u.complete(t, "start_run", with(choice, "workspace", u.dir, "task", "Think."))
	rig.Expect(t, run, "status", "succeeded", "modelSelection", choice, "modelDefaultRestore", "not-needed")
	rig.Expect(t, u.complete(t, "reply_run", of(run, "task", "More.")), "modelSelection", nil)
	requests := u.h.Model.Requests(sessionOf(run))
	if last := requests[len(requests)-1]; len(requests) != 2 || last.Model != "deepseek-v4-pro" || last.Effort != "max" {
		t.Errorf("the model got %+v", requests)
	}
	rig.Expect(t, u.h.Page(t).Call(t, "host.describe", nil), "model", "deepseek-v4-flash")
}

func TestReusingSessions(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	page, latest := u.h.Page(t), with(u.task(), "sessionMode", "latest-idle")
	workspaceID := u.Call(t, "start_service", rig.Object{"workspace": u.dir}).Get("workspaceId").Str
	blank := sessionOf(page.Call(t, "session.create", rig.Object{"workspaceId": workspaceID}))
	first := u.complete(t, "start_run", latest)
	rig.Expect(t, first, "sessionReused", false)
	older := sessionOf(first)

	busy, gate := u.hold(t)
	newer := sessionOf(busy)
	u.refuses(t, "INVALID_STATE", "start_run", with(u.task(), "sessionId", newer))
	rig.Expect(t, u.complete(t, "start_run", with(latest, "task", model.Script(model.Subagent(model.Say("Helped."))))), "sessionId", older, "sessionReused", true)
	listed := u.Call(t, "list_workspace_sessions", rig.Object{"workspace": u.dir})
	wantKeys(t, listed.Get("sessions.0"), "sessionId updatedAt running blank archived cwd agentPreset")
	rig.Expect(t, listed, "workspace", rig.Object{"workspaceId": workspaceID, "path": u.dir, "title": filepath.Base(u.dir)},
		"sessions.#.sessionId", []string{older, newer, blank}, "sessions.1.running", true, "sessions.#.blank", []bool{false, false, true})
	gate.Release()
	u.ended(t, busy)

	page.Call(t, "workspace.archiveSession", rig.Object{"sessionId": older})
	rig.Expect(t, u.Call(t, "list_workspace_sessions", rig.Object{"workspace": u.dir}), "sessions.#(archived==true)#.sessionId", []string{older})
	rig.Expect(t, u.complete(t, "start_run", latest), "sessionId", newer)
	subagent := page.Call(t, "session.list", nil).Get(`items.#(parentSessionId=="` + older + `").sessionId`).Str
	for code, arguments := range map[string][]rig.Object{
		"INVALID_STATE":     {with(u.task(), "sessionId", older), with(u.task(), "sessionId", subagent), with(u.task(), "sessionId", newer, "agentPreset", "minimal")},
		"INVALID_ARGUMENT":  {with(u.task(), "sessionId", newer, "workspace", register(t, u.h)), with(latest, "sessionId", newer)},
		"session-not-found": {with(u.task(), "sessionId", "session-absent")},
	} {
		for _, wrong := range arguments {
			u.refuses(t, code, "start_run", wrong)
		}
	}
	rig.Expect(t, u.complete(t, "start_run", with(latest, "agentPreset", "standard")), "sessionReused", false)
}

func TestMistakesHaveCodesAndCreateNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	good := with(u.task(), "idempotencyKey", "kept-free")
	for code, mistakes := range map[string][]rig.Object{
		"INVALID_ARGUMENT": {
			with(good, "task", " \n"), with(good, "content", []rig.Object{text("both")}), with(good, "task", nil, "content", []rig.Object{text(" ")}),
			with(good, "model", "eye"), with(good, "reasoningEffort", "max"),
			with(good, "workspace", "relative"), with(good, "workspace", filepath.Join(u.dir, "absent")),
		},
		"LIMIT_EXCEEDED": {with(good, "task", strings.Repeat("😀", 50_000)+"x")},
		"model-unavailable": {
			with(good, "provider", "nobody", "model", "eye"), with(good, "provider", provider, "model", "nothing"),
			with(good, "provider", provider, "model", "deepseek-v4-pro", "reasoningEffort", "frantic"),
		},
		"agent-preset-not-found": {with(good, "agentPreset", "nope")},
	} {
		for _, mistake := range mistakes {
			first := u.refuses(t, code, "start_run", mistake)
			rig.Expect(t, first, "retryable", false, "nextAction", "none")
			rig.Expect(t, u.Try(t, "start_run", mistake), "@this", first.Value())
		}
	}
	for tool, mistakes := range map[string][]rig.Object{
		"start_run": {with(good, "permisionPreset", writing), with(good, "permissionPreset", "all"), with(good, "idempotencyKey", strings.Repeat("k", 129)), {}},
		"wait_run":  {{"runId": "r", "timeoutMs": 30_001}},
		"no_tool":   {{}},
	} {
		for _, mistake := range mistakes {
			if result := u.Try(t, tool, mistake); !result.IsError || result.Exists() || !strings.HasPrefix(result.Text, "MCP error -32602") {
				t.Errorf("%s %v gave %s", tool, mistake, result.Reply.Body)
			}
		}
	}
	for tool, id := range map[string]string{
		"get_run": "runId", "wait_run": "runId", "cancel_run": "runId", "open_run": "runId", "get_operation": "operationId",
		"reconcile_operation": "operationId", "stop_service": "serviceId", "open_service": "serviceId",
	} {
		u.refuses(t, "NOT_FOUND", tool, rig.Object{id: "absent"})
	}
	u.wantSessions(t, 0)
	rig.Expect(t, u.Call(t, "list_services", nil), `services.#(workspace=="`+u.dir+`")`, nil)

	rig.Contains(t, u.Refused(t, "start_run", with(good, "sandbox", "read-only")), `unknown argument "sandbox"; did you mean permissionPreset?`)
	started := u.start(t, with(good, "content", []any{}, "sessionId", "", "model", nil, "wait_for_previous", true))
	rig.Expect(t, u.ended(t, started), "status", "succeeded")
}

func TestTwentyCallersWithOneKeyGetOneRun(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	request := with(u.task(model.Say("Once.")), "idempotencyKey", "k1")
	run := startAtOnce(t, request, u)

	conflict := u.refuses(t, "OPERATION_CONFLICT", "start_run", with(request, "task", "Something else."))
	rig.Expect(t, conflict, "nextAction", "status", "retryable", false, "runId", run.Get("runId").Str, "operationId", run.Get("operationId").Str)
	u.refuses(t, "OPERATION_CONFLICT", "start_run", with(request, "permissionPreset", writing))
	u.refuses(t, "OPERATION_CONFLICT", "reply_run", of(run, "task", "Again.", "idempotencyKey", "k1"))

	operation := u.Call(t, "get_operation", rig.Object{"operationId": run.Get("operationId").Str}).Get("operation")
	wantKeys(t, operation, "operationId clientPrincipalId idempotencyKey requestFingerprint runId kind rpcId fencingEpoch state messageId error createdAt updatedAt")
	rig.Expect(t, operation, "clientPrincipalId", u.name, "idempotencyKey", "k1", "kind", "start", "state", "acknowledged", "runId", run.Get("runId").Str,
		"requestFingerprint", fingerprint(t, request), "rpcId", prompts(t, u.h, sessionOf(run))[0].Get("data.source.rpcId").Str)

	u.as(u.name+"-2").complete(t, "start_run", request)
	u.wantSessions(t, 2)

	workspaceID := u.Call(t, "start_service", rig.Object{"workspace": u.dir}).Get("workspaceId").Str
	u.h.Page(t).Call(t, "workspace.delete", rig.Object{"workspaceId": workspaceID})
	rig.Expect(t, u.start(t, request), "@this", run.Value())
	u.refuses(t, "PERMISSION_DENIED", "start_run", with(request, "task", "Something else."))
}

// startAtOnce sends a request 20 times, spread over one principal's connections, and returns its one run, ended.
func startAtOnce(t *testing.T, request rig.Object, connections ...user) rig.Result {
	t.Helper()
	calls := make([]*rig.PendingCall, 20)
	for i := range calls {
		calls[i] = connections[i%len(connections)].Go(t, "start_run", request)
	}
	u := connections[0]
	run := u.ended(t, calls[0].Wait(t))
	for _, call := range calls {
		rig.Expect(t, call.Wait(t), "runId", run.Get("runId").Str, "sessionId", sessionOf(run), "promptAdmission", "accepted")
	}
	u.wantSessions(t, 1)
	wantPrompts(t, u.h, sessionOf(run), 1)
	return run
}

func TestServicesAndTheirRuns(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	service := u.Call(t, "start_service", rig.Object{"workspace": u.dir})
	named := rig.Object{"serviceId": service.Get("serviceId").Str}
	wantKeys(t, service.Result, "serviceId workspaceId workspace status webUrl browserOpened browserError managedProcess processId attachedAt stoppedAt")
	rig.Expect(t, service, "workspace", u.dir, "status", "running", "webUrl", u.h.URL+"/", "browserOpened", false, "managedProcess", false, "stoppedAt", nil)
	rig.Expect(t, u.Call(t, "start_service", rig.Object{"workspace": u.dir + "/"}), "@this", service.Value())
	rig.Expect(t, u.Call(t, "open_service", named), "browserOpened", true, "browserError", nil)

	first := u.complete(t, "start_review", with(u.task(), "openBrowser", true))
	second := u.complete(t, "reply_run", of(first, "task", "More."))
	third, gate := u.hold(t)
	rig.Expect(t, u.Call(t, "open_run", of(third)), "status", "running", "warnings", []any{})
	opened := strings.Join([]string{u.h.URL + "/", first.Get("webUrl").Str, third.Get("webUrl").Str, ""}, "\n")
	rig.Await(t, "three pages to open", func() bool { return len(rig.ReadFile(t, filepath.Join(u.h.UserHome, "opened"))) == len(opened) })
	rig.Contains(t, rig.ReadFile(t, filepath.Join(u.h.UserHome, "opened")), opened)
	rig.WriteFile(t, filepath.Join(u.h.UserHome, "no-desktop"), "")
	// An opener that is slow to fail passes for one that works.
	rig.Await(t, "both calls to report the failure", func() bool {
		return strings.Contains(u.Call(t, "open_service", named).Get("browserError").Str, "no browser was opened") &&
			strings.Contains(u.Call(t, "open_run", of(first)).Get("warnings.0").Str, first.Get("webUrl").Str)
	})

	ids := []string{first.Get("runId").Str, second.Get("runId").Str, third.Get("runId").Str}
	rig.Expect(t, u.Call(t, "list_runs", named), "runs.#.runId", ids, "runs.2.status", "running", "nextCursor", nil)
	page := u.Call(t, "list_runs", with(named, "limit", 2))
	rig.Expect(t, page, "runs.#.runId", ids[:2])
	rig.Expect(t, u.Call(t, "list_runs", with(named, "limit", 2, "cursor", page.Get("nextCursor").Str)), "runs.#.runId", ids[2:], "nextCursor", nil)
	rig.Contains(t, u.as("somebody-else").Call(t, "list_runs", nil).Text, ids...)
	u.refuses(t, "INVALID_CURSOR", "list_runs", rig.Object{"cursor": "first"})

	stopped := u.Call(t, "stop_service", named)
	wantTimes(t, stopped, "attachedAt", "stoppedAt")
	rig.Expect(t, u.Call(t, "stop_service", named), "@this", stopped.Value())
	gate.Release()
	rig.Expect(t, u.ended(t, third), "status", "succeeded")
	u.Call(t, "start_service", rig.Object{"workspace": u.dir})
	rig.Expect(t, u.Call(t, "list_services", nil), `services.#(workspace=="`+u.dir+`")#.status`, []string{"stopped", "running"})
}
