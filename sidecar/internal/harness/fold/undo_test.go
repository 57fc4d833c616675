package fold

import (
	"strings"
	"testing"

	"dsh-mcp/cordis"
)

// FuzzUndoEdit holds undo to never guessing, even when the hunk has nothing to do with the edit.
func FuzzUndoEdit(f *testing.F) {
	f.Add("a\nb\n", "b", "c", "a\nb", "a\nc")
	f.Add("aa\n", "aa", "", "aa", "")
	f.Add("01", "00", "1", "", "")
	f.Fuzz(func(t *testing.T, text, old, replacement, oldLines, newLines string) {
		if strings.Contains(text+old+replacement+oldLines, "\r") {
			t.Skip("the Harness's own line-end handling is not modelled here")
		}
		result := cordis.ToolResult{Diffs: []cordis.Hunk{{OldText: oldLines, NewText: newLines}}}
		call := fileCall{action: "edit", OldString: old, NewString: replacement, result: &result}
		if before, ok := call.undo(text); ok && strings.ReplaceAll(before, old, replacement) != text {
			t.Errorf("undo gave %q, which the edit does not turn into %q", before, text)
		}
	})
}
