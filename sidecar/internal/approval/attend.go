package approval

import (
	"cmp"
	"context"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/runner"
	"dsh-mcp/sidecar/internal/store"
)

// Attend looks after a request until it closes. Its run's policy may settle it at once. Silence
// counts as a refusal where callers could have answered, and one that nobody can answer is let go.
func (d *Desk) Attend(request *mirror.Request) {
	ctx := d.Group.Context()
	var record *run.Record
	var pending Pending
	// A policy that was judged without the logs would refuse what it allows, or leave the run waiting.
	if !d.Group.Retry("reading a request", func() error {
		var runErr, logErr error
		record, runErr = d.runForRequest(request)
		if pending, logErr = d.describe(ctx, request, nil); request.IsClosed() {
			return nil
		}
		return cmp.Or(runErr, logErr)
	}) {
		return
	}
	end := func(answer cordis.Answer, by string) {
		d.Group.Retry("ending a request", func() error {
			err := d.settle(ctx, &pending, answer, fold.Decider{By: by})
			if cordis.CodeOf(err) != "" && answer.Verdict == cordis.VerdictReply {
				// A question that takes no free text must not hold the run.
				err = d.settle(ctx, &pending, cordis.Answer{Key: request.Key, Verdict: cordis.VerdictRefuse}, fold.Decider{By: by})
			}
			return fault.UnlessRefused(err)
		})
	}
	if answer, _ := request.Ruling(func() (*cordis.Answer, error) { return d.ruling(ctx, record, &pending), nil }); answer != nil {
		end(*answer, fold.ByPolicy)
		return
	}
	d.recordDecider(ctx, &pending, fold.Decider{By: fold.ByPage}, false)
	if record != nil && d.Observer != nil {
		d.Observer.RequestOpened(record, pending)
		defer func() {
			if ctx.Err() == nil {
				d.Observer.RequestClosed(record, pending, request.Outcome)
			}
		}()
	}
	since, limit, own := d.answerableSince(ctx, &pending), d.Config.RequestAnswerTimeout, record != nil && record.Policy.RequestTimeoutMs > 0
	if own {
		since, limit = pending.AskedAt, time.Duration(record.Policy.RequestTimeoutMs)*time.Millisecond
	}
	// Only the time before we saw it is taken from the wall clock, which may have been set back.
	waited := max(0, request.SeenAt.Sub(since)) + time.Since(request.Seen)
	for abandoned, expired := request.Abandoned, time.After(limit-waited); ; {
		select {
		case <-request.Closed:
			return
		case <-ctx.Done():
			return
		case <-abandoned:
			if abandoned = nil; d.answeringOn(ctx, &pending) != nil {
				end(cordis.Answer{Key: request.Key, Verdict: cordis.VerdictPass}, "")
			}
		case <-expired:
			if own {
				end(unattended(&pending), fold.ByTimeout)
			} else if d.answeringOn(ctx, &pending) == nil {
				end(cordis.Answer{Key: request.Key, Verdict: cordis.VerdictRefuse}, fold.ByTimeout)
			}
		}
	}
}

// answerableSince returns since when callers could answer a request, under earlier sidecars too.
// Time in which answering was off does not count.
func (d *Desk) answerableSince(ctx context.Context, pending *Pending) time.Time {
	row, _ := d.Mirror.Row(pending.SessionID)
	key, seen, answerable := fold.RequestKey(pending.ID, pending.Seq), pending.request.SeenAt, d.answeringOn(ctx, pending) == nil
	d.Group.WarnIf(d.Store.Write(ctx, func(t *store.Tx) error {
		return t.MarkAnswerable(row.RootID, key, answerable, seen.UnixMilli())
	}), "recording a request's deadline")
	if since, _ := d.Store.AnswerableSince(ctx, row.RootID, key); since > 0 {
		return time.UnixMilli(since)
	}
	return seen
}

// settle sends an answer. Who gave it is stored first, because the run may end straight after it.
func (d *Desk) settle(ctx context.Context, pending *Pending, answer cordis.Answer, decider fold.Decider) error {
	unlock, err := d.settling.Lock(ctx, pending.Key)
	if err != nil {
		return err
	}
	defer unlock()
	if pending.request.IsClosed() {
		return &cordis.Error{Code: cordis.CodeNotPending}
	}
	if pending.IsApproval() && answer.Verdict != cordis.VerdictPass {
		decider.Sent = outcomeOf(pending, answer.Verdict)
	}
	d.recordDecider(ctx, pending, decider, true)
	err = d.Host.Answer(ctx, answer)
	if cordis.CodeOf(err) != "" {
		d.recordDecider(ctx, pending, fold.Decider{By: fold.ByPage}, true)
	} else if err == nil && answer.Verdict != cordis.VerdictPass {
		// The next wait, or the next answer, must not meet the request again.
		d.Mirror.Settle(answer.Key, outcomeOf(pending, answer.Verdict))
	}
	return err
}

func outcomeOf(pending *Pending, verdict cordis.Verdict) string {
	switch {
	case verdict == cordis.VerdictAllow:
		return fold.Allowed
	case verdict == cordis.VerdictReply:
		return fold.Answered
	case pending.IsApproval():
		return fold.Rejected
	default:
		return fold.Cancelled
	}
}

// recordDecider holds no answer up for a store that takes no writes.
func (d *Desk) recordDecider(ctx context.Context, pending *Pending, decider fold.Decider, replace bool) {
	row, _ := d.Mirror.Row(pending.SessionID)
	d.Group.WarnIf(d.Store.Write(ctx, func(t *store.Tx) error {
		return t.PutDecider(row.RootID, fold.RequestKey(pending.ID, pending.Seq), decider, replace)
	}), "recording who decides a request")
}

// runForRequest returns the run whose work raised a request, or nil if that is somebody else's.
func (d *Desk) runForRequest(request *mirror.Request) (*run.Record, error) {
	ctx := d.Group.Context()
	row, _ := d.Mirror.Row(request.SessionID)
	runners, err := d.Runners.Unfinished(ctx, row.RootID)
	if len(runners) == 0 {
		return nil, ifRetryable(err)
	}
	session, err := d.Mirror.Open(ctx, row.RootID)
	if err != nil {
		return nil, ifRetryable(err)
	}
	defer session.Close()
	for _, r := range runners {
		if obs := runner.Observe(session, r.Record().Steps); len(obs.Turns) > 0 && obs.Foreign == nil {
			return r.Record(), nil
		}
	}
	return nil, nil
}
