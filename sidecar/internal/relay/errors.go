package relay

import (
	"cmp"
	"context"
	"errors"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

// The codes that only this vocabulary has.
const (
	codeNeedsConsent  fault.Code = "DANGEROUS_PERMISSION_CONFIRMATION_REQUIRED"
	codeCursorExpired fault.Code = "CURSOR_EXPIRED"
	codeInvalidCursor fault.Code = "INVALID_CURSOR"
	codeNotPending    fault.Code = "INTERACTION_NOT_PENDING"
	codeOwnerMismatch fault.Code = "INTERACTION_OWNER_MISMATCH"
	codeKindMismatch  fault.Code = "INTERACTION_KIND_MISMATCH"
	codeNeedsBasis    fault.Code = "AUTHORIZATION_REQUIRED"
	codeHostTimeout   fault.Code = "HOST_TIMEOUT"
)

var nextActions = map[fault.Code]string{
	fault.KeyConflict: "status", fault.WrongState: "status",
	codeNeedsConsent: "confirm", codeCursorExpired: "get_run_summary",
	codeNotPending: "list_run_interactions", codeKindMismatch: "list_run_interactions",
}

type failure struct {
	fault.Error
	Retryable  bool   `json:"retryable"`
	NextAction string `json:"nextAction"`
	*cursorDetail
}

func wordFailure(failed toolkit.Failure) any {
	if _, ok := errors.AsType[*toolkit.ArgumentError](failed.Err); ok {
		return "MCP error -32602: invalid call to " + failed.Tool + ": " + failed.Message
	}
	cause := fault.Of(failed.Err)
	worded := failure{Error: *cause, Retryable: cause.Retryable(), NextAction: "none"}
	worded.Message = failed.Message
	if errors.Is(failed.Err, context.DeadlineExceeded) {
		worded.Code, worded.Retryable = codeHostTimeout, true
		worded.Message = "the Harness did not answer within DSH_RELAY_RPC_TIMEOUT_MS; try again, with the same idempotencyKey"
	}
	if worded.Retryable {
		worded.NextAction = "wait"
	}
	worded.NextAction = cmp.Or(nextActions[worded.Code], worded.NextAction)
	if cursor, ok := errors.AsType[*cursorError](failed.Err); ok {
		worded.cursorDetail, worded.Retryable = &cursor.detail, worded.Code == codeCursorExpired
	}
	return worded
}
