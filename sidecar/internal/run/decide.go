package run

import (
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// Decision is what happens to a run next.
type Decision struct {
	Record  Record
	Effects []Effect
	// Abort cuts short the effects under way that can be.
	Abort bool
	// Reread asks for an observation with [Observation.Work], at once.
	Reread bool
	// WakeInMs is how soon to decide again even if nothing has happened; zero means never.
	WakeInMs int64
}

// Decide returns a run's next record and what to do. Either of obs and input may be nil; without an
// observation it does only what needs none. It changes none of its arguments.
func Decide(record *Record, obs *Observation, input Input, now int64) Decision {
	m := &machine{Record: record.clone(), obs: obs, now: now}
	if m.Outcome == nil {
		m.noticeSetback()
		if input != nil {
			input.apply(m)
		}
		m.advance()
	}
	m.decision.Record = m.Record
	return m.decision
}

// machine is one call of [Decide].
type machine struct {
	Record
	obs      *Observation
	now      int64
	decision Decision
}

// advance goes through as many states as it can.
func (m *machine) advance() {
	if m.State == Waiting {
		m.awaitSession()
	}
	if m.State == Preparing {
		m.prepare()
	}
	if m.hasBegun() && m.obs != nil {
		m.reconcileSteps()
	}
	if m.hasBegun() && m.obs != nil && m.awaitWork() {
		m.check()
	}
	if m.hasBegun() {
		m.send()
	}
	if m.State == Releasing {
		m.release()
	}
	if m.State != Preparing && m.State != Checking || m.StopAsked() {
		m.decision.Abort = slices.ContainsFunc(m.Memory.Underway, Effect.Abortable)
	}
}

// hasBegun reports whether the run is past its preparation and short of its end.
func (m *machine) hasBegun() bool {
	return m.State != Waiting && m.State != Preparing && m.State != Releasing
}

func (m *machine) prepare() {
	switch {
	case len(m.Memory.Underway) > 0:
	case m.StopAsked():
		m.endUnrun()
	case !m.Memory.HasPrompt && !m.Acknowledged() || m.RequestID() == "":
		m.end(Failure(NeverDelivered(), m.now))
	case !m.Prepared:
		m.start(Effect{Kind: Prepare})
	case m.AwaitsSlot:
		m.start(Effect{Kind: AwaitSlot})
	case m.Setup.Line != "" && !m.Setup.Passed:
		m.setUp()
	default:
		m.State = Sending
	}
}

// endUnrun ends a run whose task no turn has taken.
func (m *machine) endUnrun() {
	if m.Stop.Cause != nil {
		m.end(Failure(m.Stop.Cause, m.now))
		return
	}
	m.end(&Outcome{Verdict: Cancelled, Dequeued: m.State == Waiting, FinishedAt: m.now})
}

// end settles on the outcome. Steps that were not delivered never will be.
func (m *machine) end(outcome *Outcome) {
	if m.obs != nil && outcome.Turn == 0 {
		outcome.LastSeq = m.obs.LastSeq
	}
	outcome.MessageID, outcome.FinishedAt = m.Steps[0].MessageID, max(outcome.FinishedAt, m.StartedAt)
	for i := range m.Steps {
		if step := &m.Steps[i]; !step.Settled() && i == 0 {
			m.reject(step, outcome.Error, step.unsent())
		} else if !step.Settled() {
			m.reject(step, m.NotRunning(), step.unsent())
		}
	}
	m.State, m.Ending = Releasing, outcome
}

func (m *machine) release() {
	undoes := m.Delivery() != Accepted && (m.PreviousPermission != "" || m.Adopted)
	liftsLimits := m.Prepared && (m.UsesCache() || m.WithholdsCode() && !m.Limited || len(m.Policy.Allow) > 0)
	switch {
	case len(m.Memory.Underway) > 0:
	case !m.Memory.Released && (m.Lease.Open() || undoes || liftsLimits || m.OwesSettings()):
		m.start(Effect{Kind: Release})
	default:
		m.State, m.Outcome, m.Ending = Done, m.Ending, nil
	}
}

func (f Finished) apply(m *machine) {
	m.Memory.Underway = slices.DeleteFunc(m.Memory.Underway, func(effect Effect) bool { return effect.Kind == f.Kind })
	switch {
	case f.Kind == Send:
		m.sent(&f)
	case f.Kind == Prepare && f.Preparation == nil:
		// Nobody would try again for a run that has been acknowledged.
		if !m.Acknowledged() || !f.Failure().Retryable() || f.Failure().Code == fault.LeaseConflict {
			m.end(Failure(f.Failure(), m.now))
		}
	case f.Kind == Prepare:
		p := f.Preparation
		m.SessionID, m.Cwd, m.ServiceID, m.Worktree, m.Settings = p.SessionID, p.Cwd, p.ServiceID, p.Worktree, p.Settings
		m.Prepared, m.StartSnapshot, m.NoSnapshot = true, p.StartSnapshot, p.NoSnapshot
	case f.Kind == AwaitSlot && !f.Aborted && f.Failure() == nil:
		m.AwaitsSlot, m.TakesSlot = false, true
	case f.Kind == RunSetup:
		if m.Setup.finish(&f); m.Setup.Passed {
			m.StartSnapshot, m.NoSnapshot = f.Preparation.StartSnapshot, f.Preparation.NoSnapshot
		}
	case f.Kind == RunVerify:
		m.Verify.finish(&f)
	case f.Review != nil:
		m.Memory.Review = f.Review
	case f.Kind == Release && f.Doubt == nil:
		m.Memory.Released, m.Lease = true, f.Lease
	}
}

func (s SessionLost) apply(m *machine) {
	if m.State == Releasing {
		return
	}
	outcome := Failure(s.Cause, m.now)
	if last := lastOf(s.Turns); last != nil {
		outcome.Turn, outcome.LastSeq = last.Number, max(last.StartSeq, last.EndSeq)
		outcome.Written, outcome.Digest = fold.WrittenIn(s.Turns), s.Digest
	}
	m.end(outcome)
}

// start asks for an effect, unless one of its kind is under way.
func (m *machine) start(effect Effect) {
	if !m.underway(effect.Kind) {
		m.Memory.Underway = append(m.Memory.Underway, effect)
		m.decision.Effects = append(m.decision.Effects, effect)
	}
}

func (m *machine) underway(kind EffectKind) bool {
	return slices.ContainsFunc(m.Memory.Underway, func(effect Effect) bool { return effect.Kind == kind })
}

// confirmed returns the session's work, or nil after asking for it. The Harness takes some steps
// in one go that reach us one by one, such as ending a turn and starting the next, so nothing is
// ended on the strength of its events alone.
func (m *machine) confirmed() *cordis.Work {
	m.decision.Reread = m.obs.Work == nil
	return m.obs.Work
}
