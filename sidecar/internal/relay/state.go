package relay

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/store"
)

const newestStateVersion = 3

// stateFile is Relay's state.json. Version 1 has only services and runs.
type stateFile struct {
	SchemaVersion int
	Services      []serviceView
	Runs          []struct {
		Snapshot    runView
		PromptRPCID string
	}
	Operations       []operationView
	PermissionLeases []struct {
		SessionID, OwnerOperationID, State, CreatedAt string
		PreviousPermission, GrantedPermission         string
	}
}

// importState takes in each file whose content is new, and only ever reads it. The error
// names those that were skipped.
func (t *tools) importState(ctx context.Context) error {
	var legacy legacyState
	var skipped []error
	for _, path := range t.StateFiles {
		data, err := os.ReadFile(path) //nolint:gosec // The user's own settings name the file.
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			source := fmt.Sprintf("Relay's state %x", sha256.Sum256(data))
			// If the store cannot say, importing again changes nothing.
			if done, _ := t.Engine.Store.Done(ctx, source); done {
				continue
			}
			var state *stateFile
			if state, err = parseState(data); err == nil {
				state.addTo(&legacy)
				legacy.Sources = append(legacy.Sources, source)
			}
		}
		if err != nil {
			skipped = append(skipped, fmt.Errorf("%s was not imported and is left as it is; repair or remove it: %w", path, err))
		}
	}
	if len(legacy.Sources) > 0 {
		if err := t.takeIn(ctx, &legacy); err != nil {
			skipped = append(skipped, fmt.Errorf("the next start will try again to import Relay's state: %w", err))
		}
	}
	return errors.Join(skipped...)
}

func parseState(data []byte) (*stateFile, error) {
	state := new(stateFile)
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), state); err != nil {
		return nil, fmt.Errorf("it is damaged (%w)", err)
	}
	if state.SchemaVersion < 1 || state.SchemaVersion > newestStateVersion {
		return nil, fmt.Errorf("it has schemaVersion %d, and only 1 to %d are known", state.SchemaVersion, newestStateVersion)
	}
	for i := range state.Runs {
		if record := &state.Runs[i].Snapshot; record.RunID == "" || record.SessionID == "" || epochMs(record.StartedAt) == 0 {
			return nil, fmt.Errorf("it is damaged (run %d lacks an id, a session or a start time)", i+1)
		}
	}
	if slices.ContainsFunc(state.Services, func(s serviceView) bool { return s.ServiceID == "" }) ||
		slices.ContainsFunc(state.Operations, func(o operationView) bool { return o.OperationID == "" }) {
		return nil, errors.New("it is damaged (a service or an operation lacks its id)")
	}
	return state, nil
}

func (s *stateFile) addTo(legacy *legacyState) {
	for i := range s.Services {
		old := &s.Services[i]
		service := store.Service{
			ID: old.ServiceID, WorkspaceID: old.WorkspaceID, Path: old.Workspace, BrowserOpened: old.BrowserOpened,
			BrowserError: valueOf(old.BrowserError), AttachedAt: epochMs(old.AttachedAt),
		}
		if old.Status != running {
			service.StoppedAt = cmp.Or(epochMs(valueOf(old.StoppedAt)), service.AttachedAt, 1)
		}
		legacy.Services = append(legacy.Services, service)
	}

	runs := map[string]*run.Record{}
	byOperation := map[string]*run.Record{}
	for i := range s.Runs {
		record := s.Runs[i].Snapshot.stored(s.Runs[i].PromptRPCID)
		runs[record.ID], byOperation[record.OperationID] = record, record
		legacy.Runs = append(legacy.Runs, record)
	}
	runIDs := map[string]string{}
	for i := range s.Operations {
		operation := s.Operations[i].stored()
		runIDs[operation.ID] = operation.RunID
		legacy.Operations = append(legacy.Operations, operation)
		if record := runs[operation.RunID]; record != nil && record.Outcome == nil && record.RequestID() != "" &&
			operation.Kind == store.Steer && operation.State != store.Refused {
			record.Steps = append(record.Steps, sentStep(run.StepSteer, operation.RequestID, run.Unknown))
		}
	}

	for _, lease := range s.PermissionLeases {
		record := cmp.Or(byOperation[lease.OwnerOperationID], runs[runIDs[lease.OwnerOperationID]])
		// Relay also leased new sessions, and so widened a read-only one when its run ended.
		widens := access.Width(lease.PreviousPermission) > access.Width(lease.GrantedPermission)
		if lease.State == "released" || (record != nil && !record.SessionReused && widens) {
			continue
		}
		if record == nil {
			// Relay stopped between the lease and the run. A run with no prompt just gives it back.
			record = &run.Record{
				ID: cmp.Or(runIDs[lease.OwnerOperationID], lease.OwnerOperationID), OperationID: lease.OwnerOperationID,
				SessionID: lease.SessionID, StartedAt: epochMs(lease.CreatedAt), State: run.Preparing,
				Steps: []run.Step{{Kind: run.StepTask, Delivery: run.Pending}},
			}
			legacy.Runs = append(legacy.Runs, record)
		}
		record.Lease = &run.Lease{Previous: lease.PreviousPermission, Granted: lease.GrantedPermission}
	}
}

// stored keeps the outcome of a run that Relay saw end. Any other is left to the Harness's log.
func (v *runView) stored(requestID string) *run.Record {
	record := &run.Record{
		ID: v.RunID, SessionID: v.SessionID, OperationID: v.OperationID, Key: v.IdempotencyKey,
		ParentID: valueOf(v.ParentRunID), ServiceID: valueOf(v.ServiceID), StartedAt: epochMs(v.StartedAt),
		Cwd: v.Workspace, SessionReused: v.SessionReused, ImageCount: v.TaskImageCount, Warnings: v.Warnings,
		Settings: run.Settings{AgentPreset: valueOf(v.AgentPreset), PermissionPreset: valueOf(v.PermissionPreset), Model: v.ModelSelection},
		State:    run.Queued, Prepared: true, CancelRequested: v.CancelRequested,
		Steps: []run.Step{sentStep(run.StepTask, requestID, cmp.Or(v.PromptAdmission, run.Accepted))},
	}
	if v.TaskPersisted {
		record.Task = v.Task
	}
	if requestID == "" {
		record.State = run.Preparing
	}
	for verdict, status := range statusOfVerdict {
		if status != v.Status {
			continue
		}
		record.State, record.Outcome = run.Done, &run.Outcome{
			Verdict: verdict, MessageID: valueOf(v.PromptMessageID), LastSeq: v.LastEventSeq,
			FinishedAt: cmp.Or(epochMs(valueOf(v.FinishedAt)), record.StartedAt),
		}
		if v.AssistantText != "" {
			record.Outcome.Answers = []string{v.AssistantText}
		}
		if v.AssistantTextTruncated {
			record.Warnings = append(record.Warnings, textWasCut)
		}
		if v.Error != nil {
			record.Outcome.Error = &fault.Error{Message: *v.Error}
		}
	}
	return record
}

// sentStep is a prompt that was sent so long ago that the log has it, or never will.
func sentStep(kind run.StepKind, requestID string, delivery run.Delivery) run.Step {
	return run.Step{Kind: kind, RequestID: requestID, Delivery: delivery, ConfirmBy: 1}
}

func (v *operationView) stored() *store.Operation {
	return &store.Operation{
		ID: v.OperationID, Kind: v.Kind, RunID: v.RunID, Scope: v.ClientPrincipalID, Key: v.IdempotencyKey, Hash: v.RequestFingerprint,
		RequestID: v.RPCID, MessageID: valueOf(v.MessageID), State: v.State, Error: valueOf(v.Error),
		CreatedAt: epochMs(v.CreatedAt), UpdatedAt: epochMs(v.UpdatedAt),
	}
}

func valueOf(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}

// epochMs gives zero for what is not a time.
func epochMs(text string) int64 {
	at, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		return 0
	}
	return at.UnixMilli()
}
