//go:build unix

package review

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestThePromptsCommandShowsASubmodulesCommits(t *testing.T) {
	dir := t.TempDir()
	shell := func(script string) string {
		cmd := exec.Command("sh", "-ec", script)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "HOME="+dir, "XDG_CONFIG_HOME=")
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return string(output)
	}
	shell(`commit() { git -C $1 add -A; git -C $1 -c user.name=a -c user.email=a@b commit -qm a; }
		git init -q; git init -q mod; echo old >mod/m; commit mod; commit .; echo fault >mod/m; commit mod`)
	request, err := Plan(t.Context(), dir, "")
	if err != nil || !strings.Contains(request.Prompt, `"mod" (modified)`) {
		t.Fatalf("%v: %s", err, request.Prompt)
	}
	command := regexp.MustCompile("git diff [^`]* -- ").FindString(request.Prompt) + "mod"
	if shown := shell(command); !strings.Contains(shown, "+fault") {
		t.Errorf("%s shows %s", command, shown)
	}
}
