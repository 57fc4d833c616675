package webapi

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"dsh-mcp/cordis"
)

// resultEndRunes is how much is kept of each end of a long tool result, as in bundle/trim.js.
const resultEndRunes = 2000

type historyPage struct {
	Events      []struct{ Event cordis.Event }
	HasMore     bool
	Projections projections
}

func (h *host) Log(ctx context.Context, query cordis.LogQuery) (cordis.Log, error) {
	// The state is read first: a turn that ends meanwhile then shows its end, and is not taken for cut off.
	running, live := h.states.Load(query.SessionID)
	log := cordis.Log{Live: live, Running: running == true}
	cached, known := h.headers.Load(query.SessionID)
	var listed row
	var err error
	if !known || !live {
		if listed, err = h.row(ctx, query.SessionID); err != nil {
			return cordis.Log{}, err
		}
		log.Live, log.Running = live || listed.Running, listed.Running || log.Running
	}

	from := query.FromSeq
	if !known {
		from = 0
	}
	events, err := h.history(ctx, query.SessionID, from)
	if err == nil && log.Live && !log.Running {
		events, log.Running, err = h.confirmIdle(ctx, query.SessionID, from, events)
	}
	if err != nil {
		return cordis.Log{}, err
	}
	if log.Header, known = cached.(cordis.Header); !known {
		if log.Header, err = h.completeHeader(ctx, listed.header(), events); err != nil {
			return cordis.Log{}, err
		}
		h.headers.Store(query.SessionID, log.Header)
	}
	for _, event := range events {
		log.NextSeq = event.Seq + 1
		if event.Type != "" && event.Seq >= query.FromSeq {
			log.Events = append(log.Events, trim(event, query))
		}
	}
	return log, nil
}

// confirmIdle makes sure of a session that was idle before its history was read. If that history
// ends inside a turn, the turn has either just begun or was abandoned with no end logged.
func (h *host) confirmIdle(ctx context.Context, sessionID string, from int64, events []cordis.Event) (_ []cordis.Event, running bool, _ error) {
	for endsInsideTurn(events) {
		listed, err := h.row(ctx, sessionID)
		if err != nil || listed.Running {
			return events, listed.Running, err
		}
		again, err := h.history(ctx, sessionID, from)
		if err != nil || len(again) == 0 || again[len(again)-1].Seq == events[len(events)-1].Seq {
			return events, false, err
		}
		events = again
	}
	return events, false, nil
}

// endsInsideTurn is also true of a log's tail that is too short to tell.
func endsInsideTurn(events []cordis.Event) bool {
	for _, event := range slices.Backward(events) {
		if event.Type == cordis.EventTurnStart || event.Type == cordis.EventTurnEnd {
			return event.Type == cordis.EventTurnStart
		}
	}
	return len(events) > 0 && events[0].Seq > 0
}

// history pages backwards, in growing pages, until it has every event from a seq on.
func (h *host) history(ctx context.Context, sessionID string, from int64) ([]cordis.Event, error) {
	var events []cordis.Event
	query := fields{"sessionId": sessionID}
	for size := 8; ; size = min(size*8, 512) {
		query["maxMessages"] = size
		page, err := call[historyPage](ctx, h, "session.history", query)
		if err != nil {
			return nil, err
		}
		older := make([]cordis.Event, len(page.Events))
		for i, entry := range page.Events {
			older[i] = entry.Event
		}
		events = append(older, events...)
		if !page.HasMore || len(older) == 0 || older[0].Seq <= from {
			return events, nil
		}
		query["beforeSeq"] = older[0].Seq
	}
}

// completeHeader works out from the whole log what the API does not tell. A fork's own events
// start at the first resume mark that its parent does not share.
func (h *host) completeHeader(ctx context.Context, header cordis.Header, events []cordis.Event) (cordis.Header, error) {
	if header.ParentID != "" && slices.ContainsFunc(events, func(e cordis.Event) bool { return e.Type == cordis.EventResumed }) {
		parent, err := h.history(ctx, header.ParentID, 0)
		if except(cordis.CodeSessionNotFound, err) != nil {
			return header, err
		}
		for i, event := range events {
			shared := i < len(parent) && parent[i].Type == event.Type && parent[i].Time == event.Time
			if event.Type == cordis.EventResumed && !shared {
				header.SeedLength = event.Seq
			}
			if header.SeedLength > 0 || (!shared && len(parent) > 0) {
				break
			}
		}
	}
	if header.SeedLength < int64(len(events)) {
		header.CreatedAt = events[header.SeedLength].Time
	}
	return header, nil
}

// trim drops what the shim would have dropped, so that callers see one kind of event.
func trim(event cordis.Event, query cordis.LogQuery) cordis.Event {
	switch {
	case event.Type == cordis.EventUserMessage && event.Message.Source != "user":
		event.Message.Text = ""
	case event.Call != nil && !query.FileContents && slices.Contains([]string{"write", "edit", "str_replace_editor"}, event.Call.Name):
		var arguments map[string]json.RawMessage
		if json.Unmarshal(event.Call.Arguments, &arguments) == nil {
			for _, name := range []string{"content", "old_string", "new_string", "file_text", "old_str", "new_str"} {
				delete(arguments, name)
			}
			event.Call.Arguments, _ = json.Marshal(arguments)
		}
	case event.Result != nil:
		if !query.FileContents {
			event.Result.Diffs = nil
		}
		if text := []rune(event.Result.Text); !query.WholeResults && len(text) > 2*resultEndRunes+100 && !strings.HasPrefix(event.Result.Text, `{"answers":`) {
			event.Result.Text = string(text[:resultEndRunes]) + "\n[…]\n" + string(text[len(text)-resultEndRunes:])
		}
	}
	return event
}
