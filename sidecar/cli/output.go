package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"golang.org/x/term"

	"dsh-mcp/sidecar/internal/base/escape"
)

// printf writes one line of the result to stdout. Pass others' text through [plainText] or
// [plainLine] first.
func (a *app) printf(format string, args ...any) { _, _ = fmt.Fprintf(a.stdout, format+"\n", args...) }

// notef writes one line that is not part of the result to stderr.
func (a *app) notef(format string, args ...any) { _, _ = fmt.Fprintf(a.stderr, format+"\n", args...) }

// noteRemark shows a result's note, if it has one.
func (a *app) noteRemark(note string) {
	if note != "" {
		a.notef("%s", paint(a.stderr, faint, plainText(note)))
	}
}

// printJSON writes value to stdout. Characters that a terminal would act on go as JSON escapes.
func (a *app) printJSON(value any) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(a.stdout, escape.Where(encoded.String(), steersTerminal))
	return err
}

// jsonLine returns JSON that is known to be valid as one line, safe to show.
func jsonLine(valid json.RawMessage) string {
	var line bytes.Buffer
	_ = json.Compact(&line, valid)
	return plainText(line.String())
}

// plainText makes text safe to show, keeping its lines and tabs.
func plainText(text string) string {
	return escape.Where(strings.ReplaceAll(text, "\r\n", "\n"), steersTerminal)
}

// plainLine makes text safe to show as one line or table cell.
func plainLine(text string) string { return plainText(strings.Join(strings.Fields(text), " ")) }

// steersTerminal reports whether r can start an escape sequence, move the cursor or reorder text.
func steersTerminal(r rune) bool {
	if r == '\n' || r == '\t' {
		return false
	}
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
}

// indent puts first before text's first line, and rest before each other.
func indent(text, first, rest string) string {
	return first + strings.ReplaceAll(text, "\n", "\n"+rest)
}

// A style is the parameter of a terminal's "select graphic rendition" sequence.
type style string

const (
	bold   style = "1"
	faint  style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
)

// paint styles text if w is a terminal that wants colour.
func paint(w io.Writer, s style, text string) string {
	if os.Getenv("NO_COLOR") != "" || !understandsEscapes(w) {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

func understandsEscapes(w io.Writer) bool { return isTerminal(w) && os.Getenv("TERM") != "dumb" }

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
