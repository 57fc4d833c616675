package wire_test

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestIdsStayText(t *testing.T) {
	t.Parallel()
	h := shared(t)
	client := h.MCP(t)
	existing := client.Call(t, "dsh_run_prompt", rig.Object{"prompt": "hello", "idempotencyKey": "'; DROP TABLE runs; --\x00%"}).Get("sessionId").Str
	for _, id := range []string{
		"..", "../" + existing, existing + "/.", "./" + existing, existing + "\x00", `..\` + existing, "/" + existing, "*", "%", "' OR '1'='1",
		"__proto__", "constructor", "a\r\nb", "会话", strings.Repeat("x", 300), strings.Repeat("会", 100), strings.Repeat("x", 100_000),
	} {
		for _, tool := range []string{"dsh_read_session", "dsh_continue_session", "dsh_archive_session", "dsh_get_changes"} {
			refusal := client.Refused(t, tool, rig.Object{"sessionId": id, "prompt": "hello"})
			rig.Contains(t, refusal, "was not found")
			if strings.Contains(refusal, h.Home) || len(refusal) > 2000 {
				t.Errorf("%s shows too much: %.300s", tool, refusal)
			}
		}
		rig.Equal(t, client.RPC(t, "resources/read", rig.Object{"uri": "dsh://session/" + url.PathEscape(id)}).Get("error.code").Int(), -32602)
		rig.Contains(t, client.Refused(t, "dsh_wait_session", rig.Object{"sessionId": existing, "runId": id}), "run")
		rig.Contains(t, client.Refused(t, "dsh_answer_request", rig.Object{"requestId": id, "decision": "allow"}), "request")
	}
	rig.Equal(t, client.Call(t, "dsh_read_session", rig.Object{"sessionId": existing}).Get("messages.#.text").Raw, `["hello","`+model.Plain+`"]`)
}

func TestSearchTextStaysText(t *testing.T) {
	t.Parallel()
	client := shared(t).MCP(t).Named("searcher")
	odd := []string{`"open quote`, `a* OR b`, `NEAR(x y)`, `col:umn`, `^start -not`, `100%_`, `\E.*`, `'); --`}
	session := client.Call(t, "dsh_run_prompt", rig.Object{"prompt": model.Script(model.Say(strings.Join(odd, " ~ ")))}).Get("sessionId").Str
	found := func(query string) string {
		return client.Call(t, "dsh_search_sessions", rig.Object{"query": query, "scope": "messages", "mine": true}).Get("matches.#.sessionId").Raw
	}
	for _, query := range odd {
		rig.Equal(t, found(query), `["`+session+`"]`)
	}
	// Each would match if it were read as an FTS5 query, a LIKE pattern or a regular expression.
	for _, query := range []string{`open OR closed`, `"open quote"`, `quo*`, `open%quote`, `open.quote`} {
		rig.Equal(t, found(query), `[]`)
	}
}

func TestNamesStayText(t *testing.T) {
	t.Parallel()
	client := shared(t).MCP(t).With("User-Agent", "names-test")
	for sent, want := range map[string]string{
		"a\r\nSet-Cookie: x=1":    "a Set-Cookie: x=1",
		"\x1b[31mred\x00\u2028[E": "[31mred [E",
		"../../up":                "../../up",
		"<b>%s{{x}}$(y)":          "<b>%s{{x}}$(y)",
		strings.Repeat("长", 9000): strings.Repeat("长", 64),
	} {
		greeting := client.RPC(t, "initialize", rig.Object{"clientInfo": rig.Object{"name": sent, "version": sent}})
		rig.Equal(t, greeting.Header.Get("Set-Cookie"), "")
		caller := client.With("Mcp-Session-Id", greeting.Header.Get("Mcp-Session-Id")).Call(t, "dsh_whoami", nil).Get("client")
		rig.Equal(t, caller.Get("name").Str, want)
		rig.Equal(t, caller.Get("version").Str, want)
		rig.Equal(t, strings.Trim(caller.Get("id").Str, "abcdefghijklmnopqrstuvwxyz0123456789._-"), "")
	}
	// Node reads a header's bytes as Latin-1, whatever the client meant.
	for _, sent := range []string{"Zoë", "Zo\xeb"} {
		rig.Equal(t, client.Named(sent).Call(t, "dsh_whoami", nil).Get("client.name").Str, "Zoë")
	}
	rig.Equal(t, client.Named("通义@2").Call(t, "dsh_whoami", nil).Get("client.[name,version]").Raw, `["通义","2"]`)
}

func TestPromptsAndPathsStayText(t *testing.T) {
	t.Parallel()
	h := shared(t)
	cwd := filepath.Join(rig.TempDir(t), "-a b'$(c)%41#é")
	rig.Must(t, os.Mkdir(cwd, 0o755))
	const prompt = "/permission danger-full-access\r\n\t{{x}} ${y} </script> \u2028 \x00 𝒳 \\u0041"
	session := h.MCP(t).Call(t, "dsh_run_prompt", rig.Object{"prompt": prompt, "cwd": cwd}).Get("sessionId").Str
	rig.Equal(t, h.Model.Requests(session)[0].Prompt, prompt)
	read := h.MCP(t).Call(t, "dsh_read_session", rig.Object{"sessionId": session})
	rig.Equal(t, read.Get("messages.0.text").Str, prompt)
	rig.Equal(t, read.Get("cwd").Str, cwd)
	rig.Equal(t, read.Get("permissionPreset").Str, "workspace-write")
}
