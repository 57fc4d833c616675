package approval

import (
	"cmp"
	"context"

	"dsh-mcp/sidecar/internal/auth"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
)

// answeringOn reports, as an error, why no caller can answer a request.
func (d *Desk) answeringOn(ctx context.Context, pending *Pending) error {
	if err := switchedOn(d.Config, pending); err != nil {
		return err
	}
	owner, err := d.Auth.OwnerOf(ctx, pending.SessionID)
	if err == nil && owner == nil && d.Config.AnswerOwnedSessionsOnly {
		err = fault.New(fault.Forbidden, "no MCP client owns this session and answerOwnedSessionsOnly is on; "+
			"a person must answer on the Harness page")
	}
	return err
}

// mayAnswer refuses a caller that could not say yes to a request.
func (d *Desk) mayAnswer(ctx context.Context, caller access.Caller, pending *Pending) error {
	if err := d.mayRefuse(ctx, caller, pending); err != nil {
		return err
	}
	if pending.IsApproval() && pending.CallID != "" && pending.Command == "" {
		return fault.New(fault.Forbidden, "the session's log does not tell which call this approval is for; deny it, "+
			"or have a person read and answer it on the Harness page")
	}
	limit, err := d.Auth.CeilingOver(ctx, caller, d.Auth.RootOf(pending.SessionID))
	if err == nil && pending.grants() && !limit.CoversSandbox(pending.Sandbox) {
		err = limit.Refusal("granting " + cmp.Or(pending.Sandbox, "this request"))
	}
	if err == nil {
		// An answer sets the session to work again, as a prompt would.
		err = d.Runners.MayDrive(ctx, caller, pending.SessionID)
	}
	return err
}

func (d *Desk) mayRefuse(ctx context.Context, caller access.Caller, pending *Pending) error {
	if err := auth.MayCommand(caller, "answer requests"); err != nil {
		return err
	}
	if _, err := d.Auth.Authorize(ctx, caller, pending.SessionID); err != nil {
		return err
	}
	return d.answeringOn(ctx, pending)
}
