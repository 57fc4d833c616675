package model

import (
	"crypto/rand"
	"fmt"
	"net/http"
)

// response is a [Writer] that speaks DeepSeek's streaming chat API.
type response struct{ w http.ResponseWriter }

func (r *response) Begin() {
	r.w.Header().Set("Content-Type", "text/event-stream")
	r.flush()
}

func (r *response) Text(chunk string) { r.delta(object{"content": chunk}) }

func (r *response) finish(reply Reply) {
	if reply.Status != 0 {
		http.Error(r.w, string(mustJSON(object{"error": object{"message": reply.Failure}})), reply.Status)
		return
	}
	reason := "stop"
	if reply.MaxTokens {
		reason = "length"
	}
	if reply.Tool != "" {
		function := object{"name": reply.Tool, "arguments": reply.Arguments}
		r.delta(object{"tool_calls": []object{{"index": 0, "id": "call_" + rand.Text(), "type": "function", "function": function}}})
		reason = "tool_calls"
	}
	r.send(mustJSON(object{
		"choices": []object{{"index": 0, "delta": object{}, "finish_reason": reason}},
		"usage":   object{"prompt_tokens": reply.Input + reply.Cached, "completion_tokens": reply.Output, "prompt_cache_hit_tokens": reply.Cached},
	}))
	r.send([]byte("[DONE]"))
}

func (r *response) delta(delta object) {
	r.send(mustJSON(object{"choices": []object{{"index": 0, "delta": delta}}}))
}

func (r *response) send(data []byte) {
	fmt.Fprintf(r.w, "data: %s\n\n", data)
	r.flush()
}

func (r *response) flush() {
	_ = http.NewResponseController(r.w).Flush() // a hang-up shows in the request's context
}
