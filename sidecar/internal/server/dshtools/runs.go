package dshtools

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"dsh-mcp/sidecar/internal/base/isotime"
	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/browse"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/server/toolkit"
	"dsh-mcp/sidecar/internal/store"
)

const needsChars = 120

// verdictsOf has the verdicts behind each status of a listed run. "" is all, and no verdict yet.
var verdictsOf = map[string][]run.Verdict{
	"":            {"", run.Completed, run.Cancelled, run.Failed, run.Incomplete},
	StatusRunning: {""}, StatusNeedsInput: {""},
	StatusCompleted: {run.Completed}, StatusCancelled: {run.Cancelled}, StatusError: {run.Failed, run.Incomplete},
}

type listRunsInput struct {
	Cwd    string `json:"cwd"`
	Since  string `json:"since"`
	Status string `json:"status"`
	RunID  string `json:"runId"`
	Limit  int    `json:"limit"`
	Cursor string `json:"cursor"`
}

// RunList is the result of dsh_list_runs.
type RunList struct {
	NextCursor string   `json:"nextCursor,omitempty"`
	Runs       []RunRow `json:"runs"`
}

// RunRow is one run of a [RunList]. Files and Tokens are known once it has ended.
type RunRow struct {
	RunID     string `json:"runId"`
	SessionID string `json:"sessionId"`
	Status    string `json:"status"`
	// Verdict is the verify command's.
	Verdict string `json:"verdict,omitempty"`
	// Needs says what the run is waiting for, and Error why it failed or was stopped.
	Needs     string `json:"needs,omitempty"`
	Error     string `json:"error,omitempty"`
	Title     string `json:"title,omitempty"`
	Folder    string `json:"folder"`
	Worktree  bool   `json:"worktree,omitempty"`
	Client    string `json:"client"`
	StartedAt string `json:"startedAt"`
	Files     *int   `json:"files,omitempty"`
	Tokens    *int64 `json:"tokens,omitempty"`
	// Applied is absent for a run that worked in Folder itself, unless it has been undone.
	Applied *bool `json:"applied,omitempty"`
}

func sinceParam() toolkit.Param {
	return toolkit.String("since", "An age such as 12h or 7d, or an ISO 8601 time.")
}

func sinceOf(text string) (int64, error) {
	since, err := isotime.Since(text, time.Now())
	if err != nil {
		return 0, fault.New(fault.Invalid, "since: %v", err)
	}
	return since, nil
}

func (t *tools) listRuns() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_list_runs", Title: "List runs", Hints: toolkit.ReadOnly,
		Description: "List runs, newest first, with what each needs or did. Pass nextCursor as cursor for more.",
		Params: []toolkit.Param{
			toolkit.String("cwd", "Only runs in or under this directory."),
			sinceParam(),
			toolkit.Enum("status", "", StatusRunning, StatusNeedsInput, StatusCompleted, StatusCancelled, StatusError).Strict(),
			toolkit.String("runId", "The start of an id."),
			toolkit.Integer("limit", "").Range(1, 50).Default(20),
			toolkit.String("cursor", ""),
		},
	}, func(ctx context.Context, call *toolkit.Call, in listRunsInput) (list RunList, err error) {
		query := browse.RunsQuery{RunFilter: store.RunFilter{Verdicts: verdictsOf[in.Status], Folder: in.Cwd, IDPrefix: in.RunID}, Limit: in.Limit}
		if query.Since, err = sinceOf(in.Since); err != nil {
			return list, err
		}
		if _, err := fmt.Sscanf(cmp.Or(in.Cursor, "0-0")+"\n", "%d-%d\n", &query.After.StartedAt, &query.After.Serial); err != nil {
			return list, fault.New(fault.Invalid, "cursor %.40q is not a nextCursor of this tool; leave it out for the first page", in.Cursor)
		}
		if in.Status == StatusRunning || in.Status == StatusNeedsInput {
			query.Asking = new(in.Status == StatusNeedsInput)
		}
		page, more, err := t.Engine.Browse.Runs(ctx, call.Caller, query)
		if list.Runs = mapped(page, runRowOf); more {
			list.NextCursor = fmt.Sprintf("%d-%d", page[len(page)-1].StartedAt, page[len(page)-1].Serial)
		}
		return list, err
	})
}

func runRowOf(listed *browse.ListedRun) RunRow {
	row := RunRow{
		RunID: listed.ID, SessionID: listed.SessionID, Status: StatusRunning, Title: listed.Title, Folder: listed.Folder,
		Client: listed.CallerID, StartedAt: isotime.FromMs(listed.StartedAt), Error: listed.StoppedBy, Applied: listed.Applied,
		Verdict: verdictOf(&listed.Record), Worktree: listed.InWorktree,
	}
	if len(listed.Pending) > 0 {
		first := &listed.Pending[0]
		row.Status, row.Needs = StatusNeedsInput, "approval: "+cmp.Or(first.Command, first.Reason)
		if !first.IsApproval() {
			row.Needs = "answer: " + first.Questions[0].Question
		}
		row.Needs = textcut.Ellipsis(row.Needs, needsChars)
	}
	if outcome := listed.Outcome; outcome != nil {
		if row.Status = statusOf(outcome.Verdict); outcome.Error != nil {
			row.Error = string(outcome.Error.Code)
		}
		if digest := outcome.Digest; digest != nil {
			row.Files, row.Tokens = new(digest.FileCount()), new(digest.Tokens())
		}
	}
	return row
}
