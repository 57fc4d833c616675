package fold

import (
	"math"
	"slices"

	"dsh-mcp/cordis"
)

// Timeline places a time among a session's turns. Jobs, goals and subagents bear only times, which
// do not tell what came first once the clock has been set back. No entry ever changes, so a copy is a snapshot.
type Timeline struct {
	// causes are the starts of turns and of tool calls.
	causes   []cause
	setbacks []setback
	// jobs are those that the log names, since the Harness last loaded the session.
	jobs []namedJob
}

type namedJob struct {
	id   string
	turn int
}

type cause struct {
	at   int64
	turn int
	call bool
}

// setback is an event whose time is earlier than from, that of the event before it.
type setback struct{ seq, from int64 }

// TurnAt returns the number of the turn that set something going which began at that time, or 0.
// A job or a subagent begins within moments of its call, so it is that of the nearest cause before.
func (t *Timeline) TurnAt(at int64) int {
	nearest := cause{at: math.MinInt64}
	for _, each := range slices.Backward(t.causes) {
		switch {
		case each.at > at:
		case each.at > nearest.at, each.at == nearest.at && each.call && !nearest.call:
			nearest = each
		case each.at < nearest.at && len(t.setbacks) == 0:
			return nearest.turn
		}
	}
	return nearest.turn
}

// TurnOf returns the number of the turn that started a job. The log names those of the session's own calls.
func (t *Timeline) TurnOf(job cordis.Job) int {
	for _, named := range slices.Backward(t.jobs) {
		if named.id == job.ID {
			return named.turn
		}
	}
	return t.TurnAt(job.StartedAt)
}

// Started reports whether one of some consecutive turns started a job.
func (t *Timeline) Started(turns []Turn, job cordis.Job) bool { return among(turns, t.TurnOf(job)) }

// BegunBy reports whether one of some consecutive turns set something going which began at that time.
func (t *Timeline) BegunBy(turns []Turn, at int64) bool { return among(turns, t.TurnAt(at)) }

func among(turns []Turn, number int) bool {
	return len(turns) > 0 && turns[0].Number <= number && number <= turns[len(turns)-1].Number
}

// During reports whether the clock showed that time between the start and the end of some turns that have ended.
func (t *Timeline) During(turns []Turn, at int64) bool {
	first, last := &turns[0], &turns[len(turns)-1]
	from := first.StartedAt
	for _, back := range t.setbacks {
		if first.StartSeq < back.seq && back.seq <= last.EndSeq {
			if from <= at && at <= back.from {
				return true
			}
			// The log does not say how far back it went.
			from = math.MinInt64
		}
	}
	return from <= at && at <= last.EndedAt
}

// SetBackAfter reports whether the log shows that the clock was set back after the event with that seq.
func (t *Timeline) SetBackAfter(seq int64) bool {
	return len(t.setbacks) > 0 && t.setbacks[len(t.setbacks)-1].seq > seq
}
