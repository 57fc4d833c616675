package run

import (
	"cmp"
	"encoding/json"
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git/gittype"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// Verdict is how a run ended.
type Verdict string

// Incomplete means that the model's answer was cut short.
const (
	Completed  Verdict = "completed"
	Incomplete Verdict = "incomplete"
	Cancelled  Verdict = "cancelled"
	Failed     Verdict = "failed"
)

// The codes of a run's error, where the Harness gives none.
const (
	CodeInterrupted     fault.Code = "INTERRUPTED"
	CodeCutShort        fault.Code = "ANSWER_CUT_SHORT"
	CodeTurnEnded       fault.Code = "TURN_ENDED"
	CodeParked          fault.Code = "PROMPT_PARKED"
	CodeNeverDelivered  fault.Code = "PROMPT_LOST"
	CodeTakenOver       fault.Code = "SESSION_TAKEN_OVER"
	CodeSessionUnusable fault.Code = "SESSION_UNUSABLE"
)

// Outcome is the end of a run, or of a turn that belongs to no run.
type Outcome struct {
	Verdict Verdict `json:"verdict"`
	// End is the end of the turn that decided, or of the one that a parked prompt was left behind.
	End *cordis.TurnEnd `json:"end,omitempty"`
	// Error says what went wrong, for a run that failed or is incomplete.
	Error *fault.Error `json:"error,omitempty"`
	// Parked means that the prompt waited behind work that stopped, and was withdrawn unrun.
	Parked bool `json:"parked,omitempty"`
	// Dequeued means that it was cancelled while it only waited for its session.
	Dequeued bool `json:"dequeued,omitempty"`
	// Turn is the number of the last turn, or 0 if none took the prompt.
	Turn       int    `json:"turn,omitempty"`
	MessageID  string `json:"messageId,omitempty"`
	LastSeq    int64  `json:"lastSeq"`
	FinishedAt int64  `json:"finishedAt"`
	fold.Written
	Output json.RawMessage `json:"output,omitempty"`
	Digest *fold.Digest    `json:"digest,omitempty"`
	// LinesChanged counts those added and removed, for a run that may be compared with others.
	LinesChanged int `json:"linesChanged,omitempty"`
	// EndSnapshot is set only in the runs of version 0.1.0.
	EndSnapshot *gittype.Snapshot `json:"after,omitempty"`
}

// turnWentWrong tells a verdict that a turn's end gave from that of a check or a later stop.
func (o *Outcome) turnWentWrong() bool {
	return o.Verdict == Incomplete || o.Turn != 0 && o.End != nil && o.End.Reason != cordis.EndCompleted
}

// Failure returns the outcome of a run that failed before any turn could tell more.
func Failure(cause *fault.Error, now int64) *Outcome {
	return &Outcome{Verdict: Failed, Error: cause, FinishedAt: now}
}

// OutcomeOfTurns judges ended turns by the first that went wrong, or else by the last.
func OutcomeOfTurns(turns []fold.Turn, stopAsked bool) *Outcome {
	last := lastOf(turns)
	deciding := cmp.Or(firstUnfinished(turns), last)
	outcome := &Outcome{
		End: deciding.End, Turn: last.Number, LastSeq: last.EndSeq, FinishedAt: last.EndedAt, Written: fold.WrittenIn(turns),
	}
	outcome.Verdict, outcome.Error = judge(deciding.End, stopAsked)
	if outcome.Verdict == Completed && last.CutShort {
		outcome.Verdict = Incomplete
		outcome.Error = fault.New(CodeCutShort, "the model's last message was broken off; continue the session for the rest")
	}
	return outcome
}

func judge(end *cordis.TurnEnd, stopAsked bool) (Verdict, *fault.Error) {
	switch {
	case end.Reason == cordis.EndCompleted:
		return Completed, nil
	case end.Reason == cordis.EndAborted && (stopAsked || slices.Contains([]string{"", "user", "parent"}, end.AbortedBy)):
		return Cancelled, nil
	case end.Reason == cordis.EndBlocked && stopAsked:
		// So ends a goal's round that had begun when the goal was disarmed.
		return Cancelled, nil
	case end.Reason == cordis.EndMaxTokens:
		return Incomplete, fault.New(CodeCutShort, "the model reached its output limit (max-tokens); continue the session for the rest")
	case end.Reason == cordis.EndError:
		return Failed, &fault.Error{Code: cmp.Or(fault.Code(end.Code), CodeTurnEnded), Message: end.Message}
	case end.Reason == cordis.EndInterrupted, end.AbortedBy == "disposed":
		return Failed, fault.New(CodeInterrupted, "the turn was interrupted: the Harness stopped during it. Continue the session to go on")
	default:
		return Failed, fault.New(CodeTurnEnded, "the Harness ended the turn as %s; see the session on the Harness page",
			cmp.Or(end.AbortedBy, end.Reason))
	}
}

// firstUnfinished returns the first turn that ended in any way but by completing, or nil.
func firstUnfinished(turns []fold.Turn) *fold.Turn {
	at := slices.IndexFunc(turns, func(turn fold.Turn) bool { return turn.End != nil && turn.End.Reason != cordis.EndCompleted })
	if at < 0 {
		return nil
	}
	return &turns[at]
}

func lastOf(turns []fold.Turn) *fold.Turn {
	if len(turns) == 0 {
		return nil
	}
	return &turns[len(turns)-1]
}

// NeverDelivered is the error of a prompt that the Harness never got.
func NeverDelivered() *fault.Error {
	return fault.New(CodeNeverDelivered, "the prompt never reached the Harness (the Harness or its sidecar stopped first); send it again")
}
