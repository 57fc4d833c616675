package dshtools

import (
	"fmt"
	"strings"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/isotime"
	"dsh-mcp/sidecar/internal/server/toolkit"
	"dsh-mcp/sidecar/internal/store"
)

// pageSize returns how much JSON a result holds unasked. Clients cut or divert results from about
// this size on. Codex cuts the middle out of smaller ones, for some models.
func pageSize(caller access.Caller) int {
	if caller.Program() == access.Codex {
		return 10_000
	}
	return 24_000
}

type none struct{}

type sessionInput struct {
	SessionID string `json:"sessionId"`
}

func sessionIDParam() toolkit.Param {
	return toolkit.String("sessionId", "The session's id.").Required()
}

type ownerShape struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
	Since   string `json:"since"`
	Adopted bool   `json:"adopted,omitempty"`
}

func ownerOf(owner *store.Owner) *ownerShape {
	if owner == nil {
		return nil
	}
	return &ownerShape{ID: owner.ID, Name: owner.Name, Version: owner.Version, Since: isotime.FromMs(owner.Since), Adopted: owner.Adopted}
}

// ownership is an owner with whether that is the caller. Both are absent for an unowned session.
type ownership struct {
	Owner *ownerShape `json:"owner,omitempty"`
	Mine  *bool       `json:"mine,omitempty"`
}

func ownershipOf(owner *store.Owner, caller access.Caller) ownership {
	if owner == nil {
		return ownership{}
	}
	return ownership{Owner: ownerOf(owner), Mine: new(owner.ID == caller.ID)}
}

// mapped converts a list, and gives an empty one rather than null.
func mapped[In, Out any](items []In, convert func(*In) Out) []Out {
	converted := make([]Out, len(items))
	for i := range items {
		converted[i] = convert(&items[i])
	}
	return converted
}

func orEmpty[T any](items []T) []T { return append([]T{}, items...) }

// unreadableNote names a few of the sessions whose logs the Harness could not read.
func unreadableNote(ids []string) string {
	const named = 5
	return fmt.Sprintf("The Harness could not read the logs of %d sessions, so those logs were left out; dsh_read_session gives the cause: %s.",
		len(ids), strings.Join(ids[:min(len(ids), named)], ", "))
}
