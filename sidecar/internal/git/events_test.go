package git

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dsh-mcp/cordis"
)

const createdText = "<path>f</path>\n<type>file</type>\n<content>\nCreated file\n</content>"

func called(tool, arguments string, result cordis.ToolResult) []cordis.Event {
	result.CallID = "call"
	return []cordis.Event{
		{Type: cordis.EventToolCall, Call: &cordis.ToolCall{ID: "call", Name: tool, Arguments: json.RawMessage(arguments)}},
		{Type: cordis.EventToolResult, Result: &result},
	}
}

func hunk(oldText, newText string) cordis.ToolResult {
	return cordis.ToolResult{Diffs: []cordis.Hunk{{OldText: oldText, NewText: newText}}}
}

func edit(old, replacement string, result cordis.ToolResult) []cordis.Event {
	return called("edit", fmt.Sprintf(`{"file_path":"f","old_string":%q,"new_string":%q}`, old, replacement), result)
}

func write(content string, result cordis.ToolResult) []cordis.Event {
	return called("write", fmt.Sprintf(`{"file_path":"./f","content":%q}`, content), result)
}

func editor(arguments string) []cordis.Event {
	return called("str_replace_editor", `{"path":"f",`+arguments+`}`, cordis.ToolResult{})
}

func dirWith(t testing.TB, name, content string) string {
	t.Helper()
	dir := t.TempDir()
	if content != "absent" {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

func TestFromEvents(t *testing.T) {
	plain, created := cordis.ToolResult{}, cordis.ToolResult{Text: createdText}
	for name, c := range map[string]struct {
		before, after string
		events        []cordis.Event
		want          string
	}{
		"created":              {"absent", "x", write("x", created), "f:added"},
		"created empty":        {"absent", "", write("", created), "f:added"},
		"created and edited":   {"absent", "y\n", append(write("x\n", created), edit("x", "y", plain)...), "f:added"},
		"created and removed":  {"absent", "absent", write("x", created), ""},
		"edited twice":         {"a\nb", "c\nd", append(edit("a", "c", plain), edit("b", "d", plain)...), "f:modified"},
		"edited back":          {"a\n", "a\n", append(edit("a", "b", plain), edit("b", "a", plain)...), ""},
		"CRLF":                 {"a\r\nb\r\n", "a\r\nc\r\nd\r\n", edit("b", "c\nd", plain), "f:modified"},
		"new text repeats":     {"x\ny\n", "x\nx\n", edit("y", "x", hunk("x\ny", "x\nx")), "f:modified"},
		"line deleted":         {"a\nb\nc\n", "a\nc\n", edit("b\n", "", hunk("a\nb\nc", "a\nc")), "f:modified"},
		"all replaced":         {"a a\n", "b b\n", edit("a", "b", hunk("a a", "b b")), "f:modified"},
		"overwritten":          {"old\n", "new", write("new", hunk("old", "new")), "f:modified"},
		"empty overwritten":    {"", "new\n", write("new\n", hunk("", "new")), "f:modified"},
		"emptied":              {"old\n", "", write("", hunk("old", "")), "f:modified"},
		"editor creates":       {"absent", "x\n", editor(`"command":"create"`), "f:added"},
		"editor replaces":      {"a\n", "b\n", editor(`"command":"str_replace","old_str":"a","new_str":"b"`), "f:modified"},
		"editor inserts":       {"a\nb\n", "a\nx\nb\n", editor(`"command":"insert","insert_line":1,"new_str":"x"`), "f:modified"},
		"editor views":         {"a", "a", editor(`"command":"view"`), ""},
		"failed":               {"a", "a", edit("b", "a", cordis.ToolResult{IsError: true}), ""},
		"unfinished":           {"a", "a", edit("b", "a", plain)[:1], ""},
		"place unknown":        {"x\ny\n", "x\nx\n", edit("y", "x", plain), "f:modified!"},
		"old text not logged":  {"a", "b", write("b", plain), "f:modified!"},
		"changed by the shell": {"a\n", "z\n", edit("a", "b", plain), "f:modified!"},
		"removed by the shell": {"a\n", "absent", edit("a", "b", plain), "f:deleted!"},
	} {
		t.Run(name, func(t *testing.T) {
			before, after := dirWith(t, "f", c.before), dirWith(t, "f", c.after)
			edits := FromEvents(after, c.events)
			same(t, "files", summary(edits.Files), c.want)
			same(t, "undiffed files", len(edits.Undiffed), strings.Count(c.want, "!"))
			if c.want == "" || len(edits.Undiffed) > 0 {
				same(t, "diff", edits.Diff, "")
				return
			}
			apply(t, before, edits.Diff)
			same(t, "patched files", contents(t, before), contents(t, after))
		})
	}
}

func TestFromEventsShowsOnlyPlainFilesInTheWorkspace(t *testing.T) {
	dir := workspace(t, `echo private >../outside; ln -s ../outside link; ln -s .. up; echo x >'a "b" 中'`)
	outside := filepath.Join(dir, "../outside")
	var events []cordis.Event
	for _, path := range []string{"../outside", "link", "up/outside", filepath.Join(dir, `a "b" 中`)} {
		events = append(events, called("write", fmt.Sprintf(`{"file_path":%q}`, path), cordis.ToolResult{Text: createdText})...)
	}
	edits := FromEvents(dir, events)
	same(t, "undiffed", edits.Undiffed, []string{outside, "link", "up/outside"})
	patched := t.TempDir()
	apply(t, patched, edits.Diff)
	same(t, "patched files", shell(t, patched, "ls; cat *"), "a \"b\" 中\nx\n")
}

func TestFromEventsStartsAtTheRepositorysTop(t *testing.T) {
	top, err := realPath(workspace(t, `git init -q; mkdir sub; echo b >sub/f; echo x >above`))
	check(t, err)
	edits := FromEvents(filepath.Join(top, "sub"), append(edit("a", "b", cordis.ToolResult{}),
		called("write", `{"file_path":"../above"}`, cordis.ToolResult{Text: createdText})...))
	same(t, "root", edits.Root, top)
	same(t, "files", summary(edits.Files), "above:added sub/f:modified")
	shell(t, top, "rm above; echo a >sub/f")
	apply(t, edits.Root, edits.Diff)
	same(t, "patched files", shell(t, top, "cat above sub/f"), "x\nb\n")
}

func TestUnifiedDiffsApply(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pieces := []string{"a\n", "a\n", "a\n", "a\n", "b\n", "\n", "-- c\n", "d", "e\r\n"}
	before, after, diff := t.TempDir(), t.TempDir(), ""
	for i := range 300 {
		name, old, now := fmt.Sprint("f ", i), randomText(random, pieces, 60), randomText(random, pieces, 60)
		check(t, os.WriteFile(filepath.Join(before, name), []byte(old), 0o600))
		check(t, os.WriteFile(filepath.Join(after, name), []byte(now), 0o600))
		if old != now {
			diff += unified(File{Path: name, Status: Modified}, 0, old, now)
		}
	}
	apply(t, before, diff)
	same(t, "patched files", contents(t, before), contents(t, after))
}
