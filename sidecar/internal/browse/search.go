package browse

import (
	"context"
	"slices"
	"sort"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/harness/mirror"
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
	v, err := b.visibleSessions(ctx, caller, filter, nil)
	if err != nil {
		return Found{}, err
	}
	found := Found{Visible: len(v.rows)}
	if len(request.SessionIDs) > 0 {
		wanted := setOf(request.SessionIDs)
		v.rows = slices.DeleteFunc(v.rows, func(row *mirror.Row) bool { return !wanted[row.ID] })
		for _, row := range v.rows {
			delete(wanted, row.ID)
		}
		found.Unknown = slices.DeleteFunc(slices.Clone(request.SessionIDs), func(id string) bool { return !wanted[id] })
	}
	found.Candidates = len(v.rows)
	if request.Scan > 0 {
		v.rows = v.rows[:min(request.Scan, len(v.rows))]
	}
	var inMessages search.Result
	if request.Messages {
		if inMessages, err = b.searchMessages(ctx, v.rows, request); err != nil {
			return Found{}, err
		}
	}
	found.Unsearched, found.Unreadable = inMessages.Unsearched, inMessages.Unreadable
	matches := search.Matcher(request.Query)
	for _, row := range v.rows {
		found.Scanned++
		if slices.Contains(inMessages.Gone, row.ID) {
			continue
		}
		if request.Titles {
			if where, text := b.matchRow(ctx, v, row, matches); where != "" {
				snippet, _ := search.Snippet(text, request.Query, request.SnippetChars)
				found.Matches = append(found.Matches, Match{Listed: b.titled(ctx, v, row), Where: where, Snippet: snippet})
			}
		}
		for _, hit := range inMessages.Hits[row.ID] {
			found.Matches = append(found.Matches,
				Match{Listed: b.titled(ctx, v, row), Where: WhereMessage, Snippet: hit.Snippet, Role: hit.Role, Seq: hit.Seq})
		}
		if found.More = len(found.Matches) > request.Limit; found.More {
			found.Matches = found.Matches[:request.Limit]
			break
		}
	}
	return found, ctx.Err()
}

func (b *Browser) searchMessages(ctx context.Context, rows []*mirror.Row, request *SearchRequest) (search.Result, error) {
	ids := make([]string, len(rows))
	for i, row := range rows {
		ids[i] = row.ID
	}
	// One hit beyond the limit tells whether there are more.
	return b.Searcher.Find(ctx, search.Query{
		Text: request.Query, Sessions: ids, PerSession: request.PerSession, Limit: request.Limit + 1, SnippetChars: request.SnippetChars,
	})
}

// SearchSource reads a session's messages for the index.
func (b *Browser) SearchSource(ctx context.Context, sessionID string, fromSeq int64) (search.Log, error) {
	if log, found := b.mirroredMessages(sessionID, fromSeq); found {
		return log, nil
	}
	read, err := b.Mirror.Read(ctx, cordis.LogQuery{SessionID: sessionID, FromSeq: fromSeq})
	log := search.Log{NextSeq: read.NextSeq}
	for i := range read.Events {
		if message, ok := fold.MessageOf(&read.Events[i]); ok {
			log.Messages = append(log.Messages, search.Message(message))
		}
	}
	if err == nil && fromSeq == 0 {
		whole := fold.New(read.Header)
		whole.Extend(read)
		log.Summary = summaryOf(whole)
	}
	return log, err
}

// mirroredMessages spares the Harness from sending, and us from holding, the same text twice.
func (b *Browser) mirroredMessages(sessionID string, fromSeq int64) (log search.Log, found bool) {
	found = b.Mirror.Peek(sessionID, func(folded *fold.Log) {
		first := sort.Search(len(folded.Messages), func(i int) bool { return folded.Messages[i].Seq >= fromSeq })
		for _, message := range folded.Messages[first:] {
			log.Messages = append(log.Messages, search.Message(message))
		}
		// The feed leaves out events that a read counts.
		if log.NextSeq = max(fromSeq, folded.NextSeq); fromSeq == 0 {
			log.Summary = summaryOf(folded)
		}
	})
	return log, found
}
