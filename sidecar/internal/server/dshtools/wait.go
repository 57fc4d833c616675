package dshtools

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/reporting"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

const mostSessionsAwaited = 100

type waitOptions struct {
	TimeoutMs int64 `json:"timeoutMs"`
	MaxChars  *int  `json:"maxChars"`
}

func timeoutParam() toolkit.Param {
	return toolkit.Integer("timeoutMs", "Longest wait; the run goes on after it. Default: as long as your client allows.").
		Range(1000, 86_400_000)
}

func maxCharsParam() toolkit.Param {
	return toolkit.Integer("maxChars", "Keep only this much of the end of text; 0 keeps all. Default: what fits the result in about 24 KB.").Range(0, 10_000_000)
}

func (t *tools) waitFor(call *toolkit.Call, options waitOptions) reporting.Wait {
	limit := time.Duration(options.TimeoutMs) * time.Millisecond
	if limit == 0 && !t.Config.TurnTimeoutSet {
		limit = call.Caller.LongestWait()
	}
	// A call that the client drops loses the run's ids.
	if limit = cmp.Or(limit, t.Config.TurnTimeout); call.Caller.CallLimit > 0 {
		limit = min(limit, call.Caller.LongestWait())
	}
	wait := reporting.Wait{Until: call.Arrived.Add(limit), WithDigest: true}
	// A form used up the caller's first meeting with its request, of which its model has heard nothing.
	wait.AlwaysYield = call.State != ""
	if call.WantsProgress() {
		wait.Progress = call.Progress
	}
	return wait
}

type waitInput struct {
	sessionInput
	waitOptions
	RunID    string `json:"runId"`
	Limit    int    `json:"limit"`
	Narrated *int   `json:"narrated"`
}

// WaitResult is the result of dsh_wait_session, and has all of dsh_run_prompt's.
type WaitResult struct {
	turnResult
	Listed        *bool          `json:"listed,omitempty"`
	WaitedMs      int64          `json:"waitedMs"`
	Narration     []string       `json:"narration,omitempty"`
	TotalMessages *int           `json:"totalMessages,omitempty"`
	Messages      []messageShape `json:"messages,omitzero"`
}

func waitResultOf(call *toolkit.Call, report *reporting.Report, maxChars *int) WaitResult {
	result := WaitResult{turnResult: turnResultOf(call, report, maxChars), WaitedMs: time.Since(call.Arrived).Milliseconds()}
	result.ownership = ownershipOf(report.Owner, call.Caller)
	if report.Unknown {
		result.Listed = new(false)
	}
	return result
}

func (t *tools) waitSession() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_wait_session", Title: "Wait for a session", Hints: toolkit.ReadOnly, Uncounted: true,
		Description: "Wait until a session's work ends or needs input; the result is as for dsh_run_prompt. On timedOut, call again. " +
			"If nothing is running, status is idle and text is the last turn's.",
		Params: []toolkit.Param{
			sessionIDParam(),
			toolkit.String("runId", "Wait for this run, and get its result even if it ended long ago. Default: your newest unfinished run, else the running work."),
			timeoutParam(),
			maxCharsParam(),
			toolkit.Integer("limit", "Also return this many of the last messages, uncut.").Range(0, mostMessages).Default(0),
			toolkit.Integer("narrated", "Makes text the final message alone. The others, less this many, are narration; a new one ends the wait.").Range(0, 1<<30),
		},
	}, t.wait)
}

func (t *tools) wait(ctx context.Context, call *toolkit.Call, in waitInput) (WaitResult, error) {
	if asked, repeated := t.takeAnswers(ctx, call); repeated && in.RunID == "" {
		in.RunID = asked.RunID
	}
	report, err := t.awaitReport(ctx, call, in)
	if err != nil {
		return WaitResult{}, err
	}
	if ask := t.askPerson(call, &report); ask != nil {
		return WaitResult{}, ask
	}
	t.notePage(call, report.SessionID, report.Pending)
	var narration []string
	if in.Narrated != nil {
		narration = report.Answers[min(*in.Narrated, report.Narrated):report.Narrated]
		report.Answers = report.Answers[report.Narrated:]
	}
	result := waitResultOf(call, &report, in.MaxChars)
	result.Narration = narration
	if in.Limit > 0 && !report.Unknown {
		transcript, err := t.Engine.Browse.Transcript(ctx, call.Caller, in.SessionID)
		if err != nil {
			return WaitResult{}, err
		}
		all := transcript.Messages
		result.TotalMessages, result.Messages = new(len(all)), messagesOf(all[max(0, len(all)-in.Limit):], 0)
	}
	return result, nil
}

func (t *tools) awaitReport(ctx context.Context, call *toolkit.Call, in waitInput) (reporting.Report, error) {
	wait := t.waitFor(call, in.waitOptions)
	if wait.Narrated = in.Narrated; in.RunID == "" {
		return t.Engine.Reports.WaitSession(ctx, call.Caller, in.SessionID, wait)
	}
	if report, err := t.runIn(ctx, call, in.SessionID, in.RunID); err != nil || !report.Active() {
		return report, err
	}
	return t.Engine.Reports.WaitRun(ctx, call.Caller, in.RunID, wait)
}

// runIn reports on a run, which must be of that session.
func (t *tools) runIn(ctx context.Context, call *toolkit.Call, sessionID, runID string) (reporting.Report, error) {
	report, err := t.Engine.Reports.Run(ctx, call.Caller, runID)
	if err == nil && report.SessionID != sessionID {
		err = fault.New(fault.Invalid, "run %s belongs to session %q, not %q; correct one of the ids", runID, report.SessionID, sessionID)
	}
	return report, err
}

type waitAnyInput struct {
	waitOptions
	SessionIDs []string `json:"sessionIds"`
	All        bool     `json:"all"`
}

// WaitAnyResult is the result of dsh_wait_any.
type WaitAnyResult struct {
	StillRunning []string `json:"stillRunning"`
	AttemptTable
	Results []any `json:"results"`
}

func (t *tools) waitAny() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_wait_any", Title: "Wait for several sessions", Hints: toolkit.ReadOnly, Uncounted: true,
		Description: "Wait until one of several sessions, or all, has ended; any that needs input ends the wait too. results has " +
			"those, each session's newest run as from dsh_wait_session, and stillRunning the " +
			"ids of the rest. Wait again with stillRunning and any that needed input.",
		Params: []toolkit.Param{
			toolkit.Strings("sessionIds", "The sessions' ids.").Required().Range(1, mostSessionsAwaited),
			toolkit.Boolean("all", "Wait for all of them.").Default(false),
			timeoutParam(),
			maxCharsParam(),
		},
	}, func(ctx context.Context, call *toolkit.Call, in waitAnyInput) (WaitAnyResult, error) {
		var ids []string
		for _, id := range in.SessionIDs {
			if !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
		reports, err := t.Engine.Reports.WaitAny(ctx, call.Caller, ids, in.All, t.waitFor(call, in.waitOptions))
		result := WaitAnyResult{StillRunning: []string{}}
		if err == nil {
			result.AttemptTable, err = t.tableAmong(ctx, call, reports)
		}
		var done []*reporting.Report
		for i := range reports {
			if report := &reports[i]; report.Active() && !report.NeedsInput {
				result.StillRunning = append(result.StillRunning, report.SessionID)
			} else {
				done = append(done, report)
				t.notePage(call, report.SessionID, report.Pending)
			}
		}
		result.Results = resultsOf(call, done, in.MaxChars, pageSize(call.Caller)-encodedSize(result))
		if err == nil && len(done) == 0 {
			call.Note("All are still running; only the wait has ended. Call again.")
		}
		return result, err
	})
}

// resultsOf lets several results share the room of one. maxChars means for each what it does to [turnResultOf].
func resultsOf(call *toolkit.Call, reports []*reporting.Report, maxChars *int, room int) []any {
	results := mapped(reports, func(report **reporting.Report) WaitResult {
		return waitResultOf(call, *report, new(0))
	})
	var texts []string
	if maxChars != nil && *maxChars > 0 {
		texts = mapped(results, func(result *WaitResult) string { return result.takeText(*maxChars) })
	} else if maxChars != nil {
		room = math.MaxInt
	}
	shared, briefs := share(results, room-cutNoteBytes)
	for i, text := range texts {
		results[i].Text = text
	}
	if briefs > 0 {
		call.Note("%d results have only their status; dsh_wait_session gives each in full.", briefs)
	}
	return orEmpty(shared)
}
