package engine

import (
	"context"
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/store"
)

// maxRefusals in a row, which take about 5 s, show that a session is lost to its run.
const maxRefusals = 8

// supervise follows a run to its end, whether or not anybody waits. It reads the same fold
// whether the run has just begun or was left by an earlier process.
func (e *Engine) supervise(f *follower) {
	var outcome *store.Outcome
	refusals := 0
	if !e.persist("following a run", func() (err error) {
		outcome, err = e.watchRun(e.life, f)
		if !e.refusesSession(f, err) {
			refusals = 0
		} else if refusals++; refusals == maxRefusals {
			outcome, err = failure(fault.New(codeSessionUnusable, "the Harness cannot read or wake this run's session: %v. "+
				"Start a new one; a prompt that was still waiting in the old one may run if it is repaired", err)), nil
		}
		return err
	}) {
		return
	}
	f.acting.Lock()
	f.closing = true
	f.acting.Unlock()
	e.finish(f, outcome)
}

// refusesSession reports whether err is the Harness's refusal of a session in which nothing runs,
// as for a damaged log or an agent preset that is gone. A missing service may yet be mounted.
func (e *Engine) refusesSession(f *follower, err error) bool {
	run, _ := f.current()
	row, _ := e.sessions.Row(run.SessionID)
	code := cordis.CodeOf(err)
	return code != "" && code != cordis.CodeUnavailable && !row.Running
}

func failure(cause *fault.Error) *store.Outcome {
	return &store.Outcome{Verdict: store.Failed, Error: cause, FinishedAt: nowMs()}
}

// watchRun returns the run's outcome once it has one. An error is worth another try.
func (e *Engine) watchRun(ctx context.Context, f *follower) (*store.Outcome, error) {
	run, _ := f.current()
	if refusal := f.refused(); refusal != nil {
		return failure(refusal), nil
	}
	if len(run.Prompts) == 0 {
		return failure(neverSent(errCutOff)), nil
	}
	session, err := e.sessions.Open(ctx, run.SessionID)
	if err == nil {
		defer session.Close()
		supervisor := &supervisor{Engine: e, follower: f, session: session}
		for err == nil {
			var outcome *store.Outcome
			if outcome, err = supervisor.step(ctx); outcome != nil {
				return outcome, nil
			}
		}
	}
	switch {
	case cordis.CodeOf(err) != cordis.CodeSessionNotFound:
		return nil, err
	case run.Admission == store.Accepted:
		return failure(fault.New(cordis.CodeSessionNotFound, "session %s no longer exists; start a new one", run.SessionID)), nil
	default:
		return failure(neverSent(errCutOff)), nil
	}
}

// supervisor is the state of one go at following a run.
type supervisor struct {
	*Engine
	follower *follower
	session  *mirror.Session
	halt     halter
	// stalled is what the observer was last told.
	stalled bool
}

// step looks at the run, does what that calls for, and otherwise waits for a change.
func (s *supervisor) step(ctx context.Context) (*store.Outcome, error) {
	logged, err := s.session.Next(ctx)
	if err != nil {
		return nil, err
	}
	run, edited := s.follower.current()
	seen := look(s.session, run.Prompts)
	if s.needsSecondLook(&run, &seen) {
		askedAt := nowMs()
		running, err := s.session.Refresh(ctx)
		if err != nil {
			return nil, err
		}
		seen = look(s.session, run.Prompts)
		seen.running = seen.running || running
		seen.missing = slices.DeleteFunc(seen.missing, func(sent store.Sent) bool { return sent.DoubtUntil <= askedAt })
		if seen.parked() {
			return nil, s.withdrawParked(ctx, &run, &seen)
		}
	}
	if seen.found && run.Admission != store.Accepted && s.onDisk(&run, &seen) {
		s.note(ctx, s.follower, func(t *store.Tx, run *store.Run) error {
			run.Admission = store.Accepted
			return reconcile(t, run.OperationID, seen.first.MessageID)
		})
		return nil, nil
	}
	if !s.busy(&run, &seen) {
		// A crash must not take back an answer that was given, or bring back a withdrawn prompt.
		if seen.live {
			if err := unlessRefused(s.session.Store(ctx)); err != nil {
				return nil, err
			}
		}
		return s.conclude(ctx, &run, &seen)
	}

	wakeAt, err := s.enforce(ctx, &run, &seen)
	if err != nil {
		return nil, err
	}
	for _, sent := range seen.missing {
		wakeAt = earliest(wakeAt, sent.DoubtUntil)
	}
	select {
	case <-logged:
	case <-edited:
	case <-alarm(earliest(wakeAt, s.watchStall(&run, &seen))):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	return nil, nil
}

// needsSecondLook reports whether what the log shows may be a passing state. The Harness takes
// some steps in one go that reach us one by one: it ends a turn and starts the next, or withdraws
// a prompt and inserts it again. Only a prompt's own turn ending is sure at first sight.
func (s *supervisor) needsSecondLook(run *store.Run, seen *sight) bool {
	if len(seen.missing) > 0 {
		return slices.ContainsFunc(seen.missing, func(sent store.Sent) bool { return sent.DoubtUntil <= nowMs() })
	}
	plain := len(seen.turns) > 0 && len(run.Prompts) == 1 && !spansSubagents(run)
	return seen.parked() || (!plain && !s.busy(run, seen))
}

// onDisk reports whether a prompt that nobody saw confirmed is stored. The Harness stores a
// session before it calls the model, and a cold log was read from the disk.
func (s *supervisor) onDisk(run *store.Run, seen *sight) bool {
	return run.Admission == store.Pending || len(seen.turns) > 0 || !seen.live
}

// busy reports whether any of the run is still to come.
func (s *supervisor) busy(run *store.Run, seen *sight) bool {
	if len(seen.waiting) > 0 || len(seen.missing) > 0 || isOpen(lastOf(seen.scope(run))) {
		return true
	}
	return spansSubagents(run) && len(seen.turns) > 0 && !seen.superseded &&
		len(s.sessions.RunningSubagents(run.SessionID)) > 0
}

// withdrawParked takes the run's parked prompts out of the inbox. Left there, they would run
// whenever somebody next prompts the session, under that prompt's permission and with nobody waiting.
func (s *supervisor) withdrawParked(ctx context.Context, run *store.Run, seen *sight) error {
	for _, prompt := range seen.waiting {
		if err := s.host.Withdraw(ctx, run.SessionID, prompt.MessageID); err != nil {
			return err
		}
	}
	_, err := s.session.Refresh(ctx)
	return err
}

// watchStall tells the observer when the run stalls or recovers, and returns when it would stall.
func (s *supervisor) watchStall(run *store.Run, seen *sight) (wakeAt int64) {
	stallsAt := s.stallsAt(run.SessionID, seen.heardAt)
	if stalled := stallsAt != 0 && stallsAt <= nowMs(); stalled != s.stalled {
		s.stalled = stalled
		s.tell(run.ID)
	}
	if s.stalled {
		return 0
	}
	return stallsAt
}

// stallsAt returns when a silent session counts as stalled, or 0 while it waits for an answer.
func (e *Engine) stallsAt(sessionID string, heardAt int64) int64 {
	if len(e.sessions.Requests(sessionID)) > 0 {
		return 0
	}
	return heardAt + e.config.Relay.RunStall.Milliseconds()
}

// reconcile settles an operation that was in doubt and that the log has shown. t may be nil.
func reconcile(t *store.Tx, operationID, messageID string) error {
	if t == nil {
		return nil
	}
	return t.EditOperation(operationID, func(operation *store.Operation) {
		if !operation.Settled() {
			operation.State, operation.Error = store.Reconciled, ""
		}
		operation.MessageID = messageID
	})
}

// earliest returns the earlier of two epoch times, of which zero means never.
func earliest(a, b int64) int64 {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
