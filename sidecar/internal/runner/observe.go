package runner

import (
	"context"
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/run"
)

// view is an observation, with the channels that close when it is out of date.
type view struct {
	*run.Observation
	logged, aheadChanged <-chan struct{}
}

// Observe returns what the feed has shown of a run so far.
func Observe(session *mirror.Session, steps []run.Step) *run.Observation {
	return observeWith(session, steps, cordis.Work{})
}

// observeWith also takes the Harness's word that the session is live, which the feed may have yet to
// bring. A log shorter than the Harness said has been through a crash since.
func observeWith(session *mirror.Session, steps []run.Step, work cordis.Work) (obs *run.Observation) {
	session.View(func(state mirror.State) {
		obs = run.Observe(state.Log, state.Live || 0 < work.NextSeq && work.NextSeq <= state.NextSeq, steps)
		obs.HeardAt, obs.SilentMs = state.HeardAt, state.Silent.Milliseconds()
	})
	return obs
}

// observes reports whether what a run does next depends on its session.
func observes(record *run.Record) bool {
	return record.State != run.Preparing && record.State != run.Releasing
}

func (r *Runner) observe(ctx context.Context, reread bool) (v view, err error) {
	p, record := r.pool, r.Record()
	if !observes(record) {
		return v, nil
	}
	if r.session == nil {
		if r.session, err = p.Mirror.Open(ctx, record.SessionID); err != nil {
			return v, err
		}
	}
	if v.logged, err = r.session.Next(ctx); err != nil {
		return v, err
	}
	v.Observation = Observe(r.session, record.Steps)
	if reread {
		if v.Observation, err = r.reread(ctx, record, v.Observation); err != nil {
			return v, err
		}
	}
	if record.Budget.MaxTokens > 0 || v.Work != nil && (v.Foreign != nil || !run.Busy(v.Work)) {
		if v.Subagents, err = p.Mirror.SubagentTurns(ctx, record.SessionID, v.Turns); err != nil {
			return v, err
		}
	}
	if record.State == run.Waiting {
		err = r.observeQueue(ctx, record, &v)
	}
	return v, err
}

// reread asks what the session has under way, and then reads the log at least that far. If nothing
// was under way, nothing has begun since but by a prompt.
func (r *Runner) reread(ctx context.Context, record *run.Record, before *run.Observation) (*run.Observation, error) {
	readAt := clock.NowMs()
	work, err := r.pool.Host.Work(ctx, record.SessionID)
	if err != nil {
		return nil, err
	}
	obs := observeWith(r.session, record.Steps, work)
	// Only a read of the log waits for a prompt that is still on its way into it.
	if work.NextSeq != obs.LastSeq+1 || len(obs.Prompts) < len(record.Steps) {
		if _, err := r.session.Refresh(ctx); err != nil {
			return nil, err
		}
		obs = observeWith(r.session, record.Steps, work)
	}
	// What was under way before a whole new turn says nothing of what is now.
	if len(obs.Turns) == len(before.Turns) && (obs.TurnOpen() || !before.TurnOpen()) {
		obs.Work, obs.ReadAt = &work, readAt
		obs.Flushed, err = r.flushUnsettled(ctx, record, obs)
	}
	return obs, err
}

// flushUnsettled has the log put on disk if only the feed has shown that a step arrived.
func (r *Runner) flushUnsettled(ctx context.Context, record *run.Record, obs *run.Observation) (flushed bool, err error) {
	if !slices.ContainsFunc(record.Steps, func(step run.Step) bool { return !step.Settled() && obs.Prompts[step.RequestID].Waiting }) {
		return false, nil
	}
	return r.pool.flushLog(ctx, record.SessionID, obs)
}

// flushLog has a session's log put on disk, and reports whether that holds all that was observed.
func (p *Pool) flushLog(ctx context.Context, sessionID string, obs *run.Observation) (flushed bool, err error) {
	read, err := p.Host.Log(ctx, cordis.LogQuery{SessionID: sessionID, FromSeq: obs.LastSeq + 1, Durable: true})
	return err == nil && read.NextSeq > obs.LastSeq, fault.UnlessRefused(err)
}

func (r *Runner) observeQueue(ctx context.Context, record *run.Record, v *view) error {
	for _, ahead := range record.Queue.Ahead {
		other, err := r.pool.Get(ctx, ahead.RunID)
		if fault.Is(err, fault.NotFound) {
			v.Ahead = append(v.Ahead, &run.Outcome{Verdict: run.Completed})
			continue
		}
		if err != nil {
			return err
		}
		current, changed := other.Current()
		if v.Ahead = append(v.Ahead, current.Outcome); current.Outcome == nil && v.aheadChanged == nil {
			v.aheadChanged = changed
		}
	}
	return nil
}
