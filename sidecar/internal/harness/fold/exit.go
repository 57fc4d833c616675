package fold

import (
	"regexp"
	"strconv"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/textcut"
)

// The shell tools tell how a command ended only in the last lines of their text, and say nothing
// of a success. These are the Harness's words.
const (
	// spillNotice follows the head and tail of a long result.
	spillNotice = " Full formatted result stored at: "
	// shellReset follows the end of a persistent shell, by its exit or by a timeout.
	shellReset   = "The persistent "
	shellTimeout = "Your command timed out"
	// endingBytes holds the markers and both notices.
	endingBytes = 1500
)

var (
	exitMarker = regexp.MustCompile(`^\[(?:exit code:|shell exited: code) (-?\d{1,10})\]$`)
	stopMarker = regexp.MustCompile(`^\[((?:timed out|killed by signal|shell killed|shell exited)[^\]]*)\]$`)
)

// exitOf returns a command's exit code or, where it has none, why not.
func exitOf(call *Call, result *cordis.ToolResult) (code *int, note string) {
	switch {
	case result.IsError:
		return nil, "did not run to its end"
	case call.Input.Background:
		return nil, "ran in the background"
	}
	rest, last := cutLastLine(textcut.TailBytes(result.Text, endingBytes))
	if strings.HasPrefix(last, "(") && strings.Contains(last, spillNotice) {
		rest, last = cutLastLine(rest)
	}
	if strings.HasPrefix(last, shellReset) && strings.Contains(last, " was reset;") {
		if strings.HasPrefix(result.Text, shellTimeout) {
			return nil, "timed out"
		}
		rest, last = cutLastLine(rest)
	}
	exit, stop := exitMarker.FindStringSubmatch(last), stopMarker.FindStringSubmatch(last)
	if exit == nil && stop == nil {
		return new(0), ""
	}
	// A timeout comes before the signal or the code that it led to.
	if _, previous := cutLastLine(rest); strings.HasPrefix(previous, "[timed out") {
		return nil, summary(strings.Trim(previous, "[]"))
	}
	if exit == nil {
		return nil, summary(stop[1])
	}
	number, _ := strconv.Atoi(exit[1]) // The pattern admits only numbers.
	return &number, ""
}

func cutLastLine(text string) (rest, last string) {
	text = strings.TrimRight(text, " \r\n")
	at := strings.LastIndexByte(text, '\n') + 1
	return text[:at], text[at:]
}
