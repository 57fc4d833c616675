package mirror

import (
	"context"
	"slices"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// SubagentTurns returns what a session's subagents began between the start of some of its turns and a later time.
func (r *Registry) SubagentTurns(ctx context.Context, sessionID string, own []fold.Turn, until int64) ([]fold.Turn, error) {
	if !slices.ContainsFunc(own, func(turn fold.Turn) bool { return turn.MayHaveDelegated }) {
		return nil, nil
	}
	since := own[0].StartedAt
	ids, err := r.Subagents(ctx, sessionID, since)
	if err != nil {
		return nil, fault.UnlessRefused(err)
	}
	var turns []fold.Turn
	for _, id := range ids {
		subagent, err := r.Open(ctx, id)
		if fault.UnlessRefused(err) != nil {
			return nil, err
		}
		if err != nil {
			continue
		}
		subagent.View(func(state State) {
			for _, turn := range state.Turns {
				if !turn.Inherited && since <= turn.StartedAt && turn.StartedAt <= until {
					turns = append(turns, *turn)
				}
			}
		})
		subagent.Close()
	}
	return turns, nil
}
