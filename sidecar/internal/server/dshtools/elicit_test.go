package dshtools_test

import (
	"testing"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/engine/enginetest"
)

// codex exec dismisses every form, and its model may not grant more than its own sandbox.
func TestADismissedFormEndsTheCallThoughOnlyAPersonMayAllow(t *testing.T) {
	enginetest.Test(t, mayAnswer, func(b *enginetest.Bench) {
		c := interactive(b)
		call := c.call(nil, model.Escalate("true", "to test"))
		call["_meta"] = fields{
			"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": fields{"elicitation": fields{}},
			"x-codex-turn-metadata": fields{"sandbox_mode": "read-only"},
		}
		form := c.rpc("tools/call", call)
		call["requestState"], call["inputResponses"] = form.Get("requestState").Str, answers(form, "cancel", nil)
		result := c.rpc("tools/call", call).Get("structuredContent")
		enginetest.Equal(b, result.Get("status").Str, "needsInput")
		b.Contains(result.Get("note").Str, "above the ceiling")
		b.Contains(result.Get("note").Str, "The form came back without an answer")
	})
}
