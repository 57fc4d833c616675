package fake

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/base/clock"
)

// turn is the turn under way.
type turn struct {
	*Turn
	ctx   context.Context
	abort context.CancelFunc
	// round means that it took a goal's round.
	round bool
	// unanswered means that the model has been asked, and has not begun to answer.
	unanswered bool
	// concluded means that a tool has ended it.
	concluded bool
	// endLost keeps its end out of the log.
	endLost bool
}

// send gives the agent a message and wakes it.
func (s *session) send(m message, steer bool) {
	cancelling := s.turn != nil && s.turn.ctx.Err() != nil
	s.insert(m, steer && !cancelling)
	if s.running {
		s.wakeAgain = s.wakeAgain || cancelling
		return
	}
	s.start()
}

// start sets an idle agent to work. It goes from turn to turn until the inbox is empty, or until a
// turn is cancelled or fails, which leaves the rest parked.
func (s *session) start() {
	s.setRunning(true)
	input := s.openTurn()
	s.h.spawn(func() {
		var last *turn
		for {
			last = s.turn
			end := s.play(input)
			s.closeTurn(end)
			if s.crashed() {
				return
			}
			if end.Reason == cordis.EndAborted || end.Reason == cordis.EndError || !s.hasInput() {
				break
			}
			input = s.openTurn()
		}
		s.setRunning(false)
		s.stopGoalAfter(last)
		if s.wakeAgain && s.hasInput() {
			s.start()
			return
		}
		s.planRound()
		s.settle()
	})
}

func (s *session) setRunning(running bool) {
	s.running = running
	s.notify(cordis.Notice{Kind: cordis.NoticeStatus, Running: running})
}

// openTurn starts a turn, and returns its first input.
func (s *session) openTurn() []message {
	s.lastTurn++
	s.wakeAgain = false
	record := &Turn{SessionID: s.header.ID, Number: s.lastTurn, StartedAt: now(), Permission: s.permission}
	if s.header.Subagent {
		record.ParentID = s.header.ParentID
	}
	s.h.turns = append(s.h.turns, record)
	s.turn = &turn{Turn: record}
	s.turn.ctx, s.turn.abort = context.WithCancel(s.process)
	s.emit(cordis.Event{Type: cordis.EventTurnStart, Turn: s.lastTurn})
	return slices.Concat(s.takeSteers(), s.splice(cordis.Splice{Removed: min(1, len(s.queued))}))
}

func (s *session) takeSteers() []message {
	return s.splice(cordis.Splice{NextStep: true, Removed: len(s.steers)})
}

func (s *session) closeTurn(end cordis.TurnEnd) {
	t := s.turn
	s.turn = nil
	t.abort()
	if s.crashed() {
		return
	}
	t.End, t.EndedAt = end.Reason, now()
	if !t.endLost {
		s.emit(cordis.Event{Type: cordis.EventTurnEnd, Turn: t.Number, End: &end})
	}
}

// play runs the open turn's steps.
func (s *session) play(input []message) cordis.TurnEnd {
	t, end := s.turn, cordis.TurnEnd{Reason: cordis.EndCompleted}
	for t.ctx.Err() == nil {
		if delay := s.h.StepDelay; delay > 0 {
			if s.h.unlocked(func() { pause(t.ctx, delay) }); t.ctx.Err() != nil {
				break
			}
		}
		s.read(input)
		reply := s.askModel()
		switch {
		case t.ctx.Err() != nil:
			continue
		case reply.Status >= http.StatusInternalServerError:
			s.emit(cordis.Event{Type: cordis.EventRetry, Turn: t.Number, Value: reply.Failure})
			return cordis.TurnEnd{Reason: cordis.EndError, Code: "SERVER", Message: reply.Failure}
		case reply.Status != 0:
			return cordis.TurnEnd{Reason: cordis.EndError, Code: "INVALID_REQUEST", Message: reply.Failure}
		case reply.MaxTokens:
			end.Reason = cordis.EndMaxTokens
		}
		if reply.Tool != "" {
			s.runTool(cordis.ToolCall{ID: s.h.newID("call"), Name: reply.Tool, Arguments: json.RawMessage(reply.Arguments)})
		}
		if (reply.Tool == "" || t.concluded) && len(s.steers) == 0 {
			return end
		}
		if t.ctx.Err() == nil {
			input = s.takeSteers()
		}
	}
	return cordis.TurnEnd{Reason: cordis.EndAborted, AbortedBy: "user"}
}

// read logs a step's input.
func (s *session) read(input []message) {
	s.append(entry{})
	for _, m := range input {
		logged := &cordis.Message{Source: m.source}
		switch m.source {
		case sourceUser:
			logged.Text, s.jobWakes = m.text, 0
			s.turn.Prompts = append(s.turn.Prompts, m.text)
		case sourceGoal:
			s.turn.round = true
			s.editGoal(func(g *goal) { g.Rounds++ })
		}
		s.append(entry{Event: cordis.Event{Type: cordis.EventUserMessage, Message: logged}, chat: model.Message{Role: model.User, Text: m.text}})
		if m.source == sourceUser && s.title() == "" {
			s.emit(cordis.Event{Type: cordis.EventTitle, Value: model.Title})
		}
	}
}

// askModel makes one request, and logs what comes of it.
func (s *session) askModel() (reply model.Reply) {
	t, choice := s.turn, *cmp.Or(s.choice, &defaultModel)
	t.Requests = append(t.Requests, Request{Model: choice, Permission: s.permission, At: now()})
	s.h.Model.Record(model.Request{
		SessionID: s.header.ID, Model: choice.Model, Effort: choice.ReasoningEffort,
		Tools: slices.Sorted(maps.Keys(s.tools())), Context: s.inherited().askingNote,
	})
	s.append(entry{choice: &choice})
	s.flush()
	var conversation model.Conversation
	for _, e := range s.log {
		if e.chat.Role != "" {
			conversation = append(conversation, e.chat)
		}
	}
	out := &stream{s: s, turn: t}
	t.unanswered = true
	s.h.unlocked(func() {
		if pause(t.ctx, replyTime); t.ctx.Err() == nil {
			reply = s.h.Model.Answer(t.ctx, s.header.ID, conversation, out)
		}
	})
	answer := &cordis.Message{Source: "model", Text: out.text.String(), Provider: choice.Provider, Model: choice.Model, Interrupted: t.ctx.Err() != nil}
	if reply.Status != 0 || answer.Interrupted && answer.Text == "" {
		return reply
	}
	if !answer.Interrupted {
		answer.Usage = cordis.Usage{Input: int64(reply.Input), Output: int64(reply.Output), CacheRead: int64(reply.Cached)}
	}
	s.append(entry{
		Event: cordis.Event{Type: cordis.EventAssistant, Turn: t.Number, Message: answer},
		chat:  model.Message{Role: model.Assistant, Text: answer.Text, CallsTool: reply.Tool != "" && !answer.Interrupted},
	})
	return reply
}

// streamingMs is the least time between two signs that the model is still writing.
const streamingMs = 500

// stream takes a reply, without the lock.
type stream struct {
	s        *session
	turn     *turn
	text     strings.Builder
	signedAt int64
}

func (w *stream) Begin() {
	w.s.h.mu.Lock()
	defer w.s.h.mu.Unlock()
	w.turn.unanswered = false
}

func (w *stream) Text(chunk string) {
	w.text.WriteString(chunk)
	if now()-w.signedAt < streamingMs {
		return
	}
	w.signedAt = now()
	w.s.h.mu.Lock()
	defer w.s.h.mu.Unlock()
	w.s.notify(cordis.Notice{Kind: cordis.NoticeEvent, Event: &cordis.Event{Type: cordis.EventStreaming, Time: clock.NowMs()}})
}

// cancel stops the running turn, unless it is later than lastTurn.
func (s *session) cancel(lastTurn int) {
	if s.turn != nil && s.turn.Number <= lastTurn {
		s.turn.abort()
	}
}
