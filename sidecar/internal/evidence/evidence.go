// Package evidence says what a run did: its digest and its diff.
package evidence

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"dsh-mcp/sidecar/internal/auth"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/git/gittype"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/store"
)

// Recorder gathers evidence. It is safe for concurrent use.
type Recorder struct {
	Store   *store.Store
	Mirror  *mirror.Registry
	Auth    *auth.Guard
	Tracker *git.Tracker
}

// The snapshot before a run holds up its prompt, so it gets little time. The one after has
// whatever the run wrote to read.
const (
	snapshotBeforeLimit = 3 * time.Second
	snapshotAfterLimit  = 15 * time.Second
)

// Where the knowledge of changed files comes from.
const (
	FromGit       = "git"
	FromFileTools = "fileTools"
)

// readOnlyRun is why a read-only run has no snapshot. It is stored with the run.
const readOnlyRun = "the run was read-only, so no snapshot was taken"

func (r *Recorder) snapshot(ctx context.Context, cwd string, limit time.Duration) (snapshot *gittype.Snapshot, missing string) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	switch snapshot, err := r.Tracker.Take(ctx, cwd); {
	case err == nil:
		return snapshot, ""
	case errors.Is(err, git.ErrNotRepository):
		return nil, "the directory is not in a git repository"
	case ctx.Err() != nil:
		return nil, fmt.Sprintf("a git snapshot would have taken over %v", limit)
	default:
		return nil, fmt.Sprintf("the git snapshot failed (%v)", err)
	}
}

// Digest sums up turns from the logs alone.
func (r *Recorder) Digest(ctx context.Context, sessionID, cwd string, turns []fold.Turn, until int64) (*fold.Digest, error) {
	subagents, err := r.Mirror.SubagentTurns(ctx, sessionID, turns, until)
	if err != nil {
		return nil, err
	}
	digest := fold.DigestOf(turns, subagents, until)
	digest.SetFiles(writtenIn(cwd, slices.Concat(turns, subagents)), FromFileTools)
	return &digest, nil
}

// writtenIn returns the paths that the turns' file tools wrote, as git would name them.
func writtenIn(cwd string, turns []fold.Turn) []string {
	var paths []string
	for _, turn := range turns {
		paths = append(paths, turn.Written...)
	}
	if len(paths) == 0 {
		return nil
	}
	place := git.PlaceOf(cwd)
	for i, path := range paths {
		paths[i] = place.Path(path)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Start returns the repository as it is before a run's first prompt, or why it cannot.
func (r *Recorder) Start(ctx context.Context, record *run.Record) (snapshot *gittype.Snapshot, missing string) {
	if record.Sandbox == access.ReadOnly {
		return nil, readOnlyRun
	}
	return r.snapshot(ctx, record.Cwd, snapshotBeforeLimit)
}

// Collect returns the digest of a run's work that has ended, with the files from git where the run
// has a snapshot, and the repository as it then is.
func (r *Recorder) Collect(ctx context.Context, record *run.Record, turns []fold.Turn, until int64) (*fold.Digest, *gittype.Snapshot, error) {
	digest, err := r.Digest(ctx, record.SessionID, record.Cwd, turns, until)
	before := record.StartSnapshot
	if err != nil || before == nil {
		return digest, nil, err
	}
	after := before
	var paths []string
	// Turns that called no tool changed nothing, whatever else happened to the files meanwhile.
	if digest.ToolCalls > 0 {
		var files []git.File
		if after, _ = r.snapshot(ctx, record.Cwd, snapshotAfterLimit); after != nil {
			files, err = r.Tracker.Files(ctx, before, after)
		}
		if after == nil || err != nil {
			return digest, nil, ctx.Err()
		}
		for _, file := range files {
			paths = append(paths, file.Path)
		}
	}
	digest.SetFiles(paths, FromGit)
	if len(paths) > 0 {
		// A store that cannot be read must not keep the run from ending.
		others, _ := r.Store.Overlapping(ctx, before.Root, record.SessionID, record.StartedAt, until)
		digest.Overlapped = len(others) > 0
	}
	return digest, after, nil
}
