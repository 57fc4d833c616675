package wire_test

import (
	"encoding/json"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// node returns a command that runs a script under e2e/.
func node(t *testing.T, h *rig.Harness, script string, args ...string) *exec.Cmd {
	t.Helper()
	tools := rig.DevTools(t)
	return h.Exec(tools.Program("node"), append([]string{filepath.Join(tools.Root, "e2e", script)}, args...)...)
}

func runSDK(t *testing.T, h *rig.Harness, token string, plan rig.Object) gjson.Result {
	t.Helper()
	encoded, err := json.Marshal(plan)
	rig.Must(t, err)
	cmd := node(t, h, "wire/sdk-client.mjs", string(encoded))
	cmd.Env = append(cmd.Env, "TOKEN="+token)
	exit := rig.Finish(t, cmd)
	if exit.Code != 0 {
		t.Fatalf("the client failed:\n%s", exit.Stderr)
	}
	return gjson.Parse(exit.Stdout)
}

func toolCall(name string, arguments rig.Object) rig.Object {
	return rig.Object{"name": name, "arguments": arguments}
}

func TestTheTypeScriptSDK(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		sdk   int
		stdio bool
	}{"one-http": {1, false}, "one-stdio": {1, true}, "two-http": {2, false}, "two-stdio": {2, true}} {
		t.Run(name, func(t *testing.T) {
			h := shared(t)
			endpoint := h.Endpoint(t)
			plan := rig.Object{"sdk": c.sdk, "name": name, "url": endpoint.Get("url").Str, "calls": []rig.Object{
				toolCall("dsh_run_prompt", rig.Object{"prompt": model.Script(model.Escalate("echo granted", "to greet"), model.EchoResult())}),
				toolCall("dsh_read_session", rig.Object{"sessionId": "none"}),
			}}
			if c.stdio {
				plan["url"], plan["command"] = nil, endpoint.Get("stdioCommand").Value()
			}
			seen := runSDK(t, h, endpoint.Get("token").Str, plan)
			rig.Equal(t, seen.Get("[server.name,tools,errors]").Raw, `["dsh-mcp-server",`+endpoint.Get("tools.#").Raw+`,[]]`)
			rig.Equal(t, gjson.Get(seen.Get("resource").Str, "caller.[name,version]").Raw, `["`+name+`","1.0"]`)
			rig.Equal(t, seen.Get("results.1.isError").Bool(), true)
			rig.Contains(t, seen.Get("results.1.content.0.text").Str, "was not found")

			run := seen.Get("results.0.structuredContent")
			rig.Equal(t, gjson.Get(seen.Get("results.0.content.0.text").Str, "@ugly").Raw, run.Raw)
			rig.Equal(t, run.Get("owner.name").Str, name)
			if c.sdk == 1 {
				// A stateless server can show no form to a client of its revision.
				rig.Equal(t, run.Get("[status,pending.approvals.0.command]").Raw, `["needsInput","echo granted"]`)
				h.Page(t).Cancel(t, run.Get("sessionId").Str)
				return
			}
			rig.Equal(t, seen.Get("revision").Str, "2026-07-28")
			rig.Contains(t, seen.Get("forms.0").Str, "echo granted")
			rig.Equal(t, run.Get("[status,text]").Raw, `["completed","granted"]`)
		})
	}
}

func TestTheTypeScriptSDKHearsProgress(t *testing.T) {
	t.Parallel()
	h := shared(t)
	endpoint, gate := h.Endpoint(t), h.Gate(t)
	h.MCP(t).Call(t, "dsh_run_prompt", rig.Object{"prompt": model.Script(gate.Hold()), "wait": false})
	calls := []rig.Object{toolCall("dsh_wait_session", rig.Object{"sessionId": gate.Await(t), "timeoutMs": 2000})}
	seen := runSDK(t, h, endpoint.Get("token").Str, rig.Object{"sdk": 1, "name": "listener", "url": endpoint.Get("url").Str, "calls": calls})
	rig.Equal(t, seen.Get("[results.0.structuredContent.status,errors]").Raw, `["timedOut",[]]`)
	rig.Contains(t, seen.Get("progress.0").Str, "model")
}

// Version 1 of the SDK holds even an error's structuredContent to the output schema.
func TestTheTypeScriptSDKOnRelaysRoute(t *testing.T) {
	t.Parallel()
	h, workspace := shared(t), rig.TempDir(t)
	h.Page(t).Call(t, "workspace.create", rig.Object{"path": workspace})
	seen := runSDK(t, h, relayToken(t, h), rig.Object{"sdk": 1, "name": "relayed", "url": h.URL + relayRoute, "calls": []rig.Object{
		toolCall("start_run", rig.Object{"workspace": workspace, "task": "hello"}),
		toolCall("get_run", rig.Object{"runId": "none"}),
		toolCall("setup_plan", rig.Object{"client": "none"}),
	}})
	rig.Equal(t, seen.Get("[errors,results.0.structuredContent.promptAdmission,results.1.isError,results.2.isError]").Raw, `[[],"accepted",true,true]`)
}

// withToken stands between the endpoint and a client that can send no header. What names the
// proxy is renamed; any other Host or Origin is passed on.
func withToken(t *testing.T, h *rig.Harness) string {
	t.Helper()
	target, err := url.Parse(h.URL)
	rig.Must(t, err)
	token := h.Endpoint(t).Get("token").Str
	proxy := httptest.NewUnstartedServer(nil)
	own := proxy.Listener.Addr().String()
	rewrite := func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		if r.In.Host != own {
			r.Out.Host = r.In.Host
		}
		if r.In.Header.Get("Origin") == "http://"+own {
			r.Out.Header.Set("Origin", h.URL)
		}
		r.Out.Header.Set("Authorization", "Bearer "+token)
	}
	proxy.Config.Handler = &httputil.ReverseProxy{
		Rewrite: rewrite, Transport: &http.Transport{DisableKeepAlives: true}, ErrorLog: log.New(t.Output(), "", 0),
	}
	proxy.Start()
	t.Cleanup(proxy.Close)
	return proxy.URL + "/mcp"
}

// The suite's other scenarios call tools, prompts and resources that only its own test server has.
func TestConformance(t *testing.T) {
	t.Parallel()
	h := shared(t)
	address := withToken(t, h)
	passed := regexp.MustCompile(`Passed: [1-9]\d*/\d+, 0 failed, 0 warnings`)
	for _, scenario := range []string{
		"server-initialize", "ping", "logging-set-level", "tools-list", "resources-list", "server-sse-multiple-streams", "dns-rebinding-protection",
	} {
		exit := rig.Finish(t, node(t, h, "node_modules/@modelcontextprotocol/conformance/dist/index.js", "server", "--url", address, "--scenario", scenario))
		if exit.Code != 0 || !passed.MatchString(exit.Stdout) {
			t.Errorf("%s:\n%s%s", scenario, exit.Stdout, exit.Stderr)
		}
	}
}
