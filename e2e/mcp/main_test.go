// Package mcp tests the tools and resources of /mcp on the real Harness.
package mcp

import (
	"maps"
	"os"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

type object = rig.Object

const (
	flash = "deepseek-official/deepseek-v4-flash"
	pro   = "deepseek-official/deepseek-v4-pro"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

var (
	stock = rig.Shared(rig.Options{Config: object{"maxConcurrentTurns": 64}, Patch: rig.QuickRetries})
	// guarded keeps callers apart and lets them answer.
	guarded = rig.Shared(rig.Options{Config: object{"maxConcurrentTurns": 64, "restrictToOwner": true, "answerUserRequests": true}})
)

// caller is a client that is named after its test and has a directory of its own.
type caller struct {
	rig.Client
	t   *testing.T
	h   *rig.Harness
	cwd string
}

func callerOf(t *testing.T, h *rig.Harness) caller {
	t.Helper()
	return caller{Client: h.MCP(t).Named(t.Name()), t: t, h: h, cwd: rig.TempDir(t)}
}

func (c caller) as(name string) caller {
	c.Client = c.Named(name)
	return c
}

func (c caller) call(tool string, arguments ...object) rig.Result {
	c.t.Helper()
	return c.Call(c.t, tool, merged(arguments...))
}

func (c caller) refused(tool string, arguments object, parts ...string) {
	c.t.Helper()
	rig.Contains(c.t, c.Refused(c.t, tool, arguments), append(parts, tool+" failed: ")...)
}

func (c caller) run(prompt string, more ...object) rig.Result {
	c.t.Helper()
	return c.call("dsh_run_prompt", object{"prompt": prompt, "cwd": c.cwd}, merged(more...))
}

// session returns a new session that has had one turn.
func (c caller) session(steps ...model.Step) string {
	c.t.Helper()
	result := c.run(model.Script(steps...))
	rig.Expect(c.t, result, "status", "completed")
	return result.Get("sessionId").Str
}

// held returns a new session whose turn waits at the gate, and then takes the steps.
func (c caller) held(steps ...model.Step) (string, rig.Gate) {
	c.t.Helper()
	gate := c.h.Gate(c.t)
	c.run(model.Script(append([]model.Step{gate.Hold()}, steps...)...), object{"wait": false})
	return gate.Await(c.t), gate
}

func (c caller) proceed(id, prompt string, more ...object) rig.Result {
	c.t.Helper()
	return c.call("dsh_continue_session", object{"sessionId": id, "prompt": prompt}, merged(more...))
}

// send continues a session without waiting, and returns the arguments that wait for that run.
func (c caller) send(id, prompt string, more ...object) object {
	c.t.Helper()
	return object{"runId": c.proceed(id, prompt, object{"wait": false}, merged(more...)).Get("runId").Str}
}

func (c caller) wait(id string, more ...object) rig.Result {
	c.t.Helper()
	return c.call("dsh_wait_session", of(id), merged(more...))
}

// finish waits for a session's work, which may have ended already, and checks that it ended well.
func (c caller) finish(id string) rig.Result {
	c.t.Helper()
	result := c.wait(id)
	rig.Expect(c.t, result, "turnEndReason", "completed", "running", false)
	return result
}

func of(id string) object { return object{"sessionId": id} }

func merged(objects ...object) object {
	all := object{}
	for _, one := range objects {
		maps.Copy(all, one)
	}
	return all
}

func say(text string) string { return model.Script(model.Say(text)) }
