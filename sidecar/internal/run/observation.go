package run

import (
	"cmp"
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// Observation is what is known of a run's session at one instant.
type Observation struct {
	// Prompts has, by request id, the run's steps that are in the log.
	Prompts map[string]Prompt
	// Turns are the run's: the one that took its task, and each after it until Foreign.
	Turns []fold.Turn
	// Foreign is the first turn after those that somebody else's prompt began.
	Foreign *fold.Turn
	// LastTurn is the session's newest, whoever it belongs to.
	LastTurn *fold.Turn
	// Reloaded means that the Harness has dropped the session from memory since the run's last turn.
	Reloaded bool
	Live     bool
	LastSeq  int64
	// HeardAt is the last sign of life from the session or its subagents.
	HeardAt int64
	// SilentMs is how long ago that was, whatever the clock has done since.
	SilentMs int64
	Timeline fold.Timeline

	// Work is set only after a [Decision.Reread], and ReadAt is when that began. Everything else in
	// the observation is then at least as new, with no step of the Harness's half shown.
	Work   *cordis.Work
	ReadAt int64
	// Flushed means that Prompts are on the Harness's disk. A reread sees to that while a step is not settled.
	Flushed bool
	// Subagents are their turns during the run. They are set with Work, and for a token budget.
	Subagents []fold.Turn
	// Ahead has the outcome of each run in [Queue.Ahead], or nil while it has none.
	Ahead []*Outcome
}

// Prompt is what has become of a step in the Harness's inbox.
type Prompt struct {
	MessageID string
	// Turn is the number of the turn that took it, or 0.
	Turn    int
	Waiting bool
	// Read means that it entered the conversation.
	Read bool
	// Behind is the end of the turn that left it waiting, if there has been none since.
	Behind *cordis.TurnEnd
}

// Observe reads what a session's log says of a run's steps.
func Observe(log *fold.Log, live bool, steps []Step) *Observation {
	obs := &Observation{Prompts: map[string]Prompt{}, Live: live, LastSeq: log.NextSeq - 1, Timeline: log.Timeline}
	if last := log.LastTurn(); last != nil {
		obs.LastTurn = new(*last)
	}
	var taken []*fold.Turn
	for i := range steps {
		prompt, found := log.Prompt(steps[i].RequestID)
		if !found {
			continue
		}
		seen := Prompt{MessageID: prompt.MessageID, Waiting: prompt.Waiting(), Read: prompt.Read, Behind: prompt.Behind}
		if prompt.Turn != nil {
			seen.Turn, taken = prompt.Turn.Number, append(taken, prompt.Turn)
		}
		obs.Prompts[steps[i].RequestID] = seen
	}
	if len(taken) == 0 {
		return obs
	}
	first := slices.MinFunc(taken, func(a, b *fold.Turn) int { return cmp.Compare(a.Number, b.Number) })
	from := len(log.Turns) - 1
	for log.Turns[from] != first {
		from--
	}
	for _, turn := range log.Turns[from:] {
		if turn.Prompted && !slices.Contains(taken, turn) {
			obs.Foreign = new(*turn)
			break
		}
		obs.Turns = append(obs.Turns, *turn)
	}
	obs.Reloaded = !live || log.ResumedSeq > lastOf(obs.Turns).StartSeq
	return obs
}

// Until returns when the run's share of the session ends: at the foreign turn, or else now.
func (o *Observation) Until(now int64) int64 {
	if o.Foreign != nil {
		return o.Foreign.StartedAt
	}
	return now
}

// afterTurns reports whether work of the run that ended at that time outlasted its turns.
func (o *Observation) afterTurns(endedAt int64) bool {
	return endedAt != 0 && !o.Timeline.During(o.Turns, endedAt)
}

// TurnOpen reports whether the run's last turn has yet to end.
func (o *Observation) TurnOpen() bool { return isOpen(lastOf(o.Turns)) }

func isOpen(turn *fold.Turn) bool { return turn != nil && turn.End == nil }

// MayOutlastTurns reports whether the run's turns called a tool whose work can go on after them.
func (o *Observation) MayOutlastTurns() bool {
	return slices.ContainsFunc(o.Turns, mayOutlast)
}

func mayOutlast(turn fold.Turn) bool { return turn.MayHaveDelegated || turn.StartedJob }

// mayHaveTerminal reports whether a terminal of the run can still be open.
func (o *Observation) mayHaveTerminal() bool {
	return o.Live && slices.ContainsFunc(o.Turns, func(turn fold.Turn) bool { return turn.OpenedTerminal })
}

// waiting returns the message ids of the run's steps that are in the inbox.
func (o *Observation) waiting() []string {
	var ids []string
	for _, prompt := range o.Prompts {
		if prompt.Waiting {
			ids = append(ids, prompt.MessageID)
		}
	}
	slices.Sort(ids)
	return ids
}

// parked reports whether steps wait in an inbox that nothing is going to read.
func (o *Observation) parked() bool {
	for _, prompt := range o.Prompts {
		if prompt.Waiting && (prompt.Behind != nil || !o.Live) {
			return !isOpen(o.LastTurn)
		}
	}
	return false
}
