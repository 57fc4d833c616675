package model

import (
	"crypto/rand"
	"fmt"

	"github.com/tidwall/gjson"
)

// messagesResponse is a [Writer] that speaks the Messages API, to which later Harnesses have moved.
type messagesResponse struct {
	response
	// blocks counts the blocks begun, of which the last is still open.
	blocks int
}

func (r *messagesResponse) Begin() {
	r.response.Begin()
	r.event("message_start", object{"message": object{
		"id": "msg_" + rand.Text(), "type": "message", "role": Assistant, "model": "scripted", "content": []object{},
		"usage": object{"input_tokens": 0, "output_tokens": 0},
	}})
}

func (r *messagesResponse) Text(chunk string) {
	if r.blocks == 0 {
		r.openBlock(object{"type": "text", "text": ""})
	}
	r.event("content_block_delta", object{"index": 0, "delta": object{"type": "text_delta", "text": chunk}})
}

func (r *messagesResponse) finish(reply Reply) {
	if reply.Status != 0 {
		r.response.finish(reply)
		return
	}
	reason := "end_turn"
	if reply.MaxTokens {
		reason = "max_tokens"
	}
	if reply.Tool != "" {
		reason = "tool_use"
		r.openBlock(object{"type": "tool_use", "id": "call_" + rand.Text(), "name": reply.Tool, "input": object{}})
		r.event("content_block_delta", object{"index": r.blocks - 1, "delta": object{"type": "input_json_delta", "partial_json": reply.Arguments}})
	}
	r.closeBlock()
	r.event("message_delta", object{
		"delta": object{"stop_reason": reason},
		"usage": object{"input_tokens": reply.Input, "output_tokens": reply.Output, "cache_read_input_tokens": reply.Cached},
	})
	r.event("message_stop", object{})
}

func (r *messagesResponse) openBlock(block object) {
	r.closeBlock()
	r.event("content_block_start", object{"index": r.blocks, "content_block": block})
	r.blocks++
}

func (r *messagesResponse) closeBlock() {
	if r.blocks > 0 {
		r.event("content_block_stop", object{"index": r.blocks - 1})
	}
}

func (r *messagesResponse) event(name string, data object) {
	data["type"] = name
	fmt.Fprintf(r.w, "event: %s\n", name)
	r.send(mustJSON(data))
}

// parseMessages takes apart the user's messages, into which that API joins prompts and tool results.
func parseMessages(messages gjson.Result) Conversation {
	var all Conversation
	for _, raw := range messages.Array() {
		role, content := raw.Get("role").Str, raw.Get("content")
		if role != User || !content.IsArray() {
			all = append(all, Message{Role: role, Text: textOf(content), CallsTool: content.Get(`#(type=="tool_use")`).Exists()})
			continue
		}
		for _, block := range content.Array() {
			switch block.Get("type").Str {
			case "text":
				all = append(all, Message{Role: User, Text: block.Get("text").Str})
			case "tool_result":
				all = append(all, Message{Role: Tool, Text: textOf(block.Get("content"))})
			}
		}
	}
	return all
}
