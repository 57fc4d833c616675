package model

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"
)

// Model plays scripts. Its zero value is ready, and it is safe for concurrent use.
type Model struct {
	gates    sync.Map
	mu       sync.Mutex
	requests []Request
}

// Writer takes a reply while it is being written.
type Writer interface {
	// Begin is called first, unless the reply is going to fail.
	Begin()
	Text(chunk string)
}

// Reply is how a reply ended.
type Reply struct {
	// Tool is the tool that it calls, if any, and Arguments is a JSON object.
	Tool, Arguments string
	// Status is the HTTP status of a Failure, or zero.
	Status    int
	Failure   string
	MaxTokens bool
	// Input, Output and Cached count tokens.
	Input, Output, Cached int
}

// Gate returns the gate at which Hold(name) waits.
func (m *Model) Gate(name string) *Gate {
	gate, _ := m.gates.LoadOrStore(name, newGate(name))
	return gate.(*Gate)
}

// Answer writes the next reply of a session's conversation. It breaks off when ctx ends.
func (m *Model) Answer(ctx context.Context, sessionID string, conversation Conversation, out Writer) Reply {
	return m.play(ctx, sessionID, conversation, conversation.nextReply(), out)
}

func (m *Model) play(ctx context.Context, sessionID string, conversation Conversation, steps []Step, out Writer) Reply {
	has := func(kinds ...kind) bool {
		return slices.ContainsFunc(steps, func(step Step) bool { return slices.Contains(kinds, step.Kind) })
	}
	if !has(fail) {
		out.Begin()
	}
	// The Harness retries an empty reply, and a script such as a lone Hold should simply end.
	if !has(stream, repeat, echo, call, fail) {
		steps = append(steps, Say(Done))
	}
	reply := Reply{Input: 100, Output: 10}
	for _, step := range steps {
		switch step.Kind {
		case stream:
			for range step.Numbers[0] {
				out.Text(step.Text)
			}
		case repeat:
			out.Text(strings.Repeat(step.Text, step.Numbers[0]))
		case echo:
			out.Text(conversation.last(func(m Message) bool { return m.Role == Tool }).Text)
		case hold:
			m.Gate(step.Text).pass(ctx, sessionID)
		case sleep:
			select {
			case <-time.After(time.Duration(step.Numbers[0]) * time.Millisecond):
			case <-ctx.Done():
			}
		case call:
			reply.Tool, reply.Arguments = step.Text, conversation.fillIn(string(step.Arguments))
		case fail:
			return Reply{Status: step.Numbers[0], Failure: step.Text}
		case maxTokens:
			reply.MaxTokens = true
		case usage:
			reply.Input, reply.Output, reply.Cached = step.Numbers[0], step.Numbers[1], step.Numbers[2]
		}
		if ctx.Err() != nil {
			break
		}
	}
	return reply
}
