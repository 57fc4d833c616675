package setup

import (
	"strings"
	"unicode"
)

// impatientClients are the clients that give up on a tool call within minutes, by how their
// clientInfo name, User-Agent or process name begins.
var impatientClients = []string{
	"claude-ai", "claude-desktop", "local-agent-mode", // Claude Desktop
	"codex",               // codex-mcp-client, codex_cli_rs/1.0
	"cursor",              // cursor-vscode, Cursor/1.0, cursor-agent
	"gemini", "geminicli", // gemini-cli-mcp-client, GeminiCLI/1.0
	"opencode",       // opencode/1.0
	"dsh-mcp-client", // the Harness's own
}

// DropsLongCalls reports whether the named caller abandons a call long before a turn may end.
// The name is a clientInfo name, a User-Agent, or the bridge's "stdio:<parent process>".
func DropsLongCalls(callerName string) bool {
	name, isProcess := strings.CutPrefix(strings.TrimSpace(callerName), "stdio:")
	// Only letter case tells Claude Desktop's process from Claude Code's.
	if isProcess && strings.HasPrefix(name, "Claude") {
		return true
	}
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) })
	dashed := strings.Join(words, "-") + "-"
	for _, start := range impatientClients {
		if strings.HasPrefix(dashed, start+"-") {
			return true
		}
	}
	return false
}
