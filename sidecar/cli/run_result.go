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

// runResult is the result of starting a run or waiting for one.
type runResult struct{ dshtools.WaitResult }

func (r *runResult) ended() bool {
	return r.Status != dshtools.StatusStarted && r.Status != dshtools.StatusTimedOut && r.Status != dshtools.StatusNeedsInput
}

// outcome is the status, except that an idle session stands for its last turn, if it had one.
func (r *runResult) outcome() string {
	switch {
	case r.Status != dshtools.StatusIdle || r.TurnEndReason == "":
		return r.Status
	case r.Error != "":
		return dshtools.StatusError
	case r.TurnEndReason == dshtools.StatusCompleted:
		return dshtools.StatusCompleted
	default:
		return dshtools.StatusCancelled
	}
}

func (r *runResult) exitCode() int {
	switch r.outcome() {
	case dshtools.StatusCompleted:
		return exitOK
	case dshtools.StatusCancelled:
		return exitStopped
	case dshtools.StatusNeedsInput:
		return exitNeedsInput
	case dshtools.StatusStarted, dshtools.StatusTimedOut:
		return exitRunning
	}
	if strings.HasSuffix(r.Error, "("+string(run.CodeVerifyFailed)+")") {
		return exitUnverified
	}
	return exitFailed
}

// printResult puts the answer on stdout and all else on stderr.
func (f *follower) printResult(last result[runResult]) error {
	r := &last.value
	switch {
	case f.json:
		if err := f.printJSON(last.whole); err != nil {
			return err
		}
	case len(r.Output) > 0 && f.printOutput != nil:
		if err := f.printOutput(r.Output); err != nil {
			return err
		}
	case len(r.Output) > 0:
		if err := f.printJSON(r.Output); err != nil {
			return err
		}
	case r.ended() && r.Text != "":
		f.printf("%s", plainText(strings.TrimRight(r.Text, "\r\n")))
	}
	switch {
	case r.outcome() == dshtools.StatusIdle:
		f.notef("%s %s", paint(f.stderr, red, "dsh-mcp:"), plainText(r.Note))
	case r.ended():
		f.noteEnd(r)
	}
	return exitWith(r.exitCode())
}

func (a *app) noteEnd(r *runResult) {
	a.noteCheck("setup", r.Setup)
	if r.Digest != nil {
		a.noteDigest(r.Digest)
	}
	if r.Goal != nil {
		a.noteFact("goal", "%s: %s %s", r.Goal.Status, r.Goal.Objective, r.Goal.Reason)
	}
	a.noteCheck("verify", r.Verify)
	summary, colour := plainLine(r.outcome()), green
	// The note names killed jobs and a lowered permission, and repeats an error.
	note := strings.TrimSpace(strings.Replace(r.Note, "The run failed: "+r.Error+".", "", 1))
	if r.outcome() != dshtools.StatusCompleted {
		colour = red
		if reason := cmp.Or(r.Error, note); reason != "" {
			summary += ": " + plainText(reason)
		}
	}
	if note != "" && r.Status != dshtools.StatusIdle && (r.Error != "" || colour == green) {
		a.noteFact("note", "%s", note)
	}
	if d := r.Digest; d != nil {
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
