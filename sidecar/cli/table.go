package cli

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"
)

// table lays out rows under a heading, the first row. Cells may hold anybody's text. Only on a
// terminal is the last column cut to fit.
func (a *app) table(rows [][]string) string { return tableFor(a.stdout, rows) }

func tableFor(out io.Writer, rows [][]string) string {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i := range row {
			row[i] = plainLine(row[i])
			widths[i] = max(widths[i], runewidth.StringWidth(row[i]))
		}
	}
	const gap, leastLastColumn = 2, 16
	lines := make([]string, len(rows))
	for n, row := range rows {
		last := len(row) - 1
		for i, cell := range row[:last] {
			lines[n] += runewidth.FillRight(cell, widths[i]+gap)
		}
		if isTerminal(out) {
			row[last] = fit(row[last], max(terminalWidth(out)-runewidth.StringWidth(lines[n]), leastLastColumn))
		}
		lines[n] = strings.TrimRight(lines[n]+row[last], " ")
	}
	lines[0] = paint(out, bold, lines[0])
	return strings.Join(lines, "\n")
}

// clock shows a moment in local time, as briefly as is clear. An age would go stale on the screen.
func clock(isoTime string) string {
	moment, _ := time.Parse(time.RFC3339, isoTime) // The endpoint wrote it.
	moment = moment.Local()
	if moment.Format(time.DateOnly) == time.Now().Format(time.DateOnly) {
		return moment.Format("15:04")
	}
	return moment.Format(time.DateOnly)
}

// grouped writes a count with commas.
func grouped(count int64) string {
	if count < 1000 {
		return strconv.FormatInt(count, 10)
	}
	return fmt.Sprintf("%s,%03d", grouped(count/1000), count%1000)
}

func withTilde(path string) string {
	home, _ := os.UserHomeDir()
	if rest, inside := strings.CutPrefix(path, home+string(os.PathSeparator)); inside && home != "" {
		return "~" + string(os.PathSeparator) + rest
	}
	return path
}
