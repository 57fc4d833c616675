package runner

import (
	"cmp"
	"context"
	"path/filepath"

	"dsh-mcp/sidecar/internal/answerschema"
	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/evidence"
	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/git/gittype"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/scope"
)

func (r *Runner) review(ctx context.Context, record *run.Record, obs *run.Observation, turn int) (*run.Review, error) {
	p := r.pool
	// A crash must not take back an answer that was given, or bring back a withdrawn prompt.
	flushed := p.Group.Aside(func() (err error) {
		if obs.Live {
			_, err = p.flushLog(ctx, record.SessionID, obs)
		}
		return err
	})
	review, err := p.reviewWork(ctx, record, obs, turn)
	if err = cmp.Or(flushed(), err); err != nil {
		return nil, err
	}
	return review, nil
}

func (p *Pool) reviewWork(ctx context.Context, record *run.Record, obs *run.Observation, turn int) (review *run.Review, err error) {
	review = &run.Review{Turn: turn}
	var changes []gittype.Change
	if review.Digest, changes, err = p.Evidence.Collect(ctx, record, obs.Turns, obs.Until(clock.NowMs())); err != nil {
		return nil, err
	}
	if !record.Scope.IsZero() {
		review.OutOfScope, review.Unseen = outOfScope(record, changes), evidence.Unseen(record, review.Digest)
		_, review.InWorktree = p.Git.Holding(record.Cwd)
	}
	if record.Attempt != nil || record.Verify.Line != "" {
		files, err := p.Evidence.Snapshots.Files(ctx, changes)
		p.Group.WarnIf(err, "counting a run's changed lines")
		for i := range files {
			// A file that an apply takes counts also if it has no lines to show.
			if reason := files[i].Reason; reason != git.ReasonIgnored && reason != git.ReasonOutside {
				review.LinesChanged += max(1, files[i].Insertions+files[i].Deletions)
			}
		}
	}
	if record.OutputSchema != nil {
		reviewAnswer(record, obs, review)
	}
	return review, nil
}

func reviewAnswer(record *run.Record, obs *run.Observation, review *run.Review) {
	schema, err := answerschema.Compile(record.OutputSchema)
	if err != nil {
		review.OutputProblem = err.Error()
		return
	}
	if review.Output, err = schema.Extract(obs.Turns[len(obs.Turns)-1].Final); err != nil {
		review.OutputProblem, review.Repair = err.Error(), schema.Repair(err)
	}
}

// outOfScope names the changed files that a run's scope does not allow, from its folder. Those
// outside its repository, such as scratch files, are no part of its diff.
func outOfScope(record *run.Record, changes []gittype.Change) (names []string) {
	subdir := evidence.PlaceOf(record).Subdir
	for i := range changes {
		if name, err := filepath.Rel(subdir, changes[i].Path); err == nil && !scope.Allows(record.Scope, filepath.ToSlash(name)) {
			names = append(names, filepath.ToSlash(name))
		}
	}
	return names
}
