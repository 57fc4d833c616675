package dshtools

import (
	"context"
	"fmt"
	"hash/crc32"
	"strings"
	"sync/atomic"
	"time"

	"dsh-mcp/sidecar/internal/evidence"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

const (
	// changesPageBytes is what one page holds of files and diff together, and fileBytes what a
	// file's entry takes beside its path.
	changesPageBytes = 18_000
	fileBytes        = 60
	// keepPaged is how long the next page may be asked for without comparing the files again.
	keepPaged = time.Minute
)

// changesCursor has a checksum, so that pages of two diffs are never joined.
type changesCursor struct{ files, diff, sum uint32 }

const changesCursorForm = "%d-%d-%08x"

// pagedChanges keeps the changes that were last paged. Making them again for each page would take
// quadratic time, and those of a running session might never hold still for long enough.
type pagedChanges struct {
	latest atomic.Pointer[keptChanges]
	expiry *time.Timer
}

type keptChanges struct {
	evidence.Changes
	reader changesReader
	sum    uint32
}

type changesReader struct {
	callerID, sessionID string
	limited             bool
}

type changesInput struct {
	sessionInput
	Cursor string `json:"cursor"`
}

type changesResult struct {
	SessionID  string     `json:"sessionId"`
	Source     string     `json:"source"`
	Root       string     `json:"root"`
	Running    bool       `json:"running,omitempty"`
	FileCount  int        `json:"fileCount"`
	DiffBytes  int        `json:"diffBytes"`
	NextCursor string     `json:"nextCursor,omitempty"`
	Overlaps   []string   `json:"overlapsWith,omitempty"`
	Files      []git.File `json:"files"`
	Diff       string     `json:"diff"`
}

func (t *tools) getChanges() toolkit.Tool {
	paged := &pagedChanges{}
	paged.expiry = time.AfterFunc(keepPaged, func() { paged.latest.Store(nil) })
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_get_changes", Title: "Get a session's changes", Hints: toolkit.ReadOnly,
		Description: "Get the files that a session changed, and a unified diff that git apply accepts in root. In a git repository " +
			"it covers shell commands and new files, and leaves out what was dirty before. Pass nextCursor as cursor and join the pages' files and diff.",
		Params: []toolkit.Param{sessionIDParam(), toolkit.String("cursor", "The last page's nextCursor.")},
	}, func(ctx context.Context, call *toolkit.Call, in changesInput) (changesResult, error) {
		return t.changes(ctx, call, in, paged)
	})
}

func (t *tools) changes(ctx context.Context, call *toolkit.Call, in changesInput, paged *pagedChanges) (changesResult, error) {
	var at changesCursor
	_, unreadable := fmt.Sscanf(in.Cursor, changesCursorForm, &at.files, &at.diff, &at.sum)
	reader := changesReader{call.Caller.ID, in.SessionID, call.Caller.Limits != nil}
	found := paged.latest.Load()
	if in.Cursor == "" || found == nil || found.reader != reader || found.sum != at.sum {
		fresh, err := t.Engine.Evidence.Changes(ctx, call.Caller, in.SessionID)
		if err != nil {
			return changesResult{}, err
		}
		found = &keptChanges{fresh, reader, crc32.ChecksumIEEE(fmt.Append(nil, fresh.Files, fresh.Diff))}
	}
	if in.Cursor != "" && (unreadable != nil || at.sum != found.sum || int(at.files) > len(found.Files) || int(at.diff) > len(found.Diff)) {
		return changesResult{}, fault.New(fault.Invalid, "cursor %q is not from this diff, which may have changed since; "+
			"start again without a cursor", in.Cursor)
	}
	result := changesResult{
		SessionID: in.SessionID, Source: found.Source, Root: found.Root, Running: found.Running, Overlaps: found.Overlapping,
		FileCount: len(found.Files), DiffBytes: len(found.Diff),
	}
	result.Files, result.Diff = pageOfChanges(found.Files[at.files:], found.Diff[at.diff:])
	if files, diff := int(at.files)+len(result.Files), int(at.diff)+len(result.Diff); files < len(found.Files) || diff < len(found.Diff) {
		result.NextCursor = fmt.Sprintf(changesCursorForm, files, diff, found.sum)
		paged.latest.Store(found)
		paged.expiry.Reset(keepPaged)
	}
	noteLimits(call, &found.Changes)
	return result, nil
}

// pageOfChanges takes files first, and then as much of the diff as there is room for.
func pageOfChanges(files []git.File, diff string) ([]git.File, string) {
	room, count := changesPageBytes, 0
	for ; count < len(files) && room > 0; count++ {
		room -= fileBytes + len(files[count].Path)
	}
	if room <= 0 {
		return files[:count], ""
	}
	return orEmpty(files), git.Page(diff, room)
}

// noteLimits says what the result may lack or wrongly hold.
func noteLimits(call *toolkit.Call, found *evidence.Changes) {
	if found.Source != evidence.FromGit {
		call.Note("This is from the file tools' events, not git, because %s. What shell commands changed is missing.", found.Why)
	}
	if found.Running {
		call.Note("The session is still running, so this may change.")
	}
	if len(found.Overlapping) > 0 {
		call.Note("Other runs overlapped with this one in the same directory tree, and their changes may be included. " +
			"Use worktree: true to keep parallel runs apart.")
	}
	if found.Stretched {
		call.Note("The session also worked outside its runs, in a background subagent or from the Harness page. " +
			"That is included, with whatever else changed in the repository meanwhile.")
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
