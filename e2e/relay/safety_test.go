//go:build unix

package relay_test

import (
	"os"
	"path/filepath"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestRunsAreReadOnlyUnlessAsked(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	write := u.task(model.Write("a.txt", "written"))
	rig.Contains(t, u.Refused(t, "start_review", with(write, "permissionPreset", writing)), "permissionPreset")
	for _, tool := range []string{"start_run", "start_review"} {
		run := u.complete(t, tool, write)
		rig.Expect(t, run, "status", "succeeded", "permissionPreset", readOnly)
		wantPermission(t, u.h, sessionOf(run), readOnly)
		wantAbsent(t, filepath.Join(u.dir, "a.txt"))
	}
	id := sessionOf(u.complete(t, "start_run", with(write, "permissionPreset", writing)))
	rig.Contains(t, rig.ReadFile(t, filepath.Join(u.dir, "a.txt")), "written")

	// A review stays read-only in the turn that the end of its job starts.
	review := u.Call(t, "start_review", with(u.task(model.Job(`until [ -e go ] || [ ! -d "$PWD" ]; do sleep 0.05; done`), model.Say("Running."),
		model.NextTurn(), model.Write("late.txt", "x"), model.Say("Reviewed.")), "sessionId", id))
	u.h.Page(t).AwaitTurn(t, id, 2)
	rig.WriteFile(t, filepath.Join(u.dir, "go"), "")
	rig.Expect(t, u.ended(t, review), "status", "succeeded", "assistantText", "Running.\n\nReviewed.")
	wantAbsent(t, filepath.Join(u.dir, "late.txt"))
	wantPermission(t, u.h, id, writing)
}

func TestFullAccessNeedsConsentEachTime(t *testing.T) {
	t.Parallel()
	const code = "DANGEROUS_PERMISSION_CONFIRMATION_REQUIRED"
	u := newUser(t, shared(t))
	request := with(u.task(), "permissionPreset", unlimited)
	rig.Expect(t, u.refuses(t, code, "start_run", request), "nextAction", "confirm")
	u.wantSessions(t, 0)
	run := u.complete(t, "start_run", with(request, "confirmedDangerousPermission", true))
	wantPermission(t, u.h, sessionOf(run), unlimited)

	u.refuses(t, code, "reply_run", of(run, "task", "Inherited."))
	rig.Expect(t, u.complete(t, "reply_run", of(run, "task", "Inherited.", "confirmedDangerousPermission", true)), "permissionPreset", unlimited)
}

func TestOnlyRegisteredWorkspacesAreAllowed(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	outside, inside := rig.TempDir(t), filepath.Join(u.dir, "inside")
	rig.Must(t, os.Mkdir(inside, 0o700))
	rig.Must(t, os.Symlink(outside, filepath.Join(u.dir, "out")))
	rig.Must(t, os.Symlink(u.dir, filepath.Join(outside, "in")))
	for _, dir := range []string{outside, inside, filepath.Join(u.dir, "out"), u.dir + "/out/.."} {
		rig.Contains(t, u.refuses(t, "PERMISSION_DENIED", "start_run", with(u.task(), "workspace", dir)).Get("message").Str, "not registered")
		u.refuses(t, "PERMISSION_DENIED", "start_service", rig.Object{"workspace": dir})
		u.refuses(t, "PERMISSION_DENIED", "list_workspace_sessions", rig.Object{"workspace": dir})
	}
	rig.Expect(t, u.complete(t, "start_run", with(u.task(), "workspace", filepath.Join(outside, "in"))), "workspace", u.dir)

	listed := u.Call(t, "list_workspaces", nil)
	own := listed.Get(`workspaces.#(path=="` + u.dir + `")`)
	wantKeys(t, own, "workspaceId path title sessionCount")
	rig.Expect(t, own, "sessionCount", 1)
	rig.Expect(t, listed, "mode", "harness-registry", "roots", []any{})
}

func TestALeasePutsThePermissionBack(t *testing.T) {
	t.Parallel()
	testLease(t, newUser(t, shared(t)))
}

func testLease(t *testing.T, u user) {
	id := sessionOf(u.complete(t, "start_run", u.task()))
	session := rig.Object{"sessionId": id}
	rig.Expect(t, u.Call(t, "reconcile_permissions", session), "@this", with(session, "restored", true))

	run, gate := u.hold(t, "sessionId", id, "permissionPreset", writing)
	rig.Expect(t, u.Call(t, "reconcile_permissions", session), "restored", false)
	wantPermission(t, u.h, id, writing)
	rig.Expect(t, u.refuses(t, "PERMISSION_LEASE_CONFLICT", "start_run", with(u.task(), "sessionId", id)), "nextAction", "wait", "runId", run.Get("runId").Str)
	gate.Release()
	u.ended(t, run)
	wantPermission(t, u.h, id, readOnly)

	run, _ = u.hold(t, "sessionId", id, "permissionPreset", writing)
	u.Call(t, "cancel_run", of(run))
	u.ended(t, run)
	wantPermission(t, u.h, id, readOnly)

	run, gate = u.hold(t, "sessionId", id, "permissionPreset", unlimited, "confirmedDangerousPermission", true)
	choosePermission(t, u.h, id, writing)
	gate.Release()
	rig.Expect(t, u.ended(t, run), "status", "succeeded")
	wantPermission(t, u.h, id, writing)
}

func TestTheStoreHoldsNoPromptOrImage(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	picture := pngOf(t, 9, 9)
	run := u.complete(t, "start_run", u.seeing(text("PELICAN-PROMPT"), picture))
	u.complete(t, "reply_run", of(run, "task", model.Prompt("PELICAN-REPLY", model.Say("HERON-ANSWER"))))
	stored := storeBytes(t, u.h)
	rig.Contains(t, stored, "HERON-ANSWER")
	rig.Lacks(t, stored, "PELICAN", picture["data"].(string))
}

func TestApprovalsAndQuestionsNeedAttention(t *testing.T) {
	t.Parallel()
	testAttention(t, newUser(t, shared(t)))
}

func testAttention(t *testing.T, u user) {
	cursor := u.Call(t, "read_notifications", nil).Get("nextCursor").Str
	run := u.start(t, u.task(model.Escalate("echo yes >granted", "to write a file"), model.Ask("Red or blue?", "red", "blue"), model.EchoResult()))
	waited := u.Call(t, "wait_run", of(run))
	rig.Expect(t, waited, "status", "needs_attention", "attentionReason", "approval_required", "finishedAt", nil, "pending.count", 1,
		"pending.approvals.0.toolName", "bash", "pending.approvals.0.command", "echo yes >granted", "pending.approvals.0.answerable", true, "pending.questions", []any{})
	summary := u.Call(t, "get_run_summary", of(run))
	rig.Expect(t, summary, "nextAction", "open-session", "attention.reason", "approval_required")
	rig.Contains(t, summary.Get("attention.detail").Str, "to write a file")
	approval := rig.Object{"requestId": waited.Get("pending.approvals.0.requestId").Str, "decision": "allow"}
	rig.Expect(t, u.Call(t, "answer_request", approval), "kind", "approval", "outcome", "allowed-once", "sessionId", sessionOf(run))
	u.refuses(t, "NOT_FOUND", "answer_request", approval)

	waited = u.Call(t, "wait_run", of(run))
	rig.Expect(t, waited, "attentionReason", "question_asked", "pending.questions.0.questions.0.question", "Red or blue?", "pending.approvals", []any{})
	rig.Expect(t, u.Call(t, "answer_request", rig.Object{
		"requestId": waited.Get("pending.questions.0.requestId").Str, "answers": []rig.Object{{"id": "q1", "selected": []string{"blue"}}},
	}), "kind", "question", "outcome", "answered")
	run = u.ended(t, run)
	rig.Expect(t, run, "status", "succeeded", "attentionReason", nil, "pending", nil)
	rig.Contains(t, run.Get("assistantText").Str, "blue")
	rig.Contains(t, rig.ReadFile(t, filepath.Join(u.dir, "granted")), "yes")

	told := u.notifications(t, cursor, run, 5)
	wantKeys(t, told.Get("0"), "runId kind payload eventId cursor occurredAt")
	rig.Expect(t, told, "0.kind", "attention", "0.payload.kind", "attention-required", "0.payload.interaction", "approval",
		"0.payload.sessionId", sessionOf(run), "0.payload.details.approvalId", approval["requestId"], "0.payload.details.toolName", "bash",
		`#(payload.kind=="attention-resolved")#|#.payload.outcome`, []string{"allowed-once", "answered"},
		`#(payload.interaction=="question").payload.details.questions.0.question`, "Red or blue?",
		`#(kind=="run-summary").payload`, u.Call(t, "get_run_summary", of(run)).Value())
	latest := u.Call(t, "read_notifications", rig.Object{"cursor": told.Get("4.cursor").Str})
	rig.Lacks(t, latest.Text, run.Get("runId").Str)
	wrong := u.refuses(t, "INVALID_CURSOR", "read_notifications", rig.Object{"cursor": "9" + latest.Get("nextCursor").Str})
	if wrong.Get("latestCursor").Int() < latest.Get("nextCursor").Int() {
		t.Errorf("no latestCursor in %s", wrong.Text)
	}
}

func TestAReviewNeverHasAnAgentThatLeavesTheSandbox(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	u.refuses(t, "PERMISSION_DENIED", "start_review", with(u.task(), "agentPreset", "Minimal"))
	u.wantSessions(t, 0)
	review := u.complete(t, "start_review", u.task())
	rig.Expect(t, review, "agentPreset", "standard", "warnings", []any{})

	minimal := with(u.task(), "agentPreset", "minimal")
	rig.Contains(t, u.refuses(t, "PERMISSION_DENIED", "start_run", minimal).Text, "minimal", "outside the sandbox")
	run := u.complete(t, "start_run", with(minimal, "permissionPreset", unlimited, "confirmedDangerousPermission", true))
	u.refuses(t, "PERMISSION_DENIED", "start_review", with(u.task(), "sessionId", sessionOf(run)))
	rig.Expect(t, u.complete(t, "start_review", with(u.task(), "sessionMode", "latest-idle")), "sessionId", sessionOf(review))
}
