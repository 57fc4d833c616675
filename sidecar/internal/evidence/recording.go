package evidence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/git/gittype"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/scope"
)

// The first look at the files holds up the prompt, so it gets little time, unless an apply or a check
// will depend on it. A scan has whatever the run wrote to read.
const (
	startLimit = 3 * time.Second
	scanLimit  = 30 * time.Second
)

// readOnlyRun is why a read-only run has no snapshot. It is stored with the run.
const readOnlyRun = "the run was read-only, so no snapshot was taken"

// recording is the watch on the files of a run that is under way.
type recording struct {
	// busy is the lock on watch; a channel, so that waiting can be cancelled.
	busy  chan struct{}
	watch *git.Watch
}

// recordings holds those of this process, by run id.
type recordings struct {
	mu    sync.Mutex
	byRun map[string]*recording
}

// add needs the lock.
func (rs *recordings) add(runID string, watch *git.Watch) *recording {
	if rs.byRun == nil {
		rs.byRun = map[string]*recording{}
	}
	rs.byRun[runID] = &recording{busy: make(chan struct{}, 1), watch: watch}
	return rs.byRun[runID]
}

func (rs *recordings) get(runID string) *recording {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.byRun[runID]
}

// use calls do with the watch to itself, and with a context that ends at the limit.
func (rec *recording) use(ctx context.Context, limit time.Duration, do func(context.Context, *git.Watch) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	select {
	case rec.busy <- struct{}{}:
		defer func() { <-rec.busy }()
		return do(ctx, rec.watch)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func scan(ctx context.Context, watch *git.Watch) error { return watch.Scan(ctx) }

// Start notes the files as they are before a run's first prompt, or says why it cannot.
func (r *Recorder) Start(ctx context.Context, record *run.Record) (snapshot *gittype.Snapshot, missing string) {
	if record.Sandbox == access.ReadOnly {
		return nil, readOnlyRun
	}
	limit, bounds := startLimit, r.boundsOf(record.Roots, record.Cwd, record.Worktree)
	bounds.Guard = guardOf(record)
	// Only our worktrees are watched inside a private directory.
	if access.Within(record.Cwd, bounds.Private) || bounds.Guard != nil || record.Verify.Line != "" {
		limit = scanLimit
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	watch, err := r.Snapshots.BeginWatch(ctx, record.ID, record.Cwd, bounds)
	switch {
	case errors.Is(err, git.ErrNotRepository):
		return nil, "the directory is not in a git repository"
	case err != nil && ctx.Err() != nil:
		return nil, fmt.Sprintf("a git snapshot would have taken over %v", limit)
	case err != nil:
		return nil, fmt.Sprintf("the git snapshot failed (%v)", err)
	}
	r.recordings.mu.Lock()
	defer r.recordings.mu.Unlock()
	r.recordings.add(record.ID, watch)
	return &gittype.Snapshot{Root: watch.Root}, ""
}

// guardOf picks the ignored files that a run's scope excludes. It is nil for a run without a scope.
func guardOf(record *run.Record) func(path string) bool {
	if record.Scope.IsZero() {
		return nil
	}
	globs, cwd := record.Scope, resolved([]string{record.Cwd})[0]
	return func(path string) bool {
		name, err := filepath.Rel(cwd, path)
		return err == nil && scope.Guards(globs, filepath.ToSlash(name))
	}
}

// Unseen says why some of what a run's commands changed may be missing from its changes, or is "".
func Unseen(record *run.Record, digest *fold.Digest) string {
	if digest == nil || len(digest.Commands) == 0 || record.Sandbox == access.ReadOnly || digest.FilesFrom == FromGit && digest.FilesNote == "" {
		return ""
	}
	return strings.TrimSuffix(cmp.Or(digest.FilesNote, record.NoSnapshot, "no snapshot was taken"), ".")
}

// resume returns the recording of a run that this process carries out, taking over that of an
// earlier process if need be. It is nil for a run that took no snapshot.
func (r *Recorder) resume(record *run.Record) (*recording, error) {
	r.recordings.mu.Lock()
	defer r.recordings.mu.Unlock()
	if rec := r.recordings.byRun[record.ID]; rec != nil || record.StartSnapshot == nil {
		return rec, nil
	}
	watch, err := r.Snapshots.ResumeWatch(record.ID, guardOf(record))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("its first snapshot is gone, or from an earlier version")
	} else if err != nil {
		return nil, err
	}
	return r.recordings.add(record.ID, watch), nil
}

// Exempt runs a command of our own between two scans, so that nothing that changes meanwhile is
// taken for the run's, even if one of its jobs is still going. [Recorder.Exempted] has what did change.
func (r *Recorder) Exempt(ctx context.Context, record *run.Record, command func() error) error {
	rec, _ := r.resume(record) // Collect tells of a recording that is lost
	if rec == nil {
		return command()
	}
	// Where a scan fails, the times of the changes still tell most of them from the run's.
	known := -1
	_ = rec.use(ctx, scanLimit, func(ctx context.Context, watch *git.Watch) error {
		if watch.Scan(ctx) == nil {
			known = len(watch.Sightings)
		}
		return nil
	})
	defer func() {
		if known >= 0 {
			_ = rec.use(context.WithoutCancel(ctx), scanLimit, func(ctx context.Context, watch *git.Watch) error {
				made, err := watch.ScanAndForget(ctx, known)
				if len(made) == 0 {
					return err
				}
				return r.Snapshots.Save(exemptedPrefix+record.ID, append(r.Exempted(record.ID), made...))
			})
		}
	}()
	return command()
}

// Finish drops what was needed only while a run was under way.
func (r *Recorder) Finish(ctx context.Context, runID string) error {
	rec := r.recordings.get(runID)
	if rec == nil {
		return nil
	}
	defer func() {
		r.recordings.mu.Lock()
		defer r.recordings.mu.Unlock()
		delete(r.recordings.byRun, runID)
	}()
	return rec.use(ctx, scanLimit, func(context.Context, *git.Watch) error { return r.Snapshots.RemoveWatch(runID) })
}
