package browse

import (
	"context"
	"sort"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/search"
)

// bootGrace keeps background reading out of the Harness's own start.
const bootGrace = 3 * time.Second

// KeepListCurrent loads the session list, and tells the index what changed behind the feed's back.
func (b *Browser) KeepListCurrent() {
	for alive := b.Group.Sleep(bootGrace); alive; {
		select {
		case <-b.Group.Context().Done():
			return
		case <-b.Outdated:
			alive = b.Group.Retry("listing sessions", b.reloadList)
		}
	}
}

func (b *Browser) reloadList() error {
	if err := b.Mirror.Reload(b.Group.Context()); err != nil || !b.Config.SearchIndex {
		return fault.UnlessRefused(err)
	}
	revisions, err := b.Host.Revisions(b.Group.Context())
	if fault.UnlessRefused(err) != nil {
		return err
	}
	list, err := b.Mirror.List(b.Group.Context())
	if err != nil {
		return fault.UnlessRefused(err)
	}
	inventory := search.Inventory{Version: list.Version, Sessions: make(map[string]search.Listed, len(list.Entries))}
	for _, row := range list.Entries {
		inventory.Sessions[row.ID] = search.Listed{Revision: revisions[row.ID], UpdatedAt: row.UpdatedAt}
	}
	b.Searcher.Reconcile(inventory)
	return nil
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
