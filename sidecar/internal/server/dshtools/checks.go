package dshtools

import (
	"cmp"

	"dsh-mcp/sidecar/internal/admission"
	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

const (
	defaultVerifyRetries = 2
	defaultCommandMs     = 600_000
	maxCommandChars      = 10_000
	mostGlobs            = 200
	// A result has the end of a command's output: enough to act on a failure, and a glimpse of a pass.
	failedOutputBytes = 2000
	passedOutputBytes = 400
)

// checks are the arguments that say what a run's work is held to.
type checks struct {
	Setup           string   `json:"setup,omitempty"`
	Verify          string   `json:"verify,omitempty"`
	VerifyRetries   *int     `json:"verifyRetries,omitempty"`
	VerifyTimeoutMs int64    `json:"verifyTimeoutMs,omitempty"`
	WriteScope      []string `json:"writeScope,omitempty"`
	ExcludedPaths   []string `json:"excludedPaths,omitempty"`
}

func checkParams() []toolkit.Param {
	return []toolkit.Param{
		toolkit.String("setup", "A command to run first, such as npm ci.").Range(0, maxCommandChars).Strict(),
		toolkit.String("verify", "A command that must pass when the work ends. The agent gets its failures.").Range(0, maxCommandChars).Strict(),
		toolkit.Integer("verifyRetries", "Default 2.").Range(0, 20).Strict(),
		toolkit.Integer("verifyTimeoutMs", "Default 10 min.").Range(1, 86_400_000).Strict(),
		toolkit.Strings("writeScope", "Globs from cwd: the only files that may change.").Range(0, mostGlobs).Strict(),
		toolkit.Strings("excludedPaths", "Globs of files that must not change.").Range(0, mostGlobs).Strict(),
	}
}

func (c *checks) addTo(request *admission.Request) {
	timeout := cmp.Or(c.VerifyTimeoutMs, defaultCommandMs)
	if c.Setup != "" {
		// A short limit is meant for the tests, not for installing what they need.
		request.Setup = run.Command{Line: c.Setup, TimeoutMs: max(timeout, defaultCommandMs)}
	}
	if c.Verify != "" {
		request.Verify = run.Command{Line: c.Verify, TimeoutMs: timeout, Retries: *cmp.Or(c.VerifyRetries, new(defaultVerifyRetries))}
	}
	request.Scope = run.Scope{Write: c.WriteScope, Excluded: c.ExcludedPaths}
}

// CommandResult is how a setup or verify command last ended.
type CommandResult struct {
	Command  string `json:"command"`
	Passed   bool   `json:"passed"`
	ExitCode *int   `json:"exitCode"`
	TimedOut bool   `json:"timedOut,omitempty"`
	Output   string `json:"output"`
	Rounds   int    `json:"rounds"`
}

func commandOf(command *run.Command) *CommandResult {
	const lineChars = 200
	if command.Line == "" {
		return nil
	}
	size := failedOutputBytes
	if command.Passed {
		size = passedOutputBytes
	}
	return &CommandResult{
		Command: textcut.Ellipsis(command.Line, lineChars), Passed: command.Passed, ExitCode: command.ExitCode, TimedOut: command.TimedOut,
		Output: textcut.TailBytes(command.Output, size), Rounds: command.Rounds,
	}
}

// verdictOf is "passed" or "failed" for a run in which the verify command had the last word, and otherwise "".
func verdictOf(record *run.Record) string {
	switch outcome := record.Outcome; {
	case outcome != nil && record.Verify.Passed:
		return "passed"
	case outcome != nil && outcome.Error != nil && outcome.Error.Code == run.CodeVerifyFailed:
		return "failed"
	default:
		return ""
	}
}
