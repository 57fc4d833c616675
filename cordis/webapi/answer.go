package webapi

import (
	"context"

	"dsh-mcp/cordis"
)

// Answer settles a request that a Watch has announced.
func (h *host) Answer(ctx context.Context, answer cordis.Answer) error {
	notPending := &cordis.Error{Code: cordis.CodeNotPending, Message: "the request is no longer open"}
	misfit := &cordis.Error{Code: "bad-response", Message: "the answer does not fit the request"}
	found, _ := h.requests.Load(answer.Key)
	asked, open := found.(frame)
	if !open {
		return notPending
	}
	value := fields{"sessionId": asked.Payload.SessionID}
	result := fields{"ok": true, "value": value}
	switch isApproval := asked.Payload.ApprovalID != ""; {
	case answer.Verdict == cordis.VerdictPass:
		// On this line the page's answerer never declines, so no request is unattended.
		return nil
	case isApproval && answer.Verdict == cordis.VerdictAllow:
		value["approvalId"], value["outcome"] = asked.Payload.ApprovalID, "allowed-once"
	case isApproval && answer.Verdict == cordis.VerdictRefuse:
		value["approvalId"], value["outcome"] = asked.Payload.ApprovalID, "rejected"
	case !isApproval && answer.Verdict == cordis.VerdictRefuse:
		result = fields{"ok": false, "error": fields{"code": "cancelled", "message": "declined", "details": fields{}}}
	case !isApproval && answer.Verdict == cordis.VerdictReply:
		replies := make([]cordis.Reply, len(answer.Replies))
		for i, reply := range answer.Replies {
			replies[i] = cordis.Reply{ID: reply.ID, Selected: append([]string{}, reply.Selected...), Custom: reply.Custom}
		}
		value["answer"] = fields{"answers": replies}
	default:
		return misfit
	}

	var receipt struct {
		Accepted bool
		Reason   string
	}
	if err := h.post(ctx, "respond", fields{"type": "client-response", "rpcId": asked.RPCID, "result": result}, &receipt); err != nil || receipt.Accepted {
		return err
	}
	if receipt.Reason == cordis.CodeNotPending {
		return notPending
	}
	return misfit
}
