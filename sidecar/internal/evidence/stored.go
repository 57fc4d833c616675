package evidence

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"time"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git/gittype"
	"dsh-mcp/sidecar/internal/run"
)

// The names of a run's lists: its own changes, and those of its verify command.
const (
	listPrefix     = "run-"
	exemptedPrefix = "exempted-"
)

// listOf names the list of a run's changes.
func listOf(runID string) string { return listPrefix + runID }

// ChangesOf returns every change of a run that has ended, and the directory that their paths start from.
func (r *Recorder) ChangesOf(ctx context.Context, record *run.Record) (root string, changes []gittype.Change, err error) {
	root = PlaceOf(record).Root
	changes, err = r.Snapshots.Load(listOf(record.ID))
	switch outcome := record.Outcome; {
	case !errors.Is(err, fs.ErrNotExist):
	case outcome == nil || outcome.Digest == nil || len(outcome.Digest.FilesChanged) == 0:
		err = nil
	case hasTrees(record):
		changes, err = r.importTrees(ctx, record)
	default:
		err = errors.New("they were not stored")
	}
	if err != nil && ctx.Err() == nil {
		err = fault.New(fault.NotFound, "the changes of run %s cannot be read (%v); its digest names the files", record.ID, err)
	}
	return root, changes, err
}

// hasTrees reports whether version 0.1.0 stored a run's changes.
func hasTrees(record *run.Record) bool {
	return record.StartSnapshot != nil && record.Outcome != nil && record.Outcome.EndSnapshot != nil
}

func (r *Recorder) importTrees(ctx context.Context, record *run.Record) ([]gittype.Change, error) {
	changes, err := r.Snapshots.ImportTrees(ctx, record.StartSnapshot, record.Outcome.EndSnapshot, time.UnixMilli(record.StartedAt))
	if err != nil {
		return nil, err
	}
	changes = confine(changes, r.boundsOf(nil, "", nil).Under(record.StartSnapshot.Root))
	return changes, r.Snapshots.Save(listOf(record.ID), changes)
}

// Prune deletes what was kept for runs that the store no longer has.
func (r *Recorder) Prune(ctx context.Context) error {
	lists, listsErr := r.Snapshots.Lists()
	watches, watchesErr := r.Snapshots.Watches()
	err := errors.Join(listsErr, watchesErr, r.migrate(ctx))
	for _, name := range lists {
		if kind, runID, _ := strings.Cut(name, "-"); kind+"-" == listPrefix || kind+"-" == exemptedPrefix {
			if _, missing := r.Store.Run(ctx, runID); fault.Is(missing, fault.NotFound) {
				err = errors.Join(err, r.Snapshots.Drop(name))
			}
		}
	}
	for _, runID := range watches {
		record, missing := r.Store.Run(ctx, runID)
		if (record.Outcome != nil || fault.Is(missing, fault.NotFound)) && r.recordings.get(runID) == nil {
			err = errors.Join(err, r.Snapshots.RemoveWatch(runID))
		}
	}
	return errors.Join(err, r.Snapshots.Sweep(ctx))
}

// migrate makes the diffs that version 0.1.0 stored independent of their repositories. Its files stay
// until none needs them.
func (r *Recorder) migrate(ctx context.Context) error {
	const batch = 200
	if !r.Snapshots.HasTrees() {
		return nil
	}
	var failed error
	for serial := int64(0); ; {
		runs, err := r.Store.RunsAfter(ctx, serial, "", batch)
		if err != nil {
			return err
		}
		for i := range runs {
			if serial = runs[i].Serial; hasTrees(&runs[i].Record) {
				if _, _, err := r.ChangesOf(ctx, &runs[i].Record); err != nil {
					failed = err
				}
			}
		}
		if len(runs) < batch && failed != nil {
			return failed
		} else if len(runs) < batch {
			return r.Snapshots.DropTrees()
		}
	}
}
