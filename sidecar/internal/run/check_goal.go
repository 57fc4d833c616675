package run

import (
	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/fault"
)

// CodeGoalUnfinished is the error of a run whose goal did not complete.
const CodeGoalUnfinished fault.Code = "GOAL_UNFINISHED"

// GoalResult is how a run's goal stands.
type GoalResult struct {
	Objective string `json:"objective"`
	// Status is the goal's phase, or "stopped" if it is active and gets no more rounds.
	Status string `json:"status"`
	Reason string `json:"reason,omitempty"`
	Rounds int    `json:"rounds"`
}

// GoalResult returns nil for a run without a goal.
func (r *Record) GoalResult() *GoalResult {
	const textChars = 300
	goal := r.Goal
	if goal == nil {
		return nil
	}
	result := &GoalResult{
		Objective: textcut.Ellipsis(goal.Objective, textChars), Status: goal.Phase,
		Reason: textcut.Ellipsis(goal.Reason, textChars), Rounds: goal.Rounds,
	}
	if goal.Phase == cordis.GoalActive && !goal.Armed {
		result.Status = "stopped"
	}
	return result
}

func checkGoal(record *Record, _ *Review) finding {
	goal := record.GoalResult()
	if goal == nil || goal.Status == cordis.GoalComplete {
		return finding{}
	}
	status := goal.Status
	if goal.Reason != "" {
		status += " (" + goal.Reason + ")"
	}
	return finding{failure: fault.New(CodeGoalUnfinished, "the agent's goal is %s after %d round(s); "+
		"read text, and continue the session to resume it", status, goal.Rounds)}
}
