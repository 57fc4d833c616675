package engine

import (
	"cmp"
	"context"
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/access"
	"dsh-mcp/sidecar/internal/changes"
	"dsh-mcp/sidecar/internal/store"
)

// Changes is what a session changed on disk.
type Changes struct {
	// Source is [FromGit] or [FromFileTools]; for the latter, Why says why git was no help.
	Source, Why string
	// Root is the directory that the paths start from, and that the diff applies in.
	Root  string
	Files []changes.File
	Diff  string
	// Undiffed names files that Diff leaves out, and Overwritten those whose old line ends are unknown.
	Undiffed, Overwritten []string
	// Overlapping names the sessions whose runs could write to the same repository meanwhile.
	Overlapping []string
	// Running means that the files may change further.
	Running bool
}

// Changes returns what a session's runs have changed since the first of them began.
func (e *Engine) Changes(ctx context.Context, caller access.Caller, sessionID string) (Changes, error) {
	session, err := e.enter(ctx, caller, sessionID, false)
	if err != nil {
		return Changes{}, err
	}
	defer session.Close()
	runs, err := e.store.RunsIn(ctx, sessionID, -1)
	if err != nil {
		return Changes{}, err
	}
	slices.Reverse(runs)
	result, err := e.changesFromGit(ctx, session.Header().Cwd, runs)
	if err == nil && result.Source != FromGit {
		err = e.changesFromTools(ctx, session.Header(), &result)
	}
	row, _ := e.sessions.Row(sessionID)
	result.Running = row.Running
	if err == nil && e.confined(caller) {
		// That others were at work is the caller's business; their ids are not.
		for i, other := range result.Overlapping {
			if _, err := e.authorize(ctx, caller, other); err != nil {
				result.Overlapping[i] = "(another caller's session)"
			}
		}
	}
	return result, err
}

// changesFromGit compares the first run's snapshot with the last one's, for the paths that any of
// the runs changed: what the user did to other files between them is not the session's.
func (e *Engine) changesFromGit(ctx context.Context, cwd string, runs []store.Run) (Changes, error) {
	result := Changes{Why: "no run of this session took a snapshot"}
	var first, last *changes.Snapshot
	touched := []string{}
	for i := range runs {
		run := &runs[i]
		before, after, until := run.Before, (*changes.Snapshot)(nil), nowMs()
		if run.Outcome != nil {
			if run.Outcome.Digest == nil {
				continue
			}
			after, until = run.Outcome.After, run.Outcome.FinishedAt
		}
		if before == nil {
			result.Why = cmp.Or(run.NoSnapshot, result.Why)
			// A read-only run changes files only by approval; any other leaves a hole in the record.
			if run.NoSnapshot == readOnlyRun {
				continue
			}
			return result, nil
		}
		if after == nil {
			if after, result.Why = e.snapshot(ctx, cwd, snapshotAfterLimit); after == nil {
				return result, nil
			}
		}
		files, err := e.tracker.Files(ctx, before, after)
		if err != nil {
			return Changes{Why: "the git snapshots can no longer be read (" + err.Error() + ")"}, ctx.Err()
		}
		if len(files) == 0 {
			result.Root = before.Root
			continue
		}
		for _, file := range files {
			touched = append(touched, file.Path)
		}
		others, err := e.store.Overlapping(ctx, before.Root, run.SessionID, run.StartedAt, until)
		if err != nil {
			return result, err
		}
		result.Overlapping = append(result.Overlapping, others...)
		first, last, result.Root = cmp.Or(first, before), after, before.Root
	}
	if result.Root == "" {
		return result, nil
	}
	result.Source, result.Why = FromGit, ""
	if first == nil {
		return result, nil
	}
	slices.Sort(result.Overlapping)
	result.Overlapping = slices.Compact(result.Overlapping)
	return result, e.diffSnapshots(ctx, first, last, touched, &result)
}

func (e *Engine) diffSnapshots(ctx context.Context, before, after *changes.Snapshot, touched []string, result *Changes) error {
	files, err := e.tracker.Files(ctx, before, after)
	if err != nil {
		return err
	}
	wanted := setOf(touched)
	var only []string
	if slices.ContainsFunc(files, func(file changes.File) bool { return !wanted[file.Path] }) {
		only = touched
	}
	result.Files = slices.DeleteFunc(files, func(file changes.File) bool { return !wanted[file.Path] })
	for _, file := range result.Files {
		if file.Undiffed {
			result.Undiffed = append(result.Undiffed, file.Path)
		}
	}
	result.Diff, err = e.tracker.Diff(ctx, before, after, only)
	return err
}

func (e *Engine) changesFromTools(ctx context.Context, header cordis.Header, result *Changes) error {
	subagents, err := e.sessions.Subagents(ctx, header.ID, header.CreatedAt)
	if err != nil {
		return err
	}
	var events []cordis.Event
	for _, id := range append([]string{header.ID}, subagents...) {
		read, err := e.sessions.Read(ctx, cordis.LogQuery{SessionID: id, FileContents: true})
		if err != nil {
			return err
		}
		events = append(events, slices.DeleteFunc(read.Events, func(event cordis.Event) bool {
			return event.Seq < read.Header.SeedLength
		})...)
	}
	slices.SortStableFunc(events, func(a, b cordis.Event) int { return cmp.Compare(a.Time, b.Time) })
	edits := changes.FromEvents(header.Cwd, events)
	*result = Changes{
		Source: FromFileTools, Why: result.Why, Root: header.Cwd,
		Files: edits.Files, Diff: edits.Diff, Undiffed: edits.Undiffed, Overwritten: edits.Overwritten,
	}
	return nil
}
