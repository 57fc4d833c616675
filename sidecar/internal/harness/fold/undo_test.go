package fold

import (
	"encoding/json"
	"fmt"
	"path"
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

// TestUndoFindsTheEarlierTextOrSaysThatItCannot has "!" where it cannot.
func TestUndoFindsTheEarlierTextOrSaysThatItCannot(t *testing.T) {
	plain, created := cordis.ToolResult{}, cordis.ToolResult{Text: createdText}
	for name, c := range map[string]struct {
		before, after string
		events        []cordis.Event
		want          string
	}{
		"created":              {"absent", "x", write("x", created), "added"},
		"created empty":        {"absent", "", write("", created), "added"},
		"created and edited":   {"absent", "y\n", append(write("x\n", created), edit("x", "y", plain)...), "added"},
		"edited twice":         {"a\nb", "c\nd", append(edit("a", "c", plain), edit("b", "d", plain)...), "modified"},
		"edited back":          {"a\n", "a\n", append(edit("a", "b", plain), edit("b", "a", plain)...), "modified"},
		"CRLF":                 {"a\r\nb\r\n", "a\r\nc\r\nd\r\n", edit("b", "c\nd", plain), "modified"},
		"new text repeats":     {"x\ny\n", "x\nx\n", edit("y", "x", hunk("x\ny", "x\nx")), "modified"},
		"line deleted":         {"a\nb\nc\n", "a\nc\n", edit("b\n", "", hunk("a\nb\nc", "a\nc")), "modified"},
		"all replaced":         {"a a\n", "b b\n", edit("a", "b", hunk("a a", "b b")), "modified"},
		"overwritten":          {"old\n", "new", write("new", hunk("old", "new")), "modified"},
		"empty overwritten":    {"", "new\n", write("new\n", hunk("", "new")), "modified"},
		"emptied":              {"old\n", "", write("", hunk("old", "")), "modified"},
		"editor creates":       {"absent", "x\n", editor(`"command":"create"`), "added"},
		"editor replaces":      {"a\n", "b\n", editor(`"command":"str_replace","old_str":"a","new_str":"b"`), "modified"},
		"editor inserts":       {"a\nb\n", "a\nx\nb\n", editor(`"command":"insert","insert_line":1,"new_str":"x"`), "modified"},
		"editor views":         {"a", "a", editor(`"command":"view"`), ""},
		"failed":               {"a", "a", edit("b", "a", cordis.ToolResult{IsError: true}), ""},
		"unfinished":           {"a", "a", edit("b", "a", plain)[:1], ""},
		"place unknown":        {"x\ny\n", "x\nx\n", edit("y", "x", plain), "modified!"},
		"old text not logged":  {"a", "b", write("b", plain), "modified!"},
		"changed by the shell": {"a\n", "z\n", edit("a", "b", plain), "modified!"},
		"told by the Harness":  {"a\r\n", "z\r\n", write("b", cordis.ToolResult{Wrote: []cordis.WrittenFile{{Path: "f", Before: new("a\n")}}}), "modified"},
	} {
		edits := EditsIn(c.events, func(name string, _ int64) string { return path.Clean(name) })["f"]
		before, known := edits.Undo(c.after)
		got := "modified!"
		switch {
		case len(edits) == 0:
			got = ""
		case edits.Created():
			got = "added"
		case known && before == c.before:
			got = "modified"
		case known:
			got = before
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// FuzzUndoEdit holds undo to never guessing, even when the hunk has nothing to do with the edit.
func FuzzUndoEdit(f *testing.F) {
	f.Add("a\nb\n", "b", "c", "a\nb", "a\nc")
	f.Add("aa\n", "aa", "", "aa", "")
	f.Add("01", "00", "1", "", "")
	f.Fuzz(func(t *testing.T, text, old, replacement, oldLines, newLines string) {
		if strings.Contains(text+old+replacement+oldLines, "\r") {
			t.Skip("the Harness's own line-end handling is not modelled here")
		}
		result := hunk(oldLines, newLines)
		call := fileCall{action: "edit", OldString: old, NewString: replacement, result: &result}
		if before, ok := call.undo(text); ok && strings.ReplaceAll(before, old, replacement) != text {
			t.Errorf("undo gave %q, which the edit does not turn into %q", before, text)
		}
	})
}
