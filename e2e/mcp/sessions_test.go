package mcp

import (
	"net/url"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestReadSession(t *testing.T) {
	t.Parallel()
	c := callerOf(t, stock(t))
	id := c.run(say("a1\nsecond line"), object{"agentPreset": "minimal"}).Get("sessionId").Str
	for _, answer := range []string{"a2", "a3", "a4 🐋🐋"} {
		c.proceed(id, say(answer))
	}
	read := func(arguments object) rig.Result { return c.call("dsh_read_session", of(id), arguments) }
	all := read(nil)
	rig.Expect(t, all, "cwd", c.cwd, "agentPreset", "minimal", "mine", true, "permissionPreset", "workspace-write", "mode", "tail",
		"totalMessages", 8, "matchedMessages", 8, "returned", 8, "window.reachedEnd", true, "pending", nil, "messages.0.role", "user")
	seq := func(i int) int64 { return all.Get("messages.#.seq").Array()[i].Int() }
	answers := []string{"assistant"}

	rig.Expect(t, read(object{"limit": 2, "roles": answers}), "messages.#.text", []string{"a3", "a4 🐋🐋"}, "matchedMessages", 4, "roles", answers)
	rig.Expect(t, read(object{"limit": 1, "roles": answers, "mode": "head"}), "messages.#.text", []string{"a1\nsecond line"}, "window.reachedEnd", false)
	rig.Expect(t, read(object{"limit": 2, "roles": answers, "afterSeq": seq(1)}), "messages.#.text", []string{"a2", "a3"},
		"window", object{"afterSeq": seq(1), "firstSeq": seq(3), "lastSeq": seq(5), "nextAfterSeq": seq(5), "reachedEnd": false})
	rig.Expect(t, read(object{"afterSeq": seq(7)}), "messages", []any{}, "window.nextAfterSeq", seq(7), "window.reachedEnd", true)
	rig.Expect(t, read(object{"mode": "outline"}), "messages.1", object{"role": "assistant", "seq": seq(1), "chars": 14, "preview": "a1"})
	rig.Expect(t, read(object{"limit": 1, "maxChars": 6}), "truncatedMessages", 1,
		"messages.0", object{"role": "assistant", "seq": seq(7), "text": "a4 🐋", "truncated": true, "chars": 7})
	rig.Expect(t, read(object{"mode": "sideways", "limit": -3}), "mode", "tail", "returned", 8)
	c.refused("dsh_read_session", object{"sessionId": id, "seq": 1}, "no message with seq 1")
	for _, unknown := range []string{"session-none", "../" + id, id + "\x00"} {
		c.refused("dsh_read_session", of(unknown), "was not found")
	}
}

func TestListSessions(t *testing.T) {
	t.Parallel()
	c := callerOf(t, stock(t))
	oldest, middle := c.session(), c.session()
	running, _ := c.held()
	foreign := c.as("A Neighbour").session()
	unowned := c.h.Page(t).NewSession(t, c.cwd)
	list := func(arguments object) rig.Result {
		return c.call("dsh_list_sessions", object{"query": strings.ToUpper(c.cwd)}, arguments)
	}
	ids := "sessions.#.sessionId"

	rig.Expect(t, list(nil), ids, []string{unowned, foreign, running, middle, oldest}, "count", 5, "total", 5, "nextCursor", nil,
		"view", "index", "caller", "testlistsessions", "sessions.#.mine", []bool{false, true, true, true}, "sessions.0.cwd", nil)
	rig.Expect(t, list(object{"mine": true, "limit": 2}), ids, []string{running, middle}, "total", 3, "nextCursor", 2, "mine", true)
	rig.Expect(t, list(object{"mine": true, "limit": 2, "cursor": "2"}), ids, []string{oldest}, "nextCursor", nil)
	rig.Expect(t, list(object{"mine": true, "owner": "a-neighbour"}), ids, []string{foreign}, "owner", "a-neighbour")
	rig.Expect(t, list(object{"running": true, "view": "full"}), ids, []string{running}, "sessions.0.cwd", c.cwd, "sessions.0.live", true, "sessions.0.blank", false)
	rig.Expect(t, list(object{"query": "a neighbour"}), ids, []string{foreign})
	c.proceed(oldest, "again")
	rig.Expect(t, list(object{"limit": 1}), ids, []string{oldest})
	rig.Await(t, "the model's title", func() bool { return list(object{"limit": 1}).Get("sessions.0.title").Str == model.Title })
}

func TestSearchReachesTheWholeHistory(t *testing.T) {
	t.Parallel()
	c := callerOf(t, stock(t))
	lead := strings.Repeat("x", 100)
	old := c.session(model.Say(lead + " Narwhal-One " + strings.Repeat("y", 300)))
	c.proceed(old, "what of the narwhal?")
	c.proceed(old, say("a third narwhal"))
	page := c.h.Page(t)
	for range 21 {
		page.NewSession(t, c.cwd)
	}
	search := func(arguments object) rig.Result {
		return c.call("dsh_search_sessions", object{"query": "NARWHAL"}, arguments)
	}

	rig.Expect(t, search(nil), "matchCount", 2, "matches.#.sessionId", []string{old, old}, "matches.#.role", []string{"assistant", "user"},
		"matches.0.where", "message", "matches.0.snippet", "…"+lead[:59]+" Narwhal-One "+strings.Repeat("y", 128)+"…", "truncated", nil)
	rig.Expect(t, search(object{"perSession": 5, "limit": 2}), "matchCount", 2, "truncated", true)
	rig.Expect(t, search(object{"scope": "title"}), "matchCount", 0)
	scanned := search(object{"scan": 20})
	rig.Expect(t, scanned, "matchCount", 0, "scanned", 20)
	rig.Contains(t, scanned.Get("note").Str, "left out")
	named := search(object{"scan": 20, "sessionIds": []string{old, "session-none"}})
	rig.Expect(t, named, "matchCount", 2, "candidateSessions", 1)
	rig.Contains(t, named.Get("note").Str, "session-none")
	rig.Expect(t, search(object{"query": c.cwd, "mine": true}), "matches.#.where", []string{"cwd"}, "matches.0.owner.name", t.Name())
}

func TestArchive(t *testing.T) {
	t.Parallel()
	c := callerOf(t, stock(t))
	id, _ := c.held()
	listed := func(arguments object) rig.Result { return c.call("dsh_list_sessions", object{"mine": true}, arguments) }
	onPage := func() string { return c.h.Page(t).Call(t, "workspace.list", object{}).Get("archivedSessionIds").Raw }

	c.refused("dsh_archive_session", of(id), "stopActivity: true")
	rig.Expect(t, c.call("dsh_archive_session", of(id), object{"stopActivity": true}), "@this", object{"sessionId": id, "archived": true, "stoppedActivity": true})
	rig.Expect(t, c.wait(id), "turnEndReason", "aborted", "running", false)
	rig.Contains(t, onPage(), id)
	rig.Expect(t, listed(nil), "count", 0, "archivedHidden", 1)
	rig.Expect(t, listed(object{"includeArchived": true}), "sessions.#.archived", []bool{true}, "archivedTotal", 1, "archivedHidden", 0)
	c.refused("dsh_continue_session", object{"sessionId": id, "prompt": "hi"}, "archived", "dsh_unarchive_session")
	c.refused("dsh_run_command", object{"sessionId": id, "line": "/compact"}, "archived")

	rig.Expect(t, c.call("dsh_unarchive_session", of(id)), "@this", object{"sessionId": id, "archived": false})
	rig.Lacks(t, onPage(), id)
	rig.Expect(t, listed(nil), "count", 1)
	rig.Expect(t, c.proceed(id, say("back")), "text", "back")
	c.refused("dsh_archive_session", of("session-none"), "was not found")
}

func TestCommands(t *testing.T) {
	t.Parallel()
	c := callerOf(t, stock(t))
	id := c.session()
	commands := c.call("dsh_list_commands", of(id))
	rig.Expect(t, commands, "count", commands.Get("commands.#").Int())
	rig.Contains(t, commands.Get("commands.#.name").Raw, "compact", "permission", "plan")
	rig.Contains(t, commands.Get(`commands.#(name=="permission").input`).Raw, "hint")

	ran := c.call("dsh_run_command", of(id), object{"command": "//permission", "args": "read-only"})
	rig.Expect(t, ran, "command", "/permission read-only", "kind", "success")
	if ran.Get("commandId").Str == "" {
		t.Errorf("no commandId in %s", ran.Raw)
	}
	rig.Expect(t, c.call("dsh_read_session", of(id)), "permissionPreset", "read-only")
	rig.Expect(t, c.call("dsh_run_command", of(id), object{"line": "/permission nonsense", "command": "compact"}), "kind", "error")
	c.refused("dsh_run_command", object{"sessionId": id, "line": "/nope"}, "/nope", "/compact")
	c.refused("dsh_run_command", object{"sessionId": id, "line": "compact"}, "no slash command")
	c.refused("dsh_run_command", of(id), "pass line")
	c.refused("dsh_list_commands", of("session-none"), "was not found")
}

func TestCatalogs(t *testing.T) {
	t.Parallel()
	c := callerOf(t, stock(t))
	presets := []string{"read-only", "workspace-write", "danger-full-access"}
	rig.Expect(t, c.call("dsh_list_permission_presets"), "defaultPreset", "workspace-write", "count", 3, "presets.#.value", presets, "presets.#.name|#", 3)

	tools := c.call("dsh_list_tools")
	rig.Contains(t, tools.Get("tools.#.name").Raw, `"bash"`, `"ask_user_question"`)
	rig.Expect(t, c.call("dsh_list_tools", object{"query": "FILE", "limit": 1}), "count", 1, "truncated", true, "total", tools.Get("count").Int())

	id, _ := c.held()
	status := c.call("dsh_status")
	endpoint := c.h.Endpoint(t)
	rig.Expect(t, status, "server", "dsh-mcp-server", "dshVersion", endpoint.Get("version").Str, "dshHome", c.h.Home, "endpoint", c.h.URL+"/mcp",
		"maxConcurrentTurns", 64, "caller.id", "testcatalogs", "caller.source", "header", "defaultPermissionPreset", "workspace-write",
		"permissionPresets", presets, "toolNames", endpoint.Get("tools").Value(), "missingServices", nil)
	rig.Contains(t, status.Get("@ugly").Raw, `"defaultCwd":null`, `"defaultModel":null`)
	for _, count := range []string{"activeTurns", "sessions", "liveAgents", "clients.seen", "clients.sessions", "uptimeMs"} {
		if status.Get(count).Int() < 1 {
			t.Errorf("%s = %s", count, status.Get(count).Raw)
		}
	}
	rig.Expect(t, c.call("dsh_whoami"), "client.requests", 6, "ownedSessionCount", 1, "ownedSessions.0.sessionId", id, "ownedSessions.0.cwd", c.cwd)
	rig.Expect(t, c.call("dsh_whoami", object{"limit": 0}), "ownedSessions", nil)
}

func (c caller) resource(uri string) gjson.Result {
	c.t.Helper()
	reply := c.RPC(c.t, "resources/read", object{"uri": uri})
	rig.Expect(c.t, reply, "result.contents.#.uri", []string{uri}, "result.contents.0.mimeType", "application/json")
	return gjson.Parse(reply.Get("result.contents.0.text").Str)
}

func TestResources(t *testing.T) {
	t.Parallel()
	c := callerOf(t, guarded(t))
	id := c.session(model.Say("kept"))
	rig.Expect(t, c.RPC(t, "resources/list", nil), "result.resources.#.name", []string{"Harness status", "Sessions"})
	rig.Expect(t, c.RPC(t, "resources/templates/list", nil), "result.resourceTemplates.#.uriTemplate", []string{"dsh://session/{sessionId}", "dsh://run/{runId}"})
	rig.Expect(t, c.resource("dsh://status"), "server", "dsh-mcp-server", "caller.name", t.Name())
	rig.Expect(t, c.resource("dsh://sessions"), "count", 1, "sessions.0.sessionId", id, "sessions.0.cwd", c.cwd)
	rig.Expect(t, c.resource("dsh://session/"+strings.ReplaceAll(url.PathEscape(id), "-", "%2D")), "messages.1.text", "kept", "mine", nil, "owner.name", t.Name())
	rig.Expect(t, c.RPC(t, "resources/read", object{"uri": "dsh://other"}), "error.code", -32002)
	rig.Expect(t, c.RPC(t, "resources/read", object{"uri": "dsh://session/none"}), "error.code", -32602)
}
