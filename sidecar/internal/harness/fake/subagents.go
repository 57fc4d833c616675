package fake

import (
	"math"
	"slices"

	"dsh-mcp/cordis"
)

// delegation is a subagent's debt to its parent.
type delegation struct {
	parent *session
	// done is closed when the subagent has left memory.
	done chan struct{}
	// reports means that its end then wakes the parent.
	reports bool
}

func (s *session) delegate(args arguments) cordis.ToolResult {
	background := args.Background == nil || *args.Background
	child := s.h.add(cordis.Header{Cwd: s.header.Cwd, AgentPreset: s.header.AgentPreset, ParentID: s.header.ID, Subagent: true}, nil)
	child.permission, child.choice = s.permission, s.choice
	child.append(entry{sandbox: s.permission})
	d := &delegation{parent: s, done: make(chan struct{}), reports: background}
	child.delegation = d
	child.send(s.h.newMessage(sourceUser, args.Prompt), false)
	if background {
		return success("started subagent %s", child.header.ID)
	}
	if s.h.await(s.turn.ctx, d.done); s.turn.ctx.Err() != nil {
		child.cancel(math.MaxInt)
		s.h.await(s.process, d.done)
	}
	return success("%s", child.lastAnswer())
}

// settle unloads a subagent that has nothing left to do, which kills its jobs. Its report follows
// a moment later.
func (s *session) settle() {
	d := s.delegation
	if d == nil || !s.live || s.running || d.reports && len(s.subagents()) > 0 {
		return
	}
	for _, j := range s.h.jobs {
		if j.owner == s {
			j.kill()
		}
	}
	s.flush()
	s.live = false
	s.notify(cordis.Notice{Kind: cordis.NoticeCold})
	close(d.done)
	if !d.reports {
		s.report()
		return
	}
	s.h.after(reportTime, s.report)
}

func (s *session) report() {
	d := s.delegation
	s.delegation = nil
	if parent := d.parent; d.reports && parent.live {
		parent.send(s.h.newMessage(sourceReport, "Background subagent "+s.header.ID+" finished: "+s.lastAnswer()), parent.running)
	}
	d.parent.workChanged()
	d.parent.settle()
}

func (s *session) lastAnswer() string {
	for _, e := range slices.Backward(s.log) {
		if e.Type == cordis.EventAssistant {
			return e.Message.Text
		}
	}
	return ""
}

// lineage returns a session and then, for a subagent, each session above it.
func (s *session) lineage() []*session {
	if parent := s.h.byID[s.header.ParentID]; parent != nil && s.header.Subagent {
		return append([]*session{s}, parent.lineage()...)
	}
	return []*session{s}
}

// subagents returns those, at any depth, that have yet to report.
func (s *session) subagents() []*session {
	var found []*session
	for _, other := range s.h.sessions {
		if other != s && other.delegation != nil && slices.Contains(other.lineage(), s) {
			found = append(found, other)
		}
	}
	return found
}
