// Package evidence says what a run did: its digest, its changes and its events.
//
// A run's changes are the differences that scans of its repository find, as far as they fall in
// times when one of its calls or jobs was running, and whatever else its file tools wrote.
package evidence

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth"
	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/git/gittype"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/store"
)

// Recorder gathers evidence. It is safe for concurrent use.
type Recorder struct {
	Host      cordis.Host
	Store     *store.Store
	Mirror    *mirror.Registry
	Auth      *auth.Guard
	Snapshots *git.Store
	// Private are the directories whose files are never shown.
	Private []string

	recordings recordings
}

// Where the knowledge of changed files comes from.
const (
	FromGit       = "git"
	FromFileTools = "fileTools"
)

// peekLimit bounds the scan for somebody who asks about a run that is under way.
const peekLimit = 3 * time.Second

// workOf adds to a session's turns those of its subagents, and their jobs.
func (r *Recorder) workOf(ctx context.Context, sessionID string, own []fold.Turn) (*work, error) {
	subagents, err := r.Mirror.SubagentTurns(ctx, sessionID, own)
	timeline := r.Mirror.Timeline(sessionID)
	w := &work{own: own, subagents: subagents}
	w.setBack = len(own) > 0 && (timeline.SetBackAfter(own[0].StartSeq) || own[len(own)-1].EndedAt > clock.NowMs())
	if err != nil || !slices.ContainsFunc(w.spans(), func(span fold.Span) bool { return span.Job != "" }) {
		return w, err
	}
	present, err := r.Host.Work(ctx, sessionID)
	w.jobs = slices.DeleteFunc(present.Jobs, func(job cordis.Job) bool { return !timeline.Started(own, job) })
	return w, fault.UnlessRefused(err)
}

func (r *Recorder) digestOf(ctx context.Context, sessionID string, w *work, until int64) *fold.Digest {
	digest := fold.DigestOf(w.own, w.subagents, until)
	digest.SetJobs(w.jobs)
	for i := range digest.Decisions {
		// A store that cannot be read leaves open who decided.
		if recorded, err := r.Store.Decider(ctx, sessionID, digest.Decisions[i].Key); err == nil {
			digest.Decisions[i].SetDecider(recorded)
		}
	}
	return &digest
}

// written returns the paths that the file tools wrote, as git would name them.
func (w *work) written(place git.Place) []string {
	var paths []string
	for _, turn := range w.turns() {
		for _, path := range turn.Written {
			paths = append(paths, place.Path(path))
		}
	}
	return distinct(paths)
}

// Digest sums up turns that belong to no run, from the logs alone.
func (r *Recorder) Digest(ctx context.Context, sessionID, cwd string, turns []fold.Turn, until int64) (*fold.Digest, error) {
	w, err := r.workOf(ctx, sessionID, turns)
	if err != nil {
		return nil, err
	}
	digest := r.digestOf(ctx, sessionID, w, until)
	digest.SetFiles(w.written(git.PlaceOf(cwd)), FromFileTools)
	return digest, nil
}

// Collect returns the digest and every change of a run whose work has ended, and stores the changes.
// The turns are the run's own, and until is when its share of the session ends.
func (r *Recorder) Collect(ctx context.Context, record *run.Record, turns []fold.Turn, until int64) (*fold.Digest, []gittype.Change, error) {
	rec, lost := r.resume(record)
	digest, changes, err := r.gather(ctx, record, rec, turns, until, scanLimit)
	if err != nil {
		return nil, nil, err
	}
	if lost != nil {
		digest.FilesNote = fmt.Sprintf("What shell commands changed is missing, because %v.", lost)
	}
	if len(changes) > 0 {
		err = r.Snapshots.Save(listOf(record.ID), changes)
	}
	// The list of an earlier step must not pass for the whole run's.
	if len(changes) == 0 || err != nil {
		err = errors.Join(err, r.Snapshots.Drop(listOf(record.ID)))
	}
	if err != nil {
		digest.FilesNote = fmt.Sprintf("The run's diff could not be stored (%v).", err)
	}
	return digest, changes, nil
}

// SoFar is [Recorder.Collect] for a run that is under way. It stores nothing.
func (r *Recorder) SoFar(ctx context.Context, record *run.Record, turns []fold.Turn) (*fold.Digest, []gittype.Change, error) {
	return r.gather(ctx, record, r.recordings.get(record.ID), turns, clock.NowMs(), peekLimit)
}

func (r *Recorder) gather(ctx context.Context, record *run.Record, rec *recording, turns []fold.Turn, until int64, limit time.Duration,
) (*fold.Digest, []gittype.Change, error) {
	w, err := r.workOf(ctx, record.SessionID, turns)
	if err != nil {
		return nil, nil, err
	}
	digest, from, place := r.digestOf(ctx, record.SessionID, w, until), FromFileTools, PlaceOf(record)
	var changes []gittype.Change
	sighted := map[string]bool{}
	w.setBack = w.setBack || record.Clock.SetBack
	counts := func(_ string, at int64) bool { return w.setBack || turns[0].StartedAt <= at && at <= until }
	if rec != nil {
		from = FromGit
		if changes, err = rec.changes(ctx, w, place, sighted, limit); ctx.Err() != nil {
			return nil, nil, ctx.Err()
		} else if err != nil {
			digest.FilesNote = fmt.Sprintf("The last look at the files failed (%v), so some of what shell commands changed may be missing.", err)
		}
	}
	for _, turn := range turns {
		if turn.MovedTo != "" && filepath.IsAbs(place.Path(turn.MovedTo)) {
			digest.FilesNote = fmt.Sprintf("The session moved to %s during the run, and what shell commands changed there is missing.", turn.MovedTo)
		}
	}
	source := editSource{sessionID: record.SessionID, work: w, place: place, scanned: rec != nil && err == nil && !rec.watch.Loose}
	if err := r.markInterrupted(ctx, &source, changes, sighted, counts); err != nil {
		return nil, nil, err
	}
	unsighted := slices.DeleteFunc(w.written(place), func(path string) bool { _, seen := sighted[path]; return seen })
	if len(unsighted) > 0 {
		source.scope = r.boundsOf(record.Roots, record.Cwd, record.Worktree).Under(place.Root)
		edits, err := r.edits(ctx, &source, unsighted, counts)
		if err != nil {
			return nil, nil, err
		}
		changes = git.Combine(changes, edits)
	}
	paths := make([]string, len(changes))
	for i := range changes {
		paths[i] = changes[i].Path
	}
	if digest.SetFiles(paths, from); len(changes) > 0 {
		// A store that cannot be read must not keep the run from ending.
		others, _ := r.overlapping(ctx, record, until)
		digest.Overlapped = len(others) > 0
	}
	return digest, changes, nil
}

// changes scans once more, and returns the run's share of all that the scans have seen, also if that
// one fails. It adds every path that they have seen change to sighted, with whether a command may have done that.
func (rec *recording) changes(ctx context.Context, w *work, place git.Place, sighted map[string]bool, limit time.Duration) (changes []gittype.Change, err error) {
	// Calls that cannot write changed nothing, whatever happened to the files meanwhile.
	if len(w.spans()) == 0 {
		return nil, nil
	}
	scanErr := rec.use(ctx, limit, scan)
	err = rec.use(ctx, limit, func(_ context.Context, watch *git.Watch) (err error) {
		activity := activityOf(w, place, watch.Outages, clock.Now())
		activity.setBack = activity.setBack || watch.SetBack
		for i := range watch.Sightings {
			s := &watch.Sightings[i]
			sighted[s.Path] = sighted[s.Path] || activity.commands.overlap(s.From, s.To)
		}
		changes, err = watch.Complete(activity.attribute(watch.Sightings))
		return err
	})
	if scanErr != nil {
		err = scanErr
	}
	return changes, err
}

// PlaceOf returns the root that a run's paths start from, which outlasts its repository.
func PlaceOf(record *run.Record) git.Place {
	if record.StartSnapshot != nil {
		return git.PlaceIn(record.StartSnapshot.Root, record.Cwd)
	}
	return git.PlaceOf(record.Cwd)
}

// overlapping names the other sessions whose runs could write to a run's repository meanwhile.
func (r *Recorder) overlapping(ctx context.Context, record *run.Record, until int64) ([]string, error) {
	if record.StartSnapshot == nil {
		return nil, nil
	}
	return r.Store.Overlapping(ctx, record.StartSnapshot.Root, record.SessionID, record.StartedAt, until)
}
