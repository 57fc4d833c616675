//go:build unix

package cli_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// bridge is an MCP client's side of "dsh-mcp stdio".
type bridge struct {
	*running
	lastID int
}

// startBridge gives the bridge only HOME and PATH, as some clients do.
func startBridge(t *testing.T, h *rig.Harness, args ...string) *bridge {
	t.Helper()
	cmd := h.Command(t, append([]string{"stdio"}, args...)...)
	cmd.Env = []string{"HOME=" + h.UserHome, "PATH=" + os.Getenv("PATH")}
	return &bridge{running: start(t, cmd)}
}

// begin sends a request and returns its id.
func (b *bridge) begin(t *testing.T, method string, params rig.Object) int {
	t.Helper()
	b.lastID++
	line, err := json.Marshal(rig.Object{"jsonrpc": "2.0", "id": b.lastID, "method": method, "params": params})
	rig.Must(t, err)
	b.send(t, string(line)+"\r\n")
	return b.lastID
}

func (b *bridge) beginCall(t *testing.T, tool string, arguments rig.Object) int {
	t.Helper()
	return b.begin(t, "tools/call", rig.Object{"name": tool, "arguments": arguments})
}

// messages returns those so far that match a gjson query, such as id==1.
func (b *bridge) messages(query string) []gjson.Result {
	text := b.stdout.String()
	return gjson.Get(text[:strings.LastIndex(text, "\n")+1], "..#("+query+")#").Array()
}

func (b *bridge) await(t *testing.T, query string) gjson.Result {
	t.Helper()
	rig.Await(t, "a message with "+query, func() bool { return len(b.messages(query)) > 0 })
	return b.messages(query)[0]
}

func (b *bridge) response(t *testing.T, id int) gjson.Result {
	t.Helper()
	return b.await(t, fmt.Sprint("id==", id))
}

func (b *bridge) call(t *testing.T, tool string, arguments rig.Object) gjson.Result {
	t.Helper()
	return b.response(t, b.beginCall(t, tool, arguments))
}

func (b *bridge) greet(t *testing.T, name string) gjson.Result {
	t.Helper()
	result := b.response(t, b.begin(t, "initialize", rig.Object{
		"protocolVersion": "2025-06-18", "capabilities": rig.Object{}, "clientInfo": rig.Object{"name": name, "version": "1.2"},
	})).Get("result")
	b.send(t, `{"jsonrpc":"2.0","method":"notifications/initialized"}`+"\n")
	return result
}

func (b *bridge) tools(t *testing.T) gjson.Result {
	t.Helper()
	return b.response(t, b.begin(t, "tools/list", nil)).Get("result.tools")
}

func (b *bridge) caller(t *testing.T) string {
	t.Helper()
	client := b.call(t, "dsh_whoami", nil).Get("result.structuredContent.client")
	return strings.TrimSpace(client.Get("name").Str + " " + client.Get("version").Str)
}

func TestTheBridgeNamesItsCaller(t *testing.T) {
	t.Parallel()
	h := shared(t)
	for _, name := range []string{"claude-code", "@scope/a@b", "通义 灵码"} {
		b := startBridge(t, h)
		b.greet(t, name)
		rig.Equal(t, b.caller(t), name+" 1.2")
	}
	named := startBridge(t, h, "--client=chosen@9")
	named.greet(t, "claude-code")
	rig.Equal(t, named.caller(t), "chosen 9")
	rig.Equal(t, startBridge(t, h).caller(t), "stdio:cli.test")
	rig.Equal(t, startBridge(t, h, "--selfcheck", "--client", "admin").caller(t), "dsh-selfcheck")
}

func TestTheBridgeTakesTheOldFlagsAndVariables(t *testing.T) {
	t.Parallel()
	h := shared(t)
	url, token := h.Endpoint(t).Get("url").Str, h.Endpoint(t).Get("token").Str
	for _, c := range []struct{ args, env []string }{
		{args: []string{"--url", url, "--token=" + token}, env: []string{"DSH_MCP_URL=" + h.Model.URL, "DSH_MCP_TOKEN=wrong"}},
		{env: []string{"DSH_MCP_URL=" + url, "DSH_MCP_TOKEN= " + token + "\r\n", "DSH_MCP_TIMEOUT_MS=600000"}},
		{args: []string{"--dsh-home", h.Home}, env: []string{"DSH_HOME=" + t.TempDir()}},
		{env: []string{"DSH_HOME=" + h.Home}},
		{args: []string{"--endpoint-file=" + h.EndpointFile()}},
	} {
		cmd := h.Command(t, append([]string{"stdio"}, c.args...)...)
		cmd.Env = append([]string{"HOME=" + t.TempDir(), "DSH_MCP_CLIENT=from-the-variable"}, c.env...)
		rig.Equal(t, (&bridge{running: start(t, cmd)}).caller(t), "from-the-variable")
	}
}

func TestTheBridgeServesAClientOfTheNewRevision(t *testing.T) {
	t.Parallel()
	client := mcp.NewClient(&mcp.Implementation{Name: "modern", Version: "3"}, nil)
	session, err := client.Connect(t.Context(), &mcp.CommandTransport{Command: shared(t).Command(t, "stdio")}, nil)
	rig.Must(t, err)
	defer func() { rig.Must(t, session.Close()) }()
	rig.Equal(t, session.InitializeResult().ProtocolVersion, "2026-07-28")

	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "dsh_run_prompt", Arguments: rig.Object{"prompt": "hello"}})
	rig.Must(t, err)
	run := gjson.Parse(result.Content[0].(*mcp.TextContent).Text)
	rig.Equal(t, run.Get("text").Str+" "+run.Get("owner.name").Str, model.Plain+" modern")
	transcript, err := session.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "dsh://session/" + run.Get("sessionId").Str})
	rig.Must(t, err)
	rig.Contains(t, transcript.Contents[0].Text, model.Plain)
}

func TestTheBridgeRelaysProgressAndCancellation(t *testing.T) {
	t.Parallel()
	h := shared(t)
	b, gate := startBridge(t, h), h.Gate(t)
	run := b.begin(t, "tools/call", rig.Object{
		"name": "dsh_run_prompt", "arguments": rig.Object{"prompt": model.Script(gate.Hold(), model.Say("survived"))},
		"_meta": rig.Object{"progressToken": "p1"},
	})
	session := gate.Await(t)
	rig.Equal(t, b.await(t, `params.progressToken=="p1"`).Get("params.message").Str != "", true)
	rig.Contains(t, b.call(t, "dsh_list_sessions", rig.Object{"running": true, "limit": 200}).Raw, session)

	b.send(t, fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%d}}`+"\n", run))
	b.response(t, b.begin(t, "ping", nil))
	gate.Release()
	rig.Equal(t, b.call(t, "dsh_wait_session", rig.Object{"sessionId": session}).Get("result.structuredContent.text").Str, "survived")
	rig.Must(t, b.input.Close())
	b.wantExit(t, 0)
	rig.Equal(t, len(b.messages(fmt.Sprint("id==", run))), 0)
}

func TestTheBridgeExitsAtTheEndOfInputWithACallInFlight(t *testing.T) {
	t.Parallel()
	h := shared(t)
	b, gate := startBridge(t, h), h.Gate(t)
	b.beginCall(t, "dsh_run_prompt", rig.Object{"prompt": model.Script(gate.Hold())})
	gate.Await(t)
	rig.Must(t, b.input.Close())
	b.wantExit(t, 0)
}

func TestTheBridgeOutlivesACallThatTimesOut(t *testing.T) {
	t.Parallel()
	h := shared(t)
	b := startBridge(t, h, "--timeout-ms", "500")
	rig.Contains(t, b.call(t, "dsh_run_prompt", rig.Object{"prompt": model.Script(h.Gate(t).Hold())}).Get("error").Raw, "-32000", "timed out after 500 ms")
	rig.Equal(t, b.response(t, b.begin(t, "ping", nil)).Get("result").Raw, "{}")
}

func TestTheBridgeOutlivesWhatGoesWrong(t *testing.T) {
	t.Parallel()
	h := shared(t)
	b := startBridge(t, h)
	b.send(t, "not JSON\n[]\n")
	rig.Equal(t, b.await(t, "error.code==-32600").Get("id").Raw, "null")
	rig.Contains(t, b.call(t, "dsh_run_prompt", rig.Object{"prompt": strings.Repeat("x", 9<<20)}).Get("error.message").Str, "maxBodyBytes")
	rig.Contains(t, b.call(t, "dsh_nope", nil).Get("error").Raw, "-32602")
	rig.Equal(t, b.call(t, "dsh_status", nil).Get("result.structuredContent.server").Str, "dsh-mcp-server")
	rig.Must(t, b.cmd.Process.Signal(syscall.SIGTERM))
	b.wantExit(t, 0)

	wrong := startBridge(t, h, "--token", "wrong-secret")
	refusal := wrong.call(t, "dsh_status", nil).Raw
	rig.Contains(t, refusal, "-32000", "401")
	rig.Equal(t, strings.Contains(refusal+wrong.stderr.String(), "wrong-secret"), false)
}

func TestTheRelayProxy(t *testing.T) {
	t.Parallel()
	h, workspace := shared(t), rig.TempDir(t)
	h.Page(t).Call(t, "workspace.create", rig.Object{"path": workspace})
	b, gate := startBridge(t, h, "--relay", "--client", "codex:user"), h.Gate(t)
	rig.Equal(t, b.greet(t, "codex").Get("[serverInfo.name,capabilities.tools.listChanged]").Raw, `["dsh-relay-proxy",true]`)
	rig.Contains(t, b.tools(t).Get("#.name").Raw, `"doctor"`, `"start_run"`)
	rig.Equal(t, b.call(t, "doctor", nil).Get("result.structuredContent.[ok,mode,remote.connected,tokenFile.valid,endpoint.tokenFilePath]").Raw, `[true,"stdio-proxy",true,true]`)

	run := b.call(t, "start_run", rig.Object{"workspace": workspace, "task": model.Script(gate.Hold(), model.Say("relayed"))}).Get("result.structuredContent")
	wait := b.beginCall(t, "wait_run", rig.Object{"runId": run.Get("runId").Str})
	// A call's own error is kept, and the wait beside it goes on.
	failed := b.call(t, "read_notifications", rig.Object{"cursor": "99999999"}).Get("result")
	rig.Equal(t, failed.Get("[isError,structuredContent.code]").Raw, `[true,"INVALID_CURSOR"]`)
	gate.Release()
	rig.Equal(t, b.response(t, wait).Get("result.structuredContent.[status,assistantText]").Raw, `["succeeded","relayed"]`)
	operation := b.call(t, "get_operation", rig.Object{"operationId": run.Get("operationId").Str})
	rig.Equal(t, operation.Get("result.structuredContent.operation.clientPrincipalId").Str, "codex:user")
	rig.Equal(t, len(b.messages(listChanged)), 0)
}

const listChanged = `method=="notifications/tools/list_changed"`
