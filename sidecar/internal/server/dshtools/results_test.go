package dshtools_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/engine/enginetest"
)

var anyString = fields{"type": "string"}

// waiting returns a client whose calls wait for their results, and do not become tasks.
func waiting(b *enginetest.Bench, name string) *claudeCode {
	c := interactive(b)
	c.caller, c.capabilities = access.Named(name, "", ""), fields{}
	return c
}

// result returns a call's result as its text has it.
func (c *claudeCode) result(call fields) gjson.Result {
	c.T.Helper()
	reply := c.rpc("tools/call", call)
	if !reply.Get("structuredContent").Exists() {
		c.T.Fatalf("the call failed: %s", reply)
	}
	return gjson.Parse(reply.Get("content.0.text").Str)
}

func (c *claudeCode) tool(name string, arguments fields) gjson.Result {
	c.T.Helper()
	return c.result(fields{"name": name, "arguments": arguments})
}

func handIn(answer any) model.Step { return model.Call("submit_answer", fields{"answer": answer}) }

func makeRepository(b *enginetest.Bench) {
	b.Must(exec.Command("git", "init", "-q", b.Cwd).Run())
	b.Must(exec.Command("git", "-C", b.Cwd, "-c", "user.name=t", "-c", "user.email=t@t", "-c", "commit.gpgsign=false", "commit", "-qm", "t", "--allow-empty").Run())
}

func TestAnAnswerHandedInCanBePaged(t *testing.T) {
	enginetest.Test(t, "", func(b *enginetest.Bench) {
		c, answer := waiting(b, "codex"), "start"+strings.Repeat("x", 30_000)
		result := c.result(c.call(fields{"outputSchema": anyString}, handIn(answer)))
		enginetest.Equal(b, result.Get("outputOmitted").Bool(), true)
		session := result.Get("sessionId").Str
		last := c.tool("dsh_read_session", fields{"sessionId": session, "limit": 1}).Get("messages.0")
		enginetest.Equal(b, last.Get("role").Str, "assistant")
		var joined strings.Builder
		for offset, more := int64(0), true; more; more = offset > 0 {
			page := c.tool("dsh_read_session", fields{"sessionId": session, "seq": last.Get("seq").Int(), "offset": offset})
			joined.WriteString(page.Get("messages.0.text").Str)
			offset = page.Get("nextOffset").Int()
		}
		enginetest.Equal(b, joined.String() == `"`+answer+`"`, true)
	})
}
