package mcp

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

const writeMark = "echo granted > mark.txt"

// asking starts a read-only run that asks to write a file, and returns its session and the request.
func (c caller) asking() (id string, request object) {
	c.t.Helper()
	result := c.run(model.Script(model.Escalate(writeMark, "the task needs it")), object{"permissionPreset": "read-only"})
	rig.Expect(c.t, result, "status", "needsInput", "running", true, "pending.count", 1,
		"pending.approvals.0.toolName", "bash", "pending.approvals.0.command", writeMark)
	rig.Contains(c.t, result.Get("pending.approvals.0.reason").Str, "the task needs it")
	return result.Get("sessionId").Str, object{"requestId": result.Get("pending.approvals.0.id").Str}
}

// expectGranted waits for the run from asking, and checks whether its command ran.
func (c caller) expectGranted(id string, want bool) {
	c.t.Helper()
	c.h.Page(c.t).AwaitTurn(c.t, id, 1)
	if granted := os.Remove(filepath.Join(c.cwd, "mark.txt")) == nil; granted != want {
		c.t.Errorf("the command ran: %v, want %v", granted, want)
	}
}

// allowCard tries to allow an approval that the page shows, and which may reach the sidecar later.
func (c caller) allowCard(card rig.Card) (result rig.Result) {
	c.t.Helper()
	rig.Await(c.t, "the sidecar to know the request", func() bool {
		result = c.Try(c.t, "dsh_answer_request", merged(object{"requestId": card.Get("approvalId").Str}, allow))
		return !strings.Contains(result.Text, "not pending")
	})
	return result
}

var allow, deny = object{"decision": "allow"}, object{"decision": "deny"}

func TestOnlyAPersonAnswersByDefault(t *testing.T) {
	t.Parallel()
	c := callerOf(t, stock(t))
	id, request := c.asking()
	c.refused("dsh_answer_request", merged(request, allow), "answerUserRequests", "Harness page")
	second := c.wait(id, object{"timeoutMs": 1000})
	rig.Expect(t, second, "status", "timedOut", "pending.count", 1, "pending.approvals.0.answerable", nil)
	rig.Contains(t, second.Get("note").Str, "Harness page")
	rig.Expect(t, c.as("onlooker").wait(id), "status", "needsInput")
	rig.Expect(t, c.call("dsh_read_session", of(id)), "pending.approvals.0.id", request["requestId"])

	blocked := c.Go(t, "dsh_wait_session", of(id))
	page := c.h.Page(t)
	page.Decide(t, page.AwaitCard(t, id), true)
	rig.Expect(t, blocked.Wait(t), "turnEndReason", "completed", "pending", nil)
	c.expectGranted(id, true)
}

func TestApprovalsRaceThePage(t *testing.T) {
	t.Parallel()
	c := callerOf(t, guarded(t))
	page := c.h.Page(t)

	id, request := c.asking()
	listed := c.call("dsh_list_requests")
	rig.Expect(t, listed, "count", 1, "sessions.0.sessionId", id, "sessions.0.running", true,
		"sessions.0.pending.approvals.0.command", writeMark, "sessions.0.pending.approvals.0.answerable", true)
	rig.Expect(t, c.wait(id), "status", "needsInput")
	for _, unclear := range []any{nil, "yes", "allow-always", true} {
		c.refused("dsh_answer_request", merged(request, object{"decision": unclear}), "allow", "deny")
	}
	card := page.AwaitCard(t, id)
	rig.Expect(t, c.call("dsh_answer_request", request, allow), "@this",
		merged(request, object{"sessionId": id, "kind": "approval", "outcome": "allowed-once", "toolName": "bash"}))
	page.AwaitWithdrawn(t, card)
	c.expectGranted(id, true)
	rig.Expect(t, c.call("dsh_list_requests", of(id)), "count", 0, "scanned", 1)
	rig.Expect(t, c.call("dsh_list_requests", of(id), object{"includeSettled": true}), "sessions.0.settled.approvals.0.outcome", "allowed-once")

	id, _ = c.asking()
	card = page.AwaitCard(t, id)
	rig.Expect(t, c.call("dsh_answer_request", object{"requestId": card.Get("callId").Str}, deny), "outcome", "rejected")
	if page.Decide(t, card, true) {
		t.Error("the Harness took the page's late answer")
	}
	c.expectGranted(id, false)

	id, request = c.asking()
	page.Decide(t, page.AwaitCard(t, id), false)
	c.refused("dsh_answer_request", merged(request, allow), "not pending", "Nothing was granted")
	c.expectGranted(id, false)
	rig.Expect(t, c.call("dsh_list_requests", of("session-none")), "count", 0, "scanned", 0)
}

func TestACancelReleasesItsRequest(t *testing.T) {
	t.Parallel()
	c := callerOf(t, guarded(t))
	id, request := c.asking()
	c.call("dsh_cancel_session", of(id))
	c.expectGranted(id, false)
	rig.Await(t, "the end of the run", func() bool { return !c.wait(id).Get("running").Bool() })
	rig.Expect(t, c.wait(id), "turnEndReason", "aborted", "pending", nil)
	c.refused("dsh_answer_request", merged(request, allow), "not pending")
	rig.Expect(t, c.call("dsh_list_requests", object{"includeSettled": true}), "sessions.0.pending.count", 0, "sessions.0.settled.approvals.0.outcome", "cancelled")
}

func TestQuestions(t *testing.T) {
	t.Parallel()
	c := callerOf(t, guarded(t))
	ask := func() (string, object) {
		result := c.run(model.Script(model.Ask("Red or blue?", "red", "blue"), model.EchoResult()))
		rig.Expect(t, result, "status", "needsInput", "pending.questions.0.state", "open",
			"pending.questions.0.questions.0.question", "Red or blue?", "pending.questions.0.questions.0.options.#.label", []string{"red", "blue"})
		rig.Contains(t, result.Get("note").Str, "dsh_answer_request")
		return result.Get("sessionId").Str, object{"requestId": result.Get("pending.questions.0.callId").Str}
	}
	choose := func(labels ...string) object { return object{"answers": []object{{"id": "q1", "selected": labels}}} }

	id, request := ask()
	c.refused("dsh_answer_request", merged(request, allow), "q1")
	c.refused("dsh_answer_request", merged(request, choose("red", "blue")), "takes one answer")
	page := c.h.Page(t)
	card := page.AwaitCard(t, id)
	rig.Expect(t, c.call("dsh_answer_request", request, choose(" Blue")), "kind", "question", "answers", choose("blue")["answers"])
	page.AwaitWithdrawn(t, card)
	rig.Contains(t, c.finish(id).Get("text").Str, `"id":"q1"`, `["blue"]`)
	rig.Expect(t, c.call("dsh_list_requests", of(id), object{"includeSettled": true}), "sessions.0.settled.questions.0.answers.0.selected", []string{"blue"})

	id, request = ask()
	c.call("dsh_answer_request", request, choose("green"))
	rig.Contains(t, c.finish(id).Get("text").Str, `"custom":"green"`)

	id, request = ask()
	c.call("dsh_answer_request", request, deny)
	rig.Expect(t, c.finish(id), "digest.failedToolCalls.#.tool", []string{"ask_user_question"})
}

func TestPlanReview(t *testing.T) {
	t.Parallel()
	c := callerOf(t, guarded(t))
	id := c.session()
	plan := model.Script(model.ExitPlanMode("# Plan"))
	early := c.proceed(id, plan)
	rig.Expect(t, early, "digest.failedToolCalls.#.tool", []string{"exit_plan_mode"})
	rig.Equal(t, early.Get("digest.decisions.#").Int(), 0)
	rig.Expect(t, c.call("dsh_run_command", of(id), object{"line": "/plan"}), "kind", "success")
	// A wait ends at once while a request is open.
	decisionsOf := func(run object) (decisions string) {
		rig.Await(t, "the end of the run", func() bool {
			result := c.wait(id, run)
			decisions = result.Get("digest.decisions").Raw
			return !result.Get("running").Bool()
		})
		return decisions
	}
	rig.Contains(t, decisionsOf(c.send(id, plan, object{"requestTimeoutMs": 1000})), `"outcome":"rejected","by":"timeout"}`)
	stopped := object{"runId": c.proceed(id, plan).Get("runId").Str}
	c.call("dsh_cancel_session", of(id), stopped)
	rig.Contains(t, decisionsOf(stopped), `"outcome":"cancelled"}`)

	review := c.proceed(id, model.Script(model.ExitPlanMode("# Plan\nMove the whale."), model.EchoResult()))
	rig.Expect(t, review, "status", "needsInput")
	question := review.Get("pending.questions.0.questions.0")
	rig.Contains(t, question.Get("detail").Str, "Move the whale.")
	answer := func(label string) object {
		return object{"requestId": review.Get("pending.questions.0.requestId").Str, "answers": []object{{"id": question.Get("id").Str, "selected": []string{label}}}}
	}
	c.refused("dsh_answer_request", answer("Approved"), "Approve")
	c.call("dsh_answer_request", answer("Approve"))
	rig.Contains(t, c.finish(id).Get("text").Str, "approved")
}

// rc.8 lets a subagent ask for approval only once its session has been given a preset that asks.
func TestASubagentsApproval(t *testing.T) {
	t.Parallel()
	c := callerOf(t, guarded(t))
	gate := c.h.Gate(t)
	call := c.Go(t, "dsh_run_prompt", object{"cwd": c.cwd, "prompt": model.Script(model.Subagent(gate.Hold(), model.Escalate(writeMark, "for the parent")))})
	subagent := gate.Await(t)
	rig.Expect(t, c.call("dsh_run_command", of(subagent), object{"line": "/permission read-only"}), "kind", "success")
	gate.Release()
	result := call.Wait(t)
	id := result.Get("sessionId").Str
	rig.Expect(t, result, "status", "needsInput", "pending.approvals.0.sessionId", subagent, "pending.approvals.0.command", writeMark)
	rig.Expect(t, c.call("dsh_list_requests"), "sessions.#.sessionId", []string{id})
	c.call("dsh_answer_request", object{"requestId": result.Get("pending.approvals.0.requestId").Str}, allow)
	c.expectGranted(id, true)
}

func TestAnUnownedSessionsRequestIsLeftToThePage(t *testing.T) {
	t.Parallel()
	h := guarded(t)
	page := h.Page(t)
	id := page.NewSession(t, rig.TempDir(t))
	page.Prompt(t, id, model.Script(model.Escalate("true", "the page's own")))
	card := page.AwaitCard(t, id)
	rig.Contains(t, callerOf(t, h).allowCard(card).Text, "failed", "has no owner")
	if !page.Decide(t, card, false) {
		t.Error("the page could not answer")
	}
}
