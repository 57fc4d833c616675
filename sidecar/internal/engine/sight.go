package engine

import (
	"context"
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/store"
)

// sight is what a session's log says of one run at one instant.
type sight struct {
	// first is the run's own prompt, if found.
	first fold.Prompt
	found bool
	// turns took up the run's prompts. sequels followed them unprompted, when subagents reported back.
	turns, sequels []fold.Turn
	// waiting are still in the inbox, and missing are not in the log.
	waiting []fold.Prompt
	missing []store.Sent
	// superseded means that somebody else's prompt has had a turn since.
	superseded bool

	live, running, turnOpen bool
	heardAt, lastSeq        int64
}

func look(session *mirror.Session, prompts []store.Sent) (s sight) {
	session.View(func(state mirror.State) {
		s = sight{
			live: state.Live, running: state.Running, turnOpen: state.OpenTurn() != nil,
			heardAt: state.HeardAt, lastSeq: state.NextSeq - 1,
		}
		var taken []*fold.Turn
		for i, sent := range prompts {
			prompt, found := state.Prompt(sent.RequestID)
			if i == 0 {
				s.first, s.found = prompt, found
			}
			switch {
			case !found:
				s.missing = append(s.missing, sent)
			case prompt.Waiting():
				s.waiting = append(s.waiting, prompt)
			case prompt.Turn != nil && !slices.Contains(taken, prompt.Turn):
				taken = append(taken, prompt.Turn)
				s.turns = append(s.turns, *prompt.Turn)
			}
		}
		if len(taken) > 0 {
			s.sequels, s.superseded = sequelsOf(state.Turns, taken[len(taken)-1])
		}
	})
	return s
}

func sequelsOf(all []*fold.Turn, last *fold.Turn) (sequels []fold.Turn, superseded bool) {
	after := len(all)
	for all[after-1] != last {
		after--
	}
	for _, turn := range all[after:] {
		if turn.Prompted {
			return sequels, true
		}
		sequels = append(sequels, *turn)
	}
	return sequels, false
}

func lastOf(turns []fold.Turn) *fold.Turn {
	if len(turns) == 0 {
		return nil
	}
	return &turns[len(turns)-1]
}

func isOpen(turn *fold.Turn) bool { return turn != nil && turn.End == nil }

// scope returns the turns that a run answers for. See [spansSubagents].
func (s *sight) scope(run *store.Run) []fold.Turn {
	if !spansSubagents(run) {
		return s.turns
	}
	return slices.Concat(s.turns, s.sequels)
}

// parked reports whether prompts wait in an inbox that nothing is going to read.
func (s *sight) parked() bool {
	return !s.running && !s.turnOpen && slices.ContainsFunc(s.waiting, func(prompt fold.Prompt) bool {
		return prompt.Behind != nil || !s.live
	})
}

// leftBehind returns the end of the turn behind which the run's own prompt was parked, or nil.
func (s *sight) leftBehind() *cordis.TurnEnd {
	if s.first.Turn != nil {
		return nil
	}
	return s.first.Behind
}

// subagentTurns returns what a session's subagents did during some of its turns. The last of
// those counts as lasting until the given time.
func (e *Engine) subagentTurns(ctx context.Context, sessionID string, own []fold.Turn, until int64) ([]fold.Turn, error) {
	if !slices.ContainsFunc(own, func(turn fold.Turn) bool { return turn.ToolCalls > 0 }) {
		return nil, nil
	}
	since := own[0].StartedAt
	ids, err := e.sessions.Subagents(ctx, sessionID, since)
	if err != nil {
		return nil, unlessRefused(err)
	}
	var turns []fold.Turn
	for _, id := range ids {
		subagent, err := e.sessions.Open(ctx, id)
		if unlessRefused(err) != nil {
			return nil, err
		}
		if err != nil {
			continue
		}
		subagent.View(func(state mirror.State) {
			for _, turn := range state.Turns {
				if !turn.Inherited && since <= turn.StartedAt && turn.StartedAt <= until {
					turns = append(turns, *turn)
				}
			}
		})
		subagent.Close()
	}
	return turns, nil
}
