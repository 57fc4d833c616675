package mirror

import (
	"context"
	"slices"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// Timeline returns that of a session which is open.
func (r *Registry) Timeline(sessionID string) fold.Timeline {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.timeline(sessionID)
}

func (r *Registry) timeline(sessionID string) fold.Timeline {
	if entry := r.logs[sessionID]; entry != nil && entry.log != nil {
		return entry.log.Timeline
	}
	return fold.Timeline{}
}

// SubagentTurns returns the turns of subagents that some turns of an open session led to.
func (r *Registry) SubagentTurns(ctx context.Context, sessionID string, own []fold.Turn) ([]fold.Turn, error) {
	if !slices.ContainsFunc(own, func(turn fold.Turn) bool { return turn.MayHaveDelegated }) {
		return nil, nil
	}
	timeline := r.Timeline(sessionID)
	ids, err := r.Subagents(ctx, sessionID, own[0].StartedAt)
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
				if !turn.Inherited && timeline.BegunBy(own, turn.StartedAt) {
					turns = append(turns, *turn)
				}
			}
		})
		subagent.Close()
	}
	return turns, nil
}
