package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/git/gittype"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/store"
)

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

// snapshotBefore starts a snapshot, which overlaps with creating the session. The function that
// it returns gives the snapshot, or why there is none.
func (e *Engine) snapshotBefore(ctx context.Context, p *plan) func() (*gittype.Snapshot, string) {
	if p.sandbox == access.ReadOnly {
		return func() (*gittype.Snapshot, string) { return nil, readOnlyRun }
	}
	var snapshot *gittype.Snapshot
	var missing string
	cwd, done := p.run.Cwd, make(chan struct{})
	go func() {
		defer close(done)
		snapshot, missing = e.snapshot(ctx, cwd, snapshotBeforeLimit)
	}()
	return func() (*gittype.Snapshot, string) {
		<-done
		return snapshot, missing
	}
}

func (e *Engine) snapshot(ctx context.Context, cwd string, limit time.Duration) (snapshot *gittype.Snapshot, missing string) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	switch snapshot, err := e.tracker.Take(ctx, cwd); {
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

// digestOf sums up turns from the logs alone.
func (e *Engine) digestOf(ctx context.Context, sessionID, cwd string, turns []fold.Turn, until int64) (*fold.Digest, error) {
	subagents, err := e.subagentTurns(ctx, sessionID, turns, until)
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

// addEvidence gives an outcome its digest, with the files from git where the run has a snapshot.
func (e *Engine) addEvidence(ctx context.Context, run *store.Run, turns []fold.Turn, outcome *store.Outcome) (err error) {
	until := lastOf(turns).EndedAt
	if run.Budget != (store.Budget{}) {
		until = nowMs()
	}
	if outcome.Digest, err = e.digestOf(ctx, run.SessionID, run.Cwd, turns, until); err != nil || run.Before == nil {
		return err
	}
	before := e.baseline(ctx, run, turns[0].Number)
	outcome.After = before
	var paths []string
	// Turns that called no tool changed nothing, whatever else happened to the files meanwhile.
	if outcome.Digest.ToolCalls > 0 {
		var files []git.File
		if outcome.After, _ = e.snapshot(ctx, run.Cwd, snapshotAfterLimit); outcome.After != nil {
			files, err = e.tracker.Files(ctx, before, outcome.After)
		}
		if outcome.After == nil || err != nil {
			outcome.After = nil
			return ctx.Err()
		}
		for _, file := range files {
			paths = append(paths, file.Path)
		}
	}
	outcome.Digest.SetFiles(paths, FromGit)
	if len(paths) > 0 {
		// A store that cannot be read must not keep the run from ending.
		others, _ := e.store.Overlapping(ctx, before.Root, run.SessionID, run.StartedAt, until)
		outcome.Digest.Overlapped = len(others) > 0
	}
	return nil
}

// baseline returns the files as they were when a run's turn began. For a prompt that was queued,
// that is how the run before it left them.
func (e *Engine) baseline(ctx context.Context, run *store.Run, turn int) *gittype.Snapshot {
	const lookBack = 16
	if !run.SessionReused {
		return run.Before
	}
	recent, _ := e.store.RunsIn(ctx, run.SessionID, lookBack)
	for i := range recent {
		if prior := recent[i].Outcome; prior != nil && prior.After != nil && prior.Turn < turn && prior.FinishedAt > run.StartedAt {
			return prior.After
		}
	}
	return run.Before
}
