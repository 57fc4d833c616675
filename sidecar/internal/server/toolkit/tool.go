// Package toolkit serves a set of tools over MCP, to 2026-07-28 clients and older ones alike.
// It puts arguments in order before a handler sees them, and knows nothing of what tools do.
package toolkit

import (
	"context"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"dsh-mcp/sidecar/internal/fault"
)

// Hints are the truths about a tool that clients use to approve or repeat a call.
// The zero value is a tool that changes something and must not be repeated.
type Hints uint8

// ReadOnly implies Idempotent. OpenWorld is for tools that set a model to work; they refuse an
// unknown argument, since it may have been meant to hold that work back.
const (
	ReadOnly Hints = 1 << iota
	Idempotent
	Destructive
	OpenWorld
)

// Tool is one tool. Make it with [Define].
type Tool struct {
	Name, Title, Description string
	Hints                    Hints
	Params                   []Param
	// Output, if set, is published as an output schema. None of its fields should be required,
	// since clients hold errors to it too.
	Output []Param
	// Meta is published as the tool's _meta.
	Meta map[string]any
	// Closed refuses an unknown argument, as an OpenWorld tool always does.
	Closed bool
	// TextOnly gives the result as compact JSON text, with no structuredContent.
	TextOnly bool
	// Uncounted calls take no slot of a route's limit on calls at a time: waits, cancels, status.
	Uncounted bool

	run func(ctx context.Context, call *Call, arguments map[string]any) (any, error)
}

// Define binds a tool to its handler. Arguments reach In through its JSON tags, checked and with
// defaults filled in; an absent one leaves its field zero. Out must encode as a JSON object.
// The handler's context ends when the caller leaves.
func Define[In, Out any](tool Tool, handler func(context.Context, *Call, In) (Out, error)) Tool {
	tool.run = func(ctx context.Context, call *Call, arguments map[string]any) (any, error) {
		var in In
		data, err := json.Marshal(arguments)
		if err == nil {
			err = json.Unmarshal(data, &in)
		}
		if err != nil {
			return nil, fault.New(fault.Internal, "the arguments do not fit the handler: %v", err)
		}
		return handler(ctx, call, in)
	}
	return tool
}

func (t *Tool) listing() *mcp.Tool {
	listed := &mcp.Tool{
		Meta: t.Meta, Name: t.Name, Title: t.Title, Description: t.Description,
		InputSchema: Object("", "", t.Params...).schemaJSON(),
		Annotations: &mcp.ToolAnnotations{
			ReadOnlyHint:   t.Hints&ReadOnly != 0,
			IdempotentHint: t.Hints&(ReadOnly|Idempotent) != 0,
			OpenWorldHint:  new(t.Hints&OpenWorld != 0),
		},
	}
	if t.Hints&ReadOnly == 0 {
		listed.Annotations.DestructiveHint = new(t.Hints&Destructive != 0)
	}
	if t.Output != nil {
		listed.OutputSchema = openSchema(t.Output)
	}
	return listed
}

// Resource is a JSON document that clients can read.
type Resource struct {
	// URI may end in one {variable}, which makes it a template.
	URI, Name, Description string
	// Read gets the variable's value, percent-decoded.
	Read func(ctx context.Context, call *Call, variable string) (any, error)
}
