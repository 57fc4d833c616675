package dshtools

import (
	"context"
	"fmt"
	"hash/crc32"
	"strings"

	"dsh-mcp/sidecar/internal/changes"
	"dsh-mcp/sidecar/internal/engine"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/toolkit"
)

const (
	// diffPageBytes leaves room in a result for the list of files.
	diffPageBytes = 18_000
	mostFiles     = 500
	// A cursor is an offset and the diff's checksum, so that pages of two diffs are never joined.
	cursorForm = "%d-%08x"
)

type changesInput struct {
	sessionInput
	Cursor string `json:"cursor"`
}

type changesResult struct {
	SessionID  string         `json:"sessionId"`
	Source     string         `json:"source"`
	Root       string         `json:"root"`
	Running    bool           `json:"running,omitempty"`
	FileCount  int            `json:"fileCount"`
	DiffBytes  int            `json:"diffBytes"`
	NextCursor string         `json:"nextCursor,omitempty"`
	Overlaps   []string       `json:"overlapsWith,omitempty"`
	Files      []changes.File `json:"files"`
	Diff       string         `json:"diff"`
}

func (t *tools) getChanges() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_get_changes", Title: "Get a session's changes", Hints: toolkit.ReadOnly,
		Description: "Get the files that a session changed, and a unified diff that git apply accepts in root. In a git repository " +
			"it covers shell commands and new files, and leaves out what was dirty before. Pass nextCursor as cursor and join the pages.",
		Params: []toolkit.Param{sessionIDParam(), toolkit.String("cursor", "The last page's nextCursor.")},
	}, t.changes)
}

func (t *tools) changes(ctx context.Context, call *toolkit.Call, in changesInput) (changesResult, error) {
	found, err := t.Engine.Changes(ctx, call.Caller, in.SessionID)
	if err != nil {
		return changesResult{}, err
	}
	offset, sum := 0, crc32.ChecksumIEEE([]byte(found.Diff))
	if in.Cursor != "" {
		var pagedSum uint32
		if _, err := fmt.Sscanf(in.Cursor, cursorForm, &offset, &pagedSum); err != nil || pagedSum != sum {
			return changesResult{}, fault.New(fault.Invalid, "cursor %q is not from this diff, which may have changed since; "+
				"start again without a cursor", in.Cursor)
		}
	}
	result := changesResult{
		SessionID: in.SessionID, Source: found.Source, Root: found.Root, Running: found.Running, Overlaps: found.Overlapping,
		FileCount: len(found.Files), DiffBytes: len(found.Diff), Files: orEmpty(found.Files[:min(len(found.Files), mostFiles)]),
	}
	var next int
	if result.Diff, next = changes.Page(found.Diff, offset, diffPageBytes); next != 0 {
		result.NextCursor = fmt.Sprintf(cursorForm, next, sum)
	}
	noteLimits(call, &found)
	return result, nil
}

// noteLimits says what the result may lack or wrongly hold.
func noteLimits(call *toolkit.Call, found *engine.Changes) {
	if found.Source != engine.FromGit {
		call.Note("This is from the file tools' events, not git, because %s. What shell commands changed is missing.", found.Why)
	}
	if found.Running {
		call.Note("The session is still running, so this may change.")
	}
	if len(found.Overlapping) > 0 {
		call.Note("Other runs overlapped with this one in the same directory tree, and their changes may be included. " +
			"Use worktree: true to keep parallel runs apart.")
	}
	if len(found.Files) > mostFiles {
		call.Note("files has the first %d of %d; the diff has all.", mostFiles, len(found.Files))
	}
	if len(found.Undiffed) > 0 {
		call.Note("Changed but not in the diff, being too large or their earlier text unknown: %s.", someOf(found.Undiffed))
	}
	if len(found.Overwritten) > 0 {
		call.Note("The earlier line ends of these replaced files are not on record, so the diff assumes the new ones: %s.",
			someOf(found.Overwritten))
	}
}

func someOf(paths []string) string {
	const most = 20
	if len(paths) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(paths[:most], ", "), len(paths)-most)
	}
	return strings.Join(paths, ", ")
}
