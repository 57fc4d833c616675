package access

import (
	"cmp"
	"strings"
	"time"
	"unicode"
)

// The clients whose habits we know. Those that `dsh-mcp setup` serves have the names that it takes.
const (
	ClaudeCode    = "claude"
	ClaudeDesktop = "claude-desktop"
	Codex         = "codex"
	Cursor        = "cursor"
	Gemini        = "gemini"
	OpenCode      = "opencode"
	Harness       = "harness"
)

// programs are known by the words that their clientInfo name, User-Agent or process name starts with.
var programs = map[string]string{
	"claude-code": ClaudeCode,
	"claude-ai":   ClaudeDesktop, "claude-desktop": ClaudeDesktop, "local-agent-mode": ClaudeDesktop,
	"codex":  Codex,
	"cursor": Cursor,
	"gemini": Gemini, "geminicli": Gemini,
	"opencode":       OpenCode,
	"dsh-mcp-client": Harness, SelfcheckID: Harness,
}

// Program returns the client that a clientInfo name, a User-Agent or the bridge's
// "stdio:<parent process>" stands for, or "".
func Program(name string) string {
	name, isProcess := strings.CutPrefix(strings.TrimSpace(name), "stdio:")
	// Only letter case tells Claude Desktop's process from Claude Code's.
	if isProcess && strings.HasPrefix(name, "Claude") {
		return ClaudeDesktop
	}
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) })
	dashed := strings.Join(words, "-") + "-"
	for start, program := range programs {
		if strings.HasPrefix(dashed, start+"-") {
			return program
		}
	}
	return ""
}

// Program returns the caller's client, or "". A flag or a token may have renamed the caller, so its
// User-Agent comes first.
func (c Caller) Program() string { return cmp.Or(Program(c.UserAgent), Program(c.Name)) }

const (
	// shortLimit is the least after which a known client drops a call, and the run's ids with it.
	shortLimit  = time.Minute
	longestWait = 24 * time.Hour
	// waitMargin leaves time to send the result.
	waitMargin = 15 * time.Second
)

// LongestWait returns how long a call may wait and still reach the caller. It is zero for a
// program that we do not know and that has not said.
func (c Caller) LongestWait() time.Duration {
	limit := c.CallLimit
	if limit == 0 {
		switch c.Program() {
		case "":
			return 0
		case ClaudeCode:
			return longestWait
		default:
			limit = shortLimit
		}
	}
	return min(limit-min(limit/4, waitMargin), longestWait)
}
