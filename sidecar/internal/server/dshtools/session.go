package dshtools

import (
	"context"

	"dsh-mcp/sidecar/internal/admission"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

type cancelResult struct {
	SessionID string `json:"sessionId"`
	Status    string `json:"status"`
}

type cancelInput struct {
	sessionInput
	RunID string `json:"runId"`
}

// StatusAlreadyEnded is the result of cancelling a run that had ended.
const StatusAlreadyEnded = "already-ended"

func (t *tools) cancelSession() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_cancel_session", Title: "Cancel a session's work", Hints: toolkit.Destructive, TextOnly: true, Uncounted: true,
		Description: "Stop a session's turn, subagents, background jobs and goal. Prompts queued over MCP are withdrawn. It can be continued.",
		Params:      []toolkit.Param{sessionIDParam(), toolkit.String("runId", "Stop only this run.").Strict()},
	}, func(ctx context.Context, call *toolkit.Call, in cancelInput) (cancelResult, error) {
		result := cancelResult{SessionID: in.SessionID, Status: "cancel-requested"}
		if in.RunID == "" {
			return result, t.Engine.Browse.Cancel(ctx, call.Caller, in.SessionID)
		}
		report, err := t.runIn(ctx, call, in.SessionID, in.RunID)
		if err != nil {
			return result, err
		}
		if !report.Active() {
			result.Status = StatusAlreadyEnded
		}
		return result, t.Engine.Admission.Cancel(ctx, call.Caller, in.RunID, admission.Key{Scope: call.Caller.ID})
	})
}

type archiveInput struct {
	sessionInput
	StopActivity bool `json:"stopActivity"`
}

type archiveResult struct {
	SessionID       string `json:"sessionId"`
	Archived        bool   `json:"archived"`
	StoppedActivity *bool  `json:"stoppedActivity,omitempty"`
}

func (t *tools) archiveSession() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_archive_session", Title: "Archive a session", Hints: toolkit.Idempotent | toolkit.Destructive,
		Description: "Hide a session from lists, and refuse it further prompts. Nothing is deleted.",
		Params: []toolkit.Param{
			sessionIDParam(),
			toolkit.Boolean("stopActivity", "Stop its running work first; otherwise a running session is refused.").Default(false),
		},
	}, func(ctx context.Context, call *toolkit.Call, in archiveInput) (archiveResult, error) {
		return archiveResult{SessionID: in.SessionID, Archived: true, StoppedActivity: &in.StopActivity},
			t.Engine.Browse.Archive(ctx, call.Caller, in.SessionID, in.StopActivity)
	})
}

func (t *tools) unarchiveSession() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_unarchive_session", Title: "Unarchive a session", Hints: toolkit.Idempotent,
		Description: "Bring an archived session back.",
		Params:      []toolkit.Param{sessionIDParam()},
	}, func(ctx context.Context, call *toolkit.Call, in sessionInput) (archiveResult, error) {
		return archiveResult{SessionID: in.SessionID}, t.Engine.Browse.Unarchive(ctx, call.Caller, in.SessionID)
	})
}

type forkResult struct {
	SessionID  string      `json:"sessionId"`
	ForkedFrom string      `json:"forkedFrom"`
	Cwd        string      `json:"cwd"`
	Owner      *ownerShape `json:"owner"`
}

func (t *tools) forkSession() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_fork_session", Title: "Fork a session",
		Description: "Make a new session from another's completed turns, to try two ways from one context. " +
			"Both work in the same directory. Prompt the new sessionId with dsh_continue_session.",
		Params: []toolkit.Param{sessionIDParam()},
	}, func(ctx context.Context, call *toolkit.Call, in sessionInput) (forkResult, error) {
		fork, err := t.Engine.Browse.Fork(ctx, call.Caller, in.SessionID)
		return forkResult{SessionID: fork.SessionID, ForkedFrom: in.SessionID, Cwd: fork.Cwd, Owner: ownerOf(&fork)}, err
	})
}
