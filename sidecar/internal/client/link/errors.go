package link

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// Cause says why the endpoint gave no answer. After any cause but [Lost], the request was not
// admitted and may be sent again.
type Cause int

// The ways in which the link to the endpoint fails.
const (
	// NotRunning means that no endpoint is published, or that nothing listens at it.
	NotRunning Cause = iota + 1
	// NoRoute means that the Harness answers but our route is not there.
	NoRoute
	// Restarting means that the route is there but the sidecar is not.
	Restarting
	// BadToken means that the token was refused.
	BadToken
	// Lost means that the request was sent and may have been carried out.
	Lost
)

const (
	// restartPatience covers a sidecar restart or a config reload in a Harness that lives on.
	restartPatience = 4 * time.Second
	// absentPatience covers the moment of a reload when no endpoint file exists. It is short,
	// since mostly the Harness is just not running.
	absentPatience = 400 * time.Millisecond
)

// Error is a failure to get an answer from the endpoint.
type Error struct {
	Cause Cause
	// Problem says what happened, Advice what to do about it.
	Problem, Advice string
	// Patience is how long it is worth trying again.
	Patience time.Duration
	// Err, if set, is a locator's own account of the failure.
	Err error
}

func (e *Error) Unwrap() error { return e.Err }

func (e *Error) Error() string {
	if e.Advice == "" {
		return e.Problem
	}
	return e.Problem + "; " + e.Advice
}

func (e *Error) advise(advice string) *Error {
	e.Advice = advice
	return e
}

// Problem returns err's message without our advice, for a caller that has its own.
func Problem(err error) string {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Problem
	}
	return err.Error()
}

func linkErrorf(cause Cause, patience time.Duration, format string, args ...any) *Error {
	return &Error{Cause: cause, Patience: patience, Problem: fmt.Sprintf(format, args...)}
}

// CauseOf returns zero unless err is a failure of the link.
func CauseOf(err error) Cause {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Cause
	}
	return 0
}

// MayHaveRun reports whether a call that failed with err may yet have been carried out.
func MayHaveRun(err error) bool { return CauseOf(err) == Lost }

// CodeServerError is the JSON-RPC code of a failure that has no code of its own.
const CodeServerError = -32000

// RefusalError is the endpoint's own answer that it will not serve a request: a JSON-RPC error.
type RefusalError struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
	// read is set if the refusal bore the request's id, so that the request was read.
	read bool
}

func (e *RefusalError) Error() string { return e.Message }

// Kind returns the name that the endpoint gave the refusal, such as RATE_LIMIT, if any.
func (e *RefusalError) Kind() string { return e.details().Code }

func (e *RefusalError) details() (data struct {
	Code      string
	Retryable bool
}) {
	_ = json.Unmarshal(e.Data, &data) // Other data says neither.
	return data
}

// KindMisconfigured is the refusal of a route that stays closed until its settings are corrected.
const KindMisconfigured = "MISCONFIGURED"
