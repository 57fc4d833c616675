package browse

import (
	"context"
	"slices"
	"time"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/search"
	"dsh-mcp/sidecar/internal/store"
)

// Filter selects sessions. Owner, a caller's id, overrides Mine.
type Filter struct {
	Mine            bool
	Owner           string
	IncludeArchived bool
}

// Listed is a session as a list shows it.
type Listed struct {
	mirror.Row
	Owner    *store.Owner
	Archived bool
}

// view is the sessions that one caller asked for and may see, newest first.
type view struct {
	rows    []*mirror.Row
	ownerID string
	owners  store.Owners
	// archived is nil where the Harness has no archive.
	archived      map[string]bool
	archivedTotal int
}

// visibleSessions is the one way to the session list, so that no listing can miss the ownership rule.
func (b *Browser) visibleSessions(ctx context.Context, caller access.Caller, filter Filter, keep func(*mirror.Row) bool) (*view, error) {
	ownerID, err := b.ownerFilter(caller, filter)
	if err != nil {
		return nil, err
	}
	rows, err := b.Mirror.Rows(ctx)
	if err != nil {
		return nil, err
	}
	v := &view{ownerID: ownerID, rows: make([]*mirror.Row, 0, len(rows))}
	if v.owners, err = b.Store.Owners(ctx); err != nil {
		return nil, err
	}
	archived, err := b.Host.Archived(ctx)
	if fault.UnlessRefused(err) != nil {
		return nil, err
	}
	if err == nil {
		v.archived = setOf(archived)
	}
	for i := range rows {
		row := &rows[i]
		wanted := true
		if ownerID != "" {
			owner := v.owners.Of(row.RootID)
			wanted = owner != nil && owner.ID == ownerID
		}
		if v.archived[row.ID] {
			if wanted || !b.Auth.Confined(caller) {
				v.archivedTotal++
			}
			wanted = wanted && filter.IncludeArchived
		}
		if wanted && (keep == nil || keep(row)) {
			v.rows = append(v.rows, row)
		}
	}
	return v, nil
}

func (v *view) listed(row *mirror.Row) Listed {
	return Listed{Row: *row, Owner: v.owners.Of(row.RootID), Archived: v.archived[row.ID]}
}

// titled is listed, with the title read from the log where the Harness's list had none.
func (b *Browser) titled(ctx context.Context, v *view, row *mirror.Row) Listed {
	listed := v.listed(row)
	listed.Title = b.Mirror.Title(ctx, row)
	return listed
}

// The fields of a session that a query can match, in the order tried.
const (
	WhereTitle     = "title"
	WhereCwd       = "cwd"
	WhereOwner     = "owner"
	WhereSessionID = "sessionId"
	WhereMessage   = "message"
)

// matchRow returns the first field that matches, and that field's text.
func (b *Browser) matchRow(ctx context.Context, v *view, row *mirror.Row, matches func(string) bool) (where, text string) {
	owner := ""
	if record := v.owners.Of(row.RootID); record != nil {
		owner = record.Name
	}
	for _, field := range [...][2]string{
		{WhereTitle, b.Mirror.Title(ctx, row)}, {WhereCwd, row.Cwd}, {WhereOwner, owner}, {WhereSessionID, row.ID},
	} {
		if matches(field[1]) {
			return field[0], field[1]
		}
	}
	return "", ""
}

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
	v, err := b.visibleSessions(ctx, caller, request.Filter, func(row *mirror.Row) bool {
		return request.Running == nil || row.Running == *request.Running
	})
	if err != nil {
		return Listing{}, err
	}
	if request.Query != "" {
		matches := search.Matcher(request.Query)
		v.rows = slices.DeleteFunc(v.rows, func(row *mirror.Row) bool {
			where, _ := b.matchRow(ctx, v, row, matches)
			return where == ""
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

// ownerFilter returns the owner whose sessions a listing is limited to, or "" for anybody's.
func (b *Browser) ownerFilter(caller access.Caller, filter Filter) (string, error) {
	wanted := ""
	if filter.Owner != "" {
		wanted = access.IDFor(filter.Owner)
	} else if filter.Mine || b.Auth.Confined(caller) {
		wanted = caller.ID
	}
	if b.Auth.Confined(caller) && wanted != caller.ID {
		return "", fault.New(fault.Forbidden, "owner %q is another caller, and you (%s) reach only your own sessions "+
			"(restrictToOwner, or a client token); leave owner out", filter.Owner, caller.ID)
	}
	return wanted, nil
}

// ArchivedSessions returns the ids of the archived sessions that the caller may see.
func (b *Browser) ArchivedSessions(ctx context.Context, caller access.Caller) ([]string, error) {
	ids, err := b.Host.Archived(ctx)
	return slices.DeleteFunc(append([]string{}, ids...), func(id string) bool { return b.Auth.Confined(caller) && !b.Auth.Sees(caller, id) }), err
}
