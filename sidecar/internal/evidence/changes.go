package evidence

import (
	"cmp"
	"context"
	"slices"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/git/gittype"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/run"
)

// Changes is what a session changed on disk.
type Changes struct {
	// Source is [FromGit] or [FromFileTools]; for the latter, Why says why git was no help.
	Source, Why string
	// Root is the directory that the paths start from, and that the diff applies in.
	Root  string
	Files []git.File
	Diff  string
	// Undiffed names what Diff leaves out, and Overwritten the files whose old line ends are unknown.
	Undiffed, Overwritten []string
	// Overlapping names the sessions whose runs could write to the same repository meanwhile.
	Overlapping []string
	// Stretched means that the session also worked outside its runs, so that a longer time was compared.
	Stretched bool
	// Running means that the files may change further.
	Running bool

	// compared are the times that snapshots enclose.
	compared spans
}

// unseenCommands stands in [Changes.Undiffed] for files that nothing can name.
const unseenCommands = "(whatever shell commands changed before or between the snapshots)"

// spans are times, each from its first millisecond to its last.
type spans [][2]int64

func (s spans) hold(at int64) bool {
	return slices.ContainsFunc(s, func(span [2]int64) bool { return span[0] <= at && at <= span[1] })
}

// Changes returns what a session's runs have changed since the first of them began.
func (r *Recorder) Changes(ctx context.Context, caller access.Caller, sessionID string) (Changes, error) {
	session, err := r.Auth.OpenAuthorized(ctx, caller, sessionID, false)
	if err != nil {
		return Changes{}, err
	}
	defer session.Close()
	runs, err := r.Store.RunsIn(ctx, sessionID, -1)
	if err != nil {
		return Changes{}, err
	}
	slices.Reverse(runs)
	work, err := r.workOf(ctx, session.Session)
	if err != nil {
		return Changes{}, err
	}
	asked := time.Now().UnixMilli()
	result, err := r.changesFromGit(ctx, session.Header().Cwd, runs, work)
	if err == nil && result.Source != FromGit {
		err = r.changesFromTools(ctx, session.Header(), &result)
	} else if err == nil {
		missed := slices.DeleteFunc(work, func(turn fold.Turn) bool {
			return result.compared.hold(turn.StartedAt) && result.compared.hold(turn.Until(asked))
		})
		result.Undiffed = append(result.Undiffed, changedIn(session.Session, missed, runs)...)
	}
	row, _ := r.Mirror.Row(sessionID)
	result.Running = row.Running || len(r.Mirror.RunningSubagents(sessionID)) > 0
	if err == nil && r.Auth.Confined(caller) {
		// That others were at work is the caller's business; their ids are not.
		for i, other := range result.Overlapping {
			if _, err := r.Auth.Authorize(ctx, caller, other); err != nil {
				result.Overlapping[i] = "(another caller's session)"
			}
		}
	}
	return result, err
}

// workOf returns the turns of a session and its subagents that called tools.
func (r *Recorder) workOf(ctx context.Context, session *mirror.Session) ([]fold.Turn, error) {
	var own []fold.Turn
	session.View(func(state mirror.State) {
		for _, turn := range state.Turns {
			if !turn.Inherited {
				own = append(own, *turn)
			}
		}
	})
	subagents, err := r.Mirror.SubagentTurns(ctx, session.ID, own, time.Now().UnixMilli())
	return slices.DeleteFunc(append(own, subagents...), func(turn fold.Turn) bool { return turn.ToolCalls == 0 }), err
}

// changedIn names what turns changed that no snapshots enclose: those of read-only runs, and those
// from the page before the first run.
func changedIn(session *mirror.Session, turns []fold.Turn, runs []run.Record) []string {
	var readOnly spans
	for i := range runs {
		if record := &runs[i]; record.NoSnapshot == readOnlyRun && record.Outcome != nil {
			readOnly = append(readOnly, [2]int64{record.StartedAt, record.Outcome.FinishedAt})
		} else if record.NoSnapshot == readOnlyRun {
			readOnly = append(readOnly, [2]int64{record.StartedAt, time.Now().UnixMilli()})
		}
	}
	granted := turnsGranted(session)
	changed := writtenIn(session.Header().Cwd, turns)
	if slices.ContainsFunc(turns, func(turn fold.Turn) bool {
		return len(turn.Commands) > 0 && (granted[turn.StartedAt] || !readOnly.hold(turn.StartedAt))
	}) {
		changed = append(changed, unseenCommands)
	}
	return changed
}

// turnsGranted returns the start times of the turns in which an approval was granted.
func turnsGranted(session *mirror.Session) map[int64]bool {
	granted := map[int64]bool{}
	session.View(func(state mirror.State) {
		for _, approval := range state.Approvals {
			at := slices.IndexFunc(state.Turns, func(turn *fold.Turn) bool { return turn.End == nil || turn.EndSeq >= approval.Seq })
			if at >= 0 && approval.Outcome == "allowed-once" {
				granted[state.Turns[at].StartedAt] = true
			}
		}
	})
	return granted
}

// stretch is the snapshot that closes the time after a run, and when it was taken, if the session
// went on working then: in a background subagent, or on a prompt from the page. later are the runs since.
func (r *Recorder) stretch(ctx context.Context, record *run.Record, later []run.Record, work []fold.Turn) (*gittype.Snapshot, int64) {
	var next *gittype.Snapshot
	now := time.Now().UnixMilli()
	until := now
	if at := slices.IndexFunc(later, func(record run.Record) bool { return record.Outcome == nil || record.Outcome.Digest != nil }); at >= 0 {
		next, until = later[at].StartSnapshot, later[at].StartedAt
	}
	if ended := record.Outcome.FinishedAt; until <= ended ||
		!slices.ContainsFunc(work, func(turn fold.Turn) bool { return turn.Until(now) > ended && turn.StartedAt < until }) {
		return nil, 0
	}
	if next == nil {
		next, _ = r.snapshot(ctx, record.Cwd, snapshotAfterLimit)
		until = now
	}
	return next, until
}

// changesFromGit compares the first run's snapshot with the last one's, for the paths that any of
// the runs changed: what the user did to other files between them is not the session's.
func (r *Recorder) changesFromGit(ctx context.Context, cwd string, runs []run.Record, work []fold.Turn) (Changes, error) {
	result := Changes{Why: "no run of this session took a snapshot"}
	var first, last *gittype.Snapshot
	touched := []string{}
	for i := range runs {
		record := &runs[i]
		before, after, until := record.StartSnapshot, (*gittype.Snapshot)(nil), time.Now().UnixMilli()
		if record.Outcome != nil {
			if record.Outcome.Digest == nil {
				continue
			}
			after, until = record.Outcome.EndSnapshot, record.Outcome.FinishedAt
		}
		if before == nil {
			result.Why = cmp.Or(record.NoSnapshot, result.Why)
			// A read-only run changes files only by approval, so git still knows more than the file tools do.
			if record.NoSnapshot == readOnlyRun {
				continue
			}
			return result, nil
		}
		if record.Outcome != nil {
			if later, at := r.stretch(ctx, record, runs[i+1:], work); later != nil {
				after, until, result.Stretched = later, at, true
			}
		}
		if after == nil {
			if after, result.Why = r.snapshot(ctx, cwd, snapshotAfterLimit); after == nil {
				return result, nil
			}
		}
		files, err := r.Tracker.Files(ctx, before, after)
		if err != nil {
			return Changes{Why: "the git snapshots can no longer be read (" + err.Error() + ")"}, ctx.Err()
		}
		result.compared = append(result.compared, [2]int64{record.StartedAt, until})
		if len(files) == 0 {
			result.Root = before.Root
			continue
		}
		for _, file := range files {
			touched = append(touched, file.Path)
		}
		others, err := r.Store.Overlapping(ctx, before.Root, record.SessionID, record.StartedAt, until)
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
	return result, r.diffSnapshots(ctx, first, last, touched, &result)
}

func (r *Recorder) diffSnapshots(ctx context.Context, before, after *gittype.Snapshot, touched []string, result *Changes) error {
	files, err := r.Tracker.Files(ctx, before, after)
	if err != nil {
		return err
	}
	wanted := map[string]bool{}
	for _, path := range touched {
		wanted[path] = true
	}
	var only []string
	if slices.ContainsFunc(files, func(file git.File) bool { return !wanted[file.Path] }) {
		only = touched
	}
	result.Files = slices.DeleteFunc(files, func(file git.File) bool { return !wanted[file.Path] })
	for _, file := range result.Files {
		if file.Undiffed {
			result.Undiffed = append(result.Undiffed, file.Path)
		}
	}
	result.Diff, err = r.Tracker.Diff(ctx, before, after, only)
	return err
}

func (r *Recorder) changesFromTools(ctx context.Context, header cordis.Header, result *Changes) error {
	subagents, err := r.Mirror.Subagents(ctx, header.ID, header.CreatedAt)
	if err != nil {
		return err
	}
	var events []cordis.Event
	for _, id := range append([]string{header.ID}, subagents...) {
		read, err := r.Mirror.Read(ctx, cordis.LogQuery{SessionID: id, FileContents: true})
		if err != nil {
			return err
		}
		events = append(events, slices.DeleteFunc(read.Events, func(event cordis.Event) bool {
			return event.Seq < read.Header.SeedLength
		})...)
	}
	slices.SortStableFunc(events, func(a, b cordis.Event) int { return cmp.Compare(a.Time, b.Time) })
	edits := git.FromEvents(header.Cwd, events)
	*result = Changes{
		Source: FromFileTools, Why: result.Why, Root: edits.Root,
		Files: edits.Files, Diff: edits.Diff, Undiffed: edits.Undiffed, Overwritten: edits.Overwritten,
	}
	return nil
}
