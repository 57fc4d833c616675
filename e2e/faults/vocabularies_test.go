//go:build linux

package faults_test

import (
	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
)

const (
	readOnly       = "read-only"
	workspaceWrite = "workspace-write"
	waitMs         = 3000
)

// vocabulary puts a caller's wishes into one route's tools.
type vocabulary interface {
	start(p *prompt, workspace string) (tool string, arguments rig.Object)
	wait(run view) (tool string, arguments rig.Object)
	cancel(run view) (tool string, arguments rig.Object)
	answerTool() string
	// read also reports whether the result says that the Harness has the prompt.
	read(result gjson.Result) (run view, acknowledged bool)
}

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

func (dshTools) start(p *prompt, workspace string) (string, rig.Object) {
	arguments := rig.Object{"prompt": p.text, "idempotencyKey": p.key, "wait": p.wait, "timeoutMs": waitMs}
	if p.parent == nil {
		arguments["cwd"], arguments["permissionPreset"] = workspace, p.permission
		return "dsh_run_prompt", arguments
	}
	if arguments["sessionId"] = p.parent.told.sessionID; p.steer {
		arguments["mode"] = "steer"
	}
	return "dsh_continue_session", arguments
}

func (dshTools) wait(run view) (string, rig.Object) {
	return "dsh_wait_session", rig.Object{"sessionId": run.sessionID, "runId": run.runID, "timeoutMs": waitMs}
}

func (dshTools) cancel(run view) (string, rig.Object) {
	return "dsh_cancel_session", rig.Object{"sessionId": run.sessionID}
}

func (dshTools) answerTool() string { return "dsh_answer_request" }

func (dshTools) read(result gjson.Result) (view, bool) {
	return viewOf(result, map[string]state{
		"started": active, "timedOut": active, "needsInput": active, "completed": completed, "cancelled": cancelled, "error": failed,
	}, "text"), true
}

type relayTools struct{}

func (relayTools) start(p *prompt, workspace string) (string, rig.Object) {
	arguments := rig.Object{"task": p.text, "idempotencyKey": p.key, "permissionPreset": p.permission}
	if p.parent == nil {
		arguments["workspace"] = workspace
		return "start_run", arguments
	}
	arguments["runId"] = p.parent.told.runID
	return "reply_run", arguments
}

func (relayTools) wait(run view) (string, rig.Object) {
	return "wait_run", rig.Object{"runId": run.runID, "timeoutMs": waitMs}
}

func (relayTools) cancel(run view) (string, rig.Object) {
	return "cancel_run", rig.Object{"runId": run.runID, "idempotencyKey": "cancel-" + run.runID}
}

func (relayTools) answerTool() string { return "answer_request" }

func (relayTools) read(result gjson.Result) (view, bool) {
	return viewOf(result, map[string]state{
		"running": active, "needs_attention": active, "succeeded": completed, "cancelled": cancelled, "failed": failed,
	}, "assistantText"), result.Get("promptAdmission").Str == "accepted"
}
