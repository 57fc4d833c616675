package setup

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"
)

func placeWith(t *testing.T, files map[string]string) Place {
	t.Helper()
	home := t.TempDir()
	for name, text := range files {
		path := filepath.Join(home, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Place{
		Scope: User, Platform: runtime.GOOS, Home: home, Workspace: filepath.Join(home, "repo", "sub"),
		Getenv: func(name string) string { return files["$"+name] },
	}
}

func TestTheEntriesThatSetupWritesAllowADay(t *testing.T) {
	for program := range timeoutFields {
		client, _ := Lookup(program)
		for _, scope := range client.Scopes() {
			for _, dialect := range []Dialect{OpenCodeV1, OpenCodeV2} {
				place := placeWith(t, nil)
				written := place
				written.Scope, written.Dialect, written.Workspace = scope, dialect, filepath.Dir(place.Workspace)
				location, err := client.Locate(written)
				if err != nil {
					t.Fatal(err)
				}
				text, _ := location.Snippet(Launcher{Command: "/bin/dsh-mcp", Args: []string{"stdio"}})
				name, _ := filepath.Rel(place.Home, location.Path)
				if got := CallLimit(program, placeWith(t, map[string]string{name: text})); got < 24*time.Hour {
					t.Errorf("%s, %s, %s: %s", program, scope, dialect, got)
				}
			}
		}
	}
}

func TestTheShortestTimeoutThatMayApplyCounts(t *testing.T) {
	const codex = "[mcp_servers.dsh]\r\ncommand = '/bin/dsh-mcp' # ours\r\nargs = ['stdio']\r\n"
	const long = codex + "tool_timeout_sec = 86_400\n"
	const json = `{"mcpServers":{"mine":{"command":"dsh-mcp","args":["stdio"]`
	for name, c := range map[string]struct {
		program string
		files   map[string]string
		want    time.Duration
	}{
		"the user's own":    {"codex", map[string]string{".codex/config.toml": "\ufeff" + codex + "tool_timeout_sec = 90.5"}, 90500 * time.Millisecond},
		"none":              {"codex", map[string]string{".codex/config.toml": codex}, 0},
		"no entry":          {"gemini", nil, 0},
		"a broken file":     {"codex", map[string]string{".codex/config.toml": long + "["}, 0},
		"a project's field": {"codex", map[string]string{".codex/config.toml": long, "repo/.codex/config.toml": "mcp_servers.dsh.tool_timeout_sec = 30"}, 30 * time.Second},
		"other servers": {"codex", map[string]string{".codex/config.toml": long + "[mcp_servers.x]\ncommand = 'x'\ntool_timeout_sec = 1\n" +
			"[mcp_servers.relay]\ncommand = 'dsh-mcp'\nargs = ['stdio', '--relay']"}, 24 * time.Hour},
		"OpenCode's other file": {"opencode", map[string]string{
			".config/opencode/opencode.json":  `{"mcp":{"mine":{"command":["dsh-mcp","stdio"],"timeout":60000}}}`,
			".config/opencode/opencode.jsonc": `{"mcp":{"dsh":{"command":["dsh-mcp","stdio"],"timeout":86400000}}}`,
		}, time.Minute},
		"Gemini CLI's default":   {"gemini", map[string]string{".gemini/settings.json": json + `}}}`}, 10 * time.Minute},
		"Claude Code's field":    {"claude", map[string]string{".claude.json": json + `,"timeout":120000}}}`}, 2 * time.Minute},
		"Claude Code's variable": {"claude", map[string]string{"$MCP_TOOL_TIMEOUT": "5000"}, 5 * time.Second},
		"no such setting":        {"cursor", map[string]string{".cursor/mcp.json": json + `,"timeout":120000}}}`}, 0},
	} {
		if got := CallLimit(c.program, placeWith(t, c.files)); got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}
