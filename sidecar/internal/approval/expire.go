package approval

import (
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/runner"
)

// Attend looks after a request until it closes: silence counts as a refusal where callers could
// have answered, and a request that nobody can answer is let go.
func (d *Desk) Attend(request *mirror.Request) {
	ctx := d.Group.Context()
	pending := d.describe(ctx, request, nil)
	if record := d.runForRequest(request); record != nil && d.Observer != nil {
		d.Observer.RequestOpened(record, pending)
		defer func() {
			if ctx.Err() == nil {
				d.Observer.RequestClosed(record, pending, request.Outcome)
			}
		}()
	}
	// The time before this sidecar does not count: answering may have been off until now.
	expired := time.After(time.Until(request.SeenAt.Add(d.Config.RequestAnswerTimeout)))
	for abandoned := request.Abandoned; ; {
		verdict := cordis.VerdictRefuse
		select {
		case <-request.Closed:
			return
		case <-ctx.Done():
			return
		case <-abandoned:
			abandoned, verdict = nil, cordis.VerdictPass
		case <-expired:
		}
		if ours := d.answeringOn(ctx, &pending) == nil; ours == (verdict == cordis.VerdictRefuse) {
			d.Group.Retry("ending a request", func() error {
				return fault.UnlessRefused(d.Host.Answer(ctx, cordis.Answer{Key: request.Key, Verdict: verdict}))
			})
		}
	}
}

// runForRequest returns the run whose work raised a request, or nil if that is somebody else's.
func (d *Desk) runForRequest(request *mirror.Request) *run.Record {
	ctx := d.Group.Context()
	row, _ := d.Mirror.Row(request.SessionID)
	runners, _ := d.Runners.Unfinished(ctx, row.RootID)
	if len(runners) == 0 {
		return nil
	}
	session, err := d.Mirror.Open(ctx, row.RootID)
	if err != nil {
		return nil
	}
	defer session.Close()
	for _, r := range runners {
		if obs := runner.Observe(session, r.Record().Steps); len(obs.Turns) > 0 && obs.Foreign == nil {
			return r.Record()
		}
	}
	return nil
}
