package dshtools_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/server/dshtools"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

const mayAnswer = `{"answerUserRequests":true}`

type fields = map[string]any

// claudeCode calls the tools as Claude Code does.
type claudeCode struct {
	*enginetest.Bench
	set          *toolkit.Set
	caller       access.Caller
	capabilities fields
}

func interactive(b *enginetest.Bench) *claudeCode {
	return &claudeCode{
		Bench: b, set: dshtools.New(dshtools.Options{Engine: b.Engine, Config: &b.Config, URL: "http://page/mcp"}),
		caller:       access.Named("claude-code", "", ""),
		capabilities: fields{"elicitation": fields{}, "extensions": fields{"io.modelcontextprotocol/tasks": fields{}}},
	}
}

func (c *claudeCode) rpc(method string, params fields) gjson.Result {
	c.T.Helper()
	all := fields{"_meta": fields{"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": c.capabilities}}
	maps.Copy(all, params)
	body, err := json.Marshal(fields{"id": 1, "method": method, "params": all})
	c.Must(err)
	message, _ := toolkit.ParseMessage(body)
	recorder := httptest.NewRecorder()
	c.set.Serve(recorder, httptest.NewRequest(http.MethodPost, "/", nil), message, c.caller)
	return gjson.Get(recorder.Body.String(), "[result,error].0")
}

func (c *claudeCode) call(more fields, steps ...model.Step) fields {
	arguments, tool := fields{"prompt": model.Script(steps...), "cwd": c.Cwd}, "dsh_run_prompt"
	if maps.Copy(arguments, more); more["sessionId"] != nil {
		delete(arguments, "cwd")
		tool = "dsh_continue_session"
	} else if more["attempts"] != nil {
		tool = "dsh_run_attempts"
	}
	return fields{"name": tool, "arguments": arguments}
}

func (c *claudeCode) start(more fields, steps ...model.Step) (taskID string) {
	c.T.Helper()
	task := c.rpc("tools/call", c.call(more, steps...))
	if task.Get("resultType").Str != "task" {
		c.T.Fatalf("no task: %s", task)
	}
	return task.Get("taskId").Str
}

// expect polls a task after a minute, and checks its status and that of its result.
func (c *claudeCode) expect(taskID, want string) gjson.Result {
	c.T.Helper()
	time.Sleep(time.Minute)
	task := c.rpc("tasks/get", fields{"taskId": taskID})
	if got := strings.TrimSpace(task.Get("status").Str + " " + task.Get("result.structuredContent.status").Str); got != want {
		c.T.Fatalf("got %s, want %s: %s", got, want, task)
	}
	return task
}

func answers(asking gjson.Result, action string, content fields) fields {
	return fields{asking.Get("inputRequests.@keys.0").Str: fields{"action": action, "content": content}}
}

func (c *claudeCode) answer(asking gjson.Result, action string, content fields) {
	c.rpc("tasks/update", fields{"taskId": asking.Get("taskId").Str, "inputResponses": answers(asking, action, content)})
}

func sessionIn(taskID string) string {
	session, _, _ := strings.Cut(strings.TrimPrefix(taskID, "sessionId="), ",")
	return session
}

var allow = fields{"decision": "allow"}

func TestATaskKeepsItsOptionsAcrossARestart(t *testing.T) {
	enginetest.Test(t, mayAnswer, func(b *enginetest.Bench) {
		task := interactive(b).start(fields{"maxChars": 3, "wait": false}, model.Ask("Colour?", "red", "blue"), model.Say("a long answer"))
		b.Restart()
		c := interactive(b)
		c.answer(c.expect(task, "input_required"), "accept", fields{"answer1": "blue"})
		enginetest.Equal(b, c.expect(task, "completed completed").Get("result.structuredContent.text").Str, "wer")
	})
}

func TestATaskHandsBackWhatNoFormSettles(t *testing.T) {
	long := model.Escalate("touch made; echo "+strings.Repeat("x", 300), "to test")
	for name, c := range map[string]struct {
		settings string
		step     model.Step
		action   string
		note     string
	}{
		"answering is off": {"", model.Escalate("touch made", "to test"), "", "answering over MCP is off"},
		"declined":         {mayAnswer, model.Escalate("touch made", "to test"), "decline", "still open"},
		"allowed unseen":   {mayAnswer, long, "accept", "still open"},
		"a long question":  {mayAnswer, model.Ask(strings.Repeat("Which one? ", 40), "a", "b"), "", "Answer a question with"},
	} {
		t.Run(name, func(t *testing.T) {
			enginetest.Test(t, c.settings, func(b *enginetest.Bench) {
				client := interactive(b)
				task := client.start(nil, c.step)
				if c.action != "" {
					client.answer(client.expect(task, "input_required"), c.action, allow)
				}
				for range 2 {
					note := client.expect(task, "completed needsInput").Get("result.structuredContent.note").Str
					b.Contains(note, c.note, "http://page/?sessionId="+sessionIn(task))
				}
				enginetest.Equal(b, b.Exists("made"), false)
			})
		})
	}
}

func TestEachTaskOfASessionHasItsOwnRequestsAndEnd(t *testing.T) {
	enginetest.Test(t, mayAnswer, func(b *enginetest.Bench) {
		c := interactive(b)
		first := c.start(nil, model.Escalate("touch made", "to test"))
		second := c.start(fields{"sessionId": sessionIn(first)}, model.Say("never"))
		third := c.start(fields{"sessionId": sessionIn(first), "maxTurnMs": 1000}, model.Bash("sleep 600"))
		c.expect(second, "working")
		c.rpc("tasks/cancel", fields{"taskId": second})
		c.expect(second, "cancelled")
		c.answer(c.expect(first, "input_required"), "accept", allow)
		c.expect(first, "completed completed")
		enginetest.Equal(b, c.expect(third, "completed cancelled").Get("result.structuredContent.stoppedBy").Str, "maxTurnMs")
	})
}

func TestAQueuedTaskDoesNotHideTheRequestAheadOfIt(t *testing.T) {
	enginetest.Test(t, "", func(b *enginetest.Bench) {
		c := interactive(b)
		first := c.start(nil, model.Escalate("touch made", "to test"))
		c.expect(c.start(fields{"sessionId": sessionIn(first)}, model.Say("later")), "working")
		c.expect(first, "completed needsInput")
	})
}

func TestATaskIsItsOwnersAlone(t *testing.T) {
	enginetest.Test(t, `{"restrictToOwner":true}`, func(b *enginetest.Bench) {
		owner, other := interactive(b), interactive(b)
		other.caller = access.Named("other", "", "")
		task := owner.start(nil, model.Bash("sleep 600"))
		for _, method := range []string{"tasks/get", "tasks/update", "tasks/cancel"} {
			b.Contains(other.rpc(method, fields{"taskId": task}).Raw, "-32602", "restrictToOwner")
			b.Contains(owner.rpc(method, fields{"taskId": "nonsense"}).Raw, "-32602", "no such task")
		}
		owner.expect(task, "working")
	})
}

func TestACallWithManyApprovalsKeepsItsIds(t *testing.T) {
	enginetest.Test(t, mayAnswer, func(b *enginetest.Bench) {
		c := interactive(b)
		delete(c.capabilities, "extensions")
		call := c.call(nil, slices.Repeat([]model.Step{model.Escalate("true", "to test")}, 11)...)
		reply := c.rpc("tools/call", call)
		// Claude Code fails the call at the tenth round.
		for round := 1; round < 10 && reply.Get("requestState").Exists(); round++ {
			call["requestState"], call["inputResponses"] = reply.Get("requestState").Str, answers(reply, "accept", allow)
			reply = c.rpc("tools/call", call)
		}
		result := reply.Get("structuredContent")
		enginetest.Equal(b, result.Get("status").Str, "needsInput")
		b.Contains(result.Get("note").Str, `{requestId: "`+result.Get("pending.approvals.0.requestId").Str+`", decision`)
		enginetest.Equal(b, len(b.Harness.Turns("")), 1)
	})
}

func TestAttemptsAreOneTask(t *testing.T) {
	enginetest.Test(t, mayAnswer, func(b *enginetest.Bench) {
		makeRepository(b)
		c := interactive(b)
		task := c.start(fields{"attempts": 2}, model.Escalate("true", "to test"), model.Say("done"))
		asking := c.expect(task, "input_required")
		enginetest.Equal(b, asking.Get("inputRequests.@keys.#").Int(), 2)
		c.answer(asking, "accept", allow)
		c.answer(c.expect(task, "input_required"), "accept", allow)
		enginetest.Equal(b, c.expect(task, "completed completed").Get("result.structuredContent.attempts.#.status").Raw, `["completed","completed"]`)

		task = c.start(fields{"attempts": 3}, model.Bash("sleep 6000"))
		c.rpc("tasks/cancel", fields{"taskId": task})
		c.expect(task, "cancelled")
		b.WantQuiet()
	})
}
