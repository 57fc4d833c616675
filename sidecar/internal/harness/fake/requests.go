package fake

import (
	"context"
	"slices"

	"dsh-mcp/cordis"
)

const (
	allowed   = "allowed-once"
	rejected  = "rejected"
	answered  = "answered"
	cancelled = "cancelled"
)

// request is an approval or a question that a tool call waits for.
type request struct {
	cordis.Request
	s       *session
	settled chan struct{}
	outcome string
	replies []cordis.Reply
}

func (r *request) notice() cordis.Notice {
	return cordis.Notice{Kind: cordis.NoticeAsked, SessionID: r.s.header.ID, Request: new(r.Request)}
}

func (r *request) settle(outcome string) {
	r.outcome = outcome
	close(r.settled)
	r.s.h.requests = slices.DeleteFunc(r.s.h.requests, func(other *request) bool { return other == r })
	r.s.notify(cordis.Notice{Kind: cordis.NoticeSettled, Key: r.Key, Outcome: outcome})
}

// ask opens a request, and returns it once it is settled.
func (s *session) ask(asked cordis.Request) *request {
	r := &request{Request: asked, s: s, settled: make(chan struct{})}
	s.h.requests = append(s.h.requests, r)
	s.notify(r.notice())
	if s.h.await(s.turn.ctx, r.settled); r.outcome == "" {
		r.settle(cancelled)
	}
	return r
}

// approve asks whether a call may leave the sandbox. A subagent is refused with nobody asked, unless
// a sidecar lets it ask.
func (s *session) approve(tool string, args arguments) bool {
	id, reason := s.h.newID("approval"), "escalate sandbox to "+args.Sandbox+": "+args.Justification
	s.emit(cordis.Event{Type: cordis.EventApprovalAsked, Approval: &cordis.Approval{ID: id, ToolName: tool, CallID: args.callID, Reason: reason}})
	outcome := rejected
	if !s.header.Subagent || s.inherited().askingNote != "" {
		outcome = s.ask(cordis.Request{Key: id, ApprovalID: id, ToolName: tool, CallID: args.callID, Reason: reason}).outcome
	}
	s.emit(cordis.Event{Type: cordis.EventApprovalDecided, Approval: &cordis.Approval{ID: id, Outcome: outcome}})
	return outcome == allowed && s.turn.ctx.Err() == nil
}

func (s *session) askQuestions(args arguments) cordis.ToolResult {
	r := s.ask(cordis.Request{Key: s.h.newID("question"), Questions: args.Questions})
	if r.outcome != answered {
		return failure("ASK_CANCELLED", "the user cancelled the question")
	}
	return success("%s", toJSON(map[string]any{"answers": r.replies}))
}

func (s *session) reviewPlan(args arguments) cordis.ToolResult {
	const approve = "Approve"
	r := s.ask(cordis.Request{Key: s.h.newID("question"), Questions: []cordis.Question{{
		ID: "plan-review", Question: "Approve this plan and leave plan mode?", Detail: args.Plan,
		Options: []cordis.Option{{Label: approve}, {Label: "Keep planning"}}, Intent: &cordis.Intent{Kind: "plan-review", Approve: approve},
	}}})
	if r.outcome != answered || !slices.Contains(r.replies[0].Selected, approve) {
		return failure("", "the user chose to keep planning")
	}
	return success("Plan approved.")
}

func (c *Conn) Answer(ctx context.Context, answer cordis.Answer) error {
	return c.do(ctx, "Answer", "", func() error {
		i := slices.IndexFunc(c.h.requests, func(r *request) bool { return r.Key == answer.Key })
		if i < 0 {
			return refusal(cordis.CodeNotPending, "the request is no longer open")
		}
		r := c.h.requests[i]
		switch isQuestion := len(r.Questions) > 0; {
		case answer.Verdict == cordis.VerdictPass:
		case answer.Verdict == cordis.VerdictAllow && !isQuestion:
			r.settle(allowed)
		case answer.Verdict == cordis.VerdictRefuse && !isQuestion:
			r.settle(rejected)
		case answer.Verdict == cordis.VerdictRefuse:
			r.settle(cancelled)
		case answer.Verdict == cordis.VerdictReply && isQuestion && slices.EqualFunc(r.Questions, answer.Replies, fits):
			for _, reply := range answer.Replies {
				reply.Selected = append([]string{}, reply.Selected...)
				r.replies = append(r.replies, reply)
			}
			r.settle(answered)
		default:
			return refusal("bad-response", "the answer does not fit the request")
		}
		return nil
	})
}

func fits(question cordis.Question, reply cordis.Reply) bool {
	return reply.ID == question.ID && !slices.ContainsFunc(reply.Selected, func(label string) bool {
		return !slices.ContainsFunc(question.Options, func(option cordis.Option) bool { return option.Label == label })
	})
}
