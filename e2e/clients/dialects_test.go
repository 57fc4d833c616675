//go:build unix

package clients_test

import (
	"strings"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
)

type object = rig.Object

// lastWords is what the model says when it calls no tool. It is one word, which no terminal breaks up.
const lastWords = "Finished"

// dialect is one maker's model API.
type dialect interface {
	tools(body gjson.Result) []tool
	// results returns the conversation's tool results, oldest first.
	results(body gjson.Result) []gjson.Result
	events(reply) []object
}

func dialectOf(path string) dialect {
	switch {
	case strings.HasSuffix(path, "/messages"):
		return anthropic{}
	case strings.HasSuffix(path, "/responses"):
		return openAI{}
	default:
		return google{}
	}
}

func toolsNamed(namespace string, names gjson.Result) (tools []tool) {
	for _, name := range names.Array() {
		tools = append(tools, tool{namespace, name.Str})
	}
	return tools
}

type anthropic struct{}

func (anthropic) tools(body gjson.Result) []tool { return toolsNamed("", body.Get("tools.#.name")) }

func (anthropic) results(body gjson.Result) []gjson.Result {
	return body.Get(`messages.#.content|@flatten|#(type=="tool_result")#.content`).Array()
}

func (anthropic) events(r reply) []object {
	block, delta, stop := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": lastWords}, "end_turn"
	if r.tool.name != "" {
		block = object{"type": "tool_use", "id": "toolu_" + r.id, "name": r.tool.name, "input": object{}}
		delta, stop = object{"type": "input_json_delta", "partial_json": r.argumentsJSON()}, "tool_use"
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	return []object{
		{"type": "message_start", "message": object{"id": "msg_" + r.id, "type": "message", "role": "assistant", "model": "scripted", "content": []any{}, "usage": usage}},
		{"type": "content_block_start", "index": 0, "content_block": block},
		{"type": "content_block_delta", "index": 0, "delta": delta},
		{"type": "content_block_stop", "index": 0},
		{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": usage},
		{"type": "message_stop"},
	}
}

type openAI struct{}

func (openAI) tools(body gjson.Result) []tool {
	tools := toolsNamed("", body.Get(`tools.#(type=="function")#.name`))
	for _, namespace := range body.Get(`tools.#(type=="namespace")#`).Array() {
		tools = append(tools, toolsNamed(namespace.Get("name").Str, namespace.Get("tools.#.name"))...)
	}
	return tools
}

func (openAI) results(body gjson.Result) []gjson.Result {
	return body.Get(`input.#(type=="function_call_output")#.output`).Array()
}

func (openAI) events(r reply) []object {
	item := object{"type": "message", "id": "msg_" + r.id, "role": "assistant", "content": []object{{"type": "output_text", "text": lastWords}}}
	if r.tool.name != "" {
		item = object{"type": "function_call", "call_id": "call_" + r.id, "namespace": r.tool.namespace, "name": r.tool.name, "arguments": r.argumentsJSON()}
	}
	response := object{"id": "resp_" + r.id, "usage": object{"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}}
	return []object{
		{"type": "response.created", "response": response},
		{"type": "response.output_item.done", "item": item},
		{"type": "response.completed", "response": response},
	}
}

type google struct{}

func (google) tools(body gjson.Result) []tool {
	return toolsNamed("", body.Get("tools.#.functionDeclarations|@flatten|#.name"))
}

func (google) results(body gjson.Result) []gjson.Result {
	return body.Get("contents.#.parts|@flatten|#.functionResponse.response").Array()
}

func (google) events(r reply) []object {
	part := object{"text": lastWords}
	if r.tool.name != "" {
		part = object{"functionCall": object{"name": r.tool.name, "args": r.arguments}}
	}
	return []object{{
		"candidates":    []object{{"content": object{"role": "model", "parts": []object{part}}, "finishReason": "STOP"}},
		"usageMetadata": object{"totalTokenCount": 2},
	}}
}
