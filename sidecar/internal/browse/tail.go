package browse

import (
	"context"
	"encoding/json"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/search"
)

// logSummary is what a transcript needs of a log besides its messages. The index keeps it.
type logSummary struct {
	Header     cordis.Header
	Permission string
}

// summaryOf returns nil for a log with open questions, which only the log itself can show.
func summaryOf(log *fold.Log) []byte {
	if len(log.Continued) > 0 {
		return nil
	}
	summary, _ := json.Marshal(logSummary{log.Header, log.Permission}) // Both are plain data.
	return summary
}

// Tail is a [Browser.Transcript] that may lack all but the last count messages. The Harness decodes
// a stored log whole to give any part of it, so the index answers if it has the log as it now is.
func (b *Browser) Tail(ctx context.Context, caller access.Caller, sessionID string, count int) (Transcript, error) {
	tail, found := b.indexedTail(ctx, sessionID, count)
	var summary logSummary
	if !found || json.Unmarshal(tail.Summary, &summary) != nil {
		return b.Transcript(ctx, caller, sessionID)
	}
	owner, err := b.Auth.Authorize(ctx, caller, sessionID)
	if err != nil {
		return Transcript{}, err
	}
	transcript := Transcript{Header: summary.Header, Owner: owner, Permission: summary.Permission, Earlier: tail.Earlier}
	for _, message := range tail.Messages {
		transcript.Messages = append(transcript.Messages, fold.Message(message))
	}
	return transcript, nil
}

func (b *Browser) indexedTail(ctx context.Context, sessionID string, count int) (search.Tail, bool) {
	// Without its row we could not tell whose session a subagent's is.
	if row, known := b.Mirror.Row(sessionID); !known || row.Live || !b.Config.SearchIndex {
		return search.Tail{}, false
	}
	revision, _ := b.Host.Revision(ctx, sessionID) // No log has the empty one.
	return b.Searcher.Tail(ctx, sessionID, revision, count)
}
