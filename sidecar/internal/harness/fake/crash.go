package fake

import (
	"context"
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/internal/model"
)

// Crash kills the Harness. What was not on disk is lost, blank sessions too; turns, jobs and open
// requests end; goals are disarmed. Calls fail until [Harness.Restart].
func (h *Harness) Crash() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.kill()
	sessions := h.sessions
	h.sessions, h.byID, h.jobs, h.requests = nil, map[string]*session{}, nil, nil
	for _, s := range sessions {
		if s.turn != nil {
			s.turn.End, s.turn.EndedAt = cordis.EndInterrupted, now()
		}
		if log := s.stored(); len(log) > 0 {
			loaded := h.load(s.header, closeOpenTurn(log))
			h.sessions, h.byID[s.header.ID] = append(h.sessions, loaded), loaded
		}
	}
}

// Restart boots the Harness again, with every session cold. If it is running, it crashes first.
func (h *Harness) Restart() {
	h.Crash()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.process, h.kill = context.WithCancel(context.Background())
	h.notify(h.opening()...)
}

// stored returns as much of the log as is on disk.
func (s *session) stored() []entry {
	n := s.flushed
	for n < len(s.log) && now()-s.log[n].at >= writeTime.Milliseconds() {
		n++
	}
	return slices.Clone(s.log[:n])
}

// closeOpenTurn adds what the Harness adds on loading a log that breaks off within a turn.
func closeOpenTurn(log []entry) []entry {
	turn, callID := 0, ""
	for _, e := range log {
		switch e.Type {
		case cordis.EventTurnStart:
			turn = e.Turn
		case cordis.EventTurnEnd:
			turn = 0
		case cordis.EventToolCall:
			callID = e.Call.ID
		case cordis.EventToolResult:
			callID = ""
		}
	}
	add := func(event cordis.Event, chat model.Message) {
		event.Turn, event.Seq, event.Time = turn, int64(len(log)), log[len(log)-1].Time
		log = append(log, entry{Event: event, at: log[len(log)-1].at, chat: chat})
	}
	if callID != "" {
		result := failure("TOOL_OUTCOME_UNKNOWN", "The tool call was interrupted. Its outcome is unknown.")
		result.CallID = callID
		add(cordis.Event{Type: cordis.EventToolResult, Result: &result}, model.Message{Role: model.Tool, Text: result.Text})
	}
	if turn != 0 {
		add(cordis.Event{Type: cordis.EventTurnEnd, End: &cordis.TurnEnd{Reason: cordis.EndInterrupted}}, model.Message{})
	}
	return log
}
