package fold

import (
	"strconv"
	"strings"
	"testing"

	"dsh-mcp/cordis"
)

func TestExitOf(t *testing.T) {
	const (
		spilled = "\n\n(Omitted 9 bytes. Full formatted result stored at: /tmp/a (1)/bash.txt. Use read with offset/limit.)"
		reset   = "\nThe persistent bash shell was reset; the next bash call starts from the workspace."
	)
	for text, want := range map[string]string{
		"(no output)":                                  "0",
		"[exit code: 3]\nwas only printed\n":           "0",
		"no\r\n[exit code: -1073741819]":               "-1073741819",
		strings.Repeat("长", 900) + "\n[exit code: 2]":  "2",
		"ok" + spilled:                                 "0",
		"no\n[exit code: 1]" + spilled:                 "1",
		"[killed by signal: SIGKILL]":                  "killed by signal: SIGKILL",
		"[timed out after 5ms]":                        "timed out after 5ms",
		"[timed out after 5ms]\n[exit code: 143]":      "timed out after 5ms",
		"[shell exited: code 4]" + reset:               "4",
		"[shell killed by signal: SIGHUP]" + reset:     "shell killed by signal: SIGHUP",
		"[shell exited]" + reset:                       "shell exited",
		"Your command timed out after 9 s:\nx" + reset: "timed out",
	} {
		code, got := exitOf(&Call{}, &cordis.ToolResult{Text: text})
		if code != nil {
			got += strconv.Itoa(*code)
		}
		if got != want {
			t.Errorf("%.100q: got %q, want %q", text, got, want)
		}
	}
}
