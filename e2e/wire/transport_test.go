package wire_test

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestMethodsOtherThanPost(t *testing.T) {
	t.Parallel()
	stranger := shared(t).MCP(t).WithToken("")
	for method, status := range map[string]int{"OPTIONS": 204, "GET": 405, "HEAD": 405, "PUT": 405, "DELETE": 405} {
		reply, err := stranger.Send(t.Context(), method, nil)
		rig.Must(t, err)
		wantReply(t, reply, status)
		rig.Equal(t, reply.Header.Get("Allow"), "POST, OPTIONS")
		rig.Equal(t, reply.Header.Get("Access-Control-Allow-Origin"), "")
		rig.Equal(t, strings.HasPrefix(reply.Header.Get("Content-Type"), "text/plain"), status == 405)
	}
}

func TestTheTokenComesInAHeader(t *testing.T) {
	t.Parallel()
	h := shared(t)
	token, bare := h.Endpoint(t).Get("token").Str, h.MCP(t).WithToken("")
	for _, admitted := range []rig.Client{
		bare.With("Authorization", "bEaReR  "+token),
		bare.With("x-dsh-mcp-token", token),
		bare.With("Authorization", "Basic eDp5").With("x-dsh-mcp-token", token),
	} {
		wantReply(t, admitted.Post(t, ping), 200, `"result":{}`)
	}
	for _, refused := range []rig.Client{
		bare, bare.At("/mcp?token=" + token), bare.With("Cookie", "token="+token),
		bare.WithToken(token[1:]), bare.WithToken(token + "x"), bare.WithToken(relayToken(t, h)),
		bare.WithToken("wrong").With("x-dsh-mcp-token", token),
	} {
		reply := refused.Post(t, ping)
		wantReply(t, reply, 401, "token")
		rig.Equal(t, reply.Header.Get("WWW-Authenticate"), `Bearer realm="dsh-mcp"`)
		rig.Contains(t, reply.Header.Get("Content-Type"), "text/plain")
	}
	wantReply(t, h.MCP(t).At("/mcp?token=stale").Post(t, ping), 200)
	wantReply(t, h.MCP(t).At(relayRoute).Post(t, ping), 401)
}

func TestMessagesAndTheirReplies(t *testing.T) {
	t.Parallel()
	client := shared(t).MCP(t)
	for _, c := range []struct {
		body   string
		status int
		want   string // the id, and the error's code or the result
	}{
		{`{"id":1,`, 400, `[null,-32700]`},
		{"{\"id\":1,\"method\":\"caf\xe9\"}", 400, `[null,-32700]`},
		{ping + ping, 400, `[null,-32700]`},
		{``, 400, `[null,-32600]`},
		{"[" + ping + "]", 400, `[null,-32600]`},
		{`{"id":1,"method":7}`, 400, `[null,-32600]`},
		{`{"jsonrpc":"2.0","method":"notifications/initialized"}`, 202, `[]`},
		{`{"method":"notifications/cancelled","params":{"requestId":1}}`, 202, `[]`},
		{`{"id":null,"method":"tools/list"}`, 202, `[]`},
		{`{"id":0,"method":"ping"}`, 200, `[0,{}]`},
		{"\ufeff\r\n" + ping + "\r\n", 200, `[1,{}]`},
		{`{"jsonrpc":"1.0","id":"é <1>","method":"ping","params":[],"more":1}`, 200, `["é <1>",{}]`},
		{`{"id":1.5,"method":"ping"}`, 200, `[1.5,{}]`},
		{`{"id":18446744073709551615,"method":"ping"}`, 200, `[18446744073709551615,{}]`},
		{`{"id":2,"method":"logging/setLevel","params":{"level":"whatever"}}`, 200, `[2,{}]`},
		{`{"id":3,"method":"completion/complete"}`, 200, `[3,-32601]`},
		{`{"id":4,"method":"tools/call","params":{"name":"dsh_nope"}}`, 200, `[4,-32602]`},
		{`{"id":5,"method":"tools/call","params":{}}`, 200, `[5,-32602]`},
		{`{"id":6,"method":"tools/call","params":{"name":"dsh_status","arguments":"x"}}`, 200, `[6,-32602]`},
		{`{"id":7,"method":"resources/read","params":{"uri":"dsh://nope"}}`, 200, `[7,-32002]`},
	} {
		reply := client.Post(t, c.body)
		if got := reply.Get("[id,error.code,result]").Raw; reply.Status != c.status || (got != c.want && c.status != 202) {
			t.Errorf("%s\ngot %d %s, want %d %s", c.body, reply.Status, reply.Body, c.status, c.want)
		}
		if c.status == http.StatusAccepted {
			rig.Equal(t, reply.Body, "")
			continue
		}
		rig.Equal(t, reply.Header.Get("Content-Type"), "application/json; charset=utf-8")
		rig.Equal(t, reply.Header.Get("Cache-Control"), "no-store")
	}
}

func TestHeadersOfOlderClientsAreNotChecked(t *testing.T) {
	t.Parallel()
	client := shared(t).MCP(t)
	for _, header := range [][2]string{
		{"Accept", ""}, {"Accept", "*/*"}, {"Accept", "text/html"}, {"Accept", "text/event-stream"},
		{"Content-Type", ""}, {"Content-Type", "application/x-www-form-urlencoded"},
		{"MCP-Protocol-Version", "2024-10-07"}, {"MCP-Protocol-Version", "2026-07-28"},
		{"Mcp-Session-Id", "of-another-server"}, {"Last-Event-ID", "3"},
	} {
		status := client.With(header[0], header[1]).Call(t, "dsh_status", nil)
		rig.Equal(t, status.Get("server").Str, "dsh-mcp-server")
		rig.Contains(t, status.Reply.Header.Get("Content-Type"), "application/json")
	}
}

func TestInitialize(t *testing.T) {
	t.Parallel()
	h := shared(t)
	answers := map[string]string{"2099-01-01": "2025-06-18", "": "2025-06-18"}
	for _, known := range []string{"2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05", "2024-10-07"} {
		answers[known] = known
	}
	for asked, want := range answers {
		result := h.MCP(t).RPC(t, "initialize", rig.Object{"protocolVersion": asked}).Get("result")
		rig.Equal(t, result.Get("protocolVersion").Str, want)
		rig.Equal(t, result.Get("capabilities").Raw, `{"experimental":{"codex/sandbox-state-meta":{}},"logging":{},"prompts":{"listChanged":false},"resources":{"listChanged":false,"subscribe":false},"tools":{"listChanged":false}}`)
		rig.Equal(t, result.Get("serverInfo.[name,title,version]").Raw,
			fmt.Sprintf(`["dsh-mcp-server","DeepSeek Harness MCP Server",%s]`, h.Endpoint(t).Get("version").Raw))
		rig.Contains(t, result.Get("instructions").Str, "dsh_run_prompt")
	}
}

func TestListsAreWholeAndSmall(t *testing.T) {
	t.Parallel()
	h := shared(t)
	tools := h.MCP(t).RPC(t, "tools/list", rig.Object{"cursor": "stale"})
	rig.Equal(t, tools.Get("result.tools.#.name").Raw, h.Endpoint(t).Get("tools.@ugly").Raw)
	rig.Equal(t, tools.Get("result.nextCursor").Exists(), false)
	if len(tools.Body) >= 30_000 {
		t.Errorf("tools/list has %d bytes", len(tools.Body))
	}
	rig.Equal(t, h.MCP(t).RPC(t, "resources/list", nil).Get("result.resources.#.uri").Raw, `["dsh://status","dsh://sessions"]`)
	rig.Equal(t, h.MCP(t).RPC(t, "resources/templates/list", nil).Get("result.resourceTemplates.#.uriTemplate").Raw, `["dsh://session/{sessionId}","dsh://run/{runId}"]`)
}

// stateless sends a request of a revision from 2026-07-28 on, with headers that match its body.
func stateless(t *testing.T, client rig.Client, version, method, name string, params rig.Object) rig.Reply {
	t.Helper()
	all := rig.Object{"_meta": rig.Object{
		"io.modelcontextprotocol/protocolVersion":    version,
		"io.modelcontextprotocol/clientCapabilities": rig.Object{},
		"io.modelcontextprotocol/clientInfo":         rig.Object{"name": "Newcomer", "version": "3"},
	}}
	maps.Copy(all, params)
	return client.With("MCP-Protocol-Version", version).With("Mcp-Method", method).With("Mcp-Name", name).RPC(t, method, all)
}

func TestRevision20260728(t *testing.T) {
	t.Parallel()
	const revision = "2026-07-28"
	client := shared(t).MCP(t)
	discovered := stateless(t, client, revision, "server/discover", "", nil)
	rig.Contains(t, discovered.Get("result.supportedVersions").Raw, revision, "2025-06-18")
	rig.Contains(t, discovered.Get("result.instructions").Str, "dsh_run_prompt")
	rig.Equal(t, stateless(t, client, revision, "tools/list", "", nil).Get("result.[resultType,cacheScope,ttlMs,tools.0.name]").Raw, `["complete","private",0,"dsh_run_prompt"]`)

	run := stateless(t, client, revision, "tools/call", "dsh_run_prompt", rig.Object{"name": "dsh_run_prompt", "arguments": rig.Object{"prompt": "hello"}})
	rig.Equal(t, run.Get("result.[resultType,structuredContent.text,structuredContent.owner.id]").Raw, `["complete","`+model.Plain+`","newcomer"]`)
	rig.Equal(t, run.Header.Get("Mcp-Session-Id"), "")
	uri := "dsh://session/" + run.Get("result.structuredContent.sessionId").Str
	wantReply(t, stateless(t, client, revision, "resources/read", uri, rig.Object{"uri": uri}), 200, model.Plain, `"cacheScope":"private"`)

	listen := stateless(t, client, revision, "subscriptions/listen", "", rig.Object{"notifications": rig.Object{"toolsListChanged": true}})
	wantReply(t, listen, 200, "notifications/subscriptions/acknowledged", `"result"`)

	wantReply(t, stateless(t, client, revision, "tools/call", "dsh_whoami", rig.Object{"name": "dsh_status"}), 400, "-32020")
	wantReply(t, stateless(t, client, revision, "tools/call", "dsh_nope", rig.Object{"name": "dsh_nope"}), 400, "-32602")
	wantReply(t, stateless(t, client, revision, "resources/read", "dsh://nope", rig.Object{"uri": "dsh://nope"}), 400, "-32602")
	wantReply(t, stateless(t, client, revision, "ping", "", nil), 404, "-32601")
	wantReply(t, stateless(t, client, "2099-01-01", "tools/list", "", nil), 400, "-32022", revision)
}

func TestOnlyTheWaitEndsWhenItsClientLeavesOrCancels(t *testing.T) {
	t.Parallel()
	h := shared(t)
	client, gate := h.MCP(t), h.Gate(t)
	call := client.Go(t, "dsh_run_prompt", rig.Object{"prompt": model.Script(gate.Hold(), model.Say("went on"))})
	session := gate.Await(t)
	call.Disconnect()
	<-call.Done()
	wait := `{"id":"w","method":"tools/call","params":{"name":"dsh_wait_session","arguments":{"sessionId":"` + session + `","timeoutMs":1000}}}`
	wantReply(t, client.Post(t, `{"method":"notifications/cancelled","params":{"requestId":"w"}}`), 202)
	rig.Equal(t, client.Post(t, wait).Get("result.structuredContent.[status,running]").Raw, `["timedOut",true]`)
	gate.Release()
	rig.Equal(t, h.Page(t).AwaitTurn(t, session, 1), rig.Turn{Reason: "completed", Text: "went on"})
}
