package browse

import (
	"context"
	"slices"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/textmatch"
	"dsh-mcp/sidecar/internal/search"
)

// SearchRequest looks for text in sessions.
type SearchRequest struct {
	Filter
	Query            string
	Titles, Messages bool
	// SessionIDs, if any, are the only sessions searched, archived or not.
	SessionIDs []string
	// Scan, if positive, limits the search to that many of the newest sessions.
	Scan                            int
	Limit, PerSession, SnippetChars int
}

// Match is one place that holds the text. Role and Seq are set for [WhereMessage].
type Match struct {
	Listed
	Where, Snippet, Role string
	Seq                  int64
}

// Found is the result of a search.
type Found struct {
	Matches []Match
	// Visible counts the sessions that pass the filter, Candidates those also among SessionIDs.
	Visible, Candidates, Scanned int
	// More means that there are matches beyond the limit.
	More bool
	// Unsearched counts sessions whose messages the index lacks yet.
	Unsearched int
	// Unreadable has the sessions whose logs the Harness could not read.
	Unreadable []string
	// Unknown has the SessionIDs that do not exist or are not the caller's to see.
	Unknown []string
}

// Search finds text in sessions, newest first. Each gives at most one match in its title,
// directory, owner or id, and then its oldest matching messages.
func (b *Browser) Search(ctx context.Context, caller access.Caller, request *SearchRequest) (Found, error) {
	filter := request.Filter
	filter.IncludeArchived = filter.IncludeArchived || len(request.SessionIDs) > 0
	v, err := b.visibleSessions(ctx, caller, filter)
	if err != nil {
		return Found{}, err
	}
	found := Found{Visible: len(v.rows)}
	if len(request.SessionIDs) > 0 {
		found.Unknown = v.keepNamed(request.SessionIDs)
	}
	found.Candidates = len(v.rows)
	if request.Scan > 0 {
		v.rows = v.rows[:min(request.Scan, len(v.rows))]
	}
	var inMessages search.Result
	if request.Messages {
		// One hit beyond the limit tells whether there are more.
		inMessages, err = b.Searcher.Find(ctx, search.Query{
			Text: request.Query, Sessions: v, PerSession: request.PerSession, Limit: request.Limit + 1, SnippetChars: request.SnippetChars,
		})
		if err != nil {
			return Found{}, err
		}
	}
	found.Unsearched, found.Unreadable = inMessages.Unsearched, inMessages.Unreadable
	fields, hits := b.newFieldMatcher(v, request.Query), inMessages.Hits
	for place, row := range v.rows {
		found.Scanned++
		if len(inMessages.Gone) > 0 && slices.Contains(inMessages.Gone, row.ID) {
			continue
		}
		if request.Titles {
			if where, text := fields.match(ctx, row); where != "" {
				snippet, _ := textmatch.Snippet(text, request.Query, request.SnippetChars)
				found.Matches = append(found.Matches, Match{Listed: b.titled(ctx, v, row), Where: where, Snippet: snippet})
			}
		}
		for ; len(hits) > 0 && hits[0].Place == place; hits = hits[1:] {
			found.Matches = append(found.Matches,
				Match{Listed: b.titled(ctx, v, row), Where: WhereMessage, Snippet: hits[0].Snippet, Role: hits[0].Role, Seq: hits[0].Seq})
		}
		if found.More = len(found.Matches) > request.Limit; found.More {
			found.Matches = found.Matches[:request.Limit]
			break
		}
	}
	return found, ctx.Err()
}
