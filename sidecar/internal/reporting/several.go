package reporting

import (
	"context"
	"slices"
	"sync"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
)

// WaitAny waits until one of the sessions, or with all every one, has ended its work. Any that
// needs input ends the wait too, since it would otherwise hold up the rest unseen.
func (r *Reporter) WaitAny(ctx context.Context, caller access.Caller, sessionIDs []string, all bool, wait Wait) ([]Report, error) {
	return waitEach(ctx, caller, sessionIDs, all, wait, r.waitNewest)
}

// WaitAttempts waits for all the tries that a run is one of, or until one needs input.
func (r *Reporter) WaitAttempts(ctx context.Context, caller access.Caller, runID string, wait Wait) ([]Report, error) {
	started, err := r.Attempts(ctx, caller, runID)
	if err != nil {
		return nil, err
	}
	return waitEach(ctx, caller, started, true, wait, r.WaitRun)
}

// Attempts returns the ids of all the tries that a run is one of.
func (r *Reporter) Attempts(ctx context.Context, caller access.Caller, runID string) ([]string, error) {
	of, _, err := r.Runners.Authorized(ctx, caller, runID)
	if err != nil {
		return nil, err
	}
	attempt := of.Record().Attempt
	if attempt == nil {
		return nil, fault.New(fault.Invalid, "run %s is no attempt; wait for it by itself", runID)
	}
	// A crash may have come before all were started.
	return slices.DeleteFunc(slices.Clone(attempt.RunIDs), func(id string) bool {
		other, err := r.Runners.Get(ctx, id)
		return fault.Is(err, fault.NotFound) || err == nil && id != runID && other.Record().SessionID == ""
	}), nil
}

func waitEach(ctx context.Context, caller access.Caller, ids []string, all bool, wait Wait,
	waitOne func(context.Context, access.Caller, string, Wait) (Report, error),
) ([]Report, error) {
	cut := make(chan struct{})
	endAll := sync.OnceFunc(func() { close(cut) })
	wait.cut = cut
	reports, failures := make([]Report, len(ids)), make([]error, len(ids))
	var waits sync.WaitGroup
	for i, id := range ids {
		waits.Go(func() {
			own := wait
			if wait.Progress != nil {
				own.Progress = func(activity string) { wait.Progress(id + ": " + activity) }
			}
			reports[i], failures[i] = waitOne(ctx, caller, id, own)
			if !all || failures[i] != nil || reports[i].NeedsInput {
				endAll()
			}
		})
	}
	waits.Wait()
	for _, err := range failures {
		if err != nil {
			return nil, err
		}
	}
	return reports, nil
}
