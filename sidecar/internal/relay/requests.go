package relay

import (
	"context"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/engine"
	"dsh-mcp/sidecar/internal/toolkit"
)

func viewPending(pending []engine.Pending) object {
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

type answerInput struct {
	RequestID, Decision string
	Answers             []cordis.Reply
}

func (t *tools) answerRequest(ctx context.Context, call *toolkit.Call, in answerInput) (object, error) {
	answered, err := t.Engine.Answer(ctx, call.Caller, in.RequestID, in.Decision, in.Answers)
	if answered.IsApproval() {
		return object{"requestId": answered.ID, "sessionId": answered.SessionID, "kind": "approval", "outcome": answered.Outcome, "toolName": answered.ToolName}, err
	}
	return object{"requestId": answered.ID, "sessionId": answered.SessionID, "kind": "question", "answers": answered.Replies}, err
}
