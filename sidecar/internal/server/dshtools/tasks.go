package dshtools

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"dsh-mcp/sidecar/internal/admission"
	"dsh-mcp/sidecar/internal/approval"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/reporting"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

// taskRef is what a task's id holds: a run, or the first of several attempts. That id is all that
// Claude Code shows its model, so it has the session's too.
type taskRef struct {
	runID    string
	attempts bool
	maxChars *int
}

const attemptsPrefix = "attempts,"

func (r taskRef) id(sessionID string) string {
	id := "sessionId=" + sessionID + ",runId=" + r.runID
	if r.attempts {
		id = attemptsPrefix + id
	}
	if r.maxChars != nil {
		id += "," + strconv.Itoa(*r.maxChars)
	}
	return id
}

// lookUp reports on the runs of a task.
func (t *tools) lookUp(ctx context.Context, call *toolkit.Call, id string) (ref taskRef, _ []reporting.Report, _ error) {
	_, rest, found := strings.Cut(id, ",runId=")
	if !found {
		return ref, nil, fault.New(fault.NotFound, "there is no such task; use the taskId that the call returned")
	}
	ref.runID, rest, _ = strings.Cut(rest, ",")
	if chars, err := strconv.Atoi(rest); err == nil && chars >= 0 {
		ref.maxChars = &chars
	}
	if ref.attempts = strings.HasPrefix(id, attemptsPrefix); ref.attempts {
		reports, err := t.Engine.Reports.WaitAttempts(ctx, call.Caller, ref.runID, reporting.Wait{})
		return ref, reports, err
	}
	report, err := t.Engine.Reports.Run(ctx, call.Caller, ref.runID)
	return ref, []reporting.Report{report}, err
}

// followUp has the caller told of work that is still under way: as a task, or else by wake.
func followUp(call *toolkit.Call, ref taskRef, wake bool, reports ...reporting.Report) {
	switch {
	case call.CanDefer:
		call.Defer(taskOf(ref.id(reports[0].SessionID), reports))
	case wake:
		for i := range reports {
			call.Wake(reports[i].SessionID, reports[i].Run.ID)
		}
		call.Note("Or end your turn: you will get a message when the work ends or needs input.")
	}
}

func taskOf(id string, reports []reporting.Report) toolkit.Task {
	started := reports[0].Run.StartedAt
	updated, activity := started, ""
	for i := range reports {
		updated, activity = max(updated, reports[i].ProgressAt), cmp.Or(activity, reports[i].Activity)
	}
	return toolkit.Task{ID: id, Message: activity, CreatedAt: time.UnixMilli(started), UpdatedAt: time.UnixMilli(updated)}
}

func (t *tools) readTask(ctx context.Context, call *toolkit.Call, id string) (toolkit.Task, error) {
	ref, reports, err := t.lookUp(ctx, call, id)
	if err != nil {
		return toolkit.Task{}, err
	}
	task, active := taskOf(id, reports), false
	task.Forms, task.Cancelled = map[string]toolkit.Form{}, true
	for i := range reports {
		report := &reports[i]
		active, task.Cancelled = active || report.Active(), task.Cancelled && wasCancelled(report.Run)
		// The requests that a waiting run meets are those of the run ahead of it.
		report.NeedsInput = report.Run.State != run.Waiting && t.putRequests(ctx, call, report, task.Forms)
		task.Early = task.Early || report.NeedsInput
	}
	switch report := &reports[0]; {
	case active && !task.Early:
	case ref.attempts:
		task.Result = t.attemptsResultOf(call, reports, ref.maxChars)
	default:
		t.notePage(call, report.SessionID, report.Pending)
		result := turnResultOf(call, report, ref.maxChars)
		result.Owner, result.PermissionPreset = ownerOf(report.Owner), cmp.Or(result.PermissionPreset, report.Run.PermissionPreset)
		task.Result = result
	}
	return task, nil
}

// wasCancelled leaves out a run that a budget, or the work ahead of it, has stopped: its result says why.
func wasCancelled(record *run.Record) bool {
	outcome := record.Outcome
	return outcome != nil && outcome.Verdict == run.Cancelled && record.CancelRequested && record.StoppedBy == "" && !outcome.Parked
}

// putRequests passes on the call's answers, and adds the other requests to forms. It hands the run
// back to the caller if one cannot be settled by a form.
func (t *tools) putRequests(ctx context.Context, call *toolkit.Call, report *reporting.Report, forms map[string]toolkit.Form) (handBack bool) {
	// Only the task that shows a request counts as the caller's meeting with it.
	approval.Yields(call.Caller, report.Pending, false)
	for i := range report.Pending {
		pending := &report.Pending[i]
		shown, ok := t.formFor(call.Caller, report.SessionID, pending)
		switch answer, answered := call.Answers[pending.Key]; {
		case !pending.Askable:
			handBack = handBack || pending.News
		case ok && answered:
			handBack = !t.passOn(ctx, call, askedOf(pending, shown), answer) || handBack
		case ok && call.CanAsk:
			forms[pending.Key] = shown.Form
		default:
			handBack = true
		}
	}
	return handBack
}

func (t *tools) cancelTask(ctx context.Context, call *toolkit.Call, id string) error {
	_, reports, err := t.lookUp(ctx, call, id)
	if err != nil {
		return err
	}
	// The last go first, since they would take the slots of the others.
	for _, report := range slices.Backward(reports) {
		err = cmp.Or(t.Engine.Admission.Cancel(ctx, call.Caller, report.Run.ID, admission.Key{Scope: call.Caller.ID}), err)
	}
	return err
}
