package reporting

import (
	"cmp"
	"context"
	"time"

	"dsh-mcp/sidecar/internal/approval"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/runner"
	"dsh-mcp/sidecar/internal/store"
)

// Wait says how to wait. Nothing that ends a wait stops the work.
type Wait struct {
	// Until is when the wait ends with a report of work under way. Zero does not wait at all.
	Until time.Time
	// AlwaysYield ends the wait at any open request. Otherwise one that only a person can answer
	// ends each caller's first wait, and no later one.
	AlwaysYield bool
	// Narrated, if set, ends the wait once [Report.Narrated] is greater.
	Narrated *int
	// WithDigest has a wait that runs out make [Report.SoFar] whole, which takes a look at the files.
	WithDigest bool
	// Progress, if set, hears what the agent is doing whenever that changes.
	Progress func(activity string)

	// cut, if set, ends the wait early.
	cut <-chan struct{}
}

// watched is work that can be waited on. It reports how it stands, and may return a channel that
// closes when it changes without an event in its session.
type watched func(context.Context) (Report, <-chan struct{}, error)

// await returns when the work ends, needs input, or the wait is over.
func (r *Reporter) await(ctx context.Context, caller access.Caller, session *mirror.Session, wait Wait, work watched) (Report, error) {
	timeout := time.NewTimer(time.Until(wait.Until))
	defer timeout.Stop()
	activity := ""
	for over := wait.Until.IsZero(); ; {
		logged, err := session.Next(ctx)
		if err != nil {
			// The Harness is away; what is known still stands, and the runner will catch up.
			logged = nil
		}
		report, edited, err := work(ctx)
		if err != nil || !report.Active() {
			return report, err
		}
		if report.Pending, err = r.Approvals.PendingIn(ctx, caller, session); err != nil {
			return report, err
		}
		if !wait.Until.IsZero() {
			report.NeedsInput = approval.Yields(caller, report.Pending, wait.AlwaysYield)
		}
		if over || report.NeedsInput || wait.Narrated != nil && report.Narrated > *wait.Narrated {
			return report, nil
		}
		if wait.Progress != nil && report.Activity != activity {
			activity = report.Activity
			wait.Progress(activity)
		}
		select {
		case <-logged:
		case <-edited:
		case <-timeout.C:
			over = true
		case <-wait.cut:
			over = true
		case <-r.Group.Draining():
			over = true
		case <-ctx.Done():
			return report, ctx.Err()
		}
	}
}

// WaitRun waits for one run.
func (r *Reporter) WaitRun(ctx context.Context, caller access.Caller, runID string, wait Wait) (Report, error) {
	of, owner, err := r.Runners.Authorized(ctx, caller, runID)
	if err != nil {
		return Report{}, err
	}
	return r.waitOnRun(ctx, caller, of, owner, wait)
}

func (r *Reporter) waitOnRun(ctx context.Context, caller access.Caller, of *runner.Runner, owner *store.Owner, wait Wait) (report Report, err error) {
	defer func() { report.Owner = owner }()
	record := of.Record()
	if record.Outcome != nil {
		return r.reportRun(nil, record), nil
	}
	session, err := r.Mirror.Open(ctx, record.SessionID)
	if err != nil {
		return r.awaitRecord(ctx, of, wait)
	}
	defer session.Close()
	report, err = r.await(ctx, caller, session, wait, func(context.Context) (Report, <-chan struct{}, error) {
		record, changed := of.Current()
		return r.reportRun(session, record), changed, nil
	})
	if err == nil && report.Active() {
		r.addOpenWork(ctx, session, &report)
		r.completeDigest(ctx, session, &report, wait)
	}
	return report, err
}

// awaitRecord waits for a run whose log cannot be read. Its record is all there is to tell, and its runner will end it.
func (r *Reporter) awaitRecord(ctx context.Context, of *runner.Runner, wait Wait) (Report, error) {
	waitCtx, cancel := r.Group.WaitContext(ctx, cmp.Or(wait.Until, time.Now()))
	defer cancel()
	go func() {
		select {
		case <-wait.cut:
			cancel()
		case <-waitCtx.Done():
		}
	}()
	record, _ := of.Await(waitCtx, nil)
	return r.reportRun(nil, record), ctx.Err()
}
