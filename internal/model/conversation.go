package model

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// The roles of a [Message].
const (
	User      = "user"
	Assistant = "assistant"
	Tool      = "tool"
)

// Message is what the model needs of one chat message.
type Message struct {
	Role      string
	Text      string
	CallsTool bool
	images    []string
}

// Conversation is all that the model is shown.
type Conversation []Message

func parseConversation(messages gjson.Result) Conversation {
	var all Conversation
	for _, raw := range messages.Array() {
		m := Message{Role: raw.Get("role").Str, Text: textOf(raw.Get("content")), CallsTool: raw.Get("tool_calls").Exists()}
		for _, url := range raw.Get("content.#.image_url.url").Array() {
			m.images = append(m.images, url.Str)
		}
		all = append(all, m)
	}
	return all
}

// textOf returns content that is a string, or the text of its parts.
func textOf(content gjson.Result) string {
	if !content.IsArray() {
		return content.Str
	}
	var text strings.Builder
	for _, part := range content.Get("#.text").Array() {
		text.WriteString(part.Str)
	}
	return text.String()
}

const contextOpening = "Current runtime context"

// harnessOpenings start the user messages that the Harness writes by itself; nothing else marks them on the wire.
var harnessOpenings = []string{
	contextOpening,
	"<system-reminder>",
	"<goal_round>",
	"<goal_complete>",
	"<goal_blocked>",
	"Background subagent ",
	"background job ",
	"The approval policy changed",
	"The user switched this session",
	"You are repeating the exact same tool call",
	"Repeated tool call detected",
	"Attached image(s) from tool result",
}

func (m Message) isPrompt() bool {
	return m.Role == User && !slices.ContainsFunc(harnessOpenings, func(opening string) bool {
		return strings.HasPrefix(m.Text, opening)
	})
}

func (c Conversation) last(matches func(Message) bool) Message {
	for _, m := range slices.Backward(c) {
		if matches(m) {
			return m
		}
	}
	return Message{}
}

// nextReply returns the steps that answer the conversation. It keeps no state, so retries,
// forks and restarts of the Harness all land on the right step.
func (c Conversation) nextReply() []Step {
	var script []Step
	turn, reply, turnEnded := 0, 0, false
	for _, m := range c {
		switch {
		case m.isPrompt():
			if steps, ok := scriptIn(m.Text); ok {
				script, turn = steps, 0
			} else if !turnEnded {
				turn++
			}
			reply, turnEnded = 0, false
		case m.CallsTool:
			reply, turnEnded = reply+1, false
		case m.Role == Assistant:
			turn, reply, turnEnded = turn+1, 0, true
		}
	}
	if steps := stepsAt(script, turn, reply); len(steps) > 0 {
		return steps
	}
	if reply > 0 {
		return []Step{Say(Done)}
	}
	return []Step{Say(Plain)}
}

func stepsAt(script []Step, wantTurn, wantReply int) []Step {
	var steps []Step
	turn, reply := 0, 0
	for _, step := range script {
		if step.Kind == nextTurn {
			turn, reply = turn+1, 0
			continue
		}
		if turn == wantTurn && reply == wantReply {
			steps = append(steps, step)
		}
		if step.Kind == call {
			reply++
		}
	}
	return steps
}

// fillIn puts the ids that only the Harness knows into a call's arguments.
func (c Conversation) fillIn(arguments string) string {
	const started = "started background job "
	job := c.last(func(m Message) bool { return m.Role == Tool && strings.HasPrefix(m.Text, started) }).Text
	goal := gjson.Get(c.last(func(m Message) bool { return m.Role == Tool && strings.HasPrefix(m.Text, `{"goal":{`) }).Text, "goal")
	return strings.NewReplacer(
		lastJob, strings.TrimPrefix(job, started),
		lastGoal, goal.Get("id").Str,
		`"`+lastRevision+`"`, goal.Get("revision").Raw,
	).Replace(arguments)
}
