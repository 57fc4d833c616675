package run

import (
	"fmt"

	"dsh-mcp/sidecar/internal/fault"
)

// CodeSetupFailed is the error of a run whose setup command failed, so that no model was called.
const CodeSetupFailed fault.Code = "SETUP_FAILED"

// Command is a caller's command line that we run in the session's sandbox, and how it last ended.
type Command struct {
	Line      string `json:"line,omitempty"`
	TimeoutMs int64  `json:"timeoutMs,omitempty"`
	// Retries is how often the agent may go on after a failure.
	Retries int `json:"retries,omitempty"`
	// Rounds is how often it has run to an end, and Turn the run's last turn before the latest.
	Rounds int `json:"rounds,omitempty"`
	Turn   int `json:"turn,omitempty"`
	CommandEnd
}

// CommandEnd is how a [Command] ended.
type CommandEnd struct {
	Passed   bool `json:"passed,omitempty"`
	ExitCode *int `json:"exitCode,omitempty"`
	TimedOut bool `json:"timedOut,omitempty"`
	// Refused means that the Harness would not run it; Output then says why.
	Refused bool `json:"refused,omitempty"`
	// Output is the end of what it printed.
	Output string `json:"output,omitempty"`
	// Fingerprint sums up the repository's files as the command found and left them.
	Fingerprint string `json:"fingerprint,omitempty"`
}

// HowItFailed completes a sentence that begins with the command.
func (c *Command) HowItFailed() string {
	switch {
	case c.Refused:
		return "could not be run"
	case c.TimedOut:
		return fmt.Sprintf("was stopped after %d ms", c.TimeoutMs)
	case c.ExitCode == nil:
		return "was killed"
	default:
		return fmt.Sprintf("exited with code %d", *c.ExitCode)
	}
}

// finish takes in the end of an effect. One that was aborted, or whose fate is unknown, tells nothing.
func (c *Command) finish(result *Finished) {
	switch {
	case result.Command != nil:
		c.CommandEnd, c.Turn = *result.Command, result.Turn
		c.Rounds++
	case result.Err != nil && !result.Err.Retryable():
		c.CommandEnd, c.Turn = CommandEnd{Refused: true, Output: result.Err.Message}, result.Turn
	}
}

// setUp runs the setup command, or ends the run if that has failed.
func (m *machine) setUp() {
	if setup := &m.Setup; setup.Rounds > 0 || setup.Refused {
		m.end(Failure(fault.New(CodeSetupFailed, "setup %s, so no model was called; correct it and start again", setup.HowItFailed()), m.now))
		return
	}
	m.start(Effect{Kind: RunSetup})
}
