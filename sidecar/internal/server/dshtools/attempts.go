package dshtools

import (
	"cmp"
	"context"
	"encoding/json"
	"path/filepath"
	"slices"

	"dsh-mcp/sidecar/internal/admission"
	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/reporting"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/server/toolkit"
	"dsh-mcp/sidecar/internal/store"
)

const (
	mostAttempts = 8
	// bestTextBytes keeps a result with its table small; dsh_wait_session has the rest.
	bestTextBytes = 1000
)

type attemptsInput struct {
	promptInput
	attemptOptions
}

type attemptOptions struct {
	Attempts        int      `json:"attempts"`
	Models          []string `json:"models,omitempty"`
	StopAtFirstPass bool     `json:"stopAtFirstPass,omitempty"`
}

// AttemptRow is one attempt, as its table shows it.
type AttemptRow struct {
	SessionID string `json:"sessionId"`
	Status    string `json:"status"`
	// Verdict is "passed" or "failed", once the verify command has had the last word.
	Verdict string `json:"verdict,omitempty"`
	// ErrorCode is that of an attempt whose status is error.
	ErrorCode string `json:"errorCode,omitempty"`
	Model     string `json:"model,omitempty"`
	Files     int    `json:"files"`
	Lines     int    `json:"lines"`
	Tokens    int64  `json:"tokens"`
	ElapsedMs int64  `json:"elapsedMs"`
}

// AttemptTable compares attempts. Best is set once all have ended.
type AttemptTable struct {
	Best     string       `json:"best,omitempty"`
	Attempts []AttemptRow `json:"attempts,omitempty"`
}

// AttemptsResult is the result of dsh_run_attempts.
type AttemptsResult struct {
	Status string `json:"status"`
	AttemptTable
	Cwd     string     `json:"cwd"`
	Note    string     `json:"note,omitempty"`
	Pending []*Pending `json:"pending,omitempty"`
	// These are the same for each attempt.
	Sandboxed        *bool  `json:"sandboxed,omitempty"`
	PermissionPreset string `json:"permissionPreset,omitempty"`
	Uncopied
	// The rest is the best attempt's, as in a [turnResult].
	Output        json.RawMessage `json:"output,omitempty"`
	OutputOmitted bool            `json:"outputOmitted,omitempty"`
	Truncated     bool            `json:"truncated,omitempty"`
	Chars         int             `json:"chars,omitempty"`
	Text          string          `json:"text,omitempty"`
	FilesChanged  []string        `json:"filesChanged,omitempty"`
}

func (t *tools) runAttempts() toolkit.Tool {
	params := slices.Concat(
		[]toolkit.Param{
			toolkit.Integer("attempts", "How many.").Range(2, mostAttempts).Strict().Required(),
			toolkit.Strings("models", "provider/model for each in turn, if they are to differ.").Strict(),
			toolkit.Boolean("stopAtFirstPass", "Cancel the rest when one passes verify.").Strict(),
		},
		toolkit.Undescribed(t.runPrompt().Params))
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_run_attempts", Title: "Try a task several ways", Hints: toolkit.Destructive | toolkit.OpenWorld, Uncounted: true,
		Description: "Run one task several times, each in a worktree of the same files; other arguments are dsh_run_prompt's. " +
			"best is the sessionId of the smallest change that passed verify: give it to dsh_apply_changes.",
		Params: params,
	}, t.attempts)
}

func (t *tools) attempts(ctx context.Context, call *toolkit.Call, in attemptsInput) (AttemptsResult, error) {
	wait := t.waitFor(call, in.waitOptions)
	asked, repeated := t.takeAnswers(ctx, call)
	if !repeated {
		started, err := t.startAttempts(ctx, call, &in, wait)
		if err != nil {
			return AttemptsResult{}, err
		}
		if asked.RunID = started.Run.ID; !in.Wait || call.CanDefer {
			wait = reporting.Wait{}
		}
	}
	reports, err := t.Engine.Reports.WaitAttempts(ctx, call.Caller, asked.RunID, wait)
	if err != nil {
		return AttemptsResult{}, err
	}
	for i := range reports {
		if ask := t.askPerson(call, &reports[i]); ask != nil {
			return AttemptsResult{}, ask
		}
	}
	result := t.attemptsResultOf(call, reports, in.MaxChars)
	if !in.Wait && result.Status == StatusTimedOut {
		result.Status = StatusStarted
	}
	if slices.ContainsFunc(reports, func(report reporting.Report) bool { return report.Active() }) {
		followUp(call, taskRef{runID: asked.RunID, attempts: true, maxChars: in.MaxChars}, in.Wake, reports...)
	}
	return result, nil
}

func (t *tools) startAttempts(ctx context.Context, call *toolkit.Call, in *attemptsInput, wait reporting.Wait) (admission.Started, error) {
	request, err := t.startRequest(call, &in.promptInput, wait)
	if err != nil {
		return admission.Started{}, err
	}
	request.Attempts = &admission.Attempts{Count: in.Attempts, StopAtFirstPass: in.StopAtFirstPass}
	for _, name := range in.Models {
		request.Attempts.Models = append(request.Attempts.Models, modelChoice(name, in.ReasoningEffort))
	}
	if in.ReasoningEffort != "" && in.Model == "" && len(in.Models) == 0 {
		call.Note("reasoningEffort was ignored: it needs model or models.")
	}
	request.Key.Hash = store.Hash([]any{request.Key.Hash, in.attemptOptions})
	return t.start(ctx, call, request)
}

func (t *tools) attemptsResultOf(call *toolkit.Call, reports []reporting.Report, maxChars *int) AttemptsResult {
	result := AttemptsResult{Status: StatusError, AttemptTable: tableOf(reports)}
	result.setShared(call, reports[0].Run)
	has := func(status string) bool {
		return slices.ContainsFunc(result.Attempts, func(row AttemptRow) bool { return row.Status == status })
	}
	const waitAgain = "dsh_wait_any with these sessionIds and all: true gives this table when they have ended."
	switch {
	case has(StatusNeedsInput):
		result.Status, result.Note = StatusNeedsInput, waitAgain
	case slices.ContainsFunc(reports, func(report reporting.Report) bool { return report.Active() }):
		result.Status, result.Note = StatusTimedOut, "Still running. "+waitAgain
	case result.Best != "":
		result.Status, result.Note = StatusCompleted, "Take it with dsh_apply_changes; dsh_discard_worktrees removes the worktrees."
	case has(StatusCompleted) && reports[0].Run.Verify.Line == "":
		result.Status, result.Note = StatusCompleted, "Without verify there is no best; compare them with dsh_get_changes."
	case has(StatusCompleted):
		result.Status, result.Note = StatusCompleted, "There is no best: those that passed changed nothing."
	case has(StatusError):
		result.Note = "No attempt completed; dsh_wait_session gives each one's error."
	default:
		result.Status = StatusCancelled
	}
	for i := range reports {
		switch report := &reports[i]; {
		case report.NeedsInput:
			result.Pending = append(result.Pending, pendingOf(report.SessionID, report.Pending, defaultReasonChars))
			result.Note = howToAnswer(report.Pending) + " " + result.Note
			t.notePage(call, report.SessionID, report.Pending)
		case report.SessionID == result.Best:
			result.setBest(call, report, maxChars)
		}
	}
	return result
}

// setShared says of all the attempts what the result of one would say of its folder and permission.
func (r *AttemptsResult) setShared(call *toolkit.Call, record *run.Record) {
	var one turnResult
	one.setRun(record)
	r.Cwd, r.Sandboxed, r.PermissionPreset = record.Cwd, one.Sandboxed, one.PermissionPreset
	if call.Caller.Limits != nil {
		r.PermissionPreset = record.PermissionPreset
	}
	if one.lowered != "" {
		call.Note("%s", one.lowered)
	}
	if tree := record.Worktree; tree != nil {
		subdir, _ := filepath.Rel(tree.Path, tree.Cwd) // The one lies in the other.
		r.Cwd, r.Uncopied = filepath.Join(tree.Repo, subdir), uncopiedOf(tree)
	}
}

func (r *AttemptsResult) setBest(call *toolkit.Call, best *reporting.Report, maxChars *int) {
	whole := best.Text()
	r.Output, r.FilesChanged = best.Outcome.Output, best.Outcome.Digest.FilesChanged
	text := textcut.TailBytes(whole, bestTextBytes)
	if maxChars != nil && *maxChars == 0 {
		r.Text = whole
		return
	} else if maxChars != nil {
		text = textcut.Tail(whole, *maxChars)
	}
	if r.Output != nil && encodedSize(r) > pageSize(call.Caller)-cutNoteBytes-bestTextBytes {
		r.Output, r.OutputOmitted = nil, true
		call.Note(outputOmittedNote)
	}
	if r.Text = text; len(text) < len(whole) {
		r.Truncated, r.Chars = true, textcut.Len(whole)
	}
}

// tableOf compares runs. The best is the smallest change that passed, and the earlier of two equal ones.
func tableOf(reports []reporting.Report) (table AttemptTable) {
	var best *run.Record
	ended := true
	for i := range reports {
		record := reports[i].Run
		table.Attempts, ended = append(table.Attempts, attemptRowOf(&reports[i])), ended && record.Outcome != nil
		if record.Passed() && (best == nil || record.Outcome.LinesChanged < best.Outcome.LinesChanged) {
			best = record
		}
	}
	if best != nil && ended {
		table.Best = best.SessionID
	}
	return table
}

func attemptRowOf(report *reporting.Report) AttemptRow {
	row, digest := AttemptRow{SessionID: report.SessionID, Status: StatusRunning}, report.SoFar
	if report.NeedsInput {
		row.Status = StatusNeedsInput
	}
	if outcome := report.Outcome; outcome != nil {
		row.Status, row.Lines, digest = statusOf(outcome.Verdict), outcome.LinesChanged, outcome.Digest
		if outcome.Error != nil {
			row.ErrorCode = string(outcome.Error.Code)
		}
		row.Verdict = verdictOf(report.Run)
	}
	if digest != nil {
		row.Files, row.Tokens = digest.FileCount(), digest.Tokens()
		row.Model, row.ElapsedMs = digest.Model, digest.ElapsedMs
	}
	if choice := report.Run.Model; choice != nil {
		row.Model = cmp.Or(row.Model, choice.Provider+"/"+choice.Model)
	}
	return row
}

// tableAmong compares runs that were waited for together, if they are all the attempts of one call.
// Other runs have no best, and the best of some attempts is not that of all.
func (t *tools) tableAmong(ctx context.Context, call *toolkit.Call, reports []reporting.Report) (AttemptTable, error) {
	if len(reports) == 0 || reports[0].Run == nil || reports[0].Run.Attempt == nil {
		return AttemptTable{}, nil
	}
	started, err := t.Engine.Reports.Attempts(ctx, call.Caller, reports[0].Run.ID)
	if len(started) != len(reports) || slices.ContainsFunc(reports, func(report reporting.Report) bool {
		return report.Run == nil || !slices.Contains(started, report.Run.ID)
	}) {
		return AttemptTable{}, err
	}
	return tableOf(reports), nil
}
