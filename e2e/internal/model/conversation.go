package model

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// message is what the model needs of one chat message.
type message struct {
	role      string
	text      string
	images    []string
	callsTool bool
}

type conversation []message

func parseConversation(messages gjson.Result) conversation {
	var all conversation
	for _, raw := range messages.Array() {
		m := message{role: raw.Get("role").Str, text: raw.Get("content").Str, callsTool: raw.Get("tool_calls").Exists()}
		for _, part := range raw.Get("content.#.text").Array() {
			m.text += part.Str
		}
		for _, url := range raw.Get("content.#.image_url.url").Array() {
			m.images = append(m.images, url.Str)
		}
		all = append(all, m)
	}
	return all
}

// harnessOpenings start the user messages that the Harness writes by itself; nothing else marks them on the wire.
var harnessOpenings = []string{
	"Current runtime context",
	"<system-reminder>",
	"<goal_round>",
	"Background subagent ",
	"background job ",
	"The approval policy changed",
	"The user switched this session",
	"You are repeating the exact same tool call",
	"Repeated tool call detected",
	"Attached image(s) from tool result",
}

func (m message) isPrompt() bool {
	return m.role == "user" && !slices.ContainsFunc(harnessOpenings, func(opening string) bool {
		return strings.HasPrefix(m.text, opening)
	})
}

func (c conversation) last(matches func(message) bool) message {
	for _, m := range slices.Backward(c) {
		if matches(m) {
			return m
		}
	}
	return message{}
}

// nextReply returns the steps that answer the conversation. It keeps no state, so retries,
// forks and restarts of the Harness all land on the right step.
func (c conversation) nextReply() []Step {
	var script []Step
	turn, reply, turnEnded := 0, 0, false
	for _, m := range c {
		switch {
		case m.isPrompt():
			if steps, ok := scriptIn(m.text); ok {
				script, turn = steps, 0
			} else if !turnEnded {
				turn++
			}
			reply, turnEnded = 0, false
		case m.callsTool:
			reply, turnEnded = reply+1, false
		case m.role == "assistant":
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
