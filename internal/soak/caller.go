package soak

import (
	"cmp"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

const retryPause = 150 * time.Millisecond

type object = map[string]any

// caller works through stories one at a time, on its own goroutine, and retries as a client would.
type caller struct {
	name   string
	soak   *Soak
	link   Link
	tools  Vocabulary
	random *rand.Rand
	// asked are all its prompts, and own those that have one run.
	asked, own []*prompt
	checkout   checkout
}

// giveUp records a violation and ends the caller's goroutine.
func (c *caller) giveUp(broken Rule, format string, args ...any) {
	c.soak.Broke(broken, c.name+": "+format, args...)
	runtime.Goexit()
}

func rpc(method string, params object) string {
	request, _ := json.Marshal(object{"jsonrpc": "2.0", "id": 1, "method": method, "params": params}) // Ours are plain values.
	return string(request)
}

func toolCall(tool string, arguments object) string {
	return rpc("tools/call", object{"name": tool, "arguments": arguments})
}

// withTasks is the _meta of a client that would rather have a task than wait.
var withTasks = object{
	"io.modelcontextprotocol/protocolVersion":    "2026-07-28",
	"io.modelcontextprotocol/clientCapabilities": object{"extensions": object{"io.modelcontextprotocol/tasks": object{}}},
}

// try sends a request once, and reports whether a client would send it again.
func (c *caller) try(request string) (response gjson.Result, again bool) {
	s := c.soak
	response, err := c.link.Send(s.connection(), request)
	if s.abandoned.Load() {
		runtime.Goexit()
	}
	if errors.Is(err, ErrUnfit) {
		c.giveUp(Retryable, "%.200s: %v", request, err)
	}
	again = err != nil || response.Get("error.code").Int() == -32000 || response.Get("error.data.retryable").Bool() ||
		response.Get("result._meta.dsh-mcp/error.retryable").Bool() || response.Get("result.structuredContent.retryable").Bool()
	if again {
		s.count("calls retried")
	} else {
		s.count(callsAnswered)
	}
	return response, again
}

// insist repeats a request until it has a result, or a refusal with one of the expected codes.
func (c *caller) insist(request string, expected ...string) (result gjson.Result) {
	for deadline := time.Now().Add(Patience); ; time.Sleep(retryPause) {
		response, again := c.try(request)
		result = response.Get("result")
		code := cmp.Or(result.Get("_meta.dsh-mcp/error.code").Str, result.Get("structuredContent.code").Str)
		switch {
		case again && time.Now().Before(deadline):
		case !again && (result.Exists() && !result.Get("isError").Bool() || slices.Contains(expected, code)):
			return result
		default:
			asked := gjson.Get(request, "[method,params.name,params.arguments.idempotencyKey]")
			c.giveUp(Retryable, "%s got %s; its last run was %+v", asked, response.Raw, c.lastTold())
		}
	}
}

func (c *caller) lastTold() view {
	if len(c.own) == 0 {
		return view{}
	}
	return c.own[len(c.own)-1].told
}

func (c *caller) call(tool string, arguments object, expected ...string) (content gjson.Result, refused bool) {
	result := c.insist(toolCall(tool, arguments), expected...)
	return result.Get("structuredContent"), result.Get("isError").Bool()
}

// runAsTask has a task carry a run for as long as that works.
func (c *caller) runAsTask(p *prompt) {
	p.wait = true
	tool, arguments := c.tools.start(p, c.soak.site.Workspace)
	state := c.insist(rpc("tools/call", object{"name": tool, "arguments": arguments, "_meta": withTasks}), passing(p)...)
	for deadline := time.Now().Add(Patience); state.Get("status").Str == "working" && time.Now().Before(deadline); time.Sleep(retryPause) {
		state = c.insist(rpc("tasks/get", object{"taskId": state.Get("taskId").Str, "_meta": withTasks}))
	}
	// A prompt that was lost on its way is sent again, as is the key of any run that did not complete.
	if told, _ := c.tools.read(state.Get("result.structuredContent")); told.state == completed {
		c.soak.count("runs as a task")
		c.accept(p, told)
	} else {
		c.start(p)
	}
	c.finish(p)
}

// awaitRoom waits for the end of a full disk, and reports whether there was one.
func (c *caller) awaitRoom() (wasFull bool) {
	for ; c.soak.fullDisks.Load() > 0; wasFull = true {
		time.Sleep(retryPause)
	}
	return wasFull
}

// passing returns the codes of the refusals after which a start is repeated.
func passing(p *prompt) []string {
	if p.parent != nil && p.parent.unstored {
		// The next sidecar has to end that run anew.
		return []string{"PROMPT_LOST", "INVALID_STATE"}
	}
	return []string{"PROMPT_LOST"}
}

// send repeats a start under its key until it is acknowledged.
func (c *caller) send(p *prompt) view {
	tool, arguments := c.tools.start(p, c.soak.site.Workspace)
	for deadline := time.Now().Add(Patience); time.Now().Before(deadline); time.Sleep(retryPause) {
		result, lost := c.call(tool, arguments, passing(p)...)
		if run, acknowledged := c.tools.read(result); acknowledged && !lost {
			return run
		}
	}
	c.giveUp(TrueEnd, "%s was never acknowledged", p.key)
	return view{}
}

func (c *caller) start(p *prompt) { c.accept(p, c.send(p)) }

func (c *caller) accept(p *prompt, told view) {
	c.hear(p, told)
	p.acknowledged = true
	c.own = append(c.own, p)
}

// hear takes in what a call has said of a run.
func (c *caller) hear(p *prompt, told view) {
	if p.told = told; told.state == active {
		return
	}
	p.toldAt, p.unstored = time.Now().UnixMilli(), c.soak.fullDisks.Load() > 0
	for _, job := range c.soak.site.Jobs() {
		if match := keyInWork.FindStringSubmatch(job); match != nil && match[1] == p.key {
			c.soak.Broke(NothingAfter, "%s is %s, but its job runs: %s", p.key, told.state, job)
		}
	}
}

// finish waits for a run's end, and answers what it asks.
func (c *caller) finish(p *prompt) {
	allow := c.random.IntN(2) == 0
	for deadline := time.Now().Add(Patience); p.told.state == active; {
		if time.Now().After(deadline) {
			c.giveUp(TrueEnd, "%s (%s) never ended: %+v", p.key, p.kind, p.told)
		}
		for _, id := range p.told.approvals {
			decision := "deny"
			if allow {
				decision = "allow"
				c.soak.with(func() { c.soak.granted[id] = true })
			}
			c.call(c.tools.answerTool(), object{"requestId": id, "decision": decision}, "NOT_FOUND")
		}
		for _, id := range p.told.questions {
			answers := []object{{"id": "q1", "selected": []string{"left"}}}
			c.call(c.tools.answerTool(), object{"requestId": id, "answers": answers}, "NOT_FOUND")
		}
		result, _ := c.call(c.tools.wait(p.told))
		told, _ := c.tools.read(result)
		c.hear(p, told)
	}
}

// repeat sends every request once more.
func (c *caller) repeat() {
	for _, p := range c.own {
		p.retold = c.send(p)
	}
}

// revisit goes on in each of the caller's sessions.
func (c *caller) revisit() {
	seen := map[string]bool{}
	for _, last := range slices.Backward(c.own) {
		if id := last.told.sessionID; !seen[id] && !last.closed {
			seen[id] = true
			c.run(c.script(c.promptAfter(last), oneTurn))
		}
	}
}

// countSlots expects every slot to be free.
func (c *caller) countSlots() {
	if c.onRelay() {
		return
	}
	if status, _ := c.call("dsh_status", object{}); status.Get("activeTurns").Raw != "0" {
		c.giveUp(NothingHeld, "%s slots are taken", status.Get("activeTurns"))
	}
}
