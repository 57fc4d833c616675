//go:build linux

package faults_test

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"runtime"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// callerPatience covers several outages in a row.
const callerPatience = 3 * rig.Patience

// Each prompt names its key, and so does its answer.
var (
	keyInPrompt = regexp.MustCompile(`^task (\S+)`)
	keyInAnswer = regexp.MustCompile(`answer to ([\w-]+)`)
)

// caller works through stories one at a time, on its own goroutine, and retries as a client would.
type caller struct {
	name   string
	world  *world
	link   link
	tools  vocabulary
	random *rand.Rand
	// own are its prompts that have a run.
	own  []*prompt
	keys int
}

// giveUp records a violation and ends the caller's goroutine.
func (c *caller) giveUp(broken rule, format string, args ...any) {
	ledger := c.world.ledger
	ledger.with(func() { ledger.violations.add(broken, c.name+": "+format, args...) })
	runtime.Goexit()
}

// call repeats a call until it has a result, or a refusal with one of the expected codes.
func (c *caller) call(tool string, arguments rig.Object, expected ...string) (result gjson.Result, refused bool) {
	ledger := c.world.ledger
	request := rig.Request("tools/call", rig.Object{"name": tool, "arguments": arguments})
	for deadline := time.Now().Add(callerPatience); ; time.Sleep(150 * time.Millisecond) {
		response, err := c.link.send(c.world.connection(), request)
		result = response.Get("result.structuredContent")
		failure := response.Get("result._meta.dsh-mcp/error")
		code := cmp.Or(failure.Get("code").Str, result.Get("code").Str)
		switch {
		case c.world.abandoned.Load():
			runtime.Goexit()
		case errors.Is(err, errUnfit):
			c.giveUp(retryable, "%s: %v", tool, err)
		case time.Now().After(deadline):
			c.giveUp(retryable, "%s %v never got through: %v %s", tool, arguments, err, response.Raw)
		case err != nil, response.Get("error.code").Int() == -32000, failure.Get("retryable").Bool(), result.Get("retryable").Bool():
			ledger.with(func() { ledger.retries++ })
		case response.Get("result").Exists() && !response.Get("result.isError").Bool(), slices.Contains(expected, code):
			ledger.with(func() { ledger.results++ })
			return result, response.Get("result.isError").Bool()
		default:
			c.giveUp(retryable, "%s %v: %s", tool, arguments, response.Raw)
		}
	}
}

func (c *caller) leases() bool { return c.tools == relayTools{} }

// newPrompt scripts steps and then the answer. Mostly it continues the caller's last session.
func (c *caller) newPrompt(steps ...model.Step) *prompt {
	c.keys++
	p := &prompt{key: fmt.Sprintf("%s-%d", c.name, c.keys), permission: readOnly, resting: readOnly}
	p.text = model.Prompt("task "+p.key, append(steps, model.Say("answer to "+p.key))...)
	if len(c.own) > 0 && c.random.IntN(8) > 0 {
		p.parent = c.own[len(c.own)-1]
		if c.leases() && c.random.IntN(3) > 0 {
			p.permission = workspaceWrite
		}
	}
	c.world.ledger.with(func() { c.world.ledger.prompts = append(c.world.ledger.prompts, p) })
	return p
}

// send repeats a start under its key until it is acknowledged.
func (c *caller) send(p *prompt) view {
	tool, arguments := c.tools.start(p, c.world.workspace)
	for deadline := time.Now().Add(callerPatience); time.Now().Before(deadline); time.Sleep(150 * time.Millisecond) {
		result, lost := c.call(tool, arguments, "PROMPT_LOST")
		if run, acknowledged := c.tools.read(result); acknowledged && !lost {
			return run
		}
	}
	c.giveUp(trueEnd, "%s was never acknowledged", p.key)
	return view{}
}

func (c *caller) start(p *prompt) {
	p.told = c.send(p)
	p.acknowledged = true
	c.own = append(c.own, p)
}

// finish waits for a run's end, and answers what it asks.
func (c *caller) finish(p *prompt) {
	allow := c.random.IntN(2) == 0
	for deadline := time.Now().Add(callerPatience); p.told.state == active; {
		if time.Now().After(deadline) {
			c.giveUp(trueEnd, "%s never ended: %+v", p.key, p.told)
		}
		for _, id := range p.told.approvals {
			decision := "deny"
			if allow {
				decision = "allow"
				c.world.ledger.with(func() { c.world.ledger.granted[id] = true })
			}
			c.call(c.tools.answerTool(), rig.Object{"requestId": id, "decision": decision}, "NOT_FOUND")
		}
		for _, id := range p.told.questions {
			answers := []rig.Object{{"id": "q1", "selected": []string{"left"}}}
			c.call(c.tools.answerTool(), rig.Object{"requestId": id, "answers": answers}, "NOT_FOUND")
		}
		result, _ := c.call(c.tools.wait(p.told))
		p.told, _ = c.tools.read(result)
	}
}

func (c *caller) moment() time.Duration { return time.Duration(c.random.IntN(500)) * time.Millisecond }

var stories = []func(*caller){(*caller).ask, (*caller).approve, (*caller).choose, (*caller).steer, (*caller).queue, (*caller).cancel}

// play tells one story.
func (c *caller) play(story func(*caller)) {
	outages, before := c.world.outages.Load(), len(c.own)
	story(c)
	for _, p := range c.own[before:] {
		p.mayStop = p.mayStop || outages%2 == 1 || c.world.outages.Load() != outages
	}
}

func (c *caller) run(steps ...model.Step) {
	p := c.newPrompt(steps...)
	p.wait = c.random.IntN(2) == 0
	c.start(p)
	c.finish(p)
}

func (c *caller) ask()     { c.run(model.Sleep(c.moment())) }
func (c *caller) approve() { c.run(model.Escalate("true", "to be decided")) }
func (c *caller) choose()  { c.run(model.Ask("Which way?", "left", "right")) }

// hold starts a run that lasts until its gate is released.
func (c *caller) hold() (*prompt, *model.Gate) {
	gate := c.world.Model.Gate(fmt.Sprint(c.name, c.keys))
	p := c.newPrompt(gate.Hold())
	c.start(p)
	time.Sleep(c.moment())
	return p, gate
}

// follow sends a second prompt into the session of one that is held.
func (c *caller) follow(held *prompt, steer bool) *prompt {
	p := c.newPrompt()
	p.parent, p.steer = held, steer
	c.start(p)
	return p
}

func (c *caller) steer() {
	if !c.leases() {
		c.join(true)
		return
	}
	held, gate := c.hold()
	p := c.newPrompt()
	p.permission, held.steers = held.permission, append(held.steers, p)
	_, ended := c.call("steer_run", rig.Object{"runId": held.told.runID, "task": p.text, "idempotencyKey": p.key}, "INVALID_STATE")
	p.acknowledged = !ended
	gate.Release()
	c.finish(held)
}

func (c *caller) queue() {
	if c.leases() {
		// Relay's runs have their session to themselves.
		c.ask()
		return
	}
	c.join(false)
}

func (c *caller) join(steer bool) {
	held, gate := c.hold()
	second := c.follow(held, steer)
	gate.Release()
	c.finish(second)
	c.finish(held)
}

// cancel never releases its gate, so a cancel that is lost shows as a run without end.
func (c *caller) cancel() {
	held, _ := c.hold()
	stopped := []*prompt{held}
	if !c.leases() && c.random.IntN(2) == 0 {
		stopped = append(stopped, c.follow(held, false))
	}
	c.call(c.tools.cancel(held.told))
	for _, p := range stopped {
		p.mayStop = true
		c.finish(p)
	}
}

// repeat sends every request once more.
func (c *caller) repeat() {
	for _, p := range c.own {
		p.retold = c.send(p)
	}
}
