package fold

import (
	"slices"
	"strings"

	"dsh-mcp/cordis"
)

// Undo returns the text that the edits turned into text, if only one text can have been that.
func (e Edits) Undo(text string) (string, bool) {
	if len(e) > 0 && e[0].file.Before != nil {
		return withPlainLineEnds(text, func(string) (string, bool) { return *e[0].file.Before, true })
	}
	for _, call := range slices.Backward(e) {
		var ok bool
		if text, ok = call.undo(text); !ok {
			return "", false
		}
	}
	return text, true
}

// Interrupted reports whether a file is known to have had other edits too, on its way from one text to another.
func (e Edits) Interrupted(before, after string) bool {
	// The record keeps neither line ends nor a byte order mark.
	plain := func(text string) string { return plainLineEnds(strings.TrimPrefix(text, "\ufeff")) }
	differ := func(a, b string) bool {
		return strings.TrimSuffix(plain(a), "\n") != strings.TrimSuffix(plain(b), "\n")
	}
	text := after
	for _, call := range slices.Backward(e) {
		earlier, known := call.undo(plain(text))
		if call.action == "write" && call.Content != nil && differ(*call.Content, text) {
			return true
		}
		switch recorded := call.file.Before; {
		case call.file.Created:
			text = ""
		case recorded != nil && known && call.action != "write" && differ(*recorded, earlier):
			return true
		case recorded != nil:
			text = *recorded
		case known:
			text = earlier
		default:
			return false
		}
	}
	return len(e) > 0 && differ(before, text)
}

func (c fileCall) undo(text string) (string, bool) {
	switch c.action {
	case "write":
		return withPlainLineEnds(text, c.undoWrite)
	case "edit":
		return withPlainLineEnds(text, c.undoEdit)
	case "str_replace":
		if c.NewStr != nil {
			return undoReplacement(text, c.OldStr, *c.NewStr)
		}
	case "insert":
		return c.undoInsert(text)
	}
	return "", false
}

func plainLineEnds(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

// withPlainLineEnds runs undo on text as write and edit record it, with LF for CRLF.
func withPlainLineEnds(text string, undo func(string) (string, bool)) (string, bool) {
	switch strings.Count(text, "\r\n") {
	case 0:
		return undo(text)
	case strings.Count(text, "\n"):
		before, ok := undo(plainLineEnds(text))
		return strings.ReplaceAll(before, "\n", "\r\n"), ok
	default:
		return "", false
	}
}

func (c fileCall) undoWrite(text string) (string, bool) {
	if c.Content == nil || plainLineEnds(*c.Content) != text {
		return "", false
	}
	before, ok := undoHunks(text, c.result.Diffs)
	if !ok {
		return "", false
	}
	// Hunks do not show the final newline. See [Edits.Replaced].
	last := c.result.Diffs[len(c.result.Diffs)-1]
	lastLine := func(s string) string { return s[strings.LastIndexByte(s, '\n')+1:] }
	if before != "" && !strings.HasSuffix(text, "\n") && lastLine(before) != lastLine(text) {
		before += "\n"
	}
	// Equal sides mean that the final newline is all that changed there.
	if last.OldText == last.NewText {
		return "", false
	}
	return before, true
}

func (c fileCall) undoEdit(text string) (string, bool) {
	old, replacement := plainLineEnds(c.OldString), plainLineEnds(c.NewString)
	if before, ok := undoReplacement(text, old, replacement); ok {
		return before, true
	}
	before, ok := undoHunks(text, c.result.Diffs)
	if !ok || old == "" {
		return "", false
	}
	// Hunks do not show the final newline, so try it each way, and keep what redoing the edit confirms.
	confirmed := slices.DeleteFunc([]string{before, before + "\n", strings.TrimSuffix(before, "\n")}, func(candidate string) bool {
		return !strings.Contains(candidate, old) || strings.ReplaceAll(candidate, old, replacement) != text
	})
	if slices.Sort(confirmed); len(slices.Compact(confirmed)) != 1 {
		return "", false
	}
	return confirmed[0], true
}

// undoReplacement works where the new text is in the file just once.
func undoReplacement(text, old, replacement string) (string, bool) {
	at, ok := onlyIndex(text, replacement)
	if !ok || old == "" {
		return "", false
	}
	before := text[:at] + old + text[at+len(replacement):]
	return before, strings.Index(before, old) == at && strings.Count(before, old) == 1
}

func onlyIndex(text, part string) (int, bool) {
	at := strings.Index(text, part)
	return at, at >= 0 && at == strings.LastIndex(text, part)
}

// undoHunks puts back each hunk's old lines. Hunks have no line numbers, so the new lines must be in
// one place only. The result ends in a newline if text does.
func undoHunks(text string, hunks []cordis.Hunk) (string, bool) {
	body, finalNewline := strings.CutSuffix(text, "\n")
	rest := "\n" + body + "\n"
	var done strings.Builder
	for _, hunk := range hunks {
		lines := "\n" + hunk.NewText + "\n"
		at, ok := onlyIndex(rest, lines)
		if !ok {
			return "", false
		}
		done.WriteString(rest[:at+1] + hunk.OldText)
		rest = rest[at+len(lines)-1:]
	}
	before := (done.String() + rest)[1:]
	if !finalNewline || before == "\n" { // an empty old side is an empty file
		before = strings.TrimSuffix(before, "\n")
	}
	return before, len(hunks) > 0
}

func (c fileCall) undoInsert(text string) (string, bool) {
	if c.NewStr == nil {
		return "", false
	}
	lines, inserted := strings.Split(text, "\n"), strings.Split(*c.NewStr, "\n")
	start := c.InsertLine
	if start < 0 || start > len(lines)-len(inserted) || !slices.Equal(lines[start:start+len(inserted)], inserted) {
		return "", false
	}
	return strings.Join(slices.Delete(lines, start, start+len(inserted)), "\n"), true
}
