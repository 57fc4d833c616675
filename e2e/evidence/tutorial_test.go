//go:build unix

package evidence_test

import (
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

// attempts are what the model does with the tutorial's three prompts.
var attempts = [][]model.Step{
	{model.Read("slug.sh"), model.Edit("slug.sh", "tr ' ' -", "tr ' ' - | tr H h"), model.Bash("sh test.sh")},
	{model.Read("test.sh"), model.Edit("test.sh", "hello-world", "Hello-World"), model.Bash("sh test.sh")},
	{model.Bash("sh test.sh"), model.Read("slug.sh"), model.Edit("slug.sh", "tr ' ' -", "tr ' ' - | tr A-Z a-z"), model.Bash("sh test.sh")},
}

var (
	codeBlock   = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```$")
	placeholder = regexp.MustCompile(`^<[a-z ]+>$`)
)

// TestTheTutorial follows docs/tutorial.md. It runs each shell block and each tool call, and holds
// the last result to every other block.
func TestTheTutorial(t *testing.T) {
	h := shared(t)
	client, together := h.MCP(t), h.Gate(t)
	reader := reader{"/home/you": h.UserHome}
	checkout := filepath.Join(h.UserHome, "slugs")
	t.Cleanup(func() { rig.Must(t, os.RemoveAll(checkout)) })
	var result gjson.Result
	started := 0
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
			if tool == "dsh_run_prompt" {
				arguments["prompt"] = model.Prompt(arguments["prompt"].(string),
					slices.Concat([]model.Step{together.Hold()}, attempts[started], []model.Step{model.Say("The test passes now.")})...)
				started++
			}
			call := client.Go(t, tool, arguments)
			if tool == "dsh_wait_any" {
				together.AwaitCount(t, len(attempts))
				together.Release()
			}
			result = call.Wait(t).Result
		default:
			reader.match(t, "result", result, shown)
		}
	}
	same(t, "the checkout at the end",
		shell(t, checkout, "sh slug.sh 'Two Words'; git status --short; git branch --list 'dsh/*'"), "two-words\n M slug.sh\n")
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
