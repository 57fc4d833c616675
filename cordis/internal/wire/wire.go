// Package wire holds what every transport to a Harness does alike.
package wire

import (
	"context"
	"encoding/json"
	"errors"
	"time"
)

// How long a call may take when its caller sets no deadline.
const (
	CallLimit = time.Minute
	// ListLimit is longer because the Harness reads every stored session, at 1 to 3 ms each.
	ListLimit = 10 * time.Minute
	// CommandLimit is longer because a slash command such as /compact waits for a model.
	CommandLimit = 15 * time.Minute
)

// Bound gives ctx the limit unless it has a deadline already.
func Bound(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	if _, bounded := ctx.Deadline(); bounded {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, limit)
}

// Decode is json.Unmarshal, except that a field of an unexpected type stays zero: one field that
// a newer Harness has reshaped must not cost the whole message.
func Decode(data []byte, v any) error {
	err := json.Unmarshal(data, v)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		return nil
	}
	return err
}
