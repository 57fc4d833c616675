package toolkit

import (
	"context"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	methodListPrompts = "prompts/list"
	methodGetPrompt   = "prompts/get"
)

// Prompt is a message that a client's user can send to its model by name.
type Prompt struct {
	Name, Title, Description string
	// Arguments are in the order in which a user types them.
	Arguments []*mcp.PromptArgument
	// Text gets the arguments without the space around them.
	Text func(ctx context.Context, call *Call, arguments map[string]string) (string, error)
}

func (p Prompt) listing() *mcp.Prompt {
	return &mcp.Prompt{Name: p.Name, Title: p.Title, Description: p.Description, Arguments: p.Arguments}
}

func (p Prompt) get(ctx context.Context, request *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
	arguments := map[string]string{}
	for name, value := range request.Params.Arguments {
		arguments[name] = strings.TrimSpace(value)
	}
	ctx, _, call := begin(ctx)
	text, err := p.Text(ctx, call, arguments)
	if err != nil {
		return nil, readError(err)
	}
	return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: text}}}}, nil
}
