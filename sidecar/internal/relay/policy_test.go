package relay

import (
	"maps"
	"testing"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/engine/enginetest"
)

func TestSteersAndAnswersForAFullAccessRunNeedConsent(t *testing.T) {
	enginetest.Test(t, `{"answerUserRequests":true}`, func(b *enginetest.Bench) {
		call := caller(b, "codex:user")
		runID := call("start_run", object{
			"workspace": b.Cwd, "permissionPreset": access.FullAccess, "confirmedDangerousPermission": true,
			"task": model.Script(model.Ask("Colour?", "red"), model.Ask("Shade?", "red"), model.Ask("More?", "no")),
		}).Get("runId").Str
		answers := []object{{"id": "q1", "selected": []string{"red"}}}
		for _, tool := range []string{"answer_request", "respond_to_run_interaction", "steer_run"} {
			request := call("wait_run", object{"runId": runID}).Get("pendingInteractions.0.requestId").Str
			arguments := map[string]object{
				"answer_request": {"requestId": request, "answers": answers},
				"respond_to_run_interaction": {
					"runId": runID, "requestId": request, "response": object{"kind": "question", "answer": object{"answers": answers}},
				},
				"steer_run": {"runId": runID, "task": "Do this instead."},
			}[tool]
			b.Contains(call(tool, arguments).Raw, string(codeNeedsConsent))
			maps.Copy(arguments, object{"confirmedDangerousPermission": true})
			reply := call(tool, arguments)
			enginetest.Equal(b, reply.Get("accepted").Bool() || reply.Get("outcome").Str == "answered", true)
		}
	})
}
