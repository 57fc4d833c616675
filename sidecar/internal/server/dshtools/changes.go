package dshtools

import (
	"context"
	"strings"

	"dsh-mcp/sidecar/internal/evidence"
	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

const mostPaths = 1000

type changesInput struct {
	sessionInput
	RunID  string   `json:"runId"`
	Paths  []string `json:"paths"`
	Stat   bool     `json:"stat"`
	Cursor string   `json:"cursor"`
}

type changesResult struct {
	SessionID  string     `json:"sessionId"`
	Source     string     `json:"source"`
	Root       string     `json:"root"`
	Running    bool       `json:"running,omitempty"`
	FileCount  int        `json:"fileCount"`
	Insertions int        `json:"insertions"`
	Deletions  int        `json:"deletions"`
	DiffBytes  int        `json:"diffBytes"`
	NextCursor string     `json:"nextCursor,omitempty"`
	Overlaps   []string   `json:"overlapsWith,omitempty"`
	Note       string     `json:"note,omitempty"`
	Files      []git.File `json:"files"`
	Diff       string     `json:"diff"`
}

func (t *tools) getChanges() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_get_changes", Title: "Get a session's changes", Hints: toolkit.ReadOnly,
		Description: "Get the files that a session's agent changed, and a diff that git apply accepts in root. " +
			"A file's by is tool, command (so perhaps someone else) or shared. Pass nextCursor as cursor and join the pages' files and diff.",
		Params: []toolkit.Param{
			sessionIDParam(),
			toolkit.String("runId", "Only this run's."),
			toolkit.Strings("paths", "Only these files or directories, from root.").Range(0, mostPaths),
			toolkit.Boolean("stat", "Only files and line counts."),
			toolkit.String("cursor", "The last page's nextCursor."),
		},
	}, func(ctx context.Context, call *toolkit.Call, in changesInput) (changesResult, error) {
		page, err := t.Engine.Evidence.Changes(ctx, call.Caller, evidence.Query{
			SessionID: in.SessionID, RunID: in.RunID, Paths: in.Paths, Stat: in.Stat, Cursor: in.Cursor, PageBytes: pageSize(call.Caller),
		})
		return changesResult{
			SessionID: in.SessionID, Source: page.Source, Root: page.Root, Running: page.Running, Overlaps: page.Overlapping,
			FileCount: page.FileCount, Insertions: page.Insertions, Deletions: page.Deletions, DiffBytes: page.DiffBytes,
			NextCursor: page.NextCursor, Note: strings.Join(page.Notes, " "), Files: page.Files, Diff: page.Diff,
		}, err
	})
}
