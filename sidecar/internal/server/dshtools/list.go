package dshtools

import (
	"context"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/isotime"
	"dsh-mcp/sidecar/internal/browse"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

type filterInput struct {
	Mine            bool   `json:"mine"`
	Owner           string `json:"owner"`
	IncludeArchived bool   `json:"includeArchived"`
}

func filterParams() []toolkit.Param {
	return []toolkit.Param{
		toolkit.Boolean("mine", "Only your own sessions."),
		toolkit.String("owner", "Only this caller id's sessions."),
		toolkit.Boolean("includeArchived", "Archived sessions too.").Default(false),
	}
}

type listInput struct {
	filterInput
	Limit   int    `json:"limit"`
	Cursor  int    `json:"cursor"`
	Query   string `json:"query"`
	Running *bool  `json:"running"`
	View    string `json:"view"`
}

type rowShape struct {
	SessionID string `json:"sessionId"`
	Title     string `json:"title,omitempty"`
	Running   bool   `json:"running"`
	Archived  *bool  `json:"archived,omitempty"`
	UpdatedAt string `json:"updatedAt"`
	// Parent is set for a subagent's session.
	Parent string `json:"parentSessionId,omitempty"`
	ownership
	*FullRow
}

// FullRow is what the full view adds to a listed session.
type FullRow struct {
	Cwd   string `json:"cwd"`
	Live  bool   `json:"live"`
	Blank bool   `json:"blank"`
}

type rowsShape struct {
	Count          int        `json:"count"`
	ArchivedTotal  *int       `json:"archivedTotal,omitempty"`
	ArchivedHidden *int       `json:"archivedHidden,omitempty"`
	Sessions       []rowShape `json:"sessions"`
}

// SessionList is the result of dsh_list_sessions.
type SessionList struct {
	Total           int    `json:"total"`
	NextCursor      int    `json:"nextCursor,omitempty"`
	IncludeArchived bool   `json:"includeArchived"`
	View            string `json:"view"`
	Query           string `json:"query,omitempty"`
	Running         *bool  `json:"running,omitempty"`
	Mine            bool   `json:"mine,omitempty"`
	Owner           string `json:"owner,omitempty"`
	Caller          string `json:"caller"`
	rowsShape
}

func rowsOf(listing *browse.Listing, caller access.Caller, full, includeArchived bool) rowsShape {
	rows := rowsShape{Count: len(listing.Sessions)}
	rows.Sessions = mapped(listing.Sessions, func(session *browse.Listed) rowShape {
		row := rowShape{
			SessionID: session.ID, Title: session.Title, Running: session.Running,
			UpdatedAt: isotime.FromMs(session.UpdatedAt), ownership: ownershipOf(session.Owner, caller),
		}
		if listing.HasArchive {
			row.Archived = &session.Archived
		}
		if session.Subagent {
			row.Parent = session.ParentID
		}
		if full {
			row.FullRow = &FullRow{Cwd: session.Cwd, Live: session.Live, Blank: session.Blank}
		}
		return row
	})
	if listing.HasArchive {
		rows.ArchivedTotal, rows.ArchivedHidden = &listing.ArchivedTotal, &listing.ArchivedTotal
		if includeArchived {
			rows.ArchivedHidden = new(0)
		}
	}
	return rows
}

func (t *tools) listSessions() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_list_sessions", Title: "List sessions", Hints: toolkit.ReadOnly,
		Description: "List sessions, most recently prompted first. Pass nextCursor as cursor for the next page.",
		Params: append(filterParams(),
			toolkit.Integer("limit", "Page size.").Range(1, 200).Default(20),
			toolkit.Integer("cursor", "Where the page starts.").Range(0, 100_000).Default(0),
			toolkit.String("query", "Text in the title, directory, owner's name or id."),
			toolkit.Boolean("running", "Only running sessions, or only idle ones."),
			toolkit.Enum("view", "full adds cwd, live and blank.", "index", "full").Default("index"),
		),
	}, func(ctx context.Context, call *toolkit.Call, in listInput) (SessionList, error) {
		listing, err := t.Engine.Browse.List(ctx, call.Caller, browse.ListRequest{
			Filter: browse.Filter(in.filterInput), Query: in.Query, Running: in.Running, Offset: in.Cursor, Limit: in.Limit,
		})
		result := SessionList{
			Total: listing.Total, IncludeArchived: in.IncludeArchived, View: in.View, Query: in.Query, Running: in.Running,
			Mine: in.Owner == "" && listing.OwnerID != "", Owner: in.Owner, Caller: call.Caller.ID,
			rowsShape: rowsOf(&listing, call.Caller, in.View == "full", in.IncludeArchived),
		}
		if next := in.Cursor + result.Count; next < listing.Total {
			result.NextCursor = next
		}
		return result, err
	})
}

func (t *tools) sessionsResource(ctx context.Context, call *toolkit.Call, _ string) (any, error) {
	const newest = 50
	listing, err := t.Engine.Browse.List(ctx, call.Caller, browse.ListRequest{Limit: newest})
	return rowsOf(&listing, call.Caller, true, false), err
}
