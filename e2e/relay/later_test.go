//go:build unix

package relay_test

import (
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestTheCallsOfRelay0220(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	run := u.start(t, with(u.task(model.Escalate("echo granted", "to test"), model.EchoResult()),
		"reviewTargets", []string{"deleted.go"}, "contextReadScope", []string{"."}, "authorizationBasis", "explicit-user-request"))
	waited := u.Call(t, "wait_run", of(run))
	rig.Expect(t, waited, "hostPollContract.nextTool", "list_run_interactions", "hostPollContract.doNotConcludeHostTurn", true,
		"pendingInteractions.0.kind", "approval", "pendingInteractions.0.toolCall.command", "echo granted")
	rig.Expect(t, u.Call(t, "list_run_interactions", of(run)), "requests", waited.Get("pendingInteractions").Value())
	rig.Expect(t, u.Call(t, "respond_to_run_interaction", with(of(run), "requestId", waited.Get("pendingInteractions.0.requestId").Str, "response", rig.Object{
		"kind": "approval", "decision": "allowed-once", "authorizationBasis": "explicit-user-approval", "explanation": "The user agreed.",
	})), "accepted", true)
	rig.Expect(t, u.ended(t, run), "assistantText", "granted\n", "hostPollContract.runComplete", true, "pendingInteractions", nil)
	rig.Contains(t, u.h.Model.Requests(sessionOf(run))[0].Prompt, "Assess these paths:\n- \"deleted.go\"")
}
