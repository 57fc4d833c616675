package engine

import (
	"context"
	"slices"

	"dsh-mcp/sidecar/internal/auth/access"
)

// ArchivedSessions returns the ids of the archived sessions that the caller may see.
func (e *Engine) ArchivedSessions(ctx context.Context, caller access.Caller) ([]string, error) {
	ids, err := e.host.Archived(ctx)
	return slices.DeleteFunc(append([]string{}, ids...), func(id string) bool { return e.confined(caller) && !e.Sees(caller, id) }), err
}
