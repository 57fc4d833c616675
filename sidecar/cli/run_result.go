package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/server/dshtools"
)

// turn is the result of starting a run or waiting for one.
type turn struct{ dshtools.WaitResult }

func (t *turn) ended() bool {
	return t.Status != dshtools.StatusStarted && t.Status != dshtools.StatusTimedOut && t.Status != dshtools.StatusNeedsInput
}

// outcome is the status, except that an idle session stands for its last turn, if it had one.
func (t *turn) outcome() string {
	switch {
	case t.Status != dshtools.StatusIdle || t.TurnEndReason == "":
		return t.Status
	case t.Error != "":
		return dshtools.StatusError
	case t.TurnEndReason == dshtools.StatusCompleted:
		return dshtools.StatusCompleted
	default:
		return dshtools.StatusCancelled
	}
}

func (t *turn) exitCode() int {
	switch t.outcome() {
	case dshtools.StatusCompleted:
		return exitOK
	case dshtools.StatusCancelled:
		return exitStopped
	case dshtools.StatusNeedsInput:
		return exitNeedsInput
	case dshtools.StatusStarted, dshtools.StatusTimedOut:
		return exitRunning
	}
	if strings.HasSuffix(t.Error, "("+string(run.CodeVerifyFailed)+")") {
		return exitUnverified
	}
	return exitFailed
}

// printTurn puts the answer on stdout and all else on stderr.
func (a *app) printTurn(r result[turn]) error {
	t := &r.value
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
	case t.outcome() == dshtools.StatusIdle:
		a.notef("%s %s", paint(a.stderr, red, "dsh-mcp:"), plainText(t.Note))
	case t.ended():
		a.noteEnd(t)
	}
	return exitWith(t.exitCode())
}

func (a *app) noteEnd(t *turn) {
	a.noteCheck("setup", t.Setup)
	if t.Digest != nil {
		a.noteDigest(t.Digest)
	}
	if t.Goal != nil {
		a.noteFact("goal", "%s: %s %s", t.Goal.Status, t.Goal.Objective, t.Goal.Reason)
	}
	a.noteCheck("verify", t.Verify)
	summary, colour := plainLine(t.outcome()), green
	// The note names killed jobs and a lowered permission, and repeats an error.
	note := strings.TrimSpace(strings.Replace(t.Note, "The run failed: "+t.Error+".", "", 1))
	if t.outcome() != dshtools.StatusCompleted {
		colour = red
		if reason := cmp.Or(t.Error, note); reason != "" {
			summary += ": " + plainText(reason)
		}
	}
	if note != "" && t.Status != dshtools.StatusIdle && (t.Error != "" || colour == green) {
		a.noteFact("note", "%s", note)
	}
	if d := t.Digest; d != nil {
		facts := fmt.Sprintf("%s, %d tokens in, %d cached, %d out", elapsed(d.ElapsedMs), d.Usage.Input, d.Usage.CacheRead, d.Usage.Output)
		if d.Model != "" {
			facts += ", " + plainLine(d.Model)
		}
		a.notef("%s %s", paint(a.stderr, colour, summary), paint(a.stderr, faint, "("+facts+")"))
		return
	}
	a.notef("%s", paint(a.stderr, colour, summary))
}

func elapsed(ms int64) time.Duration {
	return (time.Duration(ms) * time.Millisecond).Round(100 * time.Millisecond)
}

// noteFact writes one labelled line of a run's evidence, which may hold anybody's text.
func (a *app) noteFact(label, format string, args ...any) {
	a.notef("%s%s", paint(a.stderr, faint, fmt.Sprintf("%-8s", label)), plainLine(fmt.Sprintf(format, args...)))
}

func (a *app) noteOutput(output string) {
	const margin = "        | "
	if output = strings.TrimRight(output, "\r\n"); output != "" {
		a.notef("%s", paint(a.stderr, faint, indent(plainText(output), margin, margin)))
	}
}

func ending(exitCode *int, otherwise string) string {
	if exitCode == nil {
		return cmp.Or(otherwise, "no exit code")
	}
	return fmt.Sprintf("exit %d", *exitCode)
}

// noteCheck shows how the setup or verify command went, with its output if it failed.
func (a *app) noteCheck(label string, check *dshtools.CommandResult) {
	if check == nil {
		return
	}
	outcome := "failed, " + ending(check.ExitCode, "")
	switch {
	case check.Passed:
		outcome = "passed"
	case check.Rounds == 0:
		outcome = "not run"
	case check.TimedOut:
		outcome = "timed out"
	}
	if check.Rounds > 1 {
		outcome += fmt.Sprintf(", in round %d", check.Rounds)
	}
	if a.noteFact(label, "%s (%s)", check.Command, outcome); !check.Passed {
		a.noteOutput(check.Output)
	}
}

func (a *app) noteDigest(d *fold.Digest) {
	for _, ran := range d.Commands {
		a.noteFact("ran", "%s (%s)", ran.Command, ending(ran.ExitCode, ran.Note))
		a.noteOutput(ran.Output)
	}
	for _, failed := range d.FailedToolCalls {
		a.noteFact("failed", "%s: %s", failed.Tool, failed.Error)
	}
	for _, asked := range d.Decisions {
		outcome := asked.Outcome
		if by := cmp.Or(asked.Caller, asked.By); by != "" {
			outcome += " by " + by
		}
		a.noteFact("asked", "%s (%s)", asked.Request, outcome)
	}
	for _, path := range d.FilesChanged {
		a.noteFact("changed", "%s", path)
	}
	if d.FilesNote != "" {
		a.noteFact("note", "%s", d.FilesNote)
	}
	if d.Overlapped {
		a.noteFact("note", "another session ran in this checkout meanwhile, so some changes may be its")
	}
	for _, list := range slices.Sorted(maps.Keys(d.Omitted)) {
		a.noteFact("omitted", "%d more %s", d.Omitted[list], list)
	}
}
