package dshtools_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/engine/enginetest"
)

func TestAttemptsGiveTheBestAnswerOrSayWhatIsCut(t *testing.T) {
	enginetest.Test(t, "", func(b *enginetest.Bench) {
		makeRepository(b)
		c := waiting(b, "claude-code")
		attempt := func(size int, maxChars any) gjson.Result {
			return c.result(c.call(fields{"attempts": 2, "verify": "true", "outputSchema": anyString, "maxChars": maxChars},
				model.Write("a.txt", "a"), handIn(strings.Repeat("x", size))))
		}
		const shape = "[truncated,chars,outputOmitted]"
		cut := attempt(3000, nil)
		enginetest.Equal(b, cut.Get(shape).Raw, "[true,3002]")
		enginetest.Equal(b, len(cut.Get("output").Str), 3000)
		large := attempt(30_000, 5)
		enginetest.Equal(b, large.Get(shape).Raw, "[true,30002,true]")
		enginetest.Equal(b, large.Get("text").Str, `xxxx"`)
		whole := attempt(30_000, 0)
		enginetest.Equal(b, whole.Get(shape).Raw, "[]")
		enginetest.Equal(b, len(whole.Get("text").Str)+len(whole.Get("output").Str), 60_002)
	})
}

func TestAttemptsNameTheirFolderAndSandboxAsARunDoes(t *testing.T) {
	enginetest.Test(t, "", func(b *enginetest.Bench) {
		makeRepository(b)
		b.Cwd = filepath.Join(b.Cwd, "app")
		b.Must(os.Mkdir(b.Cwd, 0o755))
		b.Must(os.WriteFile(filepath.Join(b.Cwd, "a.txt"), nil, 0o600))
		c := waiting(b, "claude-code")
		for _, more := range []fields{{"agentPreset": "minimal"}, {"agentPreset": "minimal", "attempts": 2}} {
			result := c.result(c.call(more, model.Say("done")))
			enginetest.Equal(b, result.Get("cwd").Str, b.Cwd)
			enginetest.Equal(b, result.Get("sandboxed").Raw, "false")
		}
		_, err := b.Auth.CreateToken(b.T.Context(), c.caller.Name, access.ReadOnly, nil)
		b.Must(err)
		c.caller.Limits = &access.Limits{MaxPermission: access.ReadOnly}
		for _, more := range []fields{{}, {"attempts": 2}} {
			enginetest.Equal(b, c.result(c.call(more, model.Say("done"))).Get("permissionPreset").Str, access.ReadOnly)
		}
	})
}
