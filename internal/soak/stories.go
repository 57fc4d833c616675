package soak

import (
	"fmt"
	"slices"
	"time"

	"dsh-mcp/internal/model"
)

const (
	readOnly       = "read-only"
	workspaceWrite = "workspace-write"
	provider       = "deepseek-official"
)

var models = []string{"deepseek-v4-flash", "deepseek-v4-pro"}

var stories = []func(*caller){
	(*caller).ask, (*caller).approve, (*caller).choose, (*caller).steer, (*caller).queue, (*caller).cancel,
	(*caller).background, (*caller).background, (*caller).cancelAll, (*caller).repair, (*caller).resume, (*caller).land,
}

// play tells one story.
func (c *caller) play(story func(*caller)) {
	s := c.soak
	outages, filled, before := s.outages.Load(), s.filled.Load(), len(c.asked)
	diskFull := s.fullDisks.Load() > 0
	story(c)
	told := c.asked[before:]
	// With the disk full, the next sidecar cannot know that its forerunner stopped the work.
	forgotten := (diskFull || s.filled.Load() != filled) &&
		slices.ContainsFunc(told, func(p *prompt) bool { return p.stopped || p.kind == aJob || p.kind == endlessJob })
	for _, p := range told {
		p.outage = outages%2 == 1 || s.outages.Load() != outages || forgotten
	}
}

func (c *caller) moment() time.Duration { return time.Duration(c.random.IntN(500)) * time.Millisecond }
func (c *caller) toss() bool            { return c.random.IntN(2) == 0 }

// onRelay means that a run's permission is for that run only, and that it has its session to itself.
func (c *caller) onRelay() bool { return c.tools == Relay }

// newPrompt mostly continues the caller's last session.
func (c *caller) newPrompt() *prompt {
	if len(c.own) == 0 || c.own[len(c.own)-1].closed || c.random.IntN(8) == 0 {
		return c.promptAfter(nil)
	}
	return c.promptAfter(c.own[len(c.own)-1])
}

// promptAfter returns a prompt for parent's session, or for a new one. It has no text yet.
func (c *caller) promptAfter(parent *prompt) *prompt {
	p := &prompt{key: fmt.Sprintf("%s-%d", c.name, len(c.asked)+1), parent: parent, permission: readOnly, resting: readOnly}
	if parent != nil && c.toss() {
		p.permission = workspaceWrite
	}
	if !c.onRelay() {
		p.resting, p.model = p.permission, models[c.random.IntN(len(models))]
	}
	c.asked = append(c.asked, p)
	c.soak.with(func() { c.soak.prompts = append(c.soak.prompts, p) })
	return p
}

// script gives a prompt its steps, and then its answer.
func (c *caller) script(p *prompt, kind string, steps ...model.Step) *prompt {
	p.kind, p.text = kind, model.Prompt("task "+p.key, append(steps, model.Say(p.answer()))...)
	return p
}

func (c *caller) run(p *prompt) {
	p.wait = c.toss()
	c.start(p)
	c.finish(p)
}

func (c *caller) ask() { c.run(c.script(c.newPrompt(), oneTurn, model.Sleep(c.moment()))) }
func (c *caller) approve() {
	c.run(c.script(c.newPrompt(), oneTurn, model.Escalate("true", "to be decided")))
}
func (c *caller) choose() {
	c.run(c.script(c.newPrompt(), oneTurn, model.Ask("Which way?", "left", "right")))
}

const forever = 10 * time.Minute

func job(p *prompt, length time.Duration) model.Step {
	return model.Job(fmt.Sprintf("sleep %.3f; echo %s", length.Seconds(), p.part()))
}

func subagent(p *prompt, steps ...model.Step) model.Step {
	return model.Call("subagent", object{"description": "A part", "prompt": model.Prompt(p.part(), append(steps, model.Say(p.part()))...)})
}

// working returns a prompt whose first turn leaves work going, and whose answer comes in a later one.
// The steps come at the end of that first turn.
func (c *caller) working(steps ...model.Step) *prompt {
	then := func(p *prompt, kind string, begin model.Step, later ...model.Step) *prompt {
		return c.script(p, kind, slices.Concat([]model.Step{begin}, steps, []model.Step{model.Say("waiting"), model.NextTurn()}, later)...)
	}
	switch c.random.IntN(4) {
	case 0:
		// It may outlast the grace, if only because the machine is slow.
		p := c.newPrompt()
		p.followUps = 1
		return then(p, aJob, job(p, 2*c.moment()))
	case 1:
		p := c.newPrompt()
		p.followUps = 1
		return then(p, endlessJob, job(p, forever))
	case 2:
		p := c.newPrompt()
		return then(p, aSubagent, subagent(p, model.Sleep(2*c.moment())))
	default:
		// A session keeps an unfinished goal, and then refuses another.
		p := c.promptAfter(nil)
		return then(p, aGoal, model.Goal(p.part(), 5), model.Sleep(c.moment()), model.Say("going on"), model.NextTurn(), model.CompleteGoal())
	}
}

func (c *caller) background() {
	if p := c.working(); !c.onRelay() && c.toss() {
		c.runAsTask(p)
	} else {
		c.run(p)
	}
}

// resume asks for a slow turn, which goes on after a restart of the Harness.
func (c *caller) resume() {
	if c.onRelay() {
		c.ask()
		return
	}
	p := c.newPrompt()
	p.followUps, p.arguments = 3, object{"resume": true}
	again := slices.Repeat([]model.Step{model.Say(p.answer()), model.NextTurn()}, p.followUps)
	c.run(c.script(p, aResume, append([]model.Step{model.Sleep(4 * c.moment())}, again...)...))
}

// repairing returns a prompt whose first answer does not fit its schema.
func (c *caller) repairing(steps ...model.Step) *prompt {
	p := c.newPrompt()
	p.kind, p.followUps = aRepair, 1
	p.arguments = object{"outputSchema": object{"type": "object", "required": []string{"said"}}}
	p.text = model.Prompt("task "+p.key, append(steps, model.Say("no JSON"), model.NextTurn(), model.Say(`{"said": "`+p.answer()+`"}`))...)
	return p
}

func (c *caller) repair() {
	if c.onRelay() {
		c.ask()
		return
	}
	c.run(c.repairing())
}

func (c *caller) gate() *model.Gate { return c.soak.site.Model.Gate(fmt.Sprint(c.name, len(c.asked))) }

// hold starts a run, and lets it come some way.
func (c *caller) hold(p *prompt) *prompt {
	c.start(p)
	time.Sleep(c.moment())
	return p
}

func (c *caller) steer() {
	gate := c.gate()
	held := c.hold(c.script(c.newPrompt(), oneTurn, gate.Hold()))
	p := c.script(c.promptAfter(held), oneTurn)
	p.steer, p.permission, p.resting, p.model = true, held.permission, held.resting, held.model
	if c.onRelay() {
		held.steers = append(held.steers, p)
		_, ended := c.call("steer_run", object{"runId": held.told.runID, "task": p.text, "idempotencyKey": p.key}, "INVALID_STATE")
		p.acknowledged = !ended
	} else {
		c.start(p)
	}
	gate.Release()
	c.finish(p)
	c.finish(held)
}

// queue puts a prompt, with settings of its own, behind a run that may have turns still to come.
func (c *caller) queue() {
	if c.onRelay() {
		c.background()
		return
	}
	gate := c.gate()
	var held *prompt
	switch c.random.IntN(3) {
	case 0:
		held = c.script(c.newPrompt(), oneTurn, gate.Hold())
	case 1:
		held = c.repairing(gate.Hold())
	default:
		held = c.working(gate.Hold())
	}
	second := c.script(c.promptAfter(c.hold(held)), oneTurn)
	c.start(second)
	gate.Release()
	c.finish(second)
	c.finish(held)
}

// The cancelled runs' gates are never released, so a cancel that is lost shows as a run without end.
func (c *caller) cancel() { c.stop(c.script(c.newPrompt(), oneTurn, c.gate().Hold())) }

func (c *caller) cancelAll() {
	never := c.gate().Hold()
	p := c.promptAfter(nil)
	steps := []model.Step{job(p, forever), subagent(p, job(p, forever), never)}
	if c.toss() {
		steps = append(steps, model.Goal(p.part(), 5), model.NextTurn(), never)
	}
	c.stop(c.script(p, allAtOnce, steps...))
}

// stop ends a run by a cancel or by a budget, at times with a prompt queued behind it.
func (c *caller) stop(held *prompt) {
	if held.stopped = true; !c.onRelay() && c.random.IntN(3) == 0 {
		held.arguments = object{"maxTurnMs": 1 + 3*c.moment().Milliseconds()}
		c.run(held)
		return
	}
	stopped := []*prompt{c.hold(held)}
	time.Sleep(c.moment())
	if !c.onRelay() && c.toss() {
		second := c.script(c.promptAfter(held), oneTurn)
		second.stopped = true
		c.start(second)
		stopped = append(stopped, second)
	}
	for again := true; again; {
		c.call(c.tools.cancel(held.told))
		again = c.awaitRoom()
	}
	for _, p := range stopped {
		c.finish(p)
	}
}
