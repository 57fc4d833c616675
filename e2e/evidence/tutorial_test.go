//go:build unix

package evidence_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// attempts is what the model does. The attempts share it, so each takes a number in the folder %s.
const attempts = `n=1; until mkdir '%s'/$n 2>/dev/null; do n=$((n+1)); done
edit() { sed "$1" $2 >edited; mv edited $2; }
case $n in
1) edit '$s/$/ | tr A-Z a-z/' slug.sh;;
2) edit s/hello-world/Hello-World/ test.sh;;
3) edit '$s/$/ | tr H h/' slug.sh;;
esac`

var (
	codeBlock   = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```$")
	placeholder = regexp.MustCompile(`^<[a-z ]+>$`)
)

// TestTheTutorial follows docs/tutorial.md. It runs each shell block and each tool call, and holds
// the last result to every other block.
func TestTheTutorial(t *testing.T) {
	h := shared(t)
	client := h.MCP(t)
	reader := reader{"/home/you": h.UserHome}
	checkout := filepath.Join(h.UserHome, "slugs")
	t.Cleanup(func() { rig.Must(t, os.RemoveAll(checkout)) })
	var result gjson.Result
	for _, block := range codeBlock.FindAllStringSubmatch(rig.ReadFile(t, "../../docs/tutorial.md"), -1) {
		language, text := block[1], reader.fill(block[2])
		shown := gjson.Parse(text)
		switch {
		case language == "sh":
			cmd := h.Exec("sh", "-ec", `PATH="$0:$PATH"; `+text, filepath.Dir(rig.Binary(t)))
			cmd.Env = append(cmd.Env, gitEnv...)
			result = asJSON(t, succeed(t, cmd))
		case language != "json":
			same(t, "the output", result.Str, text)
		case !gjson.Valid(text):
			t.Fatalf("this is not JSON:\n%s", text)
		case shown.Get("arguments").Exists():
			tool, arguments := shown.Get("name").Str, shown.Get("arguments").Value().(rig.Object)
			if prompt, ok := arguments["prompt"].(string); ok {
				arguments["prompt"] = model.Prompt(prompt, model.Bash(fmt.Sprintf(attempts, t.TempDir())), model.Say("The test passes now."))
			}
			result = inPagesOrder(t, client.Call(t, tool, arguments).Result)
		default:
			reader.match(t, "result", result, shown)
		}
	}
	same(t, "the checkout at the end",
		shell(t, checkout, "sh slug.sh 'Two Words'; git status --short; git branch --list 'dsh/*'"), "two-words\n M slug.sh\n?? test.sh\n")
}

// inPagesOrder sorts a table of attempts by their errors, since chance decides which takes which number.
func inPagesOrder(t *testing.T, result gjson.Result) gjson.Result {
	fields, _ := result.Value().(rig.Object)
	rows, _ := fields["attempts"].([]any)
	code := func(row any) string {
		text, _ := row.(rig.Object)["errorCode"].(string)
		return text
	}
	slices.SortFunc(rows, func(a, b any) int { return strings.Compare(code(a), code(b)) })
	return asJSON(t, fields)
}

// reader knows what the page's placeholders stand for.
type reader map[string]string

func (r reader) fill(text string) string {
	for name, value := range r {
		text = strings.ReplaceAll(text, name, value)
	}
	return text
}

// match holds a result to what the page shows of it: some of its fields, with new placeholders for new ids.
func (r reader) match(t *testing.T, path string, got, shown gjson.Result) {
	t.Helper()
	switch {
	case placeholder.MatchString(shown.Str) && got.Str != "":
		r[shown.Str] = got.Str
	case shown.IsObject(), shown.IsArray() && got.IsArray() && len(got.Array()) == len(shown.Array()):
		for key, value := range shown.ForEach {
			r.match(t, path+"."+key.String(), got.Get(key.String()), value)
		}
	case got.Type != shown.Type || got.String() != shown.String():
		t.Errorf("%s is %s, and the page has %s", path, got.Raw, shown.Raw)
	}
}
