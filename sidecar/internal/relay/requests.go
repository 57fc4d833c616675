package relay

import "dsh-mcp/sidecar/internal/approval"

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
