package cordis

import "errors"

// Codes that mean the same on every Harness line. Any other code is the Harness's own.
const (
	// CodeUnavailable means that a Harness service is missing; the message names it.
	CodeUnavailable = "unavailable"
	// CodeSessionNotFound means that no live or stored session has the id.
	CodeSessionNotFound = "session-not-found"
	// CodeSessionActive means that a session has work under way.
	CodeSessionActive = "session-active"
	// CodeAgentPresetNotFound means that a session's agent preset does not exist.
	CodeAgentPresetNotFound = "agent-preset-not-found"
	// CodeModelUnavailable means that no adapter serves the provider, model or effort.
	CodeModelUnavailable = "model-unavailable"
	// CodeUnknownCommand means that the session has no such slash command.
	CodeUnknownCommand = "unknown-command"
	// CodeNotPending means that the request is no longer open.
	CodeNotPending = "not-pending"
	// CodeNotStored means that the Harness took the change but could not write it to disk.
	CodeNotStored = "not-stored"

	// codeInternal is for an exception that has no code of its own.
	codeInternal = "internal"
)

// Error is a refusal by the Harness.
type Error struct {
	Code    string         `json:"code"`
	Message string         `json:"message"`
	Details map[string]any `json:"details,omitempty"`
}

func (e *Error) Error() string { return e.Message + " (" + e.Code + ")" }

// CodeOf returns the code of the refusal in err's chain, or "" if there is none.
func CodeOf(err error) string {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Code
	}
	return ""
}

// ErrUnreachable is in the chain of every error that a lost or silent Harness causes.
var ErrUnreachable = errors.New("the Harness did not answer")
