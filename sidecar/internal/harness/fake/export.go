package fake

import (
	"strings"

	"dsh-mcp/cordis"
)

// ExportLogs returns each session's log in the form in which rc.8 stores it, one JSON object to a
// line. It has only the events and fields that say what ran, when, and under which settings.
// Its times ignore jumps of the clock.
func (h *Harness) ExportLogs() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	var logs []string
	for _, s := range h.sessions {
		header := object{"type": "session", "id": s.header.ID}
		if s.header.Subagent {
			header["origin"] = "subagent"
		}
		lines := []string{toJSON(header)}
		for _, e := range s.log {
			if kind, data := e.export(); data != nil {
				lines = append(lines, toJSON(object{"type": kind, "time": e.at, "data": data}))
			}
		}
		logs = append(logs, strings.Join(lines, "\n"))
	}
	return logs
}

func (e *entry) export() (kind string, data object) {
	content := func(text string) []object { return []object{{"type": "text", "text": text}} }
	switch e.Type {
	case "":
		if e.sandbox != "" {
			return "sandbox/mode", object{"mode": e.sandbox}
		}
	case cordis.EventPermission:
		data = object{"preset": e.Value}
	case cordis.EventTurnStart, cordis.EventToolCall:
		data = object{"turn": e.Turn}
	case cordis.EventAssistant:
		data = object{"message": object{"content": content(e.Message.Text), "source": object{"model": e.Message.Model}}}
	case cordis.EventApprovalDecided:
		data = object{"id": e.Approval.ID, "outcome": e.Approval.Outcome}
	case cordis.EventTurnEnd:
		data = object{"reason": object{"kind": e.End.Reason, "reason": object{"kind": e.End.AbortedBy}}}
	case cordis.EventInbox:
		inserted := []object{}
		for _, m := range e.inserted {
			inserted = append(inserted, object{"content": content(m.text), "source": object{"kind": m.source}})
		}
		data = object{"target": "next-turn", "start": e.Splice.Start, "removedCount": e.Splice.Removed, "inserted": inserted}
		if e.Splice.NextStep {
			data["target"] = "next-step"
		}
		if e.Splice.Withdrawn {
			data["outcome"] = "canceled"
		}
	}
	return e.Type, data
}
