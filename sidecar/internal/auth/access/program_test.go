package access

import (
	"testing"
	"time"
)

func TestPrograms(t *testing.T) {
	for want, names := range map[string][]string{
		ClaudeDesktop: {"claude-ai", "Claude Desktop", "local-agent-mode-dsh", "stdio:Claude", "stdio:Claude Helper", "stdio:claude-desktop"},
		Codex:         {"codex-mcp-client@0.177.3", "codex_cli_rs/0.177.3 (Linux)", "stdio:codex", "stdio:codex-x86_64-un"},
		Cursor:        {"cursor-vscode", "Cursor/3.10.2 (darwin arm64)", "stdio:Cursor Helper (Plugin)", "stdio:cursor-agent"},
		Gemini:        {"gemini-cli-mcp-client", "GeminiCLI/0.72.0", "stdio:gemini"},
		OpenCode:      {"opencode", "opencode/1.19.5", "stdio:.opencode", "stdio:opencode2", " OpenCode "},
		Harness:       {"dsh-mcp-client", SelfcheckID},
		ClaudeCode:    {"claude-code", "claude-code/2.1.358 (cli)", "Claude Code"},
		"":            {"", "node", "stdio-bridge", "stdio:", "stdio:claude", "dsh-mcp", "dsh-mcp-cli", "cursory", "my-codex", "claude-aide"},
	} {
		for _, name := range names {
			if got := Program(name); got != want {
				t.Errorf("Program(%q) = %q, want %q", name, got, want)
			}
		}
	}
}

func TestAWaitEndsBeforeTheClientGivesUp(t *testing.T) {
	for _, c := range []struct {
		caller Caller
		want   time.Duration
	}{
		{Caller{Name: "a script", UserAgent: "curl/8"}, 0},
		{Caller{Name: "codex-mcp-client"}, 45 * time.Second},
		{Caller{Name: "claude-code", UserAgent: "claude-ai@0.1"}, 45 * time.Second},
		{Caller{Name: "ci", UserAgent: "claude-code/2.1"}, 24 * time.Hour},
		{Caller{Name: "codex-mcp-client", CallLimit: 10 * time.Minute}, 585 * time.Second},
		{Caller{Name: "claude-code", CallLimit: 8 * time.Second}, 6 * time.Second},
		{Caller{CallLimit: 100 * time.Hour}, 24 * time.Hour},
	} {
		if got := c.caller.LongestWait(); got != c.want {
			t.Errorf("%+v waits %s, want %s", c.caller, got, c.want)
		}
	}
}
