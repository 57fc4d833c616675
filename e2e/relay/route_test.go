//go:build unix

package relay_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

const (
	promptArguments = " task content idempotencyKey"
	runArguments    = promptArguments + " provider model reasoningEffort openBrowser reviewTargets contextReadScope authorizationBasis writeScope excludedPaths"
	startArguments  = runArguments + " workspace sessionId sessionMode agentPreset"
	consent         = " confirmedDangerousPermission"
	permission      = " permissionPreset" + consent
	setupArguments  = "client scope platform homeDirectory workspaceDirectory nodeExecutable relayEntry endpointDescriptor environment"
)

// contract gives each tool's marks and arguments. R is read-only, M idempotent but mutating,
// A neither, ! destructive, and * has an output schema.
var contract = map[string][2]string{
	"doctor": {"R", ""}, "setup_plan": {"R*", setupArguments}, "setup_doctor": {"R*", setupArguments + " facts"},
	"start_service": {"M", "workspace openBrowser"}, "open_service": {"M", "serviceId"}, "stop_service": {"M", "serviceId"},
	"list_services": {"R", ""}, "list_workspaces": {"R*", ""}, "list_workspace_sessions": {"R*", "workspace"}, "list_capabilities": {"R", ""},
	"start_run": {"A!", startArguments + permission}, "start_review": {"A", startArguments},
	"reply_run": {"A!", "runId" + runArguments + permission}, "steer_run": {"A!", "runId" + promptArguments + consent},
	"cancel_run": {"M!", "runId idempotencyKey"}, "get_run": {"R", "runId"}, "status_run": {"R", "runId"},
	"wait_run": {"R", "runId timeoutMs"}, "get_run_summary": {"R*", "runId"}, "open_run": {"M", "runId"},
	"list_runs": {"R", "serviceId limit cursor"}, "get_operation": {"R", "operationId"}, "reconcile_operation": {"R", "operationId"},
	"reconcile_permissions": {"M", "sessionId"}, "read_notifications": {"R*", "cursor"},
	"answer_request":        {"A!", "requestId decision answers" + consent},
	"list_run_interactions": {"R", "runId"}, "respond_to_run_interaction": {"A!", "runId requestId response" + consent},
}

func marksOf(tool gjson.Result) string {
	hints, marks := tool.Get("annotations"), "A"
	if hints.Get("idempotentHint").Bool() {
		marks = map[bool]string{true: "R", false: "M"}[hints.Get("readOnlyHint").Bool()]
	}
	if hints.Get("destructiveHint").Bool() {
		marks += "!"
	}
	if tool.Get("outputSchema").Exists() {
		marks += "*"
	}
	return marks
}

func wantContract(t *testing.T, client rig.Client) {
	t.Helper()
	tools := toolsOf(t, client)
	rig.Expect(t, tools, "#", len(contract))
	for name, want := range contract {
		tool := tools.Get(`#(name=="` + name + `")`)
		if got := marksOf(tool); got != want[0] {
			t.Errorf("%s is marked %s, want %s", name, got, want[0])
		}
		wantKeys(t, tool.Get("inputSchema.properties"), want[1])
	}
}

func TestTheRouteListsRelaysTools(t *testing.T) {
	t.Parallel()
	h := shared(t)
	client := dial(t, descriptorOf(h))
	wantContract(t, client)
	theirs := toolsOf(t, h.MCP(t)).Get(`#(name=="dsh_answer_request").inputSchema.properties`)
	wantKeys(t, theirs, strings.TrimSuffix(contract["answer_request"][1], consent))

	reply := client.RPC(t, "initialize", rig.Object{
		"protocolVersion": "2025-03-26", "capabilities": rig.Object{}, "clientInfo": rig.Object{"name": "x", "version": "1"},
	})
	rig.Expect(t, reply, "result.serverInfo.name", "harness-relay-mcp", "result.serverInfo.version", "0.2.3",
		"result.protocolVersion", "2025-03-26", "result.capabilities.@keys", []string{"experimental", "tools"})
	rig.Contains(t, reply.Header.Get("Content-Type"), "application/json")
	if id := reply.Header.Get("Mcp-Session-Id"); id != "" {
		t.Errorf("the route is stateless, yet gave session id %s", id)
	}
}

func shortHash(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))[:24] }

func identityOf(h *rig.Harness) string { return strings.Replace(h.URL, "127.0.0.1", "loopback", 1) }

var isoTime = regexp.MustCompile(`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$`)

func wantTimes(t *testing.T, object rig.JSON, fields ...string) {
	t.Helper()
	for _, field := range fields {
		if value := object.Get(field).Str; !isoTime.MatchString(value) {
			t.Errorf("%s = %q", field, value)
		}
	}
}

func TestDescriptorStatusAndTokenFiles(t *testing.T) {
	t.Parallel()
	h := shared(t)
	authority := "embedded-" + shortHash("embedded\x00"+identityOf(h))
	tokenFile := filepath.Join(relayRoot(h), shortHash(identityOf(h)), "relay-token")

	descriptor, status := readJSON(t, descriptorOf(h)), statusOf(t, h)
	wantKeys(t, descriptor, "schemaVersion authorityId mode mcpUrl tokenFilePath hostWebUrl ownerEpoch updatedAt")
	rig.Expect(t, descriptor, "schemaVersion", 1, "authorityId", authority, "mode", "embedded", "mcpUrl", h.URL+route,
		"tokenFilePath", tokenFile, "hostWebUrl", h.URL+"/", "ownerEpoch", 1)
	wantKeys(t, status, "schemaVersion state authorityId mode instanceId ownerPid processStartedAt ownerEpoch hostIdentity profile dshHome updatedAt lastError")
	rig.Expect(t, status, "schemaVersion", 1, "state", "ready", "authorityId", authority, "instanceId", authority, "mode", "embedded",
		"ownerPid", h.PID(), "ownerEpoch", 1, "hostIdentity", identityOf(h), "profile", "web", "dshHome", h.Home, "lastError", nil)
	wantTimes(t, status, "processStartedAt", "updatedAt")

	if !regexp.MustCompile(`^[\w-]{43}\n$`).MatchString(rig.ReadFile(t, tokenFile)) {
		t.Error("the token is not 32 bytes of base64url and a newline")
	}
	for _, path := range []string{tokenFile, descriptorOf(h), filepath.Join(relayRoot(h), "relay-status.json")} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v", path, info, err)
		}
	}
}

func wantHTTP(t *testing.T, reply rig.Reply, status int, code string) {
	t.Helper()
	if reply.Status != status {
		t.Errorf("HTTP %d, want %d %s: %.300s", reply.Status, status, code, reply.Body)
	}
	rig.Expect(t, reply, "jsonrpc", "2.0", "id", nil, "error.code", -32000, "error.data.code", code)
}

func TestTheRouteRefusesInRelaysWords(t *testing.T) {
	t.Parallel()
	h := shared(t)
	client, list := dial(t, descriptorOf(h)), rig.Request("tools/list", nil)
	reply, err := client.Send(t.Context(), http.MethodGet, nil)
	rig.Must(t, err)
	wantHTTP(t, reply, 405, "METHOD_NOT_ALLOWED")
	wantHTTP(t, client.With("Host", "example.test").Post(t, list), 403, "HOST_REJECTED")
	wantHTTP(t, client.With("Origin", "http://example.test").Post(t, list), 403, "ORIGIN_REJECTED")
	wantHTTP(t, client.With("Content-Type", "text/plain").Post(t, list), 415, "CONTENT_TYPE_REQUIRED")
	wantHTTP(t, client.With("MCP-Protocol-Version", "1999-01-01").Post(t, list), 400, "PROTOCOL_VERSION_REJECTED")
	wantHTTP(t, client.WithToken("").Post(t, list), 401, "AUTHENTICATION_REQUIRED")
	wantHTTP(t, h.MCP(t).At(route).Post(t, list), 401, "AUTHENTICATION_REQUIRED")
	wantHTTP(t, client.With("X-DSH-Relay-Principal", "two words").Post(t, list), 400, "PRINCIPAL_REJECTED")
	wantHTTP(t, client.With("Accept", "application/json").Post(t, list), 406, "NOT_ACCEPTABLE")
	wantHTTP(t, client.Post(t, ""), 400, "EMPTY_BODY")
	wantHTTP(t, client.Post(t, "{"), 400, "INVALID_REQUEST")

	local := strings.Replace(h.URL, "127.0.0.1", "localhost", 1)
	rig.Expect(t, client.With("Host", strings.TrimPrefix(local, "http://")).With("Origin", local).Post(t, list), "result.tools.#", 28)
}

func TestABurstPastRelaysOldLimitsIsServed(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	var calls []*rig.PendingCall
	for range 130 {
		calls = append(calls, u.Go(t, "list_services", nil))
	}
	for _, call := range calls {
		call.Wait(t)
	}
}

func TestResultsAndErrorsFitTheirOutputSchemas(t *testing.T) {
	t.Parallel()
	u := newUser(t, shared(t))
	run := u.complete(t, "start_run", u.task(model.Say("Fits.")))
	calls, err := json.Marshal([][]any{
		{"get_run_summary", rig.Object{"runId": "absent"}}, {"list_workspace_sessions", rig.Object{"workspace": "relative"}},
		{"read_notifications", rig.Object{"cursor": "x"}},
		{"get_run_summary", of(run)}, {"list_workspace_sessions", rig.Object{"workspace": u.dir}}, {"read_notifications", rig.Object{}},
		{"list_workspaces", rig.Object{}}, {"setup_plan", cursorSetup}, {"setup_doctor", with(cursorSetup, "relayEntry", "relative")},
	})
	rig.Must(t, err)
	exit := rig.Finish(t, u.h.Exec(rig.DevTools(t).Program("node"), testdata(t, "sdk-client.mjs"), descriptorOf(u.h), string(calls)))
	if exit.Code != 0 {
		t.Fatalf("the SDK's client failed: %s", exit.Stderr)
	}
	rig.Expect(t, gjson.Parse(exit.Stdout), "#", 9, "#(isError==true)#.structuredContent.code", []string{"NOT_FOUND", "INVALID_ARGUMENT", "INVALID_CURSOR"})
}
