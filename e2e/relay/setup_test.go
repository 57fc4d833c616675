//go:build unix

package relay_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
)

var cursorSetup = rig.Object{
	"client": "cursor", "scope": "user", "platform": "linux", "homeDirectory": "/h",
	"nodeExecutable": "/bin/node", "relayEntry": "/p.mjs", "endpointDescriptor": "/e.json",
}

func TestSetupPlans(t *testing.T) {
	t.Parallel()
	const id = "harness-relay-mcp"
	client := dial(t, descriptorOf(shared(t)))
	plan := client.Call(t, "setup_plan", cursorSetup)
	location := rig.Object{"path": "/h/.cursor/mcp.json", "format": "json", "selector": []string{"mcpServers", id}, "managedBy": "structured-patch"}
	env := rig.Object{"DSH_RELAY_CLIENT_PRINCIPAL_ID": "cursor:user", "DSH_RELAY_ENDPOINT_DESCRIPTOR": "/e.json"}
	value := rig.Object{"command": "/bin/node", "args": []string{"/p.mjs"}, "env": env}
	rig.Expect(t, plan, "ready", true, "writeAuthorized", false, "issues", []any{},
		"detection", rig.Object{
			"client": "cursor", "scope": "user", "supported": true, "alreadyConfigured": false, "existingServerIds": []any{}, "location": location, "issues": []any{},
		},
		"launcher", rig.Object{"transport": "stdio", "command": "/bin/node", "args": []string{"/p.mjs"}, "environment": env, "resolution": "absolute-node"},
		"patch.target", location, "patch.operation", "upsert", "patch.serverId", id, "patch.value", value,
		"actions.0.kind", "review-config-patch", "actions.0.target", "/h/.cursor/mcp.json")
	rig.Expect(t, gjson.Parse(plan.Get("patch.snippet").Str), "mcpServers."+id, value)

	for _, c := range []struct {
		client, scope, path, selector string
		more                          []any
	}{
		{"codex", "user", "/h/.codex/config.toml", "mcp_servers", []any{"target.format", "toml"}},
		{"claude", "user", "/h/.claude.json", "mcpServers", []any{"target.managedBy", "client-cli", "value.type", "stdio"}},
		{"claude", "local", "/h/.claude.json", "projects /w mcpServers", nil},
		{"claude", "project", "/w/.mcp.json", "mcpServers", nil},
		{"cursor", "project", "/w/.cursor/mcp.json", "mcpServers", nil},
		{"opencode", "user", "/h/.config/opencode/opencode.json", "mcp servers", []any{
			"target.dialect", "opencode-v2", "value.type", "local", "value.command", []string{"/bin/node", "/p.mjs"}, "value.environment.A", "b",
		}},
		{"gemini", "user", "/h/.gemini/settings.json", "mcpServers", nil},
		{"opencode", "project", "/w/opencode.json", "mcp servers", nil},
	} {
		patch := client.Call(t, "setup_plan", with(cursorSetup, "client", c.client, "scope", c.scope, "workspaceDirectory", "/w", "environment", rig.Object{"A": "b"})).Get("patch")
		rig.Expect(t, patch, append(c.more, "target.path", c.path, "target.selector", append(strings.Fields(c.selector), id))...)
	}
	rig.Expect(t, client.Call(t, "setup_plan", with(cursorSetup, "platform", "win32", "homeDirectory", `C:\h`, "nodeExecutable", nil,
		"relayEntry", `C:\bin\dsh-mcp.exe`, "endpointDescriptor", `C:\e.json`)), "patch.target.path", `C:\h\.cursor\mcp.json`, "launcher.command", `C:\bin\dsh-mcp.exe`)
	for entry, more := range map[string]string{"/dsh-mcp.mjs": "stdio --relay", "/dsh-mcp-stdio.mjs": "--relay", "/dsh-relay-proxy.mjs": ""} {
		rig.Expect(t, client.Call(t, "setup_plan", with(cursorSetup, "relayEntry", entry)), "launcher.args", strings.Fields(entry+" "+more))
	}
	rig.Expect(t, client.Call(t, "setup_plan", with(cursorSetup, "relayEntry", "/.bin/dsh-mcp-stdio")), "ready", false)

	for code, pairs := range map[string][]any{
		"SCOPE_UNSUPPORTED": {"client", "codex", "scope", "project", "workspaceDirectory", "/w"}, "HOME_NOT_ABSOLUTE": {"homeDirectory", "h"},
		"WORKSPACE_REQUIRED": {"scope", "project"}, "WORKSPACE_NOT_ABSOLUTE": {"scope", "project", "workspaceDirectory", "w"},
		"LAUNCHER_NODE_NOT_ABSOLUTE": {"nodeExecutable", "node"}, "LAUNCHER_NOT_NODE": {"nodeExecutable", "/bin/npx"},
		"LAUNCHER_ENTRY_NOT_ABSOLUTE": {"relayEntry", "p.mjs"}, "LAUNCHER_ENTRY_NOT_JAVASCRIPT": {"relayEntry", "/p.sh"},
		"DESCRIPTOR_NOT_ABSOLUTE": {"endpointDescriptor", "e.json"},
	} {
		rig.Expect(t, client.Call(t, "setup_plan", with(cursorSetup, pairs...)), "ready", false, "issues.#.code", []string{code}, "launcher", nil, "patch", nil)
	}
}

func TestAPlanForOurBinaryConnectsAndWritesNothing(t *testing.T) {
	t.Parallel()
	h, home := shared(t), rig.TempDir(t)
	setup := with(cursorSetup, "homeDirectory", home, "nodeExecutable", nil, "relayEntry", rig.Binary(t), "endpointDescriptor", descriptorOf(h))
	entry := dial(t, descriptorOf(h)).Call(t, "setup_doctor", setup).Get("plan.patch.value")
	if made, err := os.ReadDir(home); err != nil || len(made) > 0 {
		t.Errorf("the home now has %v, %v", made, err)
	}

	cmd := h.Exec(entry.Get("command").Str)
	for _, argument := range entry.Get("args").Array() {
		cmd.Args = append(cmd.Args, argument.Str)
	}
	env := []string{"HOME=" + home, "DSH_HOME="}
	for name, value := range entry.Get("env").Map() {
		env = append(env, name+"="+value.Str)
	}
	rig.Expect(t, serve(t, cmd, env...).Call(t, "list_workspaces", nil), "mode", "harness-registry")
}

func TestSetupDoctorJudgesFacts(t *testing.T) {
	t.Parallel()
	client := dial(t, descriptorOf(shared(t)))
	facts := rig.Object{}
	for fact := range strings.FieldsSeq("nodeExecutableExists relayEntryExists configParentWritable brokerReachable hostReachable workspaceExists " +
		"modelAvailable permissionAvailable targetWebProfile bundleInstalled httpRouteReachable tokenFileSecure authorityOwnerHealthy recursiveConfigurationAbsent") {
		facts[fact] = true
	}
	judge := func(pairs ...any) rig.Result { return client.Call(t, "setup_doctor", with(cursorSetup, pairs...)) }
	healthy := judge("facts", facts)
	wantKeys(t, healthy.Result, "schemaVersion client scope status planReady checks plan")
	rig.Expect(t, healthy, "status", "healthy", "planReady", true, "checks.#.id", strings.Fields(
		"setup-plan node-executable relay-entry config-parent broker host workspace model permission web-profile bundle http-route token-file authority-owner recursive-config"))
	rig.Expect(t, judge("facts", with(facts, "hostReachable", nil)), "status", "degraded", `checks.#(status=="skipped")#.id`, []string{"host"})
	rig.Expect(t, judge("facts", rig.Object{"tokenFileSecure": false}), "status", "blocked", `checks.#(remediation)#.id`, []string{"token-file"})
	rig.Expect(t, judge("facts", facts, "homeDirectory", "h"), "status", "blocked", "planReady", false)
}

func TestDoctorAndCapabilities(t *testing.T) {
	t.Parallel()
	testDoctorAndCapabilities(t, newUser(t, shared(t)), filepath.Join(shared(t).StateDir(), "runs.db"))
}

func testDoctorAndCapabilities(t *testing.T, u user, store string) {
	page, doctor := u.h.Page(t), u.Call(t, "doctor", nil)
	wantKeys(t, doctor.Get("host"), "url version cwd provider model attachedSessions home canOpenPath")
	wantKeys(t, doctor.Get("workspacePolicy"), "mode roots registered archivedSessionIds")
	wantKeys(t, doctor.Get("state"), "file services runs operations permissionLeases recoveryWarning")
	rig.Expect(t, doctor, "ok", true, "package", rig.Object{"name": "harness-relay-mcp", "version": "0.2.3"}, "processOwnership", "external-host",
		"host.url", u.h.URL+"/", "host.cwd", u.h.Cwd, "host.model", "deepseek-v4-flash", "state.file", store, "state.recoveryWarning", nil,
		`workspacePolicy.registered.#(path=="`+u.dir+`").title`, filepath.Base(u.dir))
	if archived := doctor.Get("workspacePolicy.archivedSessionIds"); !archived.IsArray() {
		t.Errorf("archivedSessionIds = %s", archived.Raw)
	}

	rig.Expect(t, u.Call(t, "list_capabilities", nil), "models", page.Call(t, "llm.models", nil).Value(),
		"presets", page.Call(t, "agentPreset.list", nil).Value(), "permissionPresets", []string{readOnly, writing, unlimited})
}
