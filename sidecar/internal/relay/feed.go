package relay

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/google/uuid"

	"dsh-mcp/sidecar/internal/approval"
	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/reporting"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/server/answering"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

const (
	maxNotifications = 1000
	maxFeedBytes     = 8 << 20
	// lowestCursor is below every cursor that a feed gives, and above any that a person would try.
	lowestCursor = 1e15
)

// Feed keeps the newest notifications in memory. It is an [engine.Observer].
type Feed struct {
	mu    sync.Mutex
	kept  []notification
	bytes int
	// The feed began after cursor first, and has kept what came after discarded.
	first, discarded, latest int64
}

type notification struct {
	RunID      string          `json:"runId"`
	Kind       string          `json:"kind"`
	Payload    json.RawMessage `json:"payload"`
	EventID    string          `json:"eventId"`
	Cursor     int64           `json:"cursor,string"`
	OccurredAt string          `json:"occurredAt"`

	sessionID string
}

// NewFeed returns an empty feed. Its cursors start from the clock, so that one from before a
// restart shows as a gap rather than skipping what has happened since.
func NewFeed() *Feed {
	now := time.Now().UnixMicro()
	return &Feed{first: now, discarded: now, latest: now}
}

// RunChanged adds a summary.
func (f *Feed) RunChanged(report reporting.Report) {
	f.add(report.Run, "run-summary", summarise(&report))
}

// RequestOpened adds a call for attention.
func (f *Feed) RequestOpened(record *run.Record, request approval.Pending) {
	details := object{"questions": request.Questions}
	if request.IsApproval() {
		details = object{
			"approvalId": request.ApprovalID, "toolName": request.ToolName, "callId": request.CallID,
			"reason": request.Reason, "command": request.Command,
		}
	}
	f.add(record, "attention", attentionPayload("attention-required", &request, "details", details))
}

// RequestClosed withdraws a call for attention.
func (f *Feed) RequestClosed(record *run.Record, request approval.Pending, outcome string) {
	f.add(record, "attention", attentionPayload("attention-resolved", &request, "outcome", nullable(outcome)))
}

func attentionPayload(kind string, request *approval.Pending, name string, value any) object {
	return object{
		"kind": kind, "interaction": answering.KindOf(request), "rpcId": request.Key,
		"requestId": request.ID, "sessionId": request.SessionID, name: value,
	}
}

func (f *Feed) add(record *run.Record, kind string, payload any) {
	data, _ := json.Marshal(payload) // Strings and numbers always encode.
	f.mu.Lock()
	defer f.mu.Unlock()
	f.latest++
	f.bytes += len(data)
	f.kept = append(f.kept, notification{
		RunID: record.ID, Kind: kind, Payload: data, EventID: uuid.NewString(), Cursor: f.latest,
		OccurredAt: timestamp(clock.NowMs()), sessionID: record.SessionID,
	})
	for len(f.kept) > maxNotifications || f.bytes > maxFeedBytes {
		f.bytes -= len(f.kept[0].Payload)
		f.kept[0] = notification{}
		f.kept = f.kept[1:]
		f.discarded++
	}
}

type notificationPage struct {
	Notifications []notification `json:"notifications"`
	NextCursor    int64          `json:"nextCursor,string"`
}

type cursorDetail struct {
	LatestCursor int64   `json:"latestCursor,string"`
	Resync       *resync `json:"resync,omitempty"`
}

type resync struct {
	Kind                   string `json:"kind"`
	Reason                 string `json:"reason"`
	DiscardedThroughCursor int64  `json:"discardedThroughCursor,string"`
	LatestCursor           int64  `json:"latestCursor,string"`
}

type cursorError struct {
	cause  *fault.Error
	detail cursorDetail
}

func (e *cursorError) Error() string { return e.cause.Message }
func (e *cursorError) Unwrap() error { return e.cause }

// after returns what follows a cursor: for "" all that is kept, and for "0" all that ever came.
func (f *Feed) after(typed string) (notificationPage, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	cursor, err := strconv.ParseInt(typed, 10, 64)
	if typed == "" {
		cursor, err = f.discarded, nil
	} else if cursor == 0 {
		cursor = f.first
	}
	detail := cursorDetail{LatestCursor: f.latest}
	switch {
	case err != nil || cursor < lowestCursor || cursor > f.latest:
		return notificationPage{}, &cursorError{fault.New(codeInvalidCursor,
			"this feed gave no such cursor; leave cursor out, or go on from latestCursor"), detail}
	case cursor < f.discarded:
		detail.Resync = &resync{Kind: "resync-required", Reason: "cursor-expired", DiscardedThroughCursor: f.discarded, LatestCursor: f.latest}
		return notificationPage{}, &cursorError{fault.New(codeCursorExpired, "notifications after this cursor were dropped, by a restart "+
			"or for room; get each run's summary, then go on from latestCursor"), detail}
	}
	return notificationPage{Notifications: append([]notification{}, f.kept[cursor-f.discarded:]...), NextCursor: f.latest}, nil
}

func (t *tools) readNotifications(_ context.Context, call *toolkit.Call, in struct{ Cursor string }) (notificationPage, error) {
	page, err := t.Feed.after(in.Cursor)
	visible := map[string]bool{}
	page.Notifications = slices.DeleteFunc(page.Notifications, func(n notification) bool {
		if _, asked := visible[n.sessionID]; !asked {
			visible[n.sessionID] = t.Engine.Auth.Sees(call.Caller, n.sessionID)
		}
		return !visible[n.sessionID]
	})
	return page, err
}
