package fake

import (
	"cmp"
	"fmt"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/clock"
)

const defaultMaxRounds = 256

type goal struct {
	cordis.Goal
	revision, maxRounds int
}

// editGoal changes the goal and logs it, in an event that no Host carries.
func (s *session) editGoal(change func(*goal)) {
	change(s.goal)
	s.append(entry{goal: new(*s.goal)})
	s.workChanged()
}

// endGoal moves the goal out of its active phase.
func (s *session) endGoal(phase, reason string) {
	s.editGoal(func(g *goal) {
		g.Phase, g.Reason, g.Armed, g.UpdatedAt = phase, reason, false, clock.NowMs()
		g.revision++
	})
}

func (s *session) hasOpenGoal() bool { return s.goal != nil && s.goal.Open() }

func (s *session) disarmGoal() {
	if s.hasOpenGoal() {
		s.goal.Armed = false
		s.workChanged()
	}
}

func (s *session) createGoal(args arguments) cordis.ToolResult {
	if s.goal != nil && s.goal.Phase != cordis.GoalComplete {
		return failure("GOAL_ALREADY_EXISTS", "goal %q already exists with phase %q", s.goal.ID, s.goal.Phase)
	}
	s.goal = &goal{revision: 1, maxRounds: cmp.Or(args.MaxRounds, defaultMaxRounds)}
	s.editGoal(func(g *goal) {
		g.Goal = cordis.Goal{ID: s.h.newID("goal"), Objective: args.Objective, Phase: cordis.GoalActive, Armed: true, UpdatedAt: clock.NowMs()}
	})
	return s.goal.result()
}

func (s *session) updateGoal(args arguments) cordis.ToolResult {
	phase := map[string]string{"complete": cordis.GoalComplete, "pause": cordis.GoalPaused}[args.Action]
	if s.goal == nil || phase == "" {
		return failure("GOAL_TOOL_INVALID_UPDATE", "cannot %s a goal here", args.Action)
	}
	s.endGoal(phase, "")
	return s.goal.result()
}

func (g *goal) result() cordis.ToolResult {
	return success(`{"goal":{"id":%q,"revision":%d,"phase":%q}}`, g.ID, g.revision, g.Phase)
}

// stopGoalAfter keeps the goal from going on after a turn that did not complete.
func (s *session) stopGoalAfter(last *turn) {
	switch {
	case !s.hasOpenGoal() || last.End == cordis.EndCompleted:
	case last.End == cordis.EndAborted && last.round:
		s.endGoal(cordis.GoalPaused, "")
	default:
		s.disarmGoal()
	}
}

// planRound starts the goal's next round in a moment, unless the agent is at work by then.
func (s *session) planRound() {
	if !s.hasOpenGoal() {
		return
	}
	s.h.after(roundTime, func() {
		switch g := s.goal; {
		case s.running || !s.hasOpenGoal():
		case g.Rounds >= g.maxRounds:
			s.endGoal(cordis.GoalBlocked, fmt.Sprintf("Goal reached its configured limit of %d rounds.", g.maxRounds))
		default:
			s.send(s.h.newMessage(sourceGoal, "<goal_round>"+g.Objective+"</goal_round>"), false)
		}
	})
}
