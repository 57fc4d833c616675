package cli

import (
	"fmt"
	"io"
	"os"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"
)

const eraseLine = "\r\x1b[K"

// progress shows what a run is doing: in place on a terminal, else as one line for each change.
type progress struct {
	out  io.Writer
	last string
}

func (p *progress) show(message string) {
	message = plainLine(message)
	if message == p.last {
		return
	}
	p.last = message
	if !understandsEscapes(p.out) {
		_, _ = fmt.Fprintln(p.out, message)
		return
	}
	// A line that wraps could not be erased.
	_, _ = fmt.Fprint(p.out, eraseLine+paint(p.out, faint, fit(message, terminalWidth(p.out)-1)))
}

// clear makes room for other output.
func (p *progress) clear() {
	if p.last != "" && understandsEscapes(p.out) {
		_, _ = fmt.Fprint(p.out, eraseLine)
		p.last = ""
	}
}

func terminalWidth(w io.Writer) int {
	width, _ := terminalSize(w)
	return width
}

func terminalSize(w io.Writer) (width, height int) {
	if file, ok := w.(*os.File); ok {
		if width, height, err := term.GetSize(int(file.Fd())); err == nil && width > 0 && height > 0 {
			return width, height
		}
	}
	return 80, 24
}

// fit cuts a line to a number of terminal cells.
func fit(line string, cells int) string { return runewidth.Truncate(line, cells, "…") }
