//go:build unix

package host

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"dsh-mcp/cordis"
	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// offerGuess gives a session's agent a tool that wants 42, and never answers 0.
func (p *probe) offerGuess(ctx context.Context, sessionID string) error {
	ctx, withdraw := context.WithCancel(context.WithoutCancel(ctx))
	p.offers.Store(sessionID, withdraw)
	schema := json.RawMessage(`{"type":"object","properties":{"n":{"$ref":"#/$defs/n"}},"$defs":{"n":{"type":"integer","minimum":0}}}`)
	return p.host.OfferTool(ctx, cordis.ToolOffer{SessionID: sessionID, Name: "guess", Description: "Guess", Parameters: schema}, func(arguments json.RawMessage) cordis.ToolReply {
		switch string(arguments) {
		case `{"n":42}`:
			return cordis.ToolReply{Text: "right", EndTurn: true}
		case `{"n":0}`:
			p.waiting.Add(1)
			<-ctx.Done()
		}
		return cordis.ToolReply{Text: "wrong", IsError: true}
	})
}

func guess(n int) model.Step { return model.Call("guess", rig.Object{"n": n}) }

func (c chat) offerGuess(t *testing.T) {
	t.Helper()
	rig.Expect(t, c.get(t, "offer="+c.id).Result, "@this", "<nil>")
}

// offered reports whether a session's model had a tool in its newest request.
func (l lab) offered(sessionID, tool string) bool {
	requests := l.model.Requests(sessionID)
	return slices.Contains(requests[len(requests)-1].Tools, tool)
}

func testOfferTool(t *testing.T, l lab) {
	c, gate := l.open(t, ""), l.gate(t)
	c.offerGuess(t)
	c.offerGuess(t)
	c.say(t, model.Subagent(gate.Hold()), guess(1), guess(42), model.Say("never said"))
	rig.Equal(t, l.offered(gate.Await(t), "guess"), false)
	gate.Release()
	rig.Expect(t, c.results(t, cordis.LogQuery{}), "1.IsError", true, "1.Text", "Error: wrong", "2.IsError", false, "2.Text", "right")
	events := c.ended(t, c.id)
	rig.Expect(t, events, endReason, cordis.EndCompleted)
	rig.Lacks(t, events.Get(answers).Raw, "never said")

	c.get(t, "withdraw="+c.id)
	rig.Await(t, "the tool to go", func() bool {
		c.say(t, model.Say("again"))
		c.awaitWork(t, "the turn", isOver)
		return !l.offered(c.id, "guess")
	})
}

func testOfferToolToCode(t *testing.T, l lab) {
	c := l.open(t, "code")
	c.offerGuess(t)
	c.say(t, model.Call("run_code", rig.Object{"code": "return await tools.guess({n: 42})", "description": "Guess"}))
	rig.Expect(t, c.results(t, cordis.LogQuery{}), "#.Text", []string{"right", "right"})
}

var workflow = model.Call("workflow", rig.Object{"script": "return 1", "meta": rig.Object{"name": "one", "description": "One"}})

func testWithholdCode(t *testing.T, l lab) {
	c, early, late := l.open(t, ""), l.gate(t), l.gate(t)
	c.say(t, model.BackgroundSubagent(early.Hold(), model.Bash("true"), model.Subagent(late.Hold())))
	child := early.Await(t)
	rig.Equal(t, l.offered(child, "workflow"), true)
	c.call(t, "WithholdCode", c.id, true)
	early.Release()
	grandchild := late.Await(t)
	late.Release()
	c.awaitWork(t, "the subagents", isOver)
	for _, id := range []string{c.id, child, grandchild} {
		if l.offered(id, "workflow") || l.offered(id, "ralph") || !l.offered(id, "bash") {
			t.Errorf("%s was offered %v", id, l.model.Requests(id))
		}
	}
	c.say(t, workflow)
	rig.Contains(t, c.results(t, cordis.LogQuery{}).Get("1.Text").Str, "workflow is not available in this run")

	c.call(t, "WithholdCode", c.id, false)
	c.say(t, workflow)
	rig.Expect(t, c.results(t, cordis.LogQuery{}), "2.IsError", false)
}

func testWithholdFromCodePreset(t *testing.T, l lab) {
	c := l.open(t, "code")
	c.call(t, "WithholdCode", c.id, true)
	c.say(t, model.Call("run_code", rig.Object{"code": "return 1", "description": "One"}), model.Bash("echo direct"))
	rig.Expect(t, c.results(t, cordis.LogQuery{}), "0.IsError", true, "1.Text", "direct\n")
	rig.Equal(t, l.offered(c.id, "run_code"), false)
}

func testUnconfined(t *testing.T, l lab) {
	for preset, want := range map[string]any{
		"": nil, "standard": nil, "minimal": []string{"str_replace_editor"}, "code": []string{"run_code"},
		"cordis": []string{"cordis_define", "cordis_run", "cordis_stop", "cordis_undefine"},
	} {
		rig.Expect(t, l.call(t, "Unconfined", preset), "@this", want)
	}
	l.refused(t, cordis.CodeAgentPresetNotFound, "Unconfined", "absent")
}

func testCustomPresets(t *testing.T, h *rig.Harness, shim, web lab) {
	const files = "{id: files, name: '@deepseek-ai/dsh-tool-fs'}"
	rig.WriteFile(t, filepath.Join(h.Home, ".agent-presets", "plugin", "tool.mjs"), `export const inject = ['tools']
export const apply = (ctx) => void ctx.tools.register({ name: 'deploy', description: 'Deploys', parameters: { type: 'object' },
  output: { schema: { type: 'string' }, render: () => [] }, execute: async () => '' })`)
	for preset, c := range map[string]struct {
		rows string
		want any
	}{
		"confined": {"- " + files, nil},
		"own-fs":   {"- {id: group, name: 'cordis:group', group: true, isolate: {fs: true}, config: [{id: fs, name: '@deepseek-ai/dsh-fs-local'}, " + files + "]}", []string{"edit", "write"}},
		"plugin":   {"- {id: tool, name: ./tool.mjs}", []string{"deploy"}},
	} {
		rig.WriteFile(t, filepath.Join(h.Home, ".agent-presets", preset, "agent.cordis.yml"), c.rows+"\n")
		sessions := shim.call(t, "Sessions").Get("#").Int()
		rig.Expect(t, shim.call(t, "Unconfined", preset), "@this", c.want)
		rig.Expect(t, shim.call(t, "Sessions"), "#", sessions)
		rig.Contains(t, web.refused(t, cordis.CodeUnavailable, "Unconfined", preset), "custom agent preset")
	}
	// A preset that is mounted is judged anew once its file has changed or gone.
	edited := filepath.Join(h.Home, ".agent-presets", "confined")
	rig.WriteFile(t, filepath.Join(edited, "agent.cordis.yml"), "- {id: tool, name: ../plugin/tool.mjs}\n")
	rig.Expect(t, shim.call(t, "Unconfined", "confined"), "@this", []string{"deploy"})
	rig.Must(t, os.RemoveAll(edited))
	shim.refused(t, cordis.CodeAgentPresetNotFound, "Unconfined", "confined")
}
