package runner

import (
	"context"
	"errors"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/background"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
)

// start carries an effect out on a goroutine of its own. notStored is why the record could not be saved.
func (r *Runner) start(ctx context.Context, record *run.Record, obs *run.Observation, effect run.Effect, notStored error) {
	group := r.pool.Group
	// An effect that has failed is asked for again at once.
	var pause time.Duration
	if failures := r.effectFailures.all; failures > 0 {
		pause = background.Backoff(failures)
	}
	if effect.Abortable() {
		r.abortEffect()
		ctx, r.abortEffect = context.WithCancel(ctx)
	}
	group.Go(func() {
		if pause > 0 && !group.Sleep(pause) {
			return
		}
		result := run.Finished{Effect: effect}
		err := notStored
		if result.NotBegun = err != nil && effect.NeedsDurableRecord(); !result.NotBegun {
			if cause := group.Guard(func() { err = r.perform(ctx, record, obs, &result) }); cause != nil {
				err = internalError(cause)
				r.Submit(run.Fail{Cause: fault.Of(err)})
			}
		}
		switch {
		case err != nil && ctx.Err() != nil && effect.Abortable():
			result.Aborted = true
		case result.NotBegun || isDefinite(err):
			result.Err = fault.Of(err)
		default:
			result.Doubt = fault.Of(err)
		}
		r.Submit(result)
	})
}

// isDefinite tells a refusal from a call whose fate is unknown.
func isDefinite(err error) bool {
	if _, ours := errors.AsType[*fault.Error](err); ours {
		return true
	}
	code := cordis.CodeOf(err)
	return code != "" && code != cordis.CodeNotStored
}

func (r *Runner) perform(ctx context.Context, record *run.Record, obs *run.Observation, result *run.Finished) (err error) {
	host, id := r.pool.Host, record.SessionID
	switch result.Kind {
	case run.Prepare:
		result.Preparation, err = r.prepare(ctx, record)
	case run.AwaitSlot:
		var free func()
		// The driving goroutine reads this only once it has the result.
		if free, err = r.pool.Slots.Await(ctx, record); err == nil {
			r.freeSlot = free
		}
	case run.RunSetup:
		err = r.pool.runSetup(ctx, record, result)
	case run.RunVerify:
		result.Command, err = r.pool.runVerify(ctx, record)
	case run.Send:
		err = r.send(ctx, record, result)
	case run.Withdraw:
		for i := 0; err == nil && i < len(result.IDs); i++ {
			err = host.Withdraw(ctx, id, result.IDs[i])
		}
	case run.StopTree:
		err = host.Stop(ctx, cordis.Stop{SessionID: id, LastTurn: result.Turn})
	case run.KillJobs:
		err = host.KillJobs(ctx, id, result.IDs)
	case run.DetachJobs:
		err = host.DetachJobs(ctx, id, result.IDs)
	case run.ReviewWork:
		result.Review, err = r.review(ctx, record, obs, result.Turn)
	case run.Release:
		result.Lease, err = r.pool.release(ctx, record)
	}
	return err
}

func (r *Runner) send(ctx context.Context, record *run.Record, result *run.Finished) error {
	step := record.Step(result.IDs[0])
	content, err := r.contentOf(record, step)
	if err == nil && step.Kind == run.StepTask {
		err = r.pool.applySettings(ctx, record)
	} else if err == nil {
		// Since the task was sent, the folder may have gone, and a restarted Harness forgotten the limits.
		if err = r.pool.Auth.CheckFolder(cordis.Header{ID: record.SessionID, Cwd: record.Cwd}); err == nil {
			err = r.pool.applyLimits(ctx, record)
		}
	}
	if err == nil && step.Kind == run.StepResume {
		// The Harness logs a model only once it has asked it something.
		err = r.pool.applyModel(ctx, record)
	}
	if err == nil {
		err = r.pool.equip(ctx, record)
	}
	if result.NotBegun = err != nil; result.NotBegun {
		return err
	}
	return r.pool.Host.Prompt(ctx, cordis.Prompt{SessionID: record.SessionID, RequestID: step.RequestID, Steer: step.Joins, Content: content})
}

func (r *Runner) contentOf(record *run.Record, step *run.Step) ([]cordis.Part, error) {
	if step.Text != "" {
		return r.followUpContent(record, step)
	}
	if held, ok := r.contents.LoadAndDelete(step.RequestID); ok {
		return held.([]cordis.Part), nil
	}
	return r.storedContent(step)
}

func (r *Runner) storedContent(step *run.Step) ([]cordis.Part, error) {
	content, found, err := r.pool.Store.Prompt(step.RequestID)
	if err == nil && !found {
		return nil, run.NeverDelivered()
	}
	return content, err
}

func (r *Runner) followUpContent(record *run.Record, step *run.Step) ([]cordis.Part, error) {
	content := []cordis.Part{{Type: cordis.PartText, Text: step.Text}}
	for i := range record.Steps {
		if unread := &record.Steps[i]; unread.RepeatedIn == step.RequestID {
			repeated, err := r.storedContent(unread)
			if err != nil {
				return nil, err
			}
			content = append(content, repeated...)
		}
	}
	return content, nil
}

// forgetDelivered erases the callers' prompts that will not be sent again.
func (r *Runner) forgetDelivered(before, after *run.Record) {
	for i := range after.Steps {
		step := &after.Steps[i]
		// At the end all are erased, in case a process died between a step's delivery and this.
		isNews := i >= len(before.Steps) || !before.Steps[i].Settled()
		mayRepeat := after.Resume && step.Delivery == run.Accepted
		mayBeStored := step.Stored || step.Kind == run.StepSteer || after.Resume && step.IsCallers()
		if (isNews && !mayRepeat || after.Outcome != nil) && step.Settled() && mayBeStored {
			r.contents.Delete(step.RequestID)
			r.pool.Group.WarnIf(r.pool.Store.ErasePrompt(step.RequestID), "erasing a prompt")
		}
	}
}
