package dshtools_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/engine/enginetest"
)

func TestAskingForLessTextLiftsNoBound(t *testing.T) {
	enginetest.Test(t, "", func(b *enginetest.Bench) {
		c := waiting(b, "claude-code")
		var sessions []string
		for _, size := range []int{60_000, 15_000, 15_000, 15_000} {
			result := c.result(c.call(fields{"outputSchema": anyString, "maxChars": 100}, handIn(strings.Repeat("x", size))))
			if len(result.Raw) > 24_000 || len(result.Get("text").Str) != 100 || result.Get("outputOmitted").Bool() != (size > 24_000) {
				b.T.Errorf("an answer of %d bytes gives a result of %d: %.600s", size, len(result.Raw), result.Raw)
			}
			sessions = append(sessions, result.Get("sessionId").Str)
		}
		for chars, most := range map[int]int{100: 24_000, 12_000: 24_000 + 4*12_000} {
			all := c.tool("dsh_wait_any", fields{"sessionIds": sessions, "all": true, "maxChars": chars})
			if len(all.Raw) > most {
				b.T.Errorf("with maxChars %d, the results take %d bytes", chars, len(all.Raw))
			}
			enginetest.Equal(b, all.Get("results.#.chars").Raw, "[60002,15002,15002,15002]")
			for _, text := range all.Get("results.#.text").Array() {
				enginetest.Equal(b, len(text.Str), chars)
			}
		}
		whole := c.tool("dsh_wait_any", fields{"sessionIds": sessions, "all": true, "maxChars": 0})
		enginetest.Equal(b, len(whole.Get("results.0.output").Str), 60_000)
	})
}

func TestAnApplyFitsItsCallersPage(t *testing.T) {
	t.Parallel()
	b := enginetest.New(t, "")
	makeRepository(b)
	const each = 40
	long := strings.Repeat("n", 200)
	c := waiting(b, "codex")
	session := c.result(c.call(fields{"worktree": true}, model.Bash(fmt.Sprintf("for i in {1..%d}; do echo agent > %s$i; done", 3*each, long)))).Get("sessionId").Str
	for i := range each {
		b.Must(os.WriteFile(filepath.Join(b.Cwd, fmt.Sprint(long, i+1)), []byte("user\n"), 0o600))
	}
	for name, page := range map[string]int{"codex": 10_000, "claude-code": 24_000} {
		result := waiting(b, name).tool("dsh_apply_changes", fields{"sessionId": session})
		if size := len(result.Raw); size > page || size < page/2 || result.Get("files.#").Int() == 0 || result.Get("conflicts.#").Int() == 0 {
			t.Errorf("%s gets %d bytes, with %s files and conflicts", name, size, result.Get("[files.#,conflicts.#]"))
		}
		enginetest.Equal(b, result.Get("conflictCount").Int(), each)
	}
}
