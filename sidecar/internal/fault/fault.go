// Package fault gives errors a stable code, so that each vocabulary can report them its own way.
package fault

import (
	"context"
	"errors"
	"fmt"

	"dsh-mcp/cordis"
)

// Code is the kind of a failure. A refusal by the Harness keeps the Harness's code.
type Code string

// The kinds of failure that the sidecar itself reports.
const (
	Invalid       Code = "INVALID_ARGUMENT"
	NotFound      Code = "NOT_FOUND"
	Forbidden     Code = "PERMISSION_DENIED"
	LimitExceeded Code = "LIMIT_EXCEEDED"
	WrongState    Code = "INVALID_STATE"
	Busy          Code = "CONCURRENCY_LIMIT"
	KeyConflict   Code = "OPERATION_CONFLICT"
	InProgress    Code = "OPERATION_IN_PROGRESS"
	LeaseConflict Code = "PERMISSION_LEASE_CONFLICT"
	NoPermission  Code = "PERMISSION_UNAVAILABLE"
	StoreFailed   Code = "STORE_UNAVAILABLE"
	HostFailed    Code = "HOST_UNAVAILABLE"
	Internal      Code = "INTERNAL_ERROR"
)

// Error is a failure whose message names the cause and the way out.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// The ids are set where the failure concerns something that exists.
	SessionID   string `json:"sessionId,omitempty"`
	RunID       string `json:"runId,omitempty"`
	OperationID string `json:"operationId,omitempty"`
}

// New returns an error with a formatted message.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

// Retryable reports whether the same call may succeed later.
func (e *Error) Retryable() bool {
	switch e.Code {
	case Busy, InProgress, LeaseConflict, StoreFailed, HostFailed:
		return true
	default:
		return false
	}
}

// Of returns err as a fault, or nil for nil.
func Of(err error) *Error {
	if err == nil {
		return nil
	}
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	if code := cordis.CodeOf(err); code != "" {
		return &Error{Code: Code(code), Message: err.Error()}
	}
	if errors.Is(err, cordis.ErrUnreachable) {
		return New(HostFailed, "%v; try again in a moment", err)
	}
	// A caller that left hears nothing, so whoever reads this was cut off by the sidecar's end.
	if errors.Is(err, context.Canceled) {
		return New(HostFailed, "the sidecar is reloading or stopping (%v); try again in a moment", err)
	}
	return &Error{Code: Internal, Message: err.Error()}
}

// Is reports whether err is a fault of the given kind.
func Is(err error, code Code) bool { return err != nil && Of(err).Code == code }

// UnlessRefused drops a refusal by the Harness, which another try would only repeat.
func UnlessRefused(err error) error {
	if cordis.CodeOf(err) != "" {
		return nil
	}
	return err
}
