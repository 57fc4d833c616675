package soak

import (
	"maps"

	"github.com/tidwall/gjson"
)

const waitMs = 3000

// Vocabulary puts a caller's wishes into one route's tools.
type Vocabulary interface {
	start(p *prompt, workspace string) (tool string, arguments object)
	wait(run view) (tool string, arguments object)
	cancel(run view) (tool string, arguments object)
	answerTool() string
	// read also reports whether the result says that the run will go on without its caller.
	read(result gjson.Result) (run view, acknowledged bool)
}

// The tools of the two routes.
var (
	Main  Vocabulary = dshTools{}
	Relay Vocabulary = relayTools{}
)

func viewOf(result gjson.Result, states map[string]state, textField string) view {
	run := view{
		runID: result.Get("runId").Str, sessionID: result.Get("sessionId").Str, state: states[result.Get("status").Str],
		text: result.Get(textField).Str, problem: result.Get("error").Str,
	}
	for _, id := range result.Get("pending.approvals.#.requestId").Array() {
		run.approvals = append(run.approvals, id.Str)
	}
	for _, id := range result.Get("pending.questions.#.requestId").Array() {
		run.questions = append(run.questions, id.Str)
	}
	return run
}

type dshTools struct{}

func (dshTools) start(p *prompt, workspace string) (string, object) {
	arguments := object{"prompt": p.text, "idempotencyKey": p.key, "wait": p.wait, "timeoutMs": waitMs}
	defer maps.Copy(arguments, p.arguments)
	if p.steer {
		arguments["mode"] = "steer"
	} else {
		arguments["model"] = provider + "/" + p.model
	}
	if arguments["permissionPreset"] = p.permission; p.parent == nil {
		arguments["cwd"] = workspace
		return "dsh_run_prompt", arguments
	}
	arguments["sessionId"] = p.parent.told.sessionID
	return "dsh_continue_session", arguments
}

func (dshTools) wait(run view) (string, object) {
	return "dsh_wait_session", object{"sessionId": run.sessionID, "runId": run.runID, "timeoutMs": waitMs}
}

func (dshTools) cancel(run view) (string, object) {
	return "dsh_cancel_session", object{"sessionId": run.sessionID}
}

func (dshTools) answerTool() string { return "dsh_answer_request" }

func (dshTools) read(result gjson.Result) (view, bool) {
	return viewOf(result, map[string]state{
		"started": active, "timedOut": active, "needsInput": active, "completed": completed, "cancelled": cancelled, "error": failed,
	}, "text"), true
}

type relayTools struct{}

func (relayTools) start(p *prompt, workspace string) (string, object) {
	arguments := object{"task": p.text, "idempotencyKey": p.key, "permissionPreset": p.permission}
	if p.parent == nil {
		arguments["workspace"] = workspace
		return "start_run", arguments
	}
	arguments["runId"] = p.parent.told.runID
	return "reply_run", arguments
}

func (relayTools) wait(run view) (string, object) {
	return "wait_run", object{"runId": run.runID, "timeoutMs": waitMs}
}

func (relayTools) cancel(run view) (string, object) {
	return "cancel_run", object{"runId": run.runID, "idempotencyKey": "cancel-" + run.runID}
}

func (relayTools) answerTool() string { return "answer_request" }

func (relayTools) read(result gjson.Result) (view, bool) {
	return viewOf(result, map[string]state{
		"running": active, "needs_attention": active, "succeeded": completed, "cancelled": cancelled, "failed": failed,
	}, "assistantText"), result.Get("promptAdmission").Str == "accepted"
}
