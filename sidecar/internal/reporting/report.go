// Package reporting says how a run or a session stands, and waits until that changes.
package reporting

import (
	"cmp"
	"context"
	"strings"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/approval"
	"dsh-mcp/sidecar/internal/auth"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/background"
	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/evidence"
	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/git/gittype"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/runner"
	"dsh-mcp/sidecar/internal/store"
)

// Reporter makes reports. It is safe for concurrent use.
type Reporter struct {
	Host      cordis.Host
	Store     *store.Store
	Mirror    *mirror.Registry
	Auth      *auth.Guard
	Approvals *approval.Desk
	Evidence  *evidence.Recorder
	Runners   *runner.Pool
	Git       *git.Worktrees
	Group     *background.Group
}

// Report is how a run, or a turn that belongs to no run, stands.
type Report struct {
	SessionID string
	Owner     *store.Owner
	// Cwd is the session's folder, and Worktree the one of ours that holds it, if any.
	Cwd      string
	Worktree *gittype.Worktree
	// Run is nil for a turn that we did not start, and for a session that has had none.
	Run *run.Record
	// Outcome is nil while the work is under way; a session without turns is Idle and has none.
	Outcome *run.Outcome
	// Idle means that nothing was under way when the caller came: Outcome is the last turn's, or
	// that of a later run which got no turn.
	Idle bool
	// Written is what the assistant has written so far.
	fold.Written
	// Narrated is how many of the Answers are known not to be the last.
	Narrated  int
	MessageID string
	LastSeq   int64
	// ProgressAt is the last sign of life.
	ProgressAt int64

	Stalled bool
	// Activity says in a few words what the agent is doing.
	Activity string
	// Open names the subagents, jobs and goal that were open when a wait ran out.
	Open []string
	// SoFar is the digest of work that is under way, less its subagents' and its files unless it has FilesFrom.
	SoFar   *fold.Digest
	Pending []approval.Pending
	// NeedsInput means that a wait ended early because of Pending.
	NeedsInput bool
	// Parked counts, for an idle session, the prompts that wait for another to wake it.
	Parked int
	// Withdrawn is, for an idle session, a run that was parked behind the last turn and never ran.
	Withdrawn *run.Record
	// Unknown means that there is no such session.
	Unknown bool

	// turns are those that SoFar covers.
	turns []fold.Turn
}

// Active reports whether the work is under way.
func (r *Report) Active() bool { return r.Outcome == nil && !r.Idle }

func (r *Report) end(outcome *run.Outcome) {
	r.Outcome, r.Written, r.Narrated = outcome, outcome.Written, max(0, len(outcome.Answers)-1)
	r.MessageID, r.LastSeq, r.ProgressAt = outcome.MessageID, outcome.LastSeq, outcome.FinishedAt
}

// addFolder looks the worktree up unless it is known, as it is to the run that made it.
func (r *Reporter) addFolder(report *Report, cwd string, worktree *gittype.Worktree) {
	if report.Cwd, report.Worktree = cwd, worktree; worktree != nil {
		return
	}
	if holding, found := r.Git.Holding(cwd); found {
		report.Worktree = &holding
	}
}

func (r *Reporter) addProgress(report *Report, state run.State, obs *run.Observation) {
	now := clock.NowMs()
	report.Written, report.LastSeq, report.ProgressAt = fold.WrittenIn(obs.Turns), obs.LastSeq, obs.HeardAt
	report.Stalled, _ = r.Runners.Stalled(report.SessionID, state, obs)
	var underway []run.Effect
	if report.Run != nil {
		underway = report.Run.Memory.Underway
	}
	report.Activity = activityOf(state, underway, obs, len(r.Mirror.Requests(report.SessionID)) > 0)
	if len(obs.Turns) > 0 {
		report.Narrated = len(report.Answers)
		if last := &obs.Turns[len(obs.Turns)-1]; last.Narrated < len(last.Answers) {
			report.Narrated--
		}
		report.SoFar, report.turns = new(fold.DigestOf(obs.Turns, nil, now)), obs.Turns
	}
}

func activityOf(state run.State, underway []run.Effect, obs *run.Observation, asking bool) string {
	switch {
	case asking:
		return "waiting for an approval or an answer"
	case state == run.Stopping:
		return "stopping"
	case len(underway) > 0 && underway[0].Kind == run.AwaitSlot:
		return "waiting for a free slot"
	case len(underway) > 0 && (underway[0].Kind == run.RunSetup || underway[0].Kind == run.RunVerify):
		return "running the " + string(underway[0].Kind) + " command"
	case state == run.Preparing || state == run.Sending && len(obs.Turns) == 0:
		return "starting"
	case len(obs.Turns) == 0 && state != run.Working:
		return "queued behind other work"
	case obs.TurnOpen() && obs.Turns[len(obs.Turns)-1].Activity != "":
		return obs.Turns[len(obs.Turns)-1].Activity
	case obs.TurnOpen():
		return "the model is thinking or writing"
	case state == run.Working:
		return "between turns"
	default:
		return "finishing"
	}
}

// reportRun reports on a run as it stands. session may be nil if the run has ended.
func (r *Reporter) reportRun(session *mirror.Session, record *run.Record) Report {
	report := Report{SessionID: record.SessionID, Run: record, ProgressAt: record.StartedAt}
	r.addFolder(&report, record.Cwd, record.Worktree)
	if record.Outcome != nil {
		report.end(record.Outcome)
	} else if session != nil {
		obs := runner.Observe(session, record.Steps)
		report.MessageID = obs.Prompts[record.RequestID()].MessageID
		r.addProgress(&report, record.State, obs)
	}
	return report
}

// addOpenWork says what an unfinished run is waiting for. A Harness that does not answer costs only that.
func (r *Reporter) addOpenWork(ctx context.Context, session *mirror.Session, report *Report) {
	obs := runner.Observe(session, report.Run.Steps)
	if !obs.MayOutlastTurns() {
		return
	}
	work, err := r.Host.Work(ctx, session.ID)
	if err != nil {
		return
	}
	obs.Work = &work
	if report.Open = run.OpenWork(report.Run, obs); len(report.Open) > 0 && !obs.TurnOpen() && len(report.Pending) == 0 {
		report.Activity = "waiting for " + strings.Join(report.Open, ", ")
	}
}

// completeDigest makes the digest so far whole, for a wait on one run or turn that has run out.
// If that fails or takes long, the wait ends without it.
func (r *Reporter) completeDigest(ctx context.Context, session *mirror.Session, report *Report, wait Wait) {
	const limit = 5 * time.Second
	if !wait.WithDigest || wait.cut != nil || report.SoFar == nil || report.NeedsInput || time.Until(wait.Until) > 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var digest *fold.Digest
	if report.Run != nil {
		digest, _, _ = r.Evidence.SoFar(ctx, report.Run, runner.Observe(session, report.Run.Steps).Turns)
	} else {
		digest, _ = r.Evidence.Digest(ctx, session.ID, session.Header().Cwd, report.turns, clock.NowMs())
	}
	report.SoFar = cmp.Or(digest, report.SoFar)
}

// Run reports on a run without waiting.
func (r *Reporter) Run(ctx context.Context, caller access.Caller, runID string) (Report, error) {
	return r.WaitRun(ctx, caller, runID, Wait{})
}

// Of reports on a runner's run for the sidecar's own use, as no caller.
func (r *Reporter) Of(ctx context.Context, of *runner.Runner) (Report, error) {
	return r.waitOnRun(ctx, access.Caller{}, of, nil, Wait{})
}

// RunPage is a stretch of the list of runs.
type RunPage struct {
	Reports []Report
	// Next is where the following page starts, or 0 at the end.
	Next int64
}

// Runs lists the runs that the caller may see, oldest first, from after a cursor. A limit of
// zero lists all; a service id selects that service's.
func (r *Reporter) Runs(ctx context.Context, caller access.Caller, serviceID string, cursor int64, limit int) (RunPage, error) {
	const batch = 200
	var page RunPage
	owners, err := r.Store.Owners(ctx)
	for more := true; more && err == nil; {
		var runs []store.ListedRun
		runs, err = r.Store.RunsAfter(ctx, cursor, serviceID, batch)
		more = len(runs) == batch
		for i := 0; i < len(runs) && err == nil; i++ {
			record, owner := &runs[i].Record, owners.Of(runs[i].SessionID)
			if r.Auth.CheckOwner(caller, record.SessionID, owner, false) == nil {
				if limit > 0 && len(page.Reports) == limit {
					page.Next = cursor
					return page, nil
				}
				var report Report
				report, err = r.waitOnRun(ctx, caller, r.Runners.Of(record), owner, Wait{})
				page.Reports = append(page.Reports, report)
			}
			cursor = runs[i].Serial
		}
	}
	return page, err
}
