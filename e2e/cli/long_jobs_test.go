//go:build unix

package cli_test

import (
	"bytes"
	"image"
	"image/png"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// withTasks adds what interactive Claude Code sends with each request.
func withTasks(params rig.Object) rig.Object {
	all := rig.Object{"_meta": rig.Object{
		"io.modelcontextprotocol/protocolVersion": "2026-07-28",
		"io.modelcontextprotocol/clientInfo":      rig.Object{"name": "claude-code"},
		"io.modelcontextprotocol/clientCapabilities": rig.Object{
			"elicitation": rig.Object{}, "extensions": rig.Object{"io.modelcontextprotocol/tasks": rig.Object{}},
		},
	}}
	maps.Copy(all, params)
	return all
}

func TestARunIsATaskThatOutlivesTheSidecar(t *testing.T) {
	t.Parallel()
	h := rig.Start(t, rig.Options{Config: rig.Object{"answerUserRequests": true}})
	b, gate := startBridge(t, h), h.Gate(t)
	begin := func(steps ...model.Step) rig.Object {
		arguments := rig.Object{"prompt": model.Script(steps...), "cwd": rig.TempDir(t)}
		task := b.response(t, b.begin(t, "tools/call", withTasks(rig.Object{"name": "dsh_run_prompt", "arguments": arguments}))).Get("result")
		rig.Expect(t, task, "resultType", "task", "status", "working")
		return rig.Object{"taskId": task.Get("taskId").Str}
	}
	poll := func(task rig.Object) (state gjson.Result) {
		rig.Await(t, "the task's next state", func() bool {
			state = b.response(t, b.begin(t, "tasks/get", withTasks(task)))
			return state.Get("result.status").Str != "working"
		})
		return state.Get("result")
	}

	task := begin(model.Escalate("echo granted", "to test"), model.EchoResult())
	asking := poll(task)
	rig.Contains(t, asking.Get("inputRequests.*.params.message").Str, "to test", "$ echo granted")
	killSidecar(t, h)
	rig.Expect(t, poll(task), "status", "input_required", "inputRequests", asking.Get("inputRequests").Value())
	allow := rig.Object{asking.Get("inputRequests.@keys.0").Str: rig.Object{"action": "accept", "content": rig.Object{"decision": "allow"}}}
	b.response(t, b.begin(t, "tasks/update", withTasks(rig.Object{"taskId": task["taskId"], "inputResponses": allow})))
	done := poll(task)
	rig.Expect(t, done, "status", "completed", "result.structuredContent.status", "completed", "result.structuredContent.text", "granted")
	rig.Contains(t, done.Get("taskId").Str, done.Get("result.structuredContent.sessionId").Str, done.Get("result.structuredContent.runId").Str)

	task = begin(gate.Hold())
	gate.Await(t)
	rig.Expect(t, h.MCP(t).RPC(t, "tasks/cancel", withTasks(task)), "result.resultType", "complete")
	rig.Expect(t, poll(task), "status", "cancelled")
}

// Codex is stood in for by a script, which keeps what it is asked to queue.
func TestTheBridgeWakesCodex(t *testing.T) {
	t.Parallel()
	h, dir := shared(t), rig.TempDir(t)
	codex, queued := filepath.Join(dir, "codex"), filepath.Join(dir, "queued")
	rig.WriteFile(t, filepath.Join(dir, "script"), "#!/bin/sh\necho \"$@\" >>"+queued+"\n")
	// A program that this process had open for writing could be busy in one that it forks meanwhile.
	expectOf(t, h.Exec("install", filepath.Join(dir, "script"), codex), 0)
	notices := func(count int) (lines []string) {
		rig.Await(t, "a notice", func() bool {
			text, _ := os.ReadFile(queued)
			lines = strings.Split(string(text), "\n")
			return len(lines) > count
		})
		return lines[:len(lines)-1]
	}
	b := startBridge(t, h)
	b.greet(t, "codex-mcp-client")
	arguments := rig.Object{"prompt": model.Script(model.Escalate("true", "the agent's words"), model.Say("more of them")), "cwd": dir, "wait": false, "wake": true}
	rig.Contains(t, b.call(t, "dsh_run_prompt", arguments).Raw, "wake works only for Codex")

	run := b.response(t, b.begin(t, "tools/call", rig.Object{
		"name": "dsh_run_prompt", "arguments": arguments, "_meta": rig.Object{"threadId": "t-1", "codex/sandbox-launcher": rig.Object{"codexExecutable": codex}},
	})).Get("result.structuredContent")
	session, id := run.Get("sessionId").Str, run.Get("runId").Str
	notice := func(event string) string {
		return "queue --thread t-1 --message [dsh-mcp] The DeepSeek Harness run " + id + " " + event +
			". Call dsh_wait_session with sessionId " + session + " and runId " + id + "."
	}
	rig.Equal(t, notices(1)[0], notice("needs input"))
	open := b.call(t, "dsh_wait_session", rig.Object{"sessionId": session, "runId": id}).Get("result.structuredContent")
	request := open.Get("pending.approvals.0.requestId").Str
	rig.Contains(t, open.Get("note").Str, `requestId: "`+request+`"`, h.URL+"/?sessionId="+session)
	b.call(t, "dsh_answer_request", rig.Object{"requestId": request, "decision": "allow"})
	rig.Equal(t, notices(2)[1], notice("has ended"))
}

func TestTheBridgeKnowsItsClientsFolderAndTimeout(t *testing.T) {
	t.Parallel()
	h, home, project := shared(t), rig.TempDir(t), rig.TempDir(t)
	// Without this timeout, the call below would wait for a day.
	rig.WriteFile(t, filepath.Join(home, ".claude.json"), `{"mcpServers":{"dsh":{"command":"dsh-mcp","args":["stdio"],"timeout":8000}}}`)
	var picture bytes.Buffer
	rig.Must(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 2, 2))))
	rig.WriteFile(t, filepath.Join(project, "shot.png"), picture.String())
	cmd := h.Command(t, "stdio")
	cmd.Dir, cmd.Env = project, []string{"HOME=" + home, "DSH_HOME=" + h.Home}
	b, gate := &bridge{running: start(t, cmd)}, h.Gate(t)
	b.greet(t, "claude-code")

	run := b.call(t, "dsh_run_prompt", rig.Object{
		"prompt": model.Script(gate.Hold()), "model": "deepseek-official/eye", "images": []rig.Object{{"path": "shot.png"}},
	}).Get("result.structuredContent")
	rig.Expect(t, run, "status", "timedOut")
	rig.Contains(t, strings.Join(h.Model.Requests(gate.Await(t))[0].Images, ""), "data:image/png;base64,")
}
