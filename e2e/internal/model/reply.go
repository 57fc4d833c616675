package model

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// reply streams one assistant message.
type reply struct {
	server     *Server
	w          http.ResponseWriter
	sessionID  string
	lastResult string
	begun      bool
}

func (r *reply) play(ctx context.Context, steps []Step) {
	if !slices.ContainsFunc(steps, func(step Step) bool { return step.Kind == fail }) {
		r.w.Header().Set("Content-Type", "text/event-stream")
		r.flush()
	}
	finish, tokens := "stop", []int{100, 10, 0}
	for _, step := range steps {
		switch step.Kind {
		case stream:
			for range step.Numbers[0] {
				r.delta(object{"content": step.Text})
			}
		case repeat:
			r.delta(object{"content": strings.Repeat(step.Text, step.Numbers[0])})
		case echo:
			r.delta(object{"content": r.lastResult})
		case hold:
			r.server.Gate(step.Text).pass(ctx, r.sessionID)
		case sleep:
			select {
			case <-time.After(time.Duration(step.Numbers[0]) * time.Millisecond):
			case <-ctx.Done():
			}
		case call:
			function := object{"name": step.Text, "arguments": string(step.Arguments)}
			r.delta(object{"tool_calls": []object{{"index": 0, "id": "call_" + rand.Text(), "type": "function", "function": function}}})
			finish = "tool_calls"
		case fail:
			http.Error(r.w, string(mustJSON(object{"error": object{"message": step.Text}})), step.Numbers[0])
			return
		case maxTokens:
			finish = "length"
		case usage:
			tokens = step.Numbers
		}
		if ctx.Err() != nil {
			return
		}
	}
	// The Harness retries an empty reply, and a script such as a lone Hold should simply end.
	if !r.begun {
		r.delta(object{"content": Done})
	}
	r.send(mustJSON(object{
		"choices": []object{{"index": 0, "delta": object{}, "finish_reason": finish}},
		"usage":   object{"prompt_tokens": tokens[0] + tokens[2], "completion_tokens": tokens[1], "prompt_cache_hit_tokens": tokens[2]},
	}))
	r.send([]byte("[DONE]"))
}

func (r *reply) delta(delta object) {
	r.send(mustJSON(object{"choices": []object{{"index": 0, "delta": delta}}}))
}

func (r *reply) send(data []byte) {
	r.begun = true
	fmt.Fprintf(r.w, "data: %s\n\n", data)
	r.flush()
}

func (r *reply) flush() {
	_ = http.NewResponseController(r.w).Flush() // a hang-up shows in the request's context
}
