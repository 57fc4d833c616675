package run

// Clock keeps a run's limits and waits true when the wall clock jumps. They count only the time
// that passes while the machine is awake.
type Clock struct {
	// JumpedAt is when the last jump was noticed.
	JumpedAt int64 `json:"jumpedAt,omitempty"`
	// SetBack means that a jump went backward, so that times from during the run may be out of order.
	SetBack bool `json:"setBack,omitempty"`
	// Work began with the run's first turn, and Idle with the end of its last.
	Work Timer `json:"work,omitzero"`
	Idle Timer `json:"idle,omitzero"`
	// CountedTo is how far the time of a run that can be resumed is known to be spent or paused.
	CountedTo int64 `json:"countedTo,omitempty"`
}

// Timer holds the time of a turn's start or end. Unlike the one in the log, it moves with a jump.
type Timer struct {
	Turn  int   `json:"turn"`
	Since int64 `json:"since"`
}

// AfterJump returns the record with each of its deadlines as far off as before the clock jumped.
func (r *Record) AfterJump(byMs, now int64) *Record {
	moved := r.clone()
	moved.shift(byMs, now)
	return &moved
}

func (r *Record) shift(byMs, now int64) {
	times := []*int64{&r.Clock.Work.Since, &r.Clock.Idle.Since, &r.Clock.CountedTo, &r.Budget.Deadline, &r.Stop.At, &r.Stop.SentAt}
	for i := range r.Steps {
		times = append(times, &r.Steps[i].ConfirmBy)
	}
	for _, at := range times {
		// Zero means unset.
		if *at != 0 {
			*at = max(1, *at+byMs)
		}
	}
	r.Clock.JumpedAt, r.Clock.SetBack = now, r.Clock.SetBack || byMs < 0
}

// noticeSetback finds a jump that no runner was there to measure, by a time that has yet to come.
func (m *machine) noticeSetback() {
	latest := max(m.Clock.JumpedAt, m.Clock.Work.Since, m.Clock.Idle.Since, m.Clock.CountedTo, m.Stop.At, m.Stop.SentAt)
	for i := range m.Steps {
		latest = max(latest, m.Steps[i].ConfirmBy-confirmWithinMs)
	}
	if latest > m.now {
		m.shift(m.now-latest, m.now)
	}
}

// happened returns the time of an event that is seen for the first time. One that may have come
// before a jump counts from the jump.
func (m *machine) happened(at int64) int64 { return min(m.now, max(at, m.Clock.JumpedAt)) }

// since returns when a timer began, and begins it if it is not yet that turn's.
func (m *machine) since(timer *Timer, turn int, at int64) int64 {
	if timer.Turn != turn {
		*timer = Timer{Turn: turn, Since: m.happened(at)}
	}
	return timer.Since
}

// due reports whether a time has come, and otherwise asks to be woken then.
func (m *machine) due(at int64) bool {
	if at > m.now {
		m.decision.WakeInMs = lowest(m.decision.WakeInMs, at-m.now)
	}
	return at <= m.now
}
