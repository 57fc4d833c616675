package dshtools

import (
	"context"
	"fmt"
	"strings"

	"dsh-mcp/sidecar/internal/base/isotime"
	"dsh-mcp/sidecar/internal/browse"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

type searchInput struct {
	filterInput
	Query        string   `json:"query"`
	Scope        string   `json:"scope"`
	SessionIDs   []string `json:"sessionIds"`
	Limit        int      `json:"limit"`
	Scan         int      `json:"scan"`
	PerSession   int      `json:"perSession"`
	SnippetChars int      `json:"snippetChars"`
}

// SearchResult is the result of dsh_search_sessions.
type SearchResult struct {
	Query             string       `json:"query"`
	Scope             string       `json:"scope"`
	Scanned           int          `json:"scanned"`
	CandidateSessions int          `json:"candidateSessions"`
	VisibleSessions   int          `json:"visibleSessions"`
	MatchCount        int          `json:"matchCount"`
	Truncated         bool         `json:"truncated,omitempty"`
	Incomplete        bool         `json:"incomplete,omitempty"`
	Note              string       `json:"note"`
	Matches           []matchShape `json:"matches"`
}

type matchShape struct {
	SessionID string      `json:"sessionId"`
	Title     string      `json:"title,omitempty"`
	UpdatedAt string      `json:"updatedAt"`
	Where     string      `json:"where"`
	Role      string      `json:"role,omitempty"`
	Seq       *int64      `json:"seq,omitempty"`
	Snippet   string      `json:"snippet"`
	Owner     *ownerShape `json:"owner,omitempty"`
}

func (t *tools) searchSessions() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_search_sessions", Title: "Search sessions", Hints: toolkit.ReadOnly,
		Description: "Find text, in any letter case, in the titles and messages of the whole history, newest session first.",
		Params: append([]toolkit.Param{
			toolkit.String("query", "The exact text to find.").Required().Range(1, 10_000),
			toolkit.Enum("scope", "title also covers directory, owner and id.", "title", "messages", "both").Default("both"),
			toolkit.Strings("sessionIds", "Only these sessions."),
			toolkit.Integer("limit", "Most matches.").Range(1, 100).Default(10),
			toolkit.Integer("scan", "Only this many of the newest sessions. Default: all.").Range(1, 200),
			toolkit.Integer("perSession", "Most matching messages of one session.").Range(1, 20).Default(2),
			toolkit.Integer("snippetChars", "Length of each snippet.").Range(40, 2000).Default(200),
		}, filterParams()...),
	}, func(ctx context.Context, call *toolkit.Call, in searchInput) (SearchResult, error) {
		found, err := t.Engine.Browse.Search(ctx, call.Caller, &browse.SearchRequest{
			Filter: browse.Filter(in.filterInput), Query: in.Query, Titles: in.Scope != "messages", Messages: in.Scope != "title",
			SessionIDs: in.SessionIDs, Scan: in.Scan, Limit: in.Limit, PerSession: in.PerSession, SnippetChars: in.SnippetChars,
		})
		return SearchResult{
			Query: in.Query, Scope: in.Scope, Scanned: found.Scanned, CandidateSessions: found.Candidates,
			VisibleSessions: found.Visible, MatchCount: len(found.Matches), Truncated: found.More,
			Incomplete: found.Unsearched+len(found.Unreadable) > 0, Note: searchNote(&found), Matches: mapped(found.Matches, matchOf),
		}, err
	})
}

func matchOf(match *browse.Match) matchShape {
	shape := matchShape{
		SessionID: match.ID, Title: match.Title, UpdatedAt: isotime.FromMs(match.UpdatedAt), Where: match.Where, Snippet: match.Snippet,
	}
	if match.Where == browse.WhereMessage {
		shape.Role, shape.Seq = match.Role, &match.Seq
	} else {
		shape.Owner = ownerOf(match.Owner)
	}
	return shape
}

func searchNote(found *browse.Found) string {
	note := fmt.Sprintf("Searched %d of %d sessions.", found.Scanned, found.Candidates)
	switch {
	case found.More:
		note += " There are more matches; raise limit or narrow the query."
	case found.Scanned < found.Candidates:
		note += " The older ones were left out because of scan."
	}
	if found.Unsearched > 0 {
		note += fmt.Sprintf(" The index is incomplete: the messages of %d sessions were not searched. Try again shortly.", found.Unsearched)
	}
	if len(found.Unreadable) > 0 {
		note += " " + unreadableNote(found.Unreadable)
	}
	if len(found.Unknown) > 0 {
		note += " Not among the sessions that you can search: " + strings.Join(found.Unknown, ", ") + "."
	}
	if len(found.Matches) > 0 {
		note += " dsh_read_session with a match's seq gives that message whole."
	}
	return note
}
