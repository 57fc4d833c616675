package dshtools

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/mattn/go-runewidth"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/approval"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

const formSession = "session-01234567-89ab-cdef-0123-456789abcdef"

func formOf(client string, pending *approval.Pending) (form, bool) {
	t := tools{Options: Options{URL: "http://127.0.0.1:19387/mcp", Config: &config.Config{Path: "/mcp"}}}
	return t.formFor(access.Caller{Name: client}, formSession, pending)
}

func escalation(reason, command string) *approval.Pending {
	return &approval.Pending{Request: cordis.Request{ToolName: "bash", Reason: reason}, Command: command, Sandbox: access.FullAccess}
}

func TestHowAnApprovalIsShown(t *testing.T) {
	const tooLong = "DeepSeek Harness asks for an approval too long to show. Read it at\n" +
		"http://127.0.0.1:19387/\n?sessionId=" + formSession
	const heading = "DeepSeek Harness, " + formSession + ":\n"
	for _, c := range []struct{ client, reason, command, want string }{
		{"claude-code", "to test", "npm install", heading + "to test\n$ npm install"},
		{"claude-code", "to test", "a\nb\nc\n", "to test\n$ a\n> b\n> c"},
		{"claude-code", "to test", "a\nb\nc\nd", tooLong},
		{"claude-code", strings.Repeat("why ", 60), "a", tooLong},
		{"codex-mcp-client", "to test", "a\nb\nc\nd", heading + "to test\n$ a\n> b\n> c\n> d"},
		{"codex-mcp-client", "to test", strings.Repeat("x", 1<<20), tooLong},
		{"claude-code", "\x1b[2Jfine", "ls\rrm\t\u202e", heading + `\u001b[2Jfine` + "\n" + `$ ls\u000drm\u0009\u202e`},
		{"claude-code", "", strings.Repeat("x", 69) + " / tmp", heading + "$ " + strings.Repeat("x", 69) + " \\\n/ tmp"},
	} {
		got, _ := formOf(c.client, escalation(c.reason, c.command))
		choices := []toolkit.Param{toolkit.Enum(decisionField, "Allow bash once, with danger-full-access?", "deny", "allow").Required()}
		if mayAllow := c.want != tooLong; got.Message != c.want || got.Whole != mayAllow || reflect.DeepEqual(got.Fields, choices) != mayAllow {
			t.Errorf("%s, %.40q:\n%s\n%+v", c.client, c.command, got.Message, got.Fields)
		}
	}
}

func TestWhatCanBeAllowedFitsClaudeCodesFormWhole(t *testing.T) {
	random, whole := rand.New(rand.NewPCG(1, 2)), 0
	text := func(most int) (s string) {
		for range random.IntN(most) {
			s += []string{"rm", " ", "  ", "-rf", "/", "会话", "é", "😀", "a-long-word-without-a-break"}[random.IntN(9)]
		}
		return s
	}
	for range 500 {
		reason, command := text(30), "x"+text(60)
		got, _ := formOf("claude-code", escalation(reason, command))
		lines := strings.Split(got.Message, "\n")
		for _, line := range lines {
			if runewidth.StringWidth(line) > 74 || len(lines) > 4 || strings.HasPrefix(line, " ") {
				t.Fatalf("this would be cut:\n%s", got.Message)
			}
		}
		squeeze := strings.NewReplacer(" ", "", "\n", "").Replace
		if !got.Whole {
			continue
		}
		if whole++; !strings.HasSuffix(strings.ReplaceAll(got.Message, "\\\n", ""), "$ "+command) || !strings.Contains(squeeze(got.Message), squeeze(reason)) {
			t.Fatalf("%q and %q are shown as\n%s", reason, command, got.Message)
		}
	}
	if whole < 100 || whole > 490 {
		t.Errorf("%d of 500 fit, which tests only one side", whole)
	}
}

func TestAPlanTooLongToShowIsLeftToTheCaller(t *testing.T) {
	plan := &approval.Pending{Request: cordis.Request{Questions: []cordis.Question{{Question: "Approve?", Detail: "1\n2\n\n3\n4"}}}}
	if _, ok := formOf("claude-code", plan); ok {
		t.Error("Claude Code would show part of the plan")
	}
	if got, ok := formOf("codex", plan); !ok || !strings.HasSuffix(got.Message, "Approve?\n1\n2\n3\n4") {
		t.Errorf("Codex is shown %q", got.Message)
	}
}
