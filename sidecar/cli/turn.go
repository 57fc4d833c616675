package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"dsh-mcp/sidecar/internal/harness/fold"
)

// The statuses of a turn.
const (
	statusCompleted  = "completed"
	statusCancelled  = "cancelled"
	statusError      = "error"
	statusIdle       = "idle"
	statusStarted    = "started"
	statusTimedOut   = "timedOut"
	statusNeedsInput = "needsInput"
)

// turn is the result of starting a turn or waiting for one.
type turn struct {
	SessionID, RunID string
	Status           string
	Running          bool
	Text             string
	Narration        []string
	Output           json.RawMessage
	Error, Note      string
	TurnEndReason    string
	Worktree         *struct {
		Path, Branch         string
		LeftBehind, AsStored []string
	}
	Digest  *digest
	Pending pending
}

type digest struct {
	FilesChanged []string
	Commands     []struct {
		Command, Note string
		ExitCode      *int
	}
	FailedToolCalls []struct{ Tool, Error string }
	Decisions       []fold.Decision
	Usage           struct{ InputTokens, OutputTokens, CacheReadTokens int64 }
	Model           string
	ElapsedMs       int64
	Overlapped      bool
	Omitted         map[string]int
}

func (t turn) ended() bool {
	return t.Status != statusStarted && t.Status != statusTimedOut && t.Status != statusNeedsInput
}

// outcome is the status, except that an idle session stands for its last turn, if it had one.
func (t turn) outcome() string {
	switch {
	case t.Status != statusIdle || t.TurnEndReason == "":
		return t.Status
	case t.Error != "":
		return statusError
	case t.TurnEndReason == statusCompleted:
		return statusCompleted
	default:
		return statusCancelled
	}
}

func (t turn) exitCode() int {
	switch t.outcome() {
	case statusCompleted:
		return exitOK
	case statusCancelled:
		return exitStopped
	case statusNeedsInput:
		return exitNeedsInput
	case statusStarted, statusTimedOut:
		return exitRunning
	default:
		return exitFailed
	}
}

// printTurn puts the answer on stdout and all else on stderr.
func (a *app) printTurn(r result[turn]) error {
	t := r.value
	switch {
	case a.json:
		if err := a.printJSON(r.whole); err != nil {
			return err
		}
	case len(t.Output) > 0 && a.printOutput != nil:
		if err := a.printOutput(t.Output); err != nil {
			return err
		}
	case len(t.Output) > 0:
		if err := a.printJSON(t.Output); err != nil {
			return err
		}
	case t.ended() && t.Text != "":
		a.printf("%s", plainText(strings.TrimRight(t.Text, "\r\n")))
	}
	switch {
	case t.outcome() == statusIdle:
		a.notef("%s %s", paint(a.stderr, red, "dsh-mcp:"), plainText(t.Note))
	case t.ended():
		a.noteEnd(t)
	}
	return exitWith(t.exitCode())
}

func (a *app) noteEnd(t turn) {
	if t.Digest != nil {
		a.noteDigest(t.Digest)
	}
	summary, colour := plainLine(t.outcome()), green
	if t.outcome() != statusCompleted {
		colour = red
		if reason := cmp.Or(t.Error, t.Note); reason != "" {
			summary += ": " + plainText(reason)
		}
	}
	if d := t.Digest; d != nil {
		elapsed := (time.Duration(d.ElapsedMs) * time.Millisecond).Round(100 * time.Millisecond)
		facts := fmt.Sprintf("%s, %d tokens in, %d cached, %d out", elapsed, d.Usage.InputTokens, d.Usage.CacheReadTokens, d.Usage.OutputTokens)
		if d.Model != "" {
			facts += ", " + plainLine(d.Model)
		}
		a.notef("%s %s", paint(a.stderr, colour, summary), paint(a.stderr, faint, "("+facts+")"))
		return
	}
	a.notef("%s", paint(a.stderr, colour, summary))
}

func (a *app) noteDigest(d *digest) {
	label := func(text string) string { return paint(a.stderr, faint, fmt.Sprintf("%-8s", text)) }
	for _, ran := range d.Commands {
		outcome := cmp.Or(plainLine(ran.Note), "no exit code")
		if ran.ExitCode != nil {
			outcome = fmt.Sprintf("exit %d", *ran.ExitCode)
		}
		a.notef("%s%s (%s)", label("ran"), plainLine(ran.Command), outcome)
	}
	for _, failed := range d.FailedToolCalls {
		a.notef("%s%s: %s", label("failed"), plainLine(failed.Tool), plainLine(failed.Error))
	}
	for _, asked := range d.Decisions {
		outcome := asked.Outcome
		if by := cmp.Or(asked.Caller, asked.By); by != "" {
			outcome += " by " + by
		}
		a.notef("%s%s (%s)", label("asked"), plainLine(asked.Request), plainLine(outcome))
	}
	for _, path := range d.FilesChanged {
		a.notef("%s%s", label("changed"), plainLine(path))
	}
	if d.Overlapped {
		a.notef("%sanother session ran in this checkout meanwhile, so some changes may be its", label("note"))
	}
	for _, list := range slices.Sorted(maps.Keys(d.Omitted)) {
		a.notef("%s%d more %s", label("omitted"), d.Omitted[list], plainLine(list))
	}
}
