package evidence

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/git/gittype"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/run"
)

// history is what a session, or one of its runs, changed.
type history struct {
	Summary
	place   git.Place
	changes []gittype.Change
	// lists are the changes of the runs, and known the times of their work, in epoch milliseconds.
	lists [][]gittype.Change
	known [][2]int64
	// changedUntil has, for each path, the end of the last run that changed it.
	changedUntil   map[string]int64
	unseenCommands bool
}

func (h *history) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); note != "" && !slices.Contains(h.Notes, note) {
		h.Notes = append(h.Notes, note)
	}
}

// knows reports whether a run's changes account for what happened at a time.
func (h *history) knows(at int64) bool {
	return slices.ContainsFunc(h.known, func(known [2]int64) bool { return known[0] <= at && at <= known[1] })
}

// historyOf joins the changes of a session's runs, or takes those of the one with runID.
func (r *Recorder) historyOf(ctx context.Context, caller access.Caller, session *mirror.Session, runID string) (*history, error) {
	runs, err := r.Store.RunsIn(ctx, session.ID, -1)
	if err != nil {
		return nil, err
	}
	slices.Reverse(runs)
	cwd := session.Header().Cwd
	h := &history{place: git.PlaceOf(cwd), changedUntil: map[string]int64{}}
	var worktree *gittype.Worktree
	for i := range runs {
		if worktree = cmp.Or(worktree, runs[i].Worktree); runs[i].StartSnapshot != nil {
			h.place = PlaceOf(&runs[i])
		}
	}
	if runID != "" {
		if runs = slices.DeleteFunc(runs, func(record run.Record) bool { return record.ID != runID }); len(runs) == 0 {
			return nil, fault.New(fault.NotFound, "session %q has no run %q; check the ids (old runs are pruned), or leave runId out", session.ID, runID)
		}
	}
	var roots []string
	if caller.Limits != nil {
		roots = caller.Limits.Roots
	}
	scope := r.boundsOf(roots, cwd, worktree).Under(h.place.Root)

	var own []fold.Turn
	for i := range runs {
		turns := turnsOf(session, &runs[i])
		own = append(own, turns...)
		if err := r.addRun(ctx, h, &runs[i], turns); err != nil {
			return nil, err
		}
	}
	if runID == "" {
		own = ownTurns(session)
		row, _ := r.Mirror.Row(session.ID)
		h.Running = h.Running || row.Running || len(r.Mirror.RunningSubagents(session.ID)) > 0
	}
	until := clock.NowMs()
	if runID != "" && runs[0].Outcome != nil {
		until = runs[0].Outcome.FinishedAt
	}
	if err := r.addOtherWork(ctx, h, session.ID, own, until, scope); err != nil {
		return nil, err
	}
	h.setSource(runs)
	h.Root, h.changes = h.place.Root, confine(git.Combine(h.lists...), scope)
	h.Overlapping = r.hideOthers(ctx, caller, h.Overlapping)
	return h, nil
}

// turnsOf returns a run's own turns.
func turnsOf(session *mirror.Session, record *run.Record) (turns []fold.Turn) {
	session.View(func(state mirror.State) { turns = run.Observe(state.Log, state.Live, record.Steps).Turns })
	return slices.DeleteFunc(turns, func(turn fold.Turn) bool { return record.Outcome != nil && turn.Number > record.Outcome.Turn })
}

// WorkedOutsideRuns reports whether a turn that belongs to no stored run has called tools.
func (r *Recorder) WorkedOutsideRuns(ctx context.Context, session *mirror.Session) (bool, error) {
	runs, err := r.Store.RunsIn(ctx, session.ID, -1)
	inRun := map[int]bool{}
	for i := range runs {
		for _, turn := range turnsOf(session, &runs[i]) {
			inRun[turn.Number] = true
		}
	}
	return slices.ContainsFunc(ownTurns(session), func(turn fold.Turn) bool { return turn.ToolCalls > 0 && !inRun[turn.Number] }), err
}

func ownTurns(session *mirror.Session) (turns []fold.Turn) {
	session.View(func(state mirror.State) {
		for _, turn := range state.Turns {
			if !turn.Inherited {
				turns = append(turns, *turn)
			}
		}
	})
	return turns
}

func (r *Recorder) addRun(ctx context.Context, h *history, record *run.Record, turns []fold.Turn) (err error) {
	var changes []gittype.Change
	var digest *fold.Digest
	from, until := record.StartedAt, clock.NowMs()
	if len(turns) > 0 {
		from = turns[0].StartedAt
	}
	if record.Outcome == nil {
		if h.Running = true; len(turns) == 0 {
			return nil
		}
		if digest, changes, err = r.SoFar(ctx, record, turns); err != nil {
			return err
		}
	} else if digest, until = record.Outcome.Digest, record.Outcome.FinishedAt; digest == nil {
		return nil
	} else if _, changes, err = r.ChangesOf(ctx, record); err != nil {
		// What its file tools did can still be had from the log.
		if digest.FilesFrom == FromGit {
			h.note("Only the file tools' share of a run is included: %v.", err)
		}
		return ctx.Err()
	}
	h.note("%s", digest.FilesNote)
	known := [2]int64{from, until}
	// After the clock has been set back, its turns are not all between the two.
	for _, turn := range turns {
		known = [2]int64{min(known[0], turn.StartedAt, turn.Until(until)), max(known[1], turn.StartedAt, turn.Until(until))}
	}
	h.known = append(h.known, known)
	h.unseenCommands = h.unseenCommands || record.NoSnapshot == readOnlyRun &&
		slices.ContainsFunc((&work{own: turns}).spans(), func(span fold.Span) bool { return span.Anywhere && span.Approved })
	if len(changes) == 0 {
		return nil
	}
	place := PlaceOf(record)
	for i := range changes {
		// A session's repository may have been made, or have gone, between two runs.
		if place.Root != h.place.Root {
			changes[i].Path = h.place.Path(place.Full(changes[i].Path))
		}
		h.changedUntil[changes[i].Path] = until
	}
	others, err := r.overlapping(ctx, record, until)
	h.lists, h.Overlapping = append(h.lists, changes), append(h.Overlapping, others...)
	return err
}

// addOtherWork adds what file tools did outside the runs that are known: from the page, or before runs were stored this way.
func (r *Recorder) addOtherWork(ctx context.Context, h *history, sessionID string, own []fold.Turn, until int64, scope git.Scope) error {
	if !slices.ContainsFunc(own, func(turn fold.Turn) bool { return turn.ToolCalls > 0 }) {
		return nil
	}
	w, err := r.workOf(ctx, sessionID, own)
	if err != nil {
		return err
	}
	// A file is read as it is now, which says nothing of a write that a run has since built on.
	counts := func(path string, at int64) bool { return !h.knows(at) && h.changedUntil[path] < at && at <= until }
	var paths, overtaken []string
	for _, span := range w.spans() {
		if span.To == 0 || h.knows(span.From) {
			continue
		}
		if span.Anywhere {
			h.unseenCommands = true
		}
		for _, path := range span.Paths {
			if path = h.place.Path(path); counts(path, span.To) {
				paths = append(paths, path)
			} else {
				overtaken = append(overtaken, path)
			}
		}
	}
	if len(overtaken) > 0 {
		h.note("The diff lacks what the session did to these files before its runs: %s.", someOf(overtaken))
	}
	if len(paths) == 0 {
		return nil
	}
	source := editSource{sessionID: sessionID, work: w, place: h.place, scope: scope}
	edits, err := r.edits(ctx, &source, distinct(paths), counts)
	h.lists = append(h.lists, edits)
	return err
}

// setSource says how far shell commands are covered. A read-only run changes files only by
// approval, so git still knows all that the other runs did.
func (h *history) setSource(runs []run.Record) {
	h.Source = FromFileTools
	why := "no run of this session took a snapshot"
	for i := range runs {
		switch record := &runs[i]; {
		case record.StartSnapshot != nil:
			h.Source = FromGit
		case record.NoSnapshot == readOnlyRun:
			why = readOnlyRun
		case record.NoSnapshot != "":
			h.Source = FromFileTools
			h.note(fromFileTools, record.NoSnapshot)
			return
		}
	}
	if h.Source != FromGit {
		h.note(fromFileTools, why)
	} else if h.unseenCommands {
		h.note("Some commands ran while no snapshot was kept, from the Harness page or by approval in a read-only run. What they changed is missing.")
	}
}

const fromFileTools = "This is from the file tools' events, not git, because %s. What shell commands changed is missing."

// hideOthers tells a confined caller that others were at work, which is its business, but not their ids.
func (r *Recorder) hideOthers(ctx context.Context, caller access.Caller, sessionIDs []string) []string {
	sessionIDs = distinct(sessionIDs)
	if !r.Auth.Confined(caller) {
		return sessionIDs
	}
	for i, other := range sessionIDs {
		if _, err := r.Auth.Authorize(ctx, caller, other); err != nil {
			sessionIDs[i] = "(another caller's session)"
		}
	}
	return sessionIDs
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// someOf names the first of many paths.
func someOf(paths []string) string {
	const mostBytes = 600
	paths = distinct(paths)
	count, size := 0, 0
	for ; count < len(paths) && size < mostBytes; count++ {
		size += len(paths[count]) + len(", ")
	}
	if named := strings.Join(paths[:count], ", "); count < len(paths) {
		return fmt.Sprintf("%s and %d more", named, len(paths)-count)
	}
	return strings.Join(paths, ", ")
}
