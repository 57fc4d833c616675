package dshtools

import (
	"context"
	"strings"

	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/git/checkout"
	"dsh-mcp/sidecar/internal/landing"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

type moveInput struct {
	sessionInput
	RunID   string `json:"runId"`
	DryRun  bool   `json:"dryRun"`
	Markers bool   `json:"markers"`
}

// Moved is what the results of dsh_apply_changes and dsh_undo_changes share.
type Moved struct {
	SessionID string `json:"sessionId"`
	Root      string `json:"root"`
	// Files are those that were written or, if nothing was, would be.
	Files         []landing.File      `json:"files"`
	FileCount     int                 `json:"fileCount"`
	Conflicts     []checkout.Conflict `json:"conflicts"`
	ConflictCount int                 `json:"conflictCount"`
}

type applyResult struct {
	Applied  bool `json:"applied"`
	Verified bool `json:"verified"`
	Moved
}

type undoResult struct {
	Undone bool `json:"undone"`
	Moved
}

func moveParams() []toolkit.Param {
	return []toolkit.Param{
		sessionIDParam(),
		toolkit.String("runId", "Only this run.").Strict(),
		toolkit.Boolean("dryRun", "Only tell.").Strict(),
		toolkit.Boolean("markers", "Write despite conflicts, with conflict markers.").Strict(),
	}
}

func (in moveInput) request(call *toolkit.Call) landing.Request {
	return landing.Request{Caller: call.Caller, SessionID: in.SessionID, RunID: in.RunID, DryRun: in.DryRun, Markers: in.Markers}
}

func (t *tools) applyChanges() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_apply_changes", Title: "Apply a session's changes", Hints: toolkit.Destructive | toolkit.Idempotent, Closed: true,
		Description: "Merge what is new of a worktree session's change into the user's checkout, or put back what undo took. " +
			"All or nothing: on conflicts nothing is written. verified: the checkout now holds exactly the files that passed verify.",
		Params: moveParams(),
	}, func(ctx context.Context, call *toolkit.Call, in moveInput) (applyResult, error) {
		result, err := t.Engine.Landing.Apply(ctx, in.request(call))
		if err != nil {
			return applyResult{}, err
		}
		if result.Nothing {
			call.Note("There is nothing to apply: the session changed no file, or its change is applied already.")
		}
		return applyResult{result.Done, result.Verified, movedOf(call, in, result)}, nil
	})
}

func (t *tools) undoChanges() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_undo_changes", Title: "Undo a session's changes", Hints: toolkit.Destructive | toolkit.Idempotent, Closed: true,
		Description: "Take back what was applied from a session, or what it changed in place. Later edits survive; on conflicts nothing is written.",
		Params:      moveParams(),
	}, func(ctx context.Context, call *toolkit.Call, in moveInput) (undoResult, error) {
		result, err := t.Engine.Landing.Undo(ctx, in.request(call))
		if err != nil {
			return undoResult{}, err
		}
		if result.Nothing {
			call.Note("There is nothing to undo: the session's change was never applied to %s, or is undone already.", result.Root)
		}
		return undoResult{result.Done, movedOf(call, in, result)}, nil
	})
}

func movedOf(call *toolkit.Call, in moveInput, result landing.Result) Moved {
	switch conflicts := len(result.Conflicts) > 0; {
	case in.DryRun:
		call.Note("This was a dry run, so nothing was written.")
	case conflicts && result.Done:
		call.Note("Resolve the conflict markers. A conflict that markers cannot show left its file as it was.")
	case conflicts:
		call.Note("Nothing was written. Clear the conflicts in the checkout and try again, or pass markers: true.")
	}
	if len(result.Skipped) > 0 {
		call.Note("Left alone, being ignored by git or outside the checkout: %s.", textcut.Ellipsis(strings.Join(result.Skipped, ", "), 600))
	}
	for _, warning := range result.Warnings {
		call.Note("%s", warning)
	}
	moved := Moved{SessionID: in.SessionID, Root: result.Root, FileCount: len(result.Files), ConflictCount: len(result.Conflicts)}
	const noteBytes = 1500
	room := pageSize(call.Caller) - noteBytes
	moved.Conflicts = firstThatFit(result.Conflicts, room/2)
	moved.Files = firstThatFit(result.Files, room-encodedSize(moved))
	return moved
}

// firstThatFit returns the start of a result's list that takes at most room bytes.
func firstThatFit[T any](all []T, room int) []T {
	count := 0
	for ; count < len(all); count++ {
		if room -= nestedSize(all[count], 2) + len(","); room < 0 {
			break
		}
	}
	return orEmpty(all[:count])
}

type discardInput struct {
	SessionIDs []string `json:"sessionIds"`
}

// Discarded is the result of dsh_discard_worktrees.
type Discarded struct {
	Removed []landing.Removed `json:"removed"`
}

func (t *tools) discardWorktrees() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_discard_worktrees", Title: "Discard worktrees", Hints: toolkit.Destructive | toolkit.Idempotent, Closed: true,
		Description: "Remove sessions' worktrees, whatever they hold. Their diffs can still be read and applied.",
		Params:      []toolkit.Param{toolkit.Strings("sessionIds", "The sessions.").Required().Range(1, 100)},
	}, func(ctx context.Context, call *toolkit.Call, in discardInput) (Discarded, error) {
		removed, err := t.Engine.Landing.Discard(ctx, call.Caller, in.SessionIDs)
		return Discarded{orEmpty(removed)}, err
	})
}
