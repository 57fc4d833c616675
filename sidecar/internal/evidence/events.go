package evidence

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/base/isotime"
	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// EventTypes are the types of event that can be read. The first two are the default.
var EventTypes = []string{
	cordis.EventToolCall, cordis.EventToolResult, cordis.EventUserMessage, cordis.EventAssistant, cordis.EventTurnStart, cordis.EventTurnEnd,
}

// Event is something that a session, or one of its subagents, did.
type Event struct {
	Type string `json:"type"`
	// Subagent names the session that Seq counts in, if that is not the one asked for.
	Subagent string `json:"subagent,omitempty"`
	Seq      int64  `json:"seq"`
	Time     string `json:"time"`
	CallID   string `json:"callId,omitempty"`
	Tool     string `json:"tool,omitempty"`
	IsError  bool   `json:"isError,omitempty"`
	ExitCode *int   `json:"exitCode,omitempty"`
	// Text is a command line, another call's arguments, a call's output, a message, or why a turn ended.
	Text      string `json:"text,omitempty"`
	Truncated bool   `json:"truncated,omitempty"`
}

// EventQuery selects events.
type EventQuery struct {
	SessionID string
	Types     []string
	// Cursor goes on from an earlier page. Without one, AfterSeq reads the session's own events only.
	Cursor   string
	AfterSeq *int64
	// Limit and MaxChars bound the number of events and the text of each, unless they are zero.
	Limit, MaxChars int
	// PageBytes bounds a page, as JSON, unless it has a single event.
	PageBytes int
	// Until is how long to wait, while the session works, for an event to come.
	Until time.Time
}

// EventPage is some events, oldest first.
type EventPage struct {
	Events     []Event
	NextCursor string
	// NextAfterSeq is where the session's own events have been read to.
	NextAfterSeq int64
	// ReachedEnd means that there are no more now, and Running that more may come.
	ReachedEnd, Running bool
}

// bookmark is how far each log of a session's tree has been read, by a checksum of its id.
type bookmark struct {
	// readAt is when the logs were last read.
	readAt int64
	logs   map[uint32]position
}

type position struct {
	next int64
	// drained means that the log had no more, so it need be read again only if its session has worked since.
	drained bool
}

const positionForm = "%x:%d:%t"

func (b *bookmark) String() string {
	parts := []string{fmt.Sprint(b.readAt)}
	for _, key := range slices.Sorted(maps.Keys(b.logs)) {
		parts = append(parts, fmt.Sprintf(positionForm, key, b.logs[key].next, b.logs[key].drained))
	}
	return strings.Join(parts, ",")
}

func keyOf(sessionID string) uint32 { return crc32.ChecksumIEEE([]byte(sessionID)) }

func parseBookmark(query *EventQuery) (*bookmark, error) {
	mark := &bookmark{logs: map[uint32]position{}}
	if query.Cursor == "" {
		if query.AfterSeq != nil {
			mark.logs[keyOf(query.SessionID)] = position{next: max(*query.AfterSeq+1, 0)}
		}
		return mark, nil
	}
	parts := strings.Split(query.Cursor, ",")
	_, err := fmt.Sscan(parts[0], &mark.readAt)
	for _, part := range parts[1:] {
		var key uint32
		var at position
		if _, unreadable := fmt.Sscanf(part, positionForm, &key, &at.next, &at.drained); unreadable != nil {
			err = unreadable
		}
		mark.logs[key] = at
	}
	if _, ok := mark.logs[keyOf(query.SessionID)]; err != nil || !ok {
		return nil, fault.New(fault.Invalid, "cursor %q is not from this session's events; start again without a cursor", query.Cursor)
	}
	return mark, nil
}

// Events returns a page of what a session and its subagents did.
func (r *Recorder) Events(ctx context.Context, caller access.Caller, query EventQuery) (EventPage, error) {
	mark, err := parseBookmark(&query)
	if err != nil {
		return EventPage{}, err
	}
	session, err := r.Auth.OpenAuthorized(ctx, caller, query.SessionID, false)
	if err != nil {
		return EventPage{}, err
	}
	defer session.Close()
	if len(query.Types) == 0 {
		query.Types = EventTypes[:2]
	}
	for {
		logged, err := session.Next(ctx)
		if err != nil {
			return EventPage{}, err
		}
		// Asked first, so that whatever was done before the work ended is on the page.
		running, err := r.working(ctx, query.SessionID)
		if err != nil {
			return EventPage{}, err
		}
		page, err := r.readEvents(ctx, &query, mark)
		page.Running = running
		if err != nil || len(page.Events) > 0 || page.ReachedEnd && (!running || time.Until(query.Until) <= 0) {
			return page, err
		}
		if page.ReachedEnd {
			// A run may end without an event, as when its last check passes.
			const lookAgain = time.Second
			select {
			case <-logged:
			case <-time.After(min(time.Until(query.Until), lookAgain)):
			case <-ctx.Done():
				return page, ctx.Err()
			}
		}
	}
}

// working reports whether a session, one of its subagents or one of its runs is under way.
func (r *Recorder) working(ctx context.Context, sessionID string) (bool, error) {
	row, _ := r.Mirror.Row(sessionID)
	runs, err := r.Store.UnsettledIn(ctx, sessionID)
	for i := range runs {
		row.Running = row.Running || runs[i].Outcome == nil
	}
	return row.Running || len(r.Mirror.RunningSubagents(sessionID)) > 0, err
}

// logsToRead returns the session, and those of its subagents that may have news.
func (r *Recorder) logsToRead(ctx context.Context, query *EventQuery, mark *bookmark) ([]string, error) {
	if query.Cursor == "" && query.AfterSeq != nil {
		return []string{query.SessionID}, nil
	}
	all, err := r.Mirror.Subagents(ctx, query.SessionID, 0)
	if err != nil {
		return nil, err
	}
	// An event reaches the mirror a moment after its time.
	const lag = 2000
	recent, err := r.Mirror.Subagents(ctx, query.SessionID, mark.readAt-lag)
	return append([]string{query.SessionID}, slices.DeleteFunc(all, func(id string) bool {
		return mark.logs[keyOf(id)].drained && !slices.Contains(recent, id)
	})...), err
}

// unread is what a log has beyond the bookmark.
type unread struct {
	sessionID string
	cordis.Log
}

// readEvents merges the logs by time, and moves the bookmark past what it returns.
func (r *Recorder) readEvents(ctx context.Context, query *EventQuery, mark *bookmark) (EventPage, error) {
	// eventFrame is room for the indentation of an event, and pageFrame for the fields around them.
	const eventFrame, pageFrame = 90, 500
	// shortResult is how much of each end of a result the Host gives unasked.
	const shortResult = 2000
	now := clock.NowMs()
	ids, err := r.logsToRead(ctx, query, mark)
	if err != nil {
		return EventPage{}, err
	}
	var logs []*unread
	for _, id := range ids {
		read, err := r.Mirror.Read(ctx, cordis.LogQuery{
			SessionID: id, FromSeq: mark.logs[keyOf(id)].next, OnePage: true, WholeResults: query.MaxChars == 0 || query.MaxChars > shortResult,
		})
		if err != nil && (id == query.SessionID || fault.UnlessRefused(err) != nil) {
			return EventPage{}, err
		} else if err == nil {
			logs = append(logs, &unread{id, read})
			mark.logs[keyOf(id)] = position{next: mark.logs[keyOf(id)].next}
		}
	}
	page := EventPage{Events: []Event{}}
	room := query.PageBytes - pageFrame - 2*len(mark.String())
	for log := earliest(logs); log != nil && (query.Limit == 0 || len(page.Events) < query.Limit); log = earliest(logs) {
		if event, ok := eventOf(log, query); ok {
			encoded, _ := json.Marshal(event) // it has only strings and numbers
			if room -= len(encoded) + eventFrame; room < 0 && len(page.Events) > 0 {
				break
			}
			page.Events = append(page.Events, event)
		}
		mark.logs[keyOf(log.sessionID)], log.Events = position{next: log.Events[0].Seq + 1}, log.Events[1:]
	}
	page.ReachedEnd = true
	for _, log := range logs {
		if len(log.Events) == 0 {
			mark.logs[keyOf(log.sessionID)] = position{next: log.NextSeq, drained: !log.More}
		}
		page.ReachedEnd = page.ReachedEnd && len(log.Events) == 0 && !log.More
	}
	mark.readAt = now
	page.NextCursor, page.NextAfterSeq = mark.String(), mark.logs[keyOf(query.SessionID)].next-1
	return page, nil
}

// earliest returns the log whose next event is the oldest. It is nil if there is none, or if that may
// be one that has yet to be read.
func earliest(logs []*unread) (first *unread) {
	for _, log := range logs {
		switch {
		case len(log.Events) == 0 && log.More:
			return nil
		case len(log.Events) > 0 && (first == nil || log.Events[0].Time < first.Events[0].Time):
			first = log
		}
	}
	return first
}

// eventOf describes the next event of a log, if the query asks for it.
func eventOf(log *unread, query *EventQuery) (Event, bool) {
	logged := &log.Events[0]
	event := Event{Type: logged.Type, Seq: logged.Seq, Time: isotime.FromMs(logged.Time)}
	if log.sessionID != query.SessionID {
		event.Subagent = log.sessionID
	}
	if !slices.Contains(query.Types, logged.Type) || event.Subagent != "" && logged.Seq < log.Header.SeedLength {
		return event, false
	}
	switch {
	case logged.Call != nil:
		call := fold.CallOf(logged)
		command, _ := call.ShellCommand()
		event.CallID, event.Tool, event.Text = call.ID, call.Name, cmp.Or(command, string(call.Arguments))
	case logged.Result != nil:
		event.CallID, event.IsError, event.Text = logged.Result.CallID, logged.Result.IsError, logged.Result.Text
		if end := logged.Result.Command; end != nil && !end.TimedOut {
			event.ExitCode = end.ExitCode
		}
	case logged.End != nil:
		event.Text = logged.End.Reason
	case logged.Message != nil:
		message, ok := fold.MessageOf(logged)
		if event.Text = message.Text; !ok {
			return event, false
		}
	}
	// How a command ended is at the end of its output, and what it began with at the start.
	if most := query.MaxChars; most > 0 && textcut.Len(event.Text) > most {
		event.Text, event.Truncated = textcut.Head(event.Text, most/4)+"\n[…]\n"+textcut.Tail(event.Text, most-most/4), true
	}
	return event, true
}
