package mcp

import (
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestAnOwnerIsNeverReplaced(t *testing.T) {
	t.Parallel()
	c := callerOf(t, stock(t))
	id := c.h.Page(t).NewSession(t, c.cwd)
	c.call("dsh_read_session", of(id))
	c.refused("dsh_continue_session", object{"sessionId": id, "prompt": "hi", "model": "no/such"})
	rig.Expect(t, c.wait(id), "owner", nil)
	rig.Expect(t, c.proceed(id, "hi"), "owner.name", t.Name(), "owner.adopted", true)
	other := c.as("latecomer")
	rig.Expect(t, other.proceed(id, say("allowed")), "text", "allowed", "owner.name", t.Name())
	rig.Expect(t, other.wait(id), "mine", false)
}

func TestASessionIsOwnedFromItsFirstMoment(t *testing.T) {
	t.Parallel()
	c := callerOf(t, guarded(t))
	gate := c.h.Gate(t)
	c.Go(t, "dsh_run_prompt", object{"prompt": model.Script(gate.Hold()), "cwd": c.cwd})
	id := gate.Await(t)
	rig.Expect(t, c.call("dsh_list_sessions", object{"mine": true}), "sessions.#.sessionId", []string{id})
	c.as("intruder").refused("dsh_continue_session", object{"sessionId": id, "prompt": "mine now"}, t.Name())
}

func TestRestrictToOwner(t *testing.T) {
	t.Parallel()
	owner := callerOf(t, guarded(t)).as("keeper")
	asked := owner.run(model.Script(model.Say("the vault code"), model.Subagent(model.Say("the deputy's code")), model.Escalate("true", "why not")))
	rig.Expect(t, asked, "status", "needsInput")
	id, unowned := asked.Get("sessionId").Str, owner.h.Page(t).NewSession(t, owner.cwd)
	subagent := owner.call("dsh_list_sessions").Get(`sessions.#(parentSessionId=="` + id + `").sessionId`).Str
	rig.Expect(t, owner.call("dsh_read_session", of(subagent)), "mine", true)
	stranger := owner.as("stranger")

	// Taken from the registry, so that a new tool cannot miss the rule.
	named := 0
	for _, tool := range stranger.RPC(t, "tools/list", nil).Get("result.tools").Array() {
		name, takes := tool.Get("name").Str, tool.Get("inputSchema.properties")
		arguments := func(id string) object {
			all := object{"sessionId": id, "sessionIds": []string{id}, "prompt": "hi", "line": "/compact"}
			for key := range all {
				if !takes.Get(key).Exists() {
					delete(all, key)
				}
			}
			return all
		}
		if takes.Get("sessionId").Exists() || name == "dsh_wait_any" {
			named++
			stranger.refused(name, arguments(id), "belongs to keeper")
			stranger.refused(name, arguments(subagent), "belongs to keeper")
			if name != "dsh_continue_session" {
				stranger.refused(name, arguments(unowned), "has no owner", "adopt")
			}
		}
		if takes.Get("owner").Exists() {
			stranger.refused(name, object{"owner": "keeper", "query": "code"}, "another caller")
			rig.Lacks(t, stranger.call(name, object{"query": "e", "includeArchived": true}).Raw, id, subagent, unowned)
		}
	}
	if named != 14 {
		t.Errorf("%d tools name a session", named)
	}
	rig.Lacks(t, stranger.call("dsh_search_sessions", object{"query": "code", "sessionIds": []string{id, subagent}}).Raw, "vault", "deputy")
	stranger.refused("dsh_answer_request", object{"requestId": asked.Get("pending.approvals.0.id").Str, "decision": "allow"}, "belongs to keeper")
	own := stranger.session()
	stranger.refused("dsh_wait_session", object{"sessionId": own, "runId": asked.Get("runId").Str}, "belongs to keeper")
	rig.Expect(t, stranger.RPC(t, "resources/read", object{"uri": "dsh://session/" + id}), "error.code", -32602)
	rig.Expect(t, stranger.resource("dsh://sessions"), "sessions.#.sessionId", []string{own})

	rig.Expect(t, stranger.proceed(unowned, "hi"), "owner.adopted", true)
	rig.Expect(t, stranger.call("dsh_read_session", of(unowned)), "mine", true)
	rig.Expect(t, owner.wait(id), "status", "needsInput")
}

func TestIdentityRungs(t *testing.T) {
	t.Parallel()
	client := stock(t).MCP(t).Named("")
	for _, rung := range []struct {
		client           rig.Client
		id, name, source string
		version          any
	}{
		{client.Named("@scope/My  Tool@1.2").With("User-Agent", "ua/9"), "scope-my-tool", "@scope/My Tool", "header", "1.2"},
		{client.Named("plain@"), "plain", "plain@", "header", nil},
		{client.With("User-Agent", "cursor/1.2"), "cursor-1.2", "cursor/1.2", "user-agent", nil},
		{client.With("User-Agent", " "), "unknown", "unknown", "peer", nil},
	} {
		rig.Expect(t, rung.client.Call(t, "dsh_whoami", nil), "client.id", rung.id, "client.name", rung.name, "client.source", rung.source, "client.version", rung.version)
	}
	greeted := client.With("User-Agent", "rungs/1")
	hello := greeted.RPC(t, "initialize", object{"protocolVersion": "2025-06-18", "capabilities": object{}, "clientInfo": object{"name": "Greeter", "version": "3"}})
	rig.Expect(t, greeted.With("Mcp-Session-Id", hello.Header.Get("Mcp-Session-Id")).Call(t, "dsh_whoami", nil),
		"client.id", "greeter", "client.version", "3", "client.source", "initialize-cache")

	id := func(name string) string { return client.Named(name).Call(t, "dsh_whoami", nil).Get("client.id").Str }
	if whale, dolphin := id("鲸鱼"), id("海豚"); whale == dolphin || whale == "unknown" || whale != id("鲸鱼") {
		t.Errorf("the ids of two Chinese names are %q and %q", whale, dolphin)
	}
}
