package relay

import (
	"context"
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/approval"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/reporting"
	"dsh-mcp/sidecar/internal/server/answering"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

// The kind of response that declines any request, and the decision that grants.
const (
	kindCancel  = "cancel"
	allowedOnce = "allowed-once"
)

var responseParam = toolkit.Object("response", "",
	toolkit.Enum("kind", "cancel declines either kind.", answering.Approval, answering.Question, kindCancel).Required(),
	toolkit.Enum("decision", "For an approval.", allowedOnce, "rejected", "cancelled"),
	toolkit.Enum("authorizationBasis", "Why you may grant it; needed with allowed-once.", "explicit-user-approval", "within-authorized-task"),
	toolkit.Text("explanation", "Needed for an approval."),
	toolkit.Object("answer", "For a question.", answering.AnswersParam()),
).Required()

// interaction is an open request as Relay 0.2.18 and later show it.
type interaction struct {
	RequestID string            `json:"requestId"`
	RunID     string            `json:"runId"`
	SessionID string            `json:"sessionId"`
	CreatedAt string            `json:"createdAt"`
	Kind      string            `json:"kind"`
	ToolName  string            `json:"toolName,omitempty"`
	CallID    string            `json:"callId,omitempty"`
	Reason    string            `json:"reason,omitempty"`
	ToolCall  object            `json:"toolCall,omitempty"`
	Questions []cordis.Question `json:"questions,omitempty"`
}

func interactionsOf(report *reporting.Report) []interaction {
	all := []interaction{}
	for i := range report.Pending {
		p := &report.Pending[i]
		if p.Continued {
			continue
		}
		one := interaction{
			RequestID: p.Key, RunID: report.Run.ID, SessionID: p.SessionID, CreatedAt: timestamp(p.AskedAt.UnixMilli()),
			Kind: answering.KindOf(p), CallID: p.CallID, Questions: p.Questions,
		}
		if p.IsApproval() {
			one.ToolName, one.Reason = p.ToolName, p.Reason
			one.ToolCall = object{"name": p.ToolName, "command": p.Command, "sandbox": nullable(p.Sandbox)}
		}
		all = append(all, one)
	}
	return all
}

// viewPending gives open requests in the form that answer_request takes them.
func viewPending(pending []approval.Pending) object {
	approvals, questions := []object{}, []object{}
	for i := range pending {
		p := &pending[i]
		row := object{"requestId": p.ID, "callId": p.CallID, "seq": p.Seq, "answerable": p.Answerable}
		if p.IsApproval() {
			row["id"], row["toolName"], row["reason"], row["command"] = p.ApprovalID, p.ToolName, p.Reason, p.Command
			approvals = append(approvals, row)
		} else {
			row["questions"] = p.Questions
			questions = append(questions, row)
		}
	}
	return object{"count": len(pending), "approvals": approvals, "questions": questions}
}

func (t *tools) listInteractions(ctx context.Context, call *toolkit.Call, in runInput) (object, error) {
	report, err := t.Engine.Reports.Run(ctx, call.Caller, in.RunID)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(report.Pending, func(p approval.Pending) bool { return !p.Answerable && !p.Continued }); i >= 0 {
		call.Note("You cannot answer: %s.", report.Pending[i].Why)
	}
	return object{"runId": in.RunID, "requests": interactionsOf(&report)}, nil
}

type respondInput struct {
	consent
	RunID, RequestID string
	Response         struct {
		Kind, Decision, AuthorizationBasis, Explanation string
		Answer                                          struct{ Answers []cordis.Reply }
	}
}

// decision returns what the response to a request of this kind comes to: "" for a question's answers.
func (in *respondInput) decision(kind string) (string, error) {
	switch response := &in.Response; {
	case response.Kind == kindCancel:
		return approval.Deny, nil
	case response.Kind != kind:
		return "", fault.New(codeKindMismatch, "the request is of the kind %s; respond with that kind, or with cancel", kind)
	case kind == answering.Question:
		return "", nil
	case response.Decision == "":
		return "", fault.New(fault.Invalid, "the response to an approval needs a decision")
	case response.Explanation == "", response.Decision == allowedOnce && response.AuthorizationBasis == "":
		return "", fault.New(codeNeedsBasis, "give an explanation and, with allowed-once, an authorizationBasis")
	case response.Decision == allowedOnce:
		return approval.Allow, nil
	default:
		return approval.Deny, nil
	}
}

func (t *tools) respondToInteraction(ctx context.Context, call *toolkit.Call, in respondInput) (object, error) {
	report, err := t.Engine.Reports.Run(ctx, call.Caller, in.RunID)
	if err != nil {
		return nil, err
	}
	if report.Run.CallerID != call.Caller.ID {
		return nil, fault.New(codeOwnerMismatch, "only the principal that started run %s can respond for it", in.RunID)
	}
	notPending := fault.New(codeNotPending, "run %s has no open request %q, so nothing was granted; call list_run_interactions", in.RunID, in.RequestID)
	open := interactionsOf(&report)
	i := slices.IndexFunc(open, func(one interaction) bool { return one.RequestID == in.RequestID })
	if i < 0 {
		return nil, notPending
	}
	decision, err := in.decision(open[i].Kind)
	if err != nil {
		return nil, err
	}
	if _, err = t.Engine.Approvals.Answer(ctx, call.Caller, in.RequestID, decision, in.Response.Answer.Answers); fault.Is(err, fault.NotFound) {
		err = notPending
	}
	return object{"accepted": true, "requestId": in.RequestID}, err
}
