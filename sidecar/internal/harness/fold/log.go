// Package fold turns a session's events into its state. It is pure: the same events give the
// same state, whether they arrive live or are read back from the Harness's log.
package fold

import (
	"cmp"
	"strings"

	"dsh-mcp/cordis"
)

// The roles of a [Message].
const (
	RoleUser      = "user"
	RoleAssistant = "assistant"
)

// sourceUser marks a real prompt; the Harness adds user messages of its own under other sources.
const sourceUser = "user"

// eventWeight is roughly what one event leaves in memory, apart from its text.
const eventWeight = 120

// Message is one entry of the transcript.
type Message struct {
	Seq  int64
	Role string
	Text string
}

// Log is the state of one session. Messages never change once they are added, nor do ended
// turns, but for the end of an abandoned one.
type Log struct {
	Header cordis.Header
	// NextSeq is where reading goes on; earlier events are ignored.
	NextSeq     int64
	LastEventAt int64
	Timeline    Timeline
	// ResumedSeq is where the Harness last loaded the session from the disk.
	ResumedSeq int64
	Title      string
	Permission string
	Messages   []Message
	Turns      []*Turn
	Decisions
	// Weight estimates the bytes that the log holds.
	Weight int

	inbox
	calls map[string]*Call
	// lastWork is the newest event that was a turn's own doing.
	lastWork struct{ seq, time int64 }
	// abandoned is the last turn, if it was ended without an event.
	abandoned *Turn
}

// New returns the state of a session before its first event.
func New(header cordis.Header) *Log {
	return &Log{Header: header, inbox: inbox{prompts: map[string]*Prompt{}}, calls: map[string]*Call{}}
}

// Extend applies a stretch of the Harness's log.
func (l *Log) Extend(read cordis.Log) {
	for i := range read.Events {
		l.Apply(&read.Events[i])
	}
	l.NextSeq = max(l.NextSeq, read.NextSeq)
	if read.Live && !read.Running && read.NextSeq == l.NextSeq {
		l.endAbandonedTurn()
	}
}

// endAbandonedTurn ends an open turn that the agent has left. rc.8 logs no end for one that the
// page cancels before the model has begun to answer.
func (l *Log) endAbandonedTurn() {
	if turn := l.OpenTurn(); turn != nil {
		l.endTurn(&cordis.Event{Seq: l.lastWork.seq, Time: l.lastWork.time, End: &cordis.TurnEnd{Reason: cordis.EndAborted}})
		l.abandoned = turn
	}
}

// isWork tells what a turn does from what may also happen to a session that is idle.
func isWork(event *cordis.Event) bool {
	switch event.Type {
	case cordis.EventInbox:
		return event.Splice.Removed > 0 && !event.Splice.Withdrawn
	case cordis.EventTurnStart, cordis.EventAssistant, cordis.EventToolCall, cordis.EventToolResult, cordis.EventRetry:
		return true
	default:
		return IsPrompt(event)
	}
}

// Apply folds in the next event. One that was applied before changes nothing.
func (l *Log) Apply(event *cordis.Event) {
	if event.Seq < l.NextSeq || event.Type == cordis.EventStreaming {
		return
	}
	if event.Type == cordis.EventTurnStart {
		l.endAbandonedTurn()
		l.abandoned = nil
	}
	if isWork(event) {
		l.lastWork.seq, l.lastWork.time = event.Seq, event.Time
	}
	if event.Time < l.LastEventAt {
		l.Timeline.setbacks = append(l.Timeline.setbacks, setback{event.Seq, l.LastEventAt})
	}
	l.NextSeq, l.LastEventAt = event.Seq+1, event.Time
	l.Weight += eventWeight
	inherited := event.Seq < l.Header.SeedLength

	switch event.Type {
	case cordis.EventInbox:
		// A fork starts with an empty inbox, whatever its parent had waiting.
		if !inherited {
			l.splice(event.Splice, l.OpenTurn())
		}
	case cordis.EventTurnStart:
		l.Turns = append(l.Turns, &Turn{Number: event.Turn, StartedAt: event.Time, StartSeq: event.Seq, Inherited: inherited})
		l.Timeline.causes = append(l.Timeline.causes, cause{at: event.Time, turn: event.Turn})
		l.strand(nil)
	case cordis.EventTurnEnd:
		l.endTurn(event)
	case cordis.EventResumed:
		l.ResumedSeq, l.Timeline.jobs = event.Seq, nil
		l.strandRest(&cordis.TurnEnd{Reason: cordis.EndInterrupted})
	case cordis.EventUserMessage, cordis.EventAssistant:
		l.addMessage(event)
	case cordis.EventToolCall:
		l.openCall(event)
		if message, ok := MessageOf(event); ok {
			l.Messages, l.Weight = append(l.Messages, message), l.Weight+len(message.Text)
		}
	case cordis.EventToolResult:
		l.closeCall(event)
	case cordis.EventApprovalAsked:
		l.askApproval(event)
		l.pauseSpan(event.Approval.CallID)
	case cordis.EventApprovalDecided:
		asked, _ := l.Asked(event.Approval.ID)
		l.decideApproval(event)
		l.addApproval(asked, event.Approval.Outcome)
		l.resumeSpan(asked.CallID, event)
	case cordis.EventRetry:
		if turn := l.OpenTurn(); turn != nil {
			turn.Activity = "retrying the model: " + event.Value
		}
	case cordis.EventPermission:
		l.Permission = event.Value
	case cordis.EventMoved:
		if l.Header.Cwd = event.Value; l.OpenTurn() != nil {
			l.OpenTurn().MovedTo = event.Value
		}
	case cordis.EventAgentPreset:
		l.Header.AgentPreset = event.Value
	case cordis.EventTitle:
		l.Title = event.Value
	}
}

// LastTurn returns the newest turn, or nil.
func (l *Log) LastTurn() *Turn {
	if len(l.Turns) == 0 {
		return nil
	}
	return l.Turns[len(l.Turns)-1]
}

// OpenTurn returns the turn that has not ended, or nil.
func (l *Log) OpenTurn() *Turn {
	if turn := l.LastTurn(); turn != nil && turn.End == nil {
		return turn
	}
	return nil
}

func (l *Log) endTurn(event *cordis.Event) {
	// A later Harness logs an end for an abandoned turn, which is then all that a replay can know.
	if turn := cmp.Or(l.OpenTurn(), l.abandoned); turn != nil {
		turn.End, turn.EndedAt, turn.EndSeq = event.End, event.Time, event.Seq
		turn.endSpans()
	}
	l.abandoned, l.unread = nil, nil
	l.strand(event.End)
	// A crash leaves calls and approvals that the log never closes.
	clear(l.calls)
	l.asked = nil
}

// MessageOf returns the transcript entry that an event makes, if it makes one.
func MessageOf(event *cordis.Event) (Message, bool) {
	var role string
	switch {
	case event.Type == cordis.EventAssistant:
		role = RoleAssistant
	case IsPrompt(event):
		role = RoleUser
	case event.Type == cordis.EventToolCall && event.Call.Name == HandInTool:
		// It stands in place of a last message.
		answer := handedIn(event.Call)
		return Message{Seq: event.Seq, Role: RoleAssistant, Text: answer}, answer != ""
	default:
		return Message{}, false
	}
	text := strings.TrimSpace(event.Message.Text)
	return Message{Seq: event.Seq, Role: role, Text: text}, text != ""
}

// IsPrompt reports whether the event is a person's or a client's prompt.
func IsPrompt(event *cordis.Event) bool {
	return event.Type == cordis.EventUserMessage && event.Message.Source == sourceUser
}

func (l *Log) addMessage(event *cordis.Event) {
	if message, ok := MessageOf(event); ok {
		l.Messages = append(l.Messages, message)
	}
	l.Weight += len(event.Message.Text) + len(event.Message.Reasoning)
	if event.Type == cordis.EventUserMessage {
		l.markRead()
		l.replyLate(event)
	} else if turn := l.OpenTurn(); turn != nil {
		turn.addAnswer(event.Message)
	}
}
