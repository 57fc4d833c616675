package run

import "dsh-mcp/sidecar/internal/harness/fold"

// The limits that [Record.StoppedBy] names.
const (
	LimitTime   = "maxTurnMs"
	LimitTokens = "maxTokens"
)

// Budget bounds all of a run's work. Zero is no bound.
type Budget struct {
	MaxTurnMs int64 `json:"maxTurnMs,omitempty"`
	MaxTokens int64 `json:"maxTokens,omitempty"`
	// Deadline is when the time of a steer's own budget runs out.
	Deadline int64 `json:"deadline,omitempty"`
	// PausedMs is the time for which the Harness was down, in a run that was resumed.
	PausedMs int64 `json:"pausedMs,omitempty"`
}

func (b *Budget) tighten(steer Budget, now int64) {
	b.MaxTokens = lowest(b.MaxTokens, steer.MaxTokens)
	if steer.MaxTurnMs > 0 {
		b.Deadline = lowest(b.Deadline, now+steer.MaxTurnMs-b.PausedMs)
	}
}

// lowest returns the lower of two bounds, of which zero means none.
func lowest(a, b int64) int64 {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

// timeIsUp counts from the run's first turn, so that waiting for the session costs nothing.
func (m *machine) timeIsUp() bool {
	deadline := m.Budget.Deadline
	if m.Budget.MaxTurnMs > 0 {
		first := &m.obs.Turns[0]
		// A task that joined a turn is charged from when it came.
		deadline = lowest(deadline, m.since(&m.Clock.Work, first.Number, max(first.StartedAt, m.StartedAt))+m.Budget.MaxTurnMs)
	}
	if deadline != 0 && m.Resume {
		m.countTime(deadline)
	}
	return deadline != 0 && m.due(deadline+m.Budget.PausedMs)
}

// countTime notes every so often that the run is still at work. A long command writes nothing to
// the log, so that cannot tell when the Harness died.
func (m *machine) countTime(deadline int64) {
	if m.obs.Reloaded && !m.obs.TurnOpen() && !m.underway(RunVerify) {
		m.pauseTime()
	}
	each := max(1000, (deadline+m.Budget.PausedMs-m.now)/100)
	if m.due(m.Clock.CountedTo + each) {
		m.Clock.CountedTo = m.now
		m.due(m.now + each)
	}
}

// pauseTime takes the time for which the Harness was down out of the run's.
func (m *machine) pauseTime() {
	m.Budget.PausedMs += m.now - max(m.Clock.CountedTo, m.happened(lastOf(m.obs.Turns).EndedAt))
	m.Clock.CountedTo = m.now
}

func (m *machine) tokensAreSpent() bool {
	if m.Budget.MaxTokens == 0 {
		return false
	}
	spent := fold.DigestOf(m.obs.Turns, m.obs.Subagents, m.now)
	return spent.Tokens() > m.Budget.MaxTokens
}

// enforceBudget reports whether the run has passed a limit, and then names it in StoppedBy.
func (m *machine) enforceBudget() bool {
	switch {
	case len(m.obs.Turns) == 0:
		return false
	case m.timeIsUp():
		m.StoppedBy = LimitTime
	case m.tokensAreSpent():
		m.StoppedBy = LimitTokens
	default:
		return false
	}
	return true
}
