package dshtools

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/review"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

const reviewMessage = `Have DeepSeek Harness review my work. Call dsh_run_prompt with exactly these arguments:

%s
Then show me the findings, most severe first, each with its file and line. Change nothing.`

func (t *tools) reviewPrompt() toolkit.Prompt {
	return toolkit.Prompt{
		Name: "review", Title: "Review with DeepSeek Harness",
		Description: "A read-only review of the uncommitted work, or else of the branch.",
		Arguments: []*mcp.PromptArgument{
			{Name: "base", Description: "Review everything since the branch left this branch or commit."},
			{Name: "cwd", Description: "A folder of the repository. Default: your project."},
		},
		Text: t.reviewText,
	}
}

func (t *tools) reviewText(ctx context.Context, call *toolkit.Call, arguments map[string]string) (string, error) {
	cwd := cmp.Or(arguments["cwd"], call.Caller.Project, t.Config.DefaultCwd)
	if cwd == "" {
		return "", fault.New(fault.Invalid, "your client names no project; give cwd, the repository's absolute path")
	}
	cwd, err := access.Directory("cwd", cwd)
	if err != nil {
		return "", err
	}
	// A review covers the whole repository, so the caller must reach its root.
	if limits := call.Caller.Limits; limits != nil && len(limits.Roots) > 0 && !access.Within(git.PlaceOf(cwd).Root, limits.Roots) {
		return "", fault.New(fault.Forbidden, "the repository of %s is outside this token's roots: %s", cwd, strings.Join(limits.Roots, ", "))
	}
	request, err := review.Plan(ctx, cwd, arguments["base"])
	if err != nil {
		return "", err
	}
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err = encoder.Encode(request)
	return fmt.Sprintf(reviewMessage, &encoded), err
}
