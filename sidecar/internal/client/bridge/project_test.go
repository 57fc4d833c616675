package bridge

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/server/edge"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

func folders(t *testing.T, names ...string) (top string) {
	t.Helper()
	top = resolved(t.TempDir())
	for _, name := range names {
		if err := os.MkdirAll(filepath.Join(top, name), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return top
}

func TestTheBridgeKnowsAProjectFromOtherFolders(t *testing.T) {
	top := folders(t, "home/work", "home/a,b", "home/.codex/x", "home/AppData/x", "x/plugins/cache/dsh", "x/node_modules/dsh",
		"plugin/.codex-plugin", "written/.codex-plugin", "written/.git")
	for _, c := range []struct{ variable, cwd, want string }{
		{"", "TOP/home/work", "TOP/home/work"},
		{"", "TOP/written", "TOP/written"},
		{"CLAUDE_PROJECT_DIR=TOP/written", "TOP/home/work", "TOP/written"},
		{"CLAUDE_PROJECT_DIR=TOP/gone", "TOP/home/work", "TOP/home/work"},
		{"CLAUDE_PROJECT_DIR=.", "TOP/home", ""},
		{"WORKSPACE_FOLDER_PATHS=TOP/home/a,b,TOP/written", "TOP/home", "TOP/home/a,b"},
		{"CLAUDE_PLUGIN_ROOT=TOP/written", "TOP/written", ""},
		{"ProgramFiles=TOP/home", "TOP/home/work", ""},
		{"", "TOP/home", ""}, {"", "TOP", ""}, {"", "/", ""}, {"", "/usr/bin", ""}, {"", "/etc", ""}, {"", os.TempDir(), ""},
		{"", "TOP/home/.codex/x", ""}, {"", "TOP/home/AppData/x", ""},
		{"", "TOP/x/plugins/cache/dsh", ""}, {"", "TOP/x/node_modules/dsh", ""}, {"", "TOP/plugin", ""},
	} {
		place := strings.NewReplacer("TOP", top).Replace
		name, value, _ := strings.Cut(place(c.variable), "=")
		getenv := func(asked string) string { return map[string]string{name: value}[asked] }
		if got := projectOf(getenv, place(c.cwd), top+"/home"); got != place(c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

// serveSet puts a set behind the real edge.
func serveSet(t *testing.T, set *toolkit.Set) link.Target {
	t.Helper()
	settings, _ := config.Parse([]byte(`{}`), nil)
	handler := edge.Main(set, edge.Options{Config: &settings, Token: "main"})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Authorization", "Bearer main")
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return link.Target{URL: server.URL}
}

// throughBridge runs a bridge to target, and returns the client's end of it.
func throughBridge(t *testing.T, target link.Target, options Options) *mcp.IOTransport {
	bridgeIn, clientOut := io.Pipe()
	clientIn, bridgeOut := io.Pipe()
	options.Offline, options.Locate = &toolkit.Set{}, func() (link.Target, error) { return target, nil }
	go func() { _ = Serve(t.Context(), Streams{bridgeIn, bridgeOut, io.Discard}, options) }()
	return &mcp.IOTransport{Reader: clientIn, Writer: clientOut}
}

func TestRootsAreAskedOnlyForAMissingFolder(t *testing.T) {
	top := folders(t, "open 会", "bridge")
	project := func(_ context.Context, call *toolkit.Call, _ struct{}) (any, error) {
		return map[string]string{"project": call.Caller.Project}, nil
	}
	target := serveSet(t, &toolkit.Set{Tools: []toolkit.Tool{
		toolkit.Define(toolkit.Tool{Name: "start", Params: []toolkit.Param{toolkit.Folder("cwd", "")}}, project),
		toolkit.Define(toolkit.Tool{Name: "list", Params: []toolkit.Param{toolkit.String("cwd", "")}}, project),
	}})
	for _, version := range []string{"2026-07-28", "2025-11-25"} {
		for fallback, transport := range map[string]mcp.Transport{
			"":              &mcp.StreamableClientTransport{Endpoint: target.URL, DisableStandaloneSSE: true},
			top + "/bridge": throughBridge(t, target, Options{Project: top + "/bridge"}),
		} {
			client := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil)
			root := &mcp.Root{URI: "file://" + top + "/open%20会"}
			client.AddRoots(&mcp.Root{URI: "file:///gone"}, root)
			var asked atomic.Int32
			client.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
				return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
					asked.Add(1)
					return next(ctx, method, request)
				}
			})
			session, err := client.Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: version})
			if err != nil {
				t.Fatal(err)
			}
			expect := func(tool, cwd, want string, asks int32) {
				t.Helper()
				result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: map[string]string{"cwd": cwd}})
				if err != nil {
					t.Fatal(err)
				}
				if got := result.StructuredContent.(map[string]any)["project"]; got != want || asked.Swap(0) != asks {
					t.Errorf("%s, %T: %s with cwd %q has the project %q; want %q, after %d requests", version, transport, tool, cwd, got, want, asks)
				}
			}
			expect("start", "", top+"/open 会", 1)
			expect("start", "/given", fallback, 0)
			expect("list", "", fallback, 0)
			client.RemoveRoots(root.URI)
			expect("start", "", fallback, 1)
			_ = session.Close()
		}
	}
}
