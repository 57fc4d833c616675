package dshtools

import (
	"context"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

func wakeParam() toolkit.Param {
	return toolkit.Boolean("wake", "Codex: with wait false, get a message when the run ends or needs input.").Strict()
}

var errCannotWake = fault.New(fault.Invalid, "wake works only for Codex, through `dsh-mcp stdio`; leave it out, and wait for the run")

// runState is what the bridge polls for wake. Reading it uses up no first meeting with a request.
type runState struct {
	SessionID string `json:"sessionId"`
	RunID     string `json:"runId"`
	Running   bool   `json:"running"`
	// Requests has an id for each open approval and question.
	Requests []string `json:"requests"`
}

func (t *tools) runResource(ctx context.Context, call *toolkit.Call, runID string) (any, error) {
	report, err := t.Engine.Reports.Run(ctx, call.Caller, runID)
	state := runState{SessionID: report.SessionID, RunID: runID, Running: report.Active(), Requests: []string{}}
	for i := range report.Pending {
		if pending := &report.Pending[i]; !pending.Continued && report.Run.State != run.Waiting {
			state.Requests = append(state.Requests, pending.Key)
		}
	}
	return state, err
}
