package browse

import (
	"context"
	"slices"
	"time"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/harness/mirror"
)

// ListRequest asks for a page of sessions.
type ListRequest struct {
	Filter
	Query         string
	Running       *bool
	Offset, Limit int
}

// Listing is a page of sessions.
type Listing struct {
	Sessions []Listed
	// Total counts the sessions that pass the filters.
	Total int
	// OwnerID is the owner that the list is limited to, if any.
	OwnerID string
	// HasArchive says whether ArchivedTotal and each session's Archived mean anything.
	HasArchive    bool
	ArchivedTotal int
}

// List returns a page of the sessions that the caller may see, newest first.
func (b *Browser) List(ctx context.Context, caller access.Caller, request ListRequest) (Listing, error) {
	v, err := b.visibleSessions(ctx, caller, request.Filter)
	if err != nil {
		return Listing{}, err
	}
	if request.Running != nil {
		v.keep(func(row *mirror.Entry) bool { return row.Running == *request.Running })
	}
	if request.Query != "" {
		fields := b.newFieldMatcher(v, request.Query)
		v.keep(func(row *mirror.Entry) bool {
			where, _ := fields.match(ctx, row)
			return where != ""
		})
	}
	listing := Listing{Total: len(v.rows), OwnerID: v.ownerID, HasArchive: v.archived != nil, ArchivedTotal: v.archivedTotal}
	page := v.rows[min(request.Offset, len(v.rows)):]
	for _, row := range page[:min(request.Limit, len(page))] {
		listing.Sessions = append(listing.Sessions, b.titled(ctx, v, row))
	}
	return listing, ctx.Err()
}

// AwaitListChange returns the session list's version once it differs from since, or at until.
func (b *Browser) AwaitListChange(ctx context.Context, since int64, until time.Time) int64 {
	waitCtx, cancel := b.Group.WaitContext(ctx, until)
	defer cancel()
	version, changed := b.Mirror.ListChanged()
	if version == since {
		select {
		case <-changed:
		case <-waitCtx.Done():
		}
		version, _ = b.Mirror.ListChanged()
	}
	return version
}

// ArchivedSessions returns the ids of the archived sessions that the caller may see.
func (b *Browser) ArchivedSessions(ctx context.Context, caller access.Caller) ([]string, error) {
	ids, err := b.Host.Archived(ctx)
	return slices.DeleteFunc(append([]string{}, ids...), func(id string) bool { return b.Auth.Confined(caller) && !b.Auth.Sees(caller, id) }), err
}
