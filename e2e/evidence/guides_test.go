//go:build unix

package evidence_test

import (
	"errors"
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

// pagesTask is the one task of all the pages.
const pagesTask = `"make the test pass"`

// The scripted model fixes slug.sh. Of three attempts, the second bends the test and the third is wrong:
// they share a script, so each takes a number in the cache that they also share.
const (
	edit     = `edit() { sed "$1" $2 >edited; mv edited $2; }; `
	fix      = `edit '$s/$/ | tr A-Z a-z/' slug.sh`
	attempts = `for n in 1 2 3; do mkdir "$DSH_MCP_CACHE/$n" 2>/dev/null && break; done
case $n in
1) ` + fix + `;;
2) edit s/hello-world/Hello-World/ test.sh;;
3) edit '$s/$/ | tr H h/' slug.sh;;
esac`
)

// project is the repository that the README and the guides work in. The tutorial makes its own.
const project = `git init -q
printf 'deps:\n\t@true\ntest:\n\t@sh test.sh\n' >Makefile
echo "echo \"\$1\" | tr ' ' -" >slug.sh
echo "test \"\$(sh slug.sh 'Hello World')\" = hello-world" >test.sh
git add -A; git commit -qm first`

var (
	codeBlock   = regexp.MustCompile("(?ms)^```(sh|console|json|text)\n(.*?)^```$")
	placeholder = regexp.MustCompile(`^<[a-z ]+>$`)
	typed       = regexp.MustCompile(`(?m)^\$ (.*\n)`)
	progress    = regexp.MustCompile(`(?m)^session( |\S+: ).*\n`)
	// chance is what differs from one time to the next: ids, durations and the padding that they cause.
	chance = regexp.MustCompile(`session-[0-9a-f-]+ *|[0-9.m]*[0-9]m?s\b *| +`)
)

// TestTheGuides does what each page says, and then looks at what a reader would have.
func TestTheGuides(t *testing.T) {
	h := shared(t)
	app, slugs := filepath.Join(h.UserHome, "app"), filepath.Join(h.UserHome, "slugs")
	rig.Must(t, os.Mkdir(app, 0o755))
	shell(t, app, project)
	patch := rig.ReadFile(t, h.PatchFile())
	t.Cleanup(func() {
		rig.Must(t, errors.Join(os.RemoveAll(app), os.RemoveAll(slugs)))
		if rig.ReadFile(t, h.PatchFile()) != patch {
			h.Reconfigure(t, settings)
		}
	})
	for _, page := range []struct{ path, model, look, want string }{
		{"README.md", attempts, "git status --short; sh slug.sh 'A B'", "A-B\n"},
		{"docs/tutorial.md", attempts, "cd ~/slugs; sh slug.sh 'A B'; git status --short; git branch --list 'dsh/*'", "a-b\n M slug.sh\n?? test.sh\n"},
		{"docs/verify.md", fix, "sh slug.sh 'A B'", "a-b\n"},
		{"docs/apply.md", fix, "git status --short; dsh-mcp changes last --files | grep -o slug.sh", "slug.sh\n"},
		{"docs/ci.md", fix, "git status --short; git apply ../fix.patch; rm ../fix.patch; sh slug.sh 'A B'", "a-b\n"},
		{"docs/unattended.md", fix, "sh slug.sh 'A B'", "a-b\n"},
		{"docs/cost.md", fix, "dsh-mcp config get defaultMaxTokens", "20000000\n"},
		{"docs/troubleshooting.md", fix, "git status --short", ""},
	} {
		t.Run(filepath.Base(page.path), func(t *testing.T) {
			r := reader{
				harness: h, dir: app, values: map[string]string{"/home/you": h.UserHome},
				prompt: model.Prompt(strings.Trim(pagesTask, `"`), model.Bash(edit+page.model), model.Say("The test passes now.")),
			}
			shell(t, app, "git checkout -q .")
			r.follow(t, page.path)
			same(t, "afterwards", r.run(t, page.look), page.want)
		})
	}
}

// reader follows one page.
type reader struct {
	harness     *rig.Harness
	dir, prompt string
	// values are what the page's placeholders stand for.
	values map[string]string
}

// follow runs each shell block, terminal session and tool call, and holds the last result to every other block.
// Commands that install or start a Harness are in bash blocks, which it leaves out.
func (r reader) follow(t *testing.T, path string) {
	blocks := codeBlock.FindAllStringSubmatch(rig.ReadFile(t, "../../"+path), -1)
	if len(blocks) == 0 {
		t.Fatal("the page has nothing to run")
	}
	var result gjson.Result
	for _, block := range blocks {
		language, text := block[1], r.fill(block[2])
		shown := gjson.Parse(text)
		switch {
		case language == "sh":
			result = asJSON(t, r.run(t, text))
		case language == "console":
			r.replay(t, text)
		case language == "text":
			same(t, "the output", result.Str, text)
		case !gjson.Valid(text):
			t.Fatalf("this is not JSON:\n%s", text)
		case shown.Get("arguments").Exists():
			tool, arguments := shown.Get("name").Str, shown.Get("arguments").Value().(rig.Object)
			if arguments["prompt"] != nil {
				arguments["prompt"] = r.prompt
			}
			result = inPagesOrder(t, r.harness.MCP(t).Call(t, tool, arguments).Result)
		default:
			r.match(t, "result", result, shown)
		}
	}
}

func (r reader) run(t *testing.T, script string) string {
	t.Helper()
	script = `PATH="$0:$PATH"; ` + strings.ReplaceAll(script, pagesTask, `"$1"`)
	cmd := r.harness.Exec("sh", "-ec", script, filepath.Dir(rig.Binary(t)), r.prompt)
	cmd.Dir, cmd.Env = r.dir, append(cmd.Env, gitEnv...)
	return succeed(t, cmd)
}

// replay types a terminal session's commands, and expects its other lines, progress aside. Attempts come in any order.
func (r reader) replay(t *testing.T, session string) {
	script := []string{"exec 2>&1"}
	for _, command := range typed.FindAllStringSubmatch(session, -1) {
		script = append(script, command[1])
	}
	steady := func(text string) []string {
		return slices.Sorted(strings.Lines(chance.ReplaceAllString(text, " ")))
	}
	if got := progress.ReplaceAllString(r.run(t, strings.Join(script, "\n")), ""); !slices.Equal(steady(got), steady(typed.ReplaceAllString(session, ""))) {
		t.Errorf("the page shows other output than this:\n%s", got)
	}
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

func (r reader) fill(text string) string {
	for name, value := range r.values {
		text = strings.ReplaceAll(text, name, value)
	}
	return text
}

// match holds a result to what the page shows of it: some of its fields, with new placeholders for new ids.
func (r reader) match(t *testing.T, path string, got, shown gjson.Result) {
	t.Helper()
	switch {
	case placeholder.MatchString(shown.Str) && got.Str != "":
		r.values[shown.Str] = got.Str
	case shown.IsObject(), shown.IsArray() && got.IsArray() && len(got.Array()) == len(shown.Array()):
		for key, value := range shown.ForEach {
			r.match(t, path+"."+key.String(), got.Get(key.String()), value)
		}
	case got.Type != shown.Type || got.String() != shown.String():
		t.Errorf("%s is %s, and the page has %s", path, got.Raw, shown.Raw)
	}
}
