//go:build unix

package relay_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"dsh-mcp/e2e/internal/rig"
)

func wantOutage(t *testing.T, proxy *stdioServer, reason string) {
	t.Helper()
	wantContract(t, proxy.Client)
	rig.Expect(t, proxy.Call(t, "doctor", nil), "ok", false, "errorCode", reason, "remote.connected", false)
	failed := proxy.Try(t, "list_runs", nil)
	rig.Expect(t, failed, "code", "RELAY_ROUTE_UNAVAILABLE", "reasonCode", reason, "retryable", true)
	if !failed.IsError || failed.Get("remediation").Str == "" {
		t.Errorf("a call during an outage gave %s", failed.Text)
	}
}

func TestTheProxyAndTheFourCommandNames(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	bins := readJSON(t, filepath.Join(rig.Bundle(t), "package.json")).Get("bin")
	launch := func(name string) *stdioServer {
		return serve(t, u.h.Exec(rig.Tools(t).Program("node"), filepath.Join(rig.Bundle(t), bins.Get(name).Str)),
			"DSH_RELAY_HOST_URL="+u.h.URL, "DSH_RELAY_STATE_FILE="+filepath.Join(rig.TempDir(t), "state.json"), "DSH_RELAY_CLIENT_PRINCIPAL_ID=codex:user")
	}
	for _, name := range []string{"harness-relay-mcp", "dsh-relay"} {
		server := launch(name)
		rig.Expect(t, server.greeting, "serverInfo.name", "harness-relay-mcp")
		rig.Expect(t, server.Call(t, "doctor", nil), "ok", true, "host.url", u.h.URL+"/")
		server.hangUp(t)
	}
	var proxy *stdioServer
	for _, name := range []string{"harness-relay-mcp-proxy", "dsh-relay-proxy"} {
		proxy = launch(name)
		rig.Expect(t, proxy.greeting, "serverInfo.name", "dsh-relay-proxy", "capabilities.tools.listChanged", true)
		wantContract(t, proxy.Client)
	}

	doctor := proxy.Call(t, "doctor", nil)
	wantKeys(t, doctor.Result, "schemaVersion ok relayVersion mode descriptorFile statusFile status endpoint tokenFile remote errorCode remediation")
	rig.Expect(t, doctor, "ok", true, "mode", "stdio-proxy", "descriptorFile", descriptorOf(u.h), "status.state", "ready", "endpoint.mcpUrl", u.URL,
		"endpoint.tokenFilePath", nil, "tokenFile", rig.Object{"exists": true, "readable": true, "valid": true}, "remote.connected", true)

	u = u.through(proxy.Client)
	run, gate := u.hold(t)
	wait := u.Go(t, "wait_run", of(run))
	u.refuses(t, "NOT_FOUND", "get_run_summary", rig.Object{"runId": "absent"})
	gate.Release()
	if status := wait.Wait(t).Get("status").Str; !slices.Contains([]string{"running", "succeeded"}, status) {
		t.Errorf("beside a failed call, a wait gave %s", status)
	}
	rig.Expect(t, u.ended(t, run), "assistantText", "So far.\n\nThe rest.")
	rig.Expect(t, u.Call(t, "get_operation", rig.Object{"operationId": run.Get("operationId").Str}), "operation.clientPrincipalId", "codex:user")
	proxy.hangUp(t)
}

func TestTheProxyNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	wrongToken := filepath.Join(rig.TempDir(t), "token")
	rig.WriteFile(t, wrongToken, strings.Repeat("w", 43))
	for reason, change := range map[string][]any{
		"AUTHENTICATION_FAILED": {"tokenFilePath", wrongToken}, "POST_ROUTE_MISSING": {"mcpUrl", u.h.URL + "/plugins/none"},
	} {
		descriptor := filepath.Join(rig.TempDir(t), "relay-endpoint.json")
		rig.WriteFile(t, descriptor, encode(t, with(readJSON(t, descriptorOf(u.h)).Value().(rig.Object), change...)))
		rig.WriteFile(t, filepath.Join(filepath.Dir(descriptor), "relay-status.json"), statusOf(t, u.h).Raw)
		wantOutage(t, serve(t, u.h.Command(t, "stdio", "--relay"), "DSH_RELAY_ENDPOINT_DESCRIPTOR="+descriptor), reason)
	}

	run, _ := u.hold(t)
	hasty := serve(t, u.h.Command(t, "stdio", "--relay"), "DSH_RELAY_PROXY_TIMEOUT_MS=1000")
	rig.Contains(t, hasty.RPC(t, "tools/call", rig.Object{"name": "wait_run", "arguments": of(run)}).Body, "DSH_RELAY_PROXY_TIMEOUT_MS")
	rig.Expect(t, u.Call(t, "get_run", of(run)), "status", "running")

	for variable, value := range map[string]string{"DSH_RELAY_PROXY_TIMEOUT_MS": "999", "DSH_RELAY_CLIENT_PRINCIPAL_ID": "two words"} {
		cmd := u.h.Command(t, "stdio", "--relay")
		cmd.Env = append(cmd.Env, variable+"="+value)
		if exit := rig.Finish(t, cmd); exit.Code != 2 || !strings.Contains(exit.Stderr, variable) {
			t.Errorf("%s=%s: %+v", variable, value, exit)
		}
	}
}
