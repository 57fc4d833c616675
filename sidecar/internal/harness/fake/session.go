package fake

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/base/clock"
)

// session is a log and, while it is live, its agent. A crash replaces it, so that what is left of
// its agent works on a session that nobody sees.
type session struct {
	h       *Harness
	process context.Context
	header  cordis.Header
	log     []entry
	// flushed is how much of the log is sure to be on disk.
	flushed int

	live, running bool
	permission    string
	choice        *cordis.ModelChoice
	// queued are the prompts that each start a turn; steers join the next step.
	queued, steers []message
	// known has the files that the agent has read or written, which alone it may change.
	known    map[string]bool
	turn     *turn
	lastTurn int
	// wakeAgain means that a prompt came while the turn was being cancelled.
	wakeAgain bool
	// jobWakes counts the turns that jobs have started since the last prompt.
	jobWakes int
	goal     *goal
	// delegation is set for a subagent until it has reported.
	delegation *delegation
	overrides  overrides
	offers     map[string]offer
}

// entry is a logged event, untrimmed. One without a Type stands for those that no Host carries.
type entry struct {
	cordis.Event
	// at is when it was logged, whatever the wall clock said.
	at int64
	// inserted has the whole of what a splice inserts.
	inserted []message
	// chat is what the model sees of it, if it has a Role.
	chat model.Message
	// sandbox, choice and goal are as the event left them.
	sandbox string
	choice  *cordis.ModelChoice
	goal    *goal
}

// message is something for the agent to read. Only a person's or a client's has a RequestID.
type message struct {
	cordis.Queued
	source, text string
}

const (
	sourceUser   = "user"
	sourcePlugin = "plugin"
	sourceGoal   = "goal"
	sourceReport = "subagent-settled"
)

func (h *Harness) newMessage(source, text string) message {
	return message{Queued: cordis.Queued{MessageID: h.newID("message")}, source: source, text: text}
}

// add makes a live session whose log begins with seed.
func (h *Harness) add(header cordis.Header, seed []entry) *session {
	header.ID, header.CreatedAt, header.SeedLength = h.newID("session"), clock.NowMs(), int64(len(seed))
	s := h.load(header, seed)
	s.live = true
	h.sessions, h.byID[header.ID] = append(h.sessions, s), s
	s.notify(s.liveNotice())
	return s
}

// load returns a cold session, whose state is all that its log can tell.
func (h *Harness) load(header cordis.Header, log []entry) *session {
	s := &session{
		h: h, process: h.process, header: header, log: slices.Clone(log), flushed: len(log),
		permission: defaultPermission, known: map[string]bool{}, offers: map[string]offer{},
	}
	for i, e := range log {
		switch {
		case e.Result != nil:
			stored := *e.Result
			stored.Command, stored.Wrote, s.log[i].Result = nil, nil, &stored
		case e.Splice != nil && e.Seq >= header.SeedLength:
			list := s.inbox(e.Splice.NextStep)
			*list = slices.Replace(*list, e.Splice.Start, e.Splice.Start+e.Splice.Removed, e.inserted...)
		case e.Type == cordis.EventTurnStart:
			s.lastTurn = e.Turn
		case e.Type == cordis.EventPermission:
			s.permission = e.Value
		case e.choice != nil:
			s.choice = e.choice
		case e.goal != nil:
			s.goal = new(*e.goal)
			s.goal.Armed = false
		}
	}
	return s
}

func (h *Harness) find(sessionID string) (*session, error) {
	if s := h.byID[sessionID]; s != nil {
		return s, nil
	}
	return nil, refusal(cordis.CodeSessionNotFound, "session %q not found", sessionID)
}

// wake finds a session and loads it if it is cold.
func (h *Harness) wake(sessionID string) (*session, error) {
	s, err := h.find(sessionID)
	switch {
	case err != nil:
		return nil, err
	case s.header.Subagent:
		return nil, refusal("agent-busy", "session %q is a subagent's", sessionID)
	case !s.live:
		s.live, s.process = true, h.process
		s.append(entry{Event: cordis.Event{Type: cordis.EventResumed}})
		s.notify(s.liveNotice())
	}
	return s, nil
}

func (s *session) crashed() bool { return s.process.Err() != nil }

func (s *session) notify(notice cordis.Notice) {
	if notice.SessionID = s.header.ID; !s.crashed() {
		s.h.notify(notice)
	}
}

func (s *session) liveNotice() cordis.Notice {
	return cordis.Notice{Kind: cordis.NoticeLive, SessionID: s.header.ID, Header: new(s.header), Running: s.running}
}

func (s *session) emit(event cordis.Event) { s.append(entry{Event: event}) }

func (s *session) append(e entry) {
	e.Seq, e.Time, e.at = int64(len(s.log)), clock.NowMs(), now()
	s.log = append(s.log, e)
	if e.Type != "" && e.Type != cordis.EventResumed {
		s.notify(cordis.Notice{Kind: cordis.NoticeEvent, Event: new(trimmed(e.Event, cordis.LogQuery{}))})
	}
}

func (s *session) flush() { s.flushed = len(s.log) }

func (s *session) setPermission(preset string) {
	s.permission = preset
	s.emit(cordis.Event{Type: cordis.EventPermission, Value: preset})
	s.append(entry{sandbox: preset})
}

func (s *session) inbox(nextStep bool) *[]message {
	if nextStep {
		return &s.steers
	}
	return &s.queued
}

// splice edits an inbox list, and returns what it removed.
func (s *session) splice(splice cordis.Splice, inserted ...message) []message {
	if splice.Removed+len(inserted) == 0 {
		return nil
	}
	list, end := s.inbox(splice.NextStep), splice.Start+splice.Removed
	removed := slices.Clone((*list)[splice.Start:end])
	*list = slices.Replace(*list, splice.Start, end, inserted...)
	for _, m := range inserted {
		splice.Inserted = append(splice.Inserted, m.Queued)
	}
	s.append(entry{Event: cordis.Event{Type: cordis.EventInbox, Splice: &splice}, inserted: inserted})
	return removed
}

func (s *session) insert(m message, nextStep bool) {
	s.splice(cordis.Splice{NextStep: nextStep, Start: len(*s.inbox(nextStep))}, m)
}

func (s *session) withdraw(matches func(message) bool) {
	for _, nextStep := range []bool{true, false} {
		for i, m := range slices.Backward(*s.inbox(nextStep)) {
			if matches(m) {
				s.splice(cordis.Splice{NextStep: nextStep, Start: i, Removed: 1, Withdrawn: true})
			}
		}
	}
}

func (s *session) hasInput() bool { return len(s.queued)+len(s.steers) > 0 }

// resultEnd is how much is kept of each end of a long tool result.
const resultEnd = 2000

// trimmed cuts an event down as the shim does.
func trimmed(event cordis.Event, query cordis.LogQuery) cordis.Event {
	if call := event.Call; call != nil && !query.FileContents && (call.Name == "write" || call.Name == "edit") {
		var kept struct {
			Path string `json:"file_path"`
		}
		_ = json.Unmarshal(call.Arguments, &kept) // A script's arguments are always JSON.
		event.Call = &cordis.ToolCall{ID: call.ID, Name: call.Name, Arguments: json.RawMessage(toJSON(kept))}
	}
	if event.Result != nil {
		result := *event.Result
		if !query.FileContents {
			result.Diffs, result.Wrote = nil, slices.Clone(result.Wrote)
			for i := range result.Wrote {
				result.Wrote[i].Before = nil
			}
		}
		if text := []rune(result.Text); len(text) > 2*resultEnd+100 && !query.WholeResults && !strings.HasPrefix(result.Text, `{"answers":`) {
			result.Text = string(text[:resultEnd]) + "\n[…]\n" + string(text[len(text)-resultEnd:])
		}
		event.Result = &result
	}
	return event
}

func toJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}
