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
	// own are its prompts that have a run.
	own  []*prompt
	keys int
}

// giveUp records a violation and ends the caller's goroutine.
func (c *caller) giveUp(broken Rule, format string, args ...any) {
	c.soak.Broke(broken, c.name+": "+format, args...)
	runtime.Goexit()
}

// call repeats a call until it has a result, or a refusal with one of the expected codes.
func (c *caller) call(tool string, arguments object, expected ...string) (result gjson.Result, refused bool) {
	s := c.soak
	request, _ := json.Marshal(object{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": object{"name": tool, "arguments": arguments}})
	for deadline := time.Now().Add(Patience); ; time.Sleep(retryPause) {
		response, err := c.link.Send(s.connection(), string(request))
		result = response.Get("result.structuredContent")
		failure := response.Get("result._meta.dsh-mcp/error")
		code := cmp.Or(failure.Get("code").Str, result.Get("code").Str)
		switch {
		case s.abandoned.Load():
			runtime.Goexit()
		case errors.Is(err, ErrUnfit):
			c.giveUp(Retryable, "%s: %v", tool, err)
		case time.Now().After(deadline):
			c.giveUp(Retryable, "%s %v never got through: %v %s", tool, arguments["idempotencyKey"], err, response.Raw)
		case err != nil, response.Get("error.code").Int() == -32000, failure.Get("retryable").Bool(), result.Get("retryable").Bool():
			s.with(func() { s.retries++ })
		case response.Get("result").Exists() && !response.Get("result.isError").Bool(), slices.Contains(expected, code):
			s.with(func() { s.results++ })
			return result, response.Get("result.isError").Bool()
		default:
			c.giveUp(Retryable, "%s %v: %s", tool, arguments["idempotencyKey"], response.Raw)
		}
	}
}

// send repeats a start under its key until it is acknowledged.
func (c *caller) send(p *prompt) view {
	tool, arguments := c.tools.start(p, c.soak.site.Workspace)
	passing := []string{"PROMPT_LOST"}
	if p.parent != nil && p.parent.unstored {
		// The next sidecar has to end that run anew.
		passing = append(passing, "INVALID_STATE")
	}
	for deadline := time.Now().Add(Patience); time.Now().Before(deadline); time.Sleep(retryPause) {
		result, lost := c.call(tool, arguments, passing...)
		if run, acknowledged := c.tools.read(result); acknowledged && !lost {
			return run
		}
	}
	c.giveUp(TrueEnd, "%s was never acknowledged", p.key)
	return view{}
}

func (c *caller) start(p *prompt) {
	c.hear(p, c.send(p))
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
		if id := last.told.sessionID; !seen[id] {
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
