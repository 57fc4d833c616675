package evidence

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/git/gittype"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// editSource is where file tools worked that no scan has seen the writes of.
type editSource struct {
	sessionID string
	work      *work
	place     git.Place
	scope     git.Scope
	// scanned means that a scan would have seen any change to a file that git shows.
	scanned bool
}

// edits works out what file tools did to paths: it takes each file as it is now, and undoes the
// calls that count, by their path and time, to learn its earlier text.
func (r *Recorder) edits(ctx context.Context, source *editSource, paths []string, counts func(path string, at int64) bool) ([]gittype.Change, error) {
	calls, err := r.callsByPath(ctx, source, counts)
	if err != nil {
		return nil, err
	}
	shown := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !source.scope.Shows(path) })
	limited, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	ignored, unknown := r.Snapshots.Ignored(limited, source.place, shown)
	// In a folder that is gone, so is each file.
	root, gone := os.OpenRoot(source.place.Root)
	if gone == nil {
		defer root.Close()
	}
	var changes []gittype.Change
	now := clock.Now()
	active := activityOf(source.work, source.place, nil, now)
	for _, path := range paths {
		edits := calls[path]
		// A file that may be ignored can still be shown if all its text is the agent's.
		change := gittype.Change{Path: path, By: gittype.ByTool, Ignored: ignored[path] || unknown != nil && !edits.Created()}
		if !edits.Created() {
			change.Before = git.UnknownVersion()
		}
		switch {
		case !source.scope.Shows(path):
			change.After, change.Ignored = git.UnreadVersion(source.place.Full(path)), true
		case source.scanned && !change.Ignored && !edits.Created():
			continue // it was written as it was
		case gone == nil:
			r.readEdited(root, &change, edits)
			if active.writtenByOther(root, path, now) {
				change.By = gittype.ByShared
			}
		}
		changes = append(changes, change)
	}
	return git.Combine(changes), ctx.Err()
}

func (r *Recorder) callsByPath(ctx context.Context, source *editSource, counts func(path string, at int64) bool) (map[string]fold.Edits, error) {
	events, err := r.eventsWithText(ctx, source.sessionID, source.work)
	return fold.EditsIn(events, func(path string, at int64) string {
		if path = source.place.Path(path); !counts(path, at) {
			return ""
		}
		return path
	}), err
}

// markInterrupted finds the edits by others that a file tool's write followed before any scan did:
// where no command is in question, the tools' calls must account for the whole change.
func (r *Recorder) markInterrupted(ctx context.Context, source *editSource, changes []gittype.Change, byCommand map[string]bool,
	counts func(path string, at int64) bool,
) (err error) {
	// What a call without a result wrote is not on record.
	if slices.ContainsFunc(source.work.spans(), func(span fold.Span) bool { return span.Paths != nil && (span.To == 0 || span.Cut) }) {
		return nil
	}
	var calls map[string]fold.Edits
	for i := range changes {
		change := &changes[i]
		if change.By != gittype.ByTool || byCommand[change.Path] {
			continue
		}
		if calls == nil {
			if calls, err = r.callsByPath(ctx, source, counts); err != nil {
				return err
			}
		}
		before, hasBefore := r.textOf(change.Before)
		if after, hasAfter := r.textOf(change.After); hasBefore && hasAfter && calls[change.Path].Interrupted(before, after) {
			change.By = gittype.ByShared
		}
	}
	return nil
}

// textOf reads a version, if it is text. A file that does not exist has an empty one.
func (r *Recorder) textOf(version gittype.Version) (string, bool) {
	if !version.Exists() || version.Lost || version.Mode == gittype.Link || version.Size > git.MaxFileBytes {
		return "", !version.Exists()
	}
	content, err := r.Snapshots.Read(version)
	return string(content), err == nil && utf8.Valid(content)
}

// readEdited fills in the versions of a change. One that cannot be had, or kept, stays unknown.
func (r *Recorder) readEdited(root *os.Root, change *gittype.Change, edits fold.Edits) {
	var err error
	if change.After, err = r.Snapshots.Capture(root, change.Path); err != nil {
		change.After = git.UnreadVersion(filepath.Join(root.Name(), change.Path))
	}
	if len(edits) == 0 || edits.Created() || change.After.Mode == gittype.Link || change.After.Size > git.MaxFileBytes {
		return
	}
	mode, now := gittype.Regular, []byte{}
	if change.After.Exists() {
		if now, err = r.Snapshots.Read(change.After); err != nil {
			return
		}
		mode = change.After.Mode
	}
	if text, ok := edits.Undo(string(now)); ok {
		if before, err := r.Snapshots.Put(mode, int64(len(text)), strings.NewReader(text)); err == nil {
			change.Before, change.Guessed = before, edits.Replaced() || !change.After.Exists()
		}
	}
}

// eventsWithText reads the events of some work, with the text that its file tools wrote, in the order of time.
func (r *Recorder) eventsWithText(ctx context.Context, sessionID string, w *work) (events []cordis.Event, err error) {
	queries := []cordis.LogQuery{{SessionID: sessionID, FromSeq: w.own[0].StartSeq}}
	if len(w.subagents) > 0 {
		ids, err := r.Mirror.Subagents(ctx, sessionID, w.own[0].StartedAt)
		if fault.UnlessRefused(err) != nil {
			return nil, err
		}
		for _, id := range ids {
			queries = append(queries, cordis.LogQuery{SessionID: id})
		}
	}
	for _, query := range queries {
		query.FileContents = true
		read, err := r.Mirror.Read(ctx, query)
		if fault.UnlessRefused(err) != nil {
			return nil, err
		}
		events = append(events, slices.DeleteFunc(read.Events, func(event cordis.Event) bool { return event.Seq < read.Header.SeedLength })...)
	}
	// One log is in order, even if the clock was set back.
	if len(queries) > 1 {
		slices.SortStableFunc(events, func(a, b cordis.Event) int { return cmp.Compare(a.Time, b.Time) })
	}
	return events, nil
}
