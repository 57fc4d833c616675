package fold

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/textcut"
)

// Where the Harness's own record of a command is missing, only the last lines of its text tell how it
// ended, and they say nothing of a success. These are the Harness's words.
const (
	// spillNotice follows the head and tail of a long result.
	spillNotice = " Full formatted result stored at: "
	// shellReset follows the end of a persistent shell, by its exit or by a timeout.
	shellReset   = "The persistent "
	shellTimeout = "Your command timed out"
	// keepsRunning may follow the marker of a command that was moved to the background.
	keepsRunning = "The command keeps running"
	// endingBytes holds the markers and both notices.
	endingBytes = 1500
	noOutput    = "(no output)"
)

// A command remembers this much of the end of its output.
const (
	outputLines = 20
	outputBytes = 1500
)

var (
	exitMarker    = regexp.MustCompile(`^\[(?:exit code:|shell exited: code) (-?\d{1,10})\]$`)
	stopMarker    = regexp.MustCompile(`^\[((?:timed out|killed by signal|shell killed|shell exited)[^\]]*)\]$`)
	timeoutMarker = regexp.MustCompile(`timed out after \d+ms`)
	// A marker is a line of words in brackets. The harmless ones say nothing of the end.
	anyMarker      = regexp.MustCompile(`^\[[a-z]+[ :][^\]]*\]$`)
	harmlessMarker = regexp.MustCompile(`^\[(?:sandbox|output truncated)`)
	jobMarker      = regexp.MustCompile(`(?m)(?:\Astarted|^\[still running after [^;]*; moved to) background job ([\w.-]+)`)
)

func commandOf(line string, call *Call, result *cordis.ToolResult) Command {
	command := Command{Command: summary(line)}
	switch end := result.Command; {
	case end == nil:
		command.ExitCode, command.Note = exitOf(call, result)
		if job := jobMarker.FindStringSubmatch(result.Text); job != nil && command.Note == noteBackground {
			command.Job = job[1]
		}
	case end.JobID != "":
		command.Job, command.Note = end.JobID, noteBackground
	case end.TimedOut:
		command.Note = cmp.Or(timeoutMarker.FindString(textcut.TailBytes(result.Text, endingBytes)), "timed out")
	case end.ExitCode == nil:
		command.Note = "killed by signal: " + cmp.Or(end.Signal, "unknown")
	default:
		command.ExitCode = end.ExitCode
	}
	if !call.Input.Background || result.IsError {
		command.Output = outputOf(result.Text, command.ExitCode)
	}
	return command
}

// outputOf returns the last lines of a command's text, without what the Harness adds to every one.
func outputOf(text string, code *int) string {
	if rest, last := cutLastLine(text); isSpillNotice(last) {
		text = rest
	}
	if rest, last := cutLastLine(text); code != nil && *code != 0 && last == fmt.Sprintf("[exit code: %d]", *code) {
		text = rest
	}
	if text = strings.TrimRight(text, " \r\n"); text == noOutput {
		return ""
	}
	return strings.Clone(LastLines(text, outputBytes))
}

// LastLines returns the end of text that fits in size bytes. It begins with a whole line, if any fits.
func LastLines(text string, size int) string {
	tail := textcut.TailBytes(text, size)
	lines := strings.Split(tail, "\n")
	if len(tail) < len(text) && len(lines) > 1 {
		lines = lines[1:]
	}
	return strings.Join(lines[max(0, len(lines)-outputLines):], "\n")
}

const (
	noteBackground   = "ran in the background"
	noteStillRunning = "still running in the background"
)

// exitOf reads from a command's text its exit code or, where it has none, why not.
func exitOf(call *Call, result *cordis.ToolResult) (code *int, note string) {
	switch {
	case result.IsError:
		return nil, "did not run to its end"
	case call.Input.Background:
		return nil, noteBackground
	}
	// The Harness ends no marker with a line break, so after one it is the command's own output.
	if strings.HasSuffix(result.Text, "\n") {
		return new(0), ""
	}
	rest, last := cutLastLine(textcut.TailBytes(result.Text, endingBytes))
	if isSpillNotice(last) {
		rest, last = cutLastLine(rest)
	}
	if strings.HasPrefix(last, shellReset) && strings.Contains(last, " was reset;") {
		if strings.HasPrefix(result.Text, shellTimeout) {
			return nil, "timed out"
		}
		rest, last = cutLastLine(rest)
	}
	if strings.HasPrefix(last, keepsRunning) {
		rest, last = cutLastLine(rest)
	}
	exit, stop := exitMarker.FindStringSubmatch(last), stopMarker.FindStringSubmatch(last)
	switch {
	case exit != nil || stop != nil:
	case jobMarker.MatchString(last) && last[0] == '[':
		return nil, noteBackground
	case anyMarker.MatchString(last) && !harmlessMarker.MatchString(last):
		return nil, "ended with " + summary(last)
	default:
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

func isSpillNotice(line string) bool {
	return strings.HasPrefix(line, "(") && strings.Contains(line, spillNotice)
}

func cutLastLine(text string) (rest, last string) {
	text = strings.TrimRight(text, " \r\n")
	at := strings.LastIndexByte(text, '\n') + 1
	return text[:at], text[at:]
}
