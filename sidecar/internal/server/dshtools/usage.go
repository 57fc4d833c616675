package dshtools

import (
	"context"

	"dsh-mcp/sidecar/internal/browse"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

// UsageSums is the result of dsh_get_usage.
type UsageSums struct {
	Total  browse.Spent   `json:"total"`
	Groups []browse.Spent `json:"groups"`
}

type usageInput struct {
	Since string `json:"since"`
	By    string `json:"by"`
}

func (t *tools) usage() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_get_usage", Title: "Sum tokens", Hints: toolkit.ReadOnly,
		Description: "Sum the tokens of ended runs.",
		Params: []toolkit.Param{
			sinceParam().Default("7d"),
			toolkit.Enum("by", "", browse.ByDay, browse.ByRepo, browse.ByClient, browse.ByModel).Default(browse.ByDay).Strict(),
		},
	}, func(ctx context.Context, call *toolkit.Call, in usageInput) (UsageSums, error) {
		since, err := sinceOf(in.Since)
		if err != nil {
			return UsageSums{}, err
		}
		const mostGroups = 120
		groups, total, err := t.Engine.Browse.Usage(ctx, call.Caller, since, in.By)
		if len(groups) > mostGroups {
			call.Note("These are the first %d of %d groups; total has them all.", mostGroups, len(groups))
		}
		return UsageSums{Total: total, Groups: orEmpty(groups[:min(len(groups), mostGroups)])}, err
	})
}
