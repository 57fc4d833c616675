package setup

import "testing"

func TestDropsLongCalls(t *testing.T) {
	for want, names := range map[bool][]string{
		true: {
			"claude-ai", "Claude Desktop", "local-agent-mode-dsh", "stdio:Claude", "stdio:Claude Helper", "stdio:claude-desktop",
			"codex-mcp-client", "codex_cli_rs/0.177.3 (Linux)", "stdio:codex", "stdio:codex-x86_64-un",
			"cursor-vscode", "Cursor/3.10.2 (darwin arm64)", "stdio:Cursor Helper (Plugin)", "stdio:cursor-agent",
			"gemini-cli-mcp-client", "GeminiCLI/0.72.0", "stdio:gemini",
			"opencode", "opencode/1.19.5", "stdio:.opencode", "stdio:opencode2", " OpenCode ",
			"dsh-mcp-client",
		},
		false: {
			"claude-code", "claude-code/2.1.358 (cli)", "Claude Code", "claude", "stdio:claude",
			"", "node", "stdio-bridge", "stdio:", "dsh-mcp", "dsh-mcp-cli", "cursory", "my-codex", "claude-aide",
		},
	} {
		for _, name := range names {
			if got := DropsLongCalls(name); got != want {
				t.Errorf("DropsLongCalls(%q) = %v, want %v", name, got, want)
			}
		}
	}
}
