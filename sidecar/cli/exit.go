package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"dsh-mcp/sidecar/internal/client/link"
)

// The exit codes. Scripts depend on them, so a number never changes its meaning.
const (
	exitOK          = 0
	exitFailed      = 1
	exitUsage       = 2
	exitUnreachable = 3
	exitNeedsInput  = 4
	exitRunning     = 5
	exitStopped     = 6
	exitUnverified  = 7
	exitInterrupted = 130
)

const exitCodeHelp = `Exit codes:
    0  success; for run and wait, the run completed
    1  the call was refused, the run failed, or a check failed
    2  wrong command, flag or argument
    3  the Harness could not be reached, or refused the token
    4  the run is waiting for an approval or an answer
    5  the wait ran out and the run goes on
    6  the run was cancelled, or stopped by a budget
    7  the --verify command still fails
  130  interrupted by Ctrl-C; the run goes on`

// exitError ends a command with a chosen code. Any other error ends it with exitFailed.
type exitError struct {
	code int
	// message is empty if the command has already said all there is to say.
	message string
}

func (e *exitError) Error() string { return e.message }

// exitWith ends a command that has already printed its result.
func exitWith(code int) error {
	if code == exitOK {
		return nil
	}
	return &exitError{code: code}
}

func usageErrorf(format string, args ...any) error {
	return &exitError{code: exitUsage, message: fmt.Sprintf(format, args...)}
}

func exitCodeOf(err error) int {
	if err == nil {
		return exitOK
	}
	if chosen, ok := errors.AsType[*exitError](err); ok {
		return chosen.code
	}
	if link.CauseOf(err) != 0 {
		return exitUnreachable
	}
	return exitFailed
}

// report prints the error that cmd ended with and returns its exit code.
func (a *app) report(cmd *cobra.Command, err error) int {
	code := exitCodeOf(err)
	if err == nil || err.Error() == "" {
		return code
	}
	a.notef("%s %s", paint(a.stderr, red, "dsh-mcp:"), plainText(err.Error()))
	if code == exitUsage {
		a.notef("See '%s --help'.", cmd.CommandPath())
	}
	if a.json {
		// The exit code already tells of a failure, so one more has nowhere to go.
		_ = a.printJSON(map[string]any{"error": err.Error(), "exitCode": code})
	}
	return code
}
