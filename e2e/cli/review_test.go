//go:build unix

package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestReview(t *testing.T) {
	t.Parallel()
	h, repo := shared(t), rig.TempDir(t)
	sub := filepath.Join(repo, "sub")
	rig.WriteFile(t, filepath.Join(sub, "old.go"), "old\n")
	commit := h.Exec("sh", "-ec", "git init -q; git add .; git -c user.name=test -c user.email=test@example.invalid commit -qm first")
	commit.Dir = repo
	expectOf(t, commit, 0)
	rig.Contains(t, expect(t, h, 1, "review", "-C", sub).Stderr, "nothing to review")

	// Of all the prompt, only a file's name can carry a script. It holds the turn until the real one is steered in.
	gate := h.Gate(t)
	rig.WriteFile(t, filepath.Join(repo, strings.TrimSpace(model.Prompt("", gate.Hold(), model.Bash("true")))), "")
	rig.WriteFile(t, filepath.Join(sub, "old.go"), "changed\n")
	rig.WriteFile(t, filepath.Join(repo, "new.go"), "new\n")
	review := start(t, h.Command(t, "review", "-C", sub))
	session := gate.Await(t)
	h.Page(t).Steer(t, session, model.Script(model.Bash("touch written"), model.Say(`{"summary":"Two faults.","findings":[
		{"severity":"low","file":"sub/old.go","line":1,"problem":"Dull."},{"severity":"high","file":"new.go","line":7,"problem":"Leaks."}]}`)))
	gate.Release()
	review.wantExit(t, 0)
	rig.Equal(t, review.stdout.String(), "new.go:7: high: Leaks.\nsub/old.go:1: low: Dull.\n\nTwo faults.\n")
	rig.Contains(t, review.stderr.String(), "touch written")
	if _, err := os.Stat(filepath.Join(repo, "written")); err == nil {
		t.Error("the review wrote a file")
	}
	sent := h.Model.Requests(session)[0].Prompt
	rig.Contains(t, sent, `"sub/old.go" (modified)`, `"new.go" (untracked)`)

	get := rig.Object{"name": "review", "arguments": rig.Object{"cwd": sub, "base": " HEAD "}}
	message := h.MCP(t).RPC(t, "prompts/get", get).Get("result.messages.0.content.text").Str
	_, arguments, _ := strings.Cut(message, "\n\n")
	rig.Expect(t, gjson.Parse(arguments), "cwd", repo, "permissionPreset", "read-only", "outputSchema.required.1", "findings")
	rig.Contains(t, gjson.Get(arguments, "prompt").Str, `"sub/old.go" (modified)`, `"new.go" (untracked)`)

	limited := strings.TrimSpace(expect(t, h, 0, "token", "create", "in-a-subfolder", "--root", sub).Stdout)
	rig.Contains(t, h.MCP(t).WithToken(limited).RPC(t, "prompts/get", get).Get("error.message").Str, "outside this token's roots")
}
