package toolkit

import (
	"context"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/sidecar/internal/fault"
)

const withTasks = `"elicitation":{},"extensions":{"io.modelcontextprotocol/tasks":{}}`

// taskSet has one task, which stands as the test says.
func taskSet(task *Task) *Set {
	return &Set{
		Tools: []Tool{Define(Tool{Name: "zdo"}, func(_ context.Context, call *Call, _ struct{}) (doOutput, error) {
			if call.CanDefer {
				call.Defer(Task{ID: task.ID})
			}
			return doOutput{Said: "at once"}, nil
		})},
		Tasks: &Tasks{
			Read: func(_ context.Context, call *Call, id string) (Task, error) {
				if id != task.ID {
					return Task{}, fault.New(fault.NotFound, "no such task")
				}
				if answer, ok := call.Answers["k"]; ok {
					return Task{ID: id, Result: doOutput{Said: scalar(answer.Fields["pick"])}, Early: true}, nil
				}
				return *task, nil
			},
			Cancel: func(context.Context, *Call, string) error { task.Cancelled = true; return nil },
		},
	}
}

func TestTasks(t *testing.T) {
	task := &Task{ID: "t1"}
	set := taskSet(task)
	expect := func(body, path, want string) {
		t.Helper()
		reply := post(t.Context(), set, body).Body.String()
		if got := gjson.Get(reply, path).Raw; got != want {
			t.Errorf("%s\n got %s\nwant %s\nin %s", body, got, want, reply)
		}
	}
	about := func(method, more string) string {
		return `{"id":1,"method":"` + method + `","params":{"taskId":"t1",` + metaWith(withTasks) + more + `}}`
	}
	get, start := about("tasks/get", ""), call("x", ","+metaWith(withTasks))

	expect(about("server/discover", ""), "result.capabilities.extensions", `{"io.modelcontextprotocol/tasks":{}}`)
	expect(call("", ","+modernMeta), "result.[resultType,structuredContent.said]", `["complete","at once"]`)
	expect(start, "result.[resultType,taskId,status,ttlMs,pollIntervalMs,content]", `["task","t1","working",null,1000]`)
	expect(get, "result.[resultType,status]", `["complete","working"]`)
	expect(strings.Replace(get, withTasks, "", 1), "error.code", "-32021")
	expect(strings.Replace(get, "t1", "t2", 1), "error.[code,message]", `[-32602,"no such task"]`)

	task.Result = doOutput{Said: "late"}
	expect(get, "result.[status,result.structuredContent]", `["completed",{"said":"late","note":"Unknown argument \"what\" was ignored."}]`)

	task.Result, task.Forms = nil, map[string]Form{"k": {Message: "Which?"}}
	expect(get, "result.[status,inputRequests.k.method,inputRequests.k.params.message]", `["input_required","elicitation/create","Which?"]`)
	expect(about("tasks/update", `,"inputResponses":{"k":{"action":"accept","content":{"pick":"b"}}}`), "result.[resultType,status]", `["complete"]`)
	expect(get, "result.[status,result.structuredContent.said]", `["completed","b"]`)

	// A repeated call begins the task afresh.
	expect(start, "result.status", `"working"`)
	expect(about("tasks/cancel", ""), "result.[resultType,status]", `["complete"]`)
	expect(get, "result.status", `"cancelled"`)
}
