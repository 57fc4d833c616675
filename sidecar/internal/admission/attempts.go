package admission

import (
	"context"
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/runner"
)

// Attempts asks for several tries at a task, each in a worktree of the same files.
type Attempts struct {
	Count int
	// Models, if any, are given to the tries in turn.
	Models          []*cordis.ModelChoice
	StopAtFirstPass bool
}

// startAttempts starts every try or none, and returns the first, which holds the key. They get
// their sessions at once, and then wait for their slots.
func (a *Admitter) startAttempts(ctx context.Context, request *Request) (*run.Record, error) {
	plans, err := a.planAttempts(ctx, request)
	if err != nil {
		return nil, err
	}
	worktrees, err := a.Landing.Git.Make(ctx, plans[0].record.Cwd, request.Base, len(plans))
	if err != nil {
		return nil, err
	}
	ctx = a.Group.Context()
	// None may get to work before all have started: the call that fails is sent again.
	unlock, err := a.Slots.starting.Lock(ctx, plans[0].record.ID)
	if err != nil {
		return nil, err
	}
	defer unlock()
	var started []*runner.Runner
	for i, p := range plans {
		p.madeWorktree = &worktrees[i]
		var r *runner.Runner
		if r, err = a.launch(ctx, p); err != nil {
			break
		}
		started = append(started, r)
	}
	for i := len(started); i < len(worktrees); i++ {
		a.Group.WarnIf(a.Landing.RemoveUnused(ctx, &worktrees[i]), "removing an unused worktree")
	}
	for _, r := range started {
		if _, refused := a.awaitAcknowledged(r); err == nil {
			err = refused
		}
	}
	if err == nil {
		return started[0].Record(), nil
	}
	if ctx.Err() == nil {
		a.cancelAttempts(ctx, started, plans[0].record.OperationID)
	}
	return nil, err
}

func (a *Admitter) planAttempts(ctx context.Context, request *Request) ([]*plan, error) {
	attempts := request.Attempts
	switch {
	case len(attempts.Models) > attempts.Count:
		return nil, fault.New(fault.Invalid, "there are %d models for %d attempts; name fewer, or raise attempts", len(attempts.Models), attempts.Count)
	case len(attempts.Models) > 0 && request.Model != nil:
		return nil, fault.New(fault.Invalid, "give model or models, not both")
	case attempts.StopAtFirstPass && request.Verify.Line == "":
		return nil, fault.New(fault.Invalid, "stopAtFirstPass needs verify, which says what a pass is")
	}
	group := &run.Attempt{StopAtFirstPass: attempts.StopAtFirstPass}
	plans := make([]*plan, attempts.Count)
	for i := range plans {
		each := *request
		if each.Worktree = true; i > 0 {
			each.Key = Key{Scope: request.Key.Scope}
		}
		if len(attempts.Models) > 0 {
			each.Model = attempts.Models[i%len(attempts.Models)]
		}
		p, err := a.plan(ctx, &each)
		if err != nil {
			return nil, err
		}
		p.record.Attempt, p.record.AwaitsSlot, p.record.Steps[0].Stored = group, request.TakesSlot, true
		plans[i], group.RunIDs = p, append(group.RunIDs, p.record.ID)
	}
	return plans, nil
}

// cancelAttempts takes back the tries of a call that has failed, and frees its key.
func (a *Admitter) cancelAttempts(ctx context.Context, started []*runner.Runner, operationID string) {
	for _, r := range slices.Backward(started) {
		r.CancelUnasked(ctx, run.Cancel{})
	}
	a.Group.WarnIf(a.makeVoid(ctx, operationID), "freeing a key")
}
