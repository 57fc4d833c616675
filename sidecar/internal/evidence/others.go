package evidence

import (
	"context"
	"maps"
	"path/filepath"

	"dsh-mcp/sidecar/internal/git/gittype"
	"dsh-mcp/sidecar/internal/run"
)

// Exempted returns what a run's verify command changed, oldest first, as far as that is known.
func (r *Recorder) Exempted(runID string) []gittype.Change {
	changes, _ := r.Snapshots.Load(exemptedPrefix + runID)
	return changes
}

// ByProducts returns the full paths of the files that a session's verify commands made, and no run changed.
func (r *Recorder) ByProducts(ctx context.Context, sessionID string) (map[string]bool, error) {
	records, err := r.Store.RunsIn(ctx, sessionID, -1)
	made, worked := map[string]bool{}, map[string]bool{}
	for i := 0; i < len(records) && err == nil; i++ {
		var root string
		var changes []gittype.Change
		root, changes, err = r.ChangesOf(ctx, &records[i])
		for _, change := range changes {
			worked[filepath.Join(root, change.Path)] = true
		}
		for _, change := range r.Exempted(records[i].ID) {
			if !change.Before.Exists() {
				made[filepath.Join(root, change.Path)] = true
			}
		}
	}
	maps.DeleteFunc(made, func(path string, _ bool) bool { return worked[path] })
	return made, err
}

// MarkShared gives [gittype.ByShared] to those of an ended run's changes that a run of another
// session, at work in the checkout at the same time, is as likely to have made.
func (r *Recorder) MarkShared(ctx context.Context, record *run.Record, changes []gittype.Change) error {
	if record.Outcome == nil {
		return nil
	}
	sessionIDs, err := r.overlapping(ctx, record, record.Outcome.FinishedAt)
	if err != nil {
		return err
	}
	// byTool has each path that the others changed, and whether it is sure that they wrote it.
	byTool := map[string]bool{}
	for _, id := range sessionIDs {
		others, err := r.Store.RunsIn(ctx, id, -1)
		for i := 0; i < len(others) && err == nil; i++ {
			other := &others[i]
			if other.StartedAt >= record.Outcome.FinishedAt || other.Outcome != nil && other.Outcome.FinishedAt <= record.StartedAt {
				continue
			}
			var theirs []gittype.Change
			theirs, err = r.changesUpToNow(ctx, other)
			for _, change := range theirs {
				byTool[change.Path] = byTool[change.Path] || change.By == gittype.ByTool
			}
		}
		if err != nil {
			return err
		}
	}
	for i := range changes {
		if sure, listed := byTool[changes[i].Path]; sure || listed && changes[i].By == gittype.ByCommand {
			changes[i].By = gittype.ByShared
		}
	}
	return nil
}

func (r *Recorder) changesUpToNow(ctx context.Context, record *run.Record) (changes []gittype.Change, err error) {
	if record.Outcome != nil {
		_, changes, err = r.ChangesOf(ctx, record)
		return changes, err
	}
	session, err := r.Mirror.Open(ctx, record.SessionID)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	if turns := turnsOf(session, record); len(turns) > 0 {
		_, changes, err = r.SoFar(ctx, record, turns)
	}
	return changes, err
}
