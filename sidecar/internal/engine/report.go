package engine

import (
	"context"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/store"
)

// Report is how a run, or a turn that belongs to no run, stands.
type Report struct {
	SessionID string
	Owner     *store.Owner
	// Run is nil for a turn that we did not start, and for a session that has had none.
	Run *store.Run
	// Outcome is nil while the work is under way; a session without turns is Idle and has none.
	Outcome *store.Outcome
	// Idle means that nothing was under way when the caller came: Outcome is the last turn's.
	Idle bool
	// Written is what the assistant has written so far.
	fold.Written
	MessageID string
	LastSeq   int64
	// ProgressAt is the last sign of life.
	ProgressAt int64

	// Queued means that no turn has taken the prompt yet.
	Queued  bool
	Stalled bool
	// Activity says in a few words what the agent is doing.
	Activity string
	// SoFar is the digest of work that is under way, less its subagents' and its files.
	SoFar   *fold.Digest
	Pending []Pending
	// NeedsInput means that a wait ended early because of Pending.
	NeedsInput bool
	// Parked counts, for an idle session, the prompts that wait for another to wake it.
	Parked int
	// Withdrawn is, for an idle session, a run that was parked behind the last turn and never ran.
	Withdrawn *store.Run
	// Unknown means that there is no such session.
	Unknown bool
}

// Active reports whether the work is under way.
func (r *Report) Active() bool { return r.Outcome == nil && !r.Idle }

func (r *Report) end(outcome *store.Outcome) {
	r.Outcome, r.Written = outcome, outcome.Written
	r.MessageID, r.LastSeq, r.ProgressAt = outcome.MessageID, outcome.LastSeq, outcome.FinishedAt
}

func (e *Engine) reportProgress(report *Report, seen *sight) {
	report.Written = fold.WrittenIn(seen.turns)
	report.MessageID, report.LastSeq, report.ProgressAt = seen.first.MessageID, seen.lastSeq, seen.heardAt
	report.Queued = len(seen.turns) == 0
	stallsAt := e.stallsAt(report.SessionID, seen.heardAt)
	report.Stalled = stallsAt != 0 && stallsAt <= nowMs()
	report.Activity = activityOf(seen, stallsAt == 0)
	if !report.Queued {
		report.SoFar = new(fold.DigestOf(seen.turns, nil, nowMs()))
	}
}

func activityOf(seen *sight, asking bool) string {
	switch last := lastOf(seen.turns); {
	case asking:
		return "waiting for an approval or an answer"
	case last == nil:
		return "queued behind another turn"
	case !isOpen(last):
		return "finishing"
	case last.Activity != "":
		return last.Activity
	default:
		return "the model is thinking or writing"
	}
}

// reportRun reports on a run as it stands. session may be nil if the run has ended.
func (e *Engine) reportRun(session *mirror.Session, run *store.Run) Report {
	report := Report{SessionID: run.SessionID, Run: run, ProgressAt: run.StartedAt}
	if run.Outcome != nil {
		report.end(run.Outcome)
	} else if session != nil {
		seen := look(session, run.Prompts)
		e.reportProgress(&report, &seen)
	}
	return report
}

// Run reports on a run without waiting.
func (e *Engine) Run(ctx context.Context, caller access.Caller, runID string) (Report, error) {
	return e.WaitRun(ctx, caller, runID, Wait{})
}

// runFor returns the follower of a run that the caller may touch, and its session's owner.
func (e *Engine) runFor(ctx context.Context, caller access.Caller, runID string) (*follower, *store.Owner, error) {
	f, err := e.followerOf(ctx, runID)
	if err != nil {
		return nil, nil, err
	}
	run, _ := f.current()
	owner, err := e.authorize(ctx, caller, run.SessionID)
	return f, owner, err
}

// RunPage is a stretch of the list of runs.
type RunPage struct {
	Reports []Report
	// Next is where the following page starts, or 0 at the end.
	Next int64
}

// Runs lists the runs that the caller may see, oldest first, from after a cursor. A limit of
// zero lists all; a service id selects that service's.
func (e *Engine) Runs(ctx context.Context, caller access.Caller, serviceID string, cursor int64, limit int) (RunPage, error) {
	const batch = 200
	var page RunPage
	owners, err := e.store.Owners(ctx)
	for more := true; more && err == nil; {
		var runs []store.ListedRun
		runs, err = e.store.RunsAfter(ctx, cursor, serviceID, batch)
		more = len(runs) == batch
		for i := 0; i < len(runs) && err == nil; i++ {
			run, owner := &runs[i].Run, owners.Of(runs[i].SessionID)
			if e.admit(caller, run.SessionID, owner, false) == nil {
				if limit > 0 && len(page.Reports) == limit {
					page.Next = cursor
					return page, nil
				}
				var report Report
				report, err = e.waitOnRun(ctx, caller, e.follow(run), owner, Wait{})
				page.Reports = append(page.Reports, report)
			}
			cursor = runs[i].Serial
		}
	}
	return page, err
}
