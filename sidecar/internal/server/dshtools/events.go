package dshtools

import (
	"cmp"
	"context"
	"time"

	"dsh-mcp/sidecar/internal/evidence"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

type eventsResult struct {
	SessionID  string           `json:"sessionId"`
	Mode       string           `json:"mode"`
	Running    bool             `json:"running"`
	Returned   int              `json:"returned"`
	NextCursor string           `json:"nextCursor"`
	Window     windowShape      `json:"window"`
	Events     []evidence.Event `json:"events"`
}

func (t *tools) readEvents(ctx context.Context, call *toolkit.Call, in *readInput) (eventsResult, error) {
	page, err := t.Engine.Evidence.Events(ctx, call.Caller, evidence.EventQuery{
		SessionID: in.SessionID, Types: in.Types, Cursor: in.Cursor, AfterSeq: in.AfterSeq,
		Limit: *cmp.Or(in.Limit, new(0)), MaxChars: *cmp.Or(in.MaxChars, new(defaultMessageChars)), PageBytes: pageSize(call.Caller),
		Until: call.Arrived.Add(time.Duration(in.WaitMs) * time.Millisecond),
	})
	for _, event := range page.Events {
		if event.Truncated {
			call.Note("Long texts have lost their middle; maxChars: 0 gives them whole.")
			break
		}
	}
	return eventsResult{
		SessionID: in.SessionID, Mode: modeEvents, Running: page.Running, Returned: len(page.Events), NextCursor: page.NextCursor,
		Window: windowShape{AfterSeq: in.AfterSeq, NextAfterSeq: &page.NextAfterSeq, ReachedEnd: page.ReachedEnd}, Events: page.Events,
	}, err
}
