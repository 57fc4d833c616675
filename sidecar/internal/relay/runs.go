package relay

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/reporting"
	"dsh-mcp/sidecar/internal/runner"
	"dsh-mcp/sidecar/internal/server/toolkit"
	"dsh-mcp/sidecar/internal/store"
)

type runInput struct {
	RunID          string
	IdempotencyKey string
	TimeoutMs      int64
}

func (t *tools) getRun(ctx context.Context, call *toolkit.Call, in runInput) (*runView, error) {
	report, err := t.Engine.Reports.Run(ctx, call.Caller, in.RunID)
	if err != nil {
		return nil, err
	}
	return t.viewRun(&report), nil
}

func (t *tools) waitRun(ctx context.Context, call *toolkit.Call, in runInput) (*runView, error) {
	wait := reporting.Wait{Until: call.Arrived.Add(time.Duration(in.TimeoutMs) * time.Millisecond), AlwaysYield: true}
	if call.WantsProgress() {
		wait.Progress = call.Progress
	}
	report, err := t.Engine.Reports.WaitRun(ctx, call.Caller, in.RunID, wait)
	if err != nil {
		return nil, err
	}
	return t.viewRun(&report), nil
}

func (t *tools) cancelRun(ctx context.Context, call *toolkit.Call, in runInput) (*runView, error) {
	key := keyOf(call, in.IdempotencyKey, object{"runId": in.RunID}, nil)
	if err := t.Engine.Admission.Cancel(ctx, call.Caller, in.RunID, key); err != nil {
		return nil, err
	}
	return t.getRun(ctx, call, in)
}

func (t *tools) openRun(ctx context.Context, call *toolkit.Call, in runInput) (*runView, error) {
	view, err := t.getRun(ctx, call, in)
	if err == nil {
		t.show(ctx, view)
	}
	return view, err
}

func (t *tools) getRunSummary(ctx context.Context, call *toolkit.Call, in runInput) (*summary, error) {
	report, err := t.Engine.Reports.Run(ctx, call.Caller, in.RunID)
	if err != nil {
		return nil, err
	}
	return summarise(&report), nil
}

type listInput struct {
	ServiceID, Cursor string
	Limit             int
}

type listOutput struct {
	Runs       []*runView `json:"runs"`
	NextCursor string     `json:"nextCursor,omitempty"`
}

func (t *tools) listRuns(ctx context.Context, call *toolkit.Call, in listInput) (*listOutput, error) {
	cursor, err := strconv.ParseInt(cmp.Or(in.Cursor, "0"), 10, 64)
	if err != nil || cursor < 0 {
		return nil, fault.New(codeInvalidCursor, "cursor must be a nextCursor that list_runs gave; leave it out to start again")
	}
	page, err := t.Engine.Reports.Runs(ctx, call.Caller, in.ServiceID, cursor, in.Limit)
	if err != nil {
		return nil, err
	}
	out := &listOutput{Runs: make([]*runView, len(page.Reports))}
	for i := range page.Reports {
		out.Runs[i] = t.viewRun(&page.Reports[i])
	}
	if page.Next != 0 {
		out.NextCursor = strconv.FormatInt(page.Next, 10)
	}
	return out, nil
}

// operationView is also the form in which Relay stored an operation.
type operationView struct {
	OperationID        string               `json:"operationId"`
	ClientPrincipalID  string               `json:"clientPrincipalId"`
	IdempotencyKey     string               `json:"idempotencyKey"`
	RequestFingerprint string               `json:"requestFingerprint"`
	RunID              string               `json:"runId"`
	Kind               store.OperationKind  `json:"kind"`
	RPCID              string               `json:"rpcId"`
	FencingEpoch       int                  `json:"fencingEpoch"`
	State              store.OperationState `json:"state"`
	MessageID          *string              `json:"messageId"`
	Error              *string              `json:"error"`
	CreatedAt          string               `json:"createdAt"`
	UpdatedAt          string               `json:"updatedAt"`
}

func viewOperation(o *store.Operation) operationView {
	return operationView{
		OperationID: o.ID, ClientPrincipalID: o.Scope, IdempotencyKey: cmp.Or(o.Key, o.ID), RequestFingerprint: o.Hash,
		RunID: o.RunID, Kind: o.Kind, RPCID: cmp.Or(o.RequestID, o.ID), State: o.State, MessageID: nullable(o.MessageID), Error: nullable(o.Error),
		CreatedAt: timestamp(o.CreatedAt), UpdatedAt: timestamp(o.UpdatedAt),
	}
}

type operationInput struct{ OperationID string }

func (t *tools) getOperation(ctx context.Context, call *toolkit.Call, in operationInput) (object, error) {
	operation, err := t.Engine.Admission.Operation(ctx, call.Caller, in.OperationID, false)
	return object{"operation": viewOperation(&operation)}, err
}

func (t *tools) reconcileOperation(ctx context.Context, call *toolkit.Call, in operationInput) (object, error) {
	operation, err := t.Engine.Admission.Operation(ctx, call.Caller, in.OperationID, true)
	if err != nil {
		return nil, err
	}
	run, err := t.getRun(ctx, call, runInput{RunID: operation.RunID})
	if fault.Is(err, fault.NotFound) {
		err = nil
	}
	return object{"operation": viewOperation(&operation), "run": run}, err
}

func (t *tools) reconcilePermissions(ctx context.Context, call *toolkit.Call, in struct{ SessionID string }) (object, error) {
	if _, err := t.Engine.Auth.Authorize(ctx, call.Caller, in.SessionID); err != nil {
		return nil, err
	}
	unsettled, err := t.Engine.Runners.SettleLeases(ctx, in.SessionID)
	return object{"sessionId": in.SessionID, "restored": runner.CheckUnleased(unsettled) == nil}, err
}
