package wire_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"dsh-mcp/e2e/internal/rig"
)

// processFile reads what Linux shows of the Harness or of its sidecar.
func processFile(t *testing.T, pid int64, name string) string {
	t.Helper()
	return rig.ReadFile(t, fmt.Sprintf("/proc/%d/%s", pid, name))
}

// ownFiles returns the mode of everything that we keep in the Harness's home.
func ownFiles(t *testing.T, h *rig.Harness) map[string]fs.FileMode {
	t.Helper()
	modes := map[string]fs.FileMode{}
	for _, root := range []string{filepath.Join(h.Home, "mcp"), filepath.Join(h.Home, "plugins", "dsh-relay")} {
		rig.Must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			// A temporary file may have gone by now.
			if info, err := entry.Info(); err == nil {
				modes[path] = info.Mode()
			}
			return nil
		}))
	}
	return modes
}

func TestTokensShowNowhereElse(t *testing.T) {
	t.Parallel()
	h := shared(t)
	endpoint, client := h.Endpoint(t), h.MCP(t)
	made := client.At("/mcp/admin").Call(t, "token_create", rig.Object{"name": "leak-test"}).Get("token").Str
	tokens := []string{endpoint.Get("token").Str, endpoint.Get("selfcheckToken").Str, relayToken(t, h), made, "a-mistyped-token"}
	if slices.Contains(tokens, "") {
		t.Fatalf("a token is missing from %q", tokens)
	}

	shown := []string{h.Run(t, "doctor").Stdout}
	for _, token := range tokens {
		holder := client.WithToken(token)
		for _, attempt := range []rig.Client{
			holder, holder.At("/mcp/admin"), holder.At(relayRoute), holder.With("Origin", "https://page.example"),
			holder.WithToken("").At("/mcp?token=" + token),
		} {
			for _, body := range []string{"{", rig.Request("tools/call", toolCall("dsh_status", nil)), rig.Request("tools/call", toolCall("token_list", nil))} {
				reply := attempt.Post(t, body)
				shown = append(shown, fmt.Sprint(reply.Header, reply.Body))
			}
		}
	}
	shown = append(shown, relayClient(t, h).Call(t, "doctor", nil).Text, h.Output(), processFile(t, int64(h.PID()), "cmdline"))
	for _, name := range []string{"cmdline", "environ"} {
		shown = append(shown, processFile(t, endpoint.Get("sidecarPid").Int(), name))
	}
	rig.Lacks(t, strings.Join(shown, "\n"), tokens...)

	var holders []string
	for path := range ownFiles(t, h) {
		content, _ := os.ReadFile(path) // A directory has none.
		if slices.ContainsFunc(tokens, func(token string) bool { return strings.Contains(string(content), token) }) {
			holders = append(holders, path)
		}
	}
	want := []string{h.EndpointFile(), filepath.Join(h.StateDir(), "endpoint.json"), filepath.Join(h.StateDir(), "token"), relayTokenFile(t, h)}
	rig.Equal(t, fmt.Sprint(slices.Sorted(slices.Values(holders))), fmt.Sprint(want))
}

func TestFilesAndTheSocketArePrivate(t *testing.T) {
	t.Parallel()
	h := shared(t)
	h.MCP(t).Call(t, "dsh_run_prompt", rig.Object{"prompt": "hello"})
	h.MCP(t).Call(t, "dsh_search_sessions", rig.Object{"query": "hello"})
	modes := ownFiles(t, h)
	for _, name := range []string{"runs.db", "runs.db-wal", "index.db", "endpoint.json"} {
		rig.Equal(t, modes[filepath.Join(h.StateDir(), name)], 0o600)
	}
	for path, mode := range modes {
		if mode.Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, mode)
		}
	}

	// The socket's name goes once the shim has connected, so nobody else can.
	environment := processFile(t, h.Endpoint(t).Get("sidecarPid").Int(), "environ")
	_, rest, found := strings.Cut(environment, "PLUGIN_UNIX_SOCKET_DIR=")
	dir, _, _ := strings.Cut(rest, "\x00")
	if _, err := os.Lstat(dir); !found || !os.IsNotExist(err) {
		t.Errorf("the socket's directory %q: %v", dir, err)
	}
	rig.Lacks(t, environment, "DEEPSEEK_API_KEY")
}
