package dshtools

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"dsh-mcp/sidecar/internal/admission"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/reporting"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

// A task is a run. Its id is all that Claude Code shows its model, so that holds both of the run's.
func taskID(record *run.Record, maxChars *int) string {
	id := "sessionId=" + record.SessionID + ",runId=" + record.ID
	if maxChars != nil {
		id += "," + strconv.Itoa(*maxChars)
	}
	return id
}

func parseTaskID(id string) (runID string, maxChars *int, err error) {
	_, runID, found := strings.Cut(id, ",runId=")
	if !found {
		return "", nil, fault.New(fault.NotFound, "there is no such task; use the taskId that the call returned")
	}
	runID, rest, _ := strings.Cut(runID, ",")
	if chars, err := strconv.Atoi(rest); err == nil && chars >= 0 {
		maxChars = &chars
	}
	return runID, maxChars, nil
}

func taskOf(id string, report *reporting.Report) toolkit.Task {
	return toolkit.Task{
		ID: id, Message: report.Activity,
		CreatedAt: time.UnixMilli(report.Run.StartedAt), UpdatedAt: time.UnixMilli(max(report.ProgressAt, report.Run.StartedAt)),
	}
}

func (t *tools) readTask(ctx context.Context, call *toolkit.Call, id string) (toolkit.Task, error) {
	runID, maxChars, err := parseTaskID(id)
	if err != nil {
		return toolkit.Task{}, err
	}
	// A wait that is over at once still counts as the caller's meeting with each request.
	report, err := t.Engine.Reports.WaitRun(ctx, call.Caller, runID, reporting.Wait{Until: call.Arrived})
	if err != nil {
		return toolkit.Task{}, err
	}
	task := taskOf(id, &report)
	switch {
	case !report.Active():
		// A budget, or the work ahead of it, stops a run too; its result then says why.
		task.Cancelled = report.Outcome.Verdict == run.Cancelled && report.Run.CancelRequested && report.Run.StoppedBy == "" && !report.Outcome.Parked
	// The requests that a waiting run meets are those of the run ahead of it.
	case !report.NeedsInput || report.Run.State == run.Waiting:
		return task, nil
	default:
		if task.Forms, task.Early = t.putRequests(ctx, call, &report); !task.Early {
			return task, nil
		}
	}
	t.notePage(call, report.SessionID, report.Pending)
	result := turnResultOf(&report, maxChars)
	result.Owner, result.PermissionPreset = ownerOf(report.Owner), cmp.Or(result.PermissionPreset, report.Run.PermissionPreset)
	task.Result = result
	return task, nil
}

// putRequests passes on the call's answers, and returns the forms that are left. It hands the run
// back to the caller if a request cannot be settled by a form.
func (t *tools) putRequests(ctx context.Context, call *toolkit.Call, report *reporting.Report) (forms map[string]toolkit.Form, handBack bool) {
	forms = map[string]toolkit.Form{}
	for i := range report.Pending {
		pending := &report.Pending[i]
		shown, ok := t.formFor(call.Caller, report.SessionID, pending)
		switch answer, answered := call.Answers[pending.Key]; {
		case !pending.Askable:
			handBack = handBack || pending.News
		case !ok:
			handBack = true
		case answered:
			handBack = !t.passOn(ctx, call, askedOf(pending, shown), answer) || handBack
		case call.CanAsk:
			forms[pending.Key] = shown.Form
		default:
			handBack = true
		}
	}
	return forms, handBack
}

func (t *tools) cancelTask(ctx context.Context, call *toolkit.Call, id string) error {
	runID, _, err := parseTaskID(id)
	if err != nil {
		return err
	}
	return t.Engine.Admission.Cancel(ctx, call.Caller, runID, admission.Key{Scope: call.Caller.ID})
}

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
