package dshtools

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/mattn/go-runewidth"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/approval"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/escape"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

// In a terminal of 80 by 24, Claude Code shows four lines of a form's message and cuts each at 74
// columns. Codex wraps them, and shows 12 beside its choices. Neither scrolls.
const (
	formColumns     = 74
	formLines       = 12
	claudeFormLines = 4
	// captionColumns is what Claude Code shows of a field's description.
	captionColumns = 59

	// mostFormBytes spares measuring text that cannot fit.
	mostFormBytes = 8 << 10

	decisionField = "decision"
)

// form is a request as a person is shown it.
type form struct {
	toolkit.Form
	// Whole means that nothing of the request is left out. Only then can it be allowed.
	Whole bool
}

// formFor returns false where the request is best left to the caller's model to put.
func (t *tools) formFor(caller access.Caller, sessionID string, pending *approval.Pending) (form, bool) {
	room := formLines
	if caller.Program() == access.ClaudeCode {
		room = claudeFormLines
	}
	heading := wrapProse("DeepSeek Harness, " + sessionID + ":")
	if !pending.IsApproval() {
		lines, fields := questionsIn(pending)
		return form{toolkit.Form{Message: withHeading(heading, lines, room), Fields: fields}, true}, len(lines) <= room
	}

	caption := escape.Hidden("Allow " + pending.ToolName + " once?")
	if pending.Sandbox != "" {
		caption = escape.Hidden("Allow " + pending.ToolName + " once, with " + pending.Sandbox + "?")
	}
	lines := slices.Concat(wrapProse(pending.Reason), wrapCommand(pending.Command))
	if runewidth.StringWidth(caption) > captionColumns {
		lines, caption = append(lines, wrapProse(caption)...), "Allow it once?"
	}
	if len(lines) <= room {
		field := toolkit.Enum(decisionField, caption, approval.Deny, approval.Allow).Required()
		return form{toolkit.Form{Message: withHeading(heading, lines, room), Fields: []toolkit.Param{field}}, true}, true
	}
	// The address is wider than a line, and its first part is a link that works.
	lines = wrapProse("DeepSeek Harness asks for an approval too long to show. Read it at\n" + strings.Replace(t.sessionPage(sessionID), "?", "\n?", 1))
	field := toolkit.Enum(decisionField, "Deny it unread, or leave it open", approval.Deny, "leave open").Required()
	return form{Form: toolkit.Form{Message: strings.Join(lines, "\n"), Fields: []toolkit.Param{field}}}, true
}

func withHeading(heading, lines []string, room int) string {
	if len(heading)+len(lines) <= room {
		lines = slices.Concat(heading, lines)
	}
	return strings.Join(lines, "\n")
}

func fieldOf(question int) string { return "answer" + strconv.Itoa(question+1) }

func questionsIn(pending *approval.Pending) (lines []string, fields []toolkit.Param) {
	for i, question := range pending.Questions {
		lines = append(lines, wrapProse(question.Question+"\n"+question.Detail)...)
		labels := mapped(question.Options, func(option *cordis.Option) string { return option.Label })
		caption := escape.Hidden(question.Question)
		field := toolkit.Enum(fieldOf(i), caption, labels...)
		switch {
		case len(labels) == 0:
			field = toolkit.Text(fieldOf(i), caption)
		case question.MultiSelect:
			field = toolkit.List(fieldOf(i), caption, toolkit.Enum("", "", labels...))
		}
		fields = append(fields, field.Required())
	}
	return lines, fields
}

// wrapProse breaks text between words, and drops empty lines.
func wrapProse(text string) (lines []string) {
	if len(text) > mostFormBytes {
		return tooManyLines()
	}
	for paragraph := range strings.Lines(escape.Hidden(strings.ReplaceAll(text, "\r\n", "\n"))) {
		first := len(lines)
		for word := range strings.FieldsSeq(paragraph) {
			if last := len(lines) - 1; last >= first && runewidth.StringWidth(lines[last]+" "+word) <= formColumns {
				lines[last] += " " + word
			} else {
				lines = append(lines, cutToWidth(word, "")...)
			}
		}
	}
	return lines
}

// wrapCommand continues a long line as a shell would, so that a space at the break stays in sight.
func wrapCommand(command string) (lines []string) {
	switch {
	case command == "":
		return nil
	case len(command) > mostFormBytes:
		return tooManyLines()
	}
	shown := escape.Where(escape.Hidden(strings.TrimRight(command, "\n")), func(r rune) bool { return r == '\t' })
	for i, line := range strings.Split(shown, "\n") {
		prompt := "> "
		if i == 0 {
			prompt = "$ "
		}
		lines = append(lines, cutToWidth(prompt+line, `\`)...)
	}
	return lines
}

func tooManyLines() []string { return make([]string, formLines+1) }

// cutToWidth breaks one line wherever it is full, and ends each part but the last with mark.
func cutToWidth(line, mark string) (parts []string) {
	for len(parts) <= formLines && runewidth.StringWidth(line) > formColumns {
		part := runewidth.Truncate(line, formColumns-len(mark), "")
		// A client may trim a space at the start of a line, so something else must stand there.
		if strings.HasPrefix(line[len(part):], " ") {
			words := strings.TrimRight(part, " ")
			part = cmp.Or(runewidth.Truncate(words, runewidth.StringWidth(words)-1, ""), part)
		}
		parts, line = append(parts, part+mark), line[len(part):]
	}
	return append(parts, line)
}
