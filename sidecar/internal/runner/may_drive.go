package runner

import (
	"context"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
)

// MayDrive refuses a steer or an answer where the caller could not have started the session's work:
// with the session as it is, and with what the run that has it may do besides.
func (p *Pool) MayDrive(ctx context.Context, caller access.Caller, sessionID string) error {
	if err := p.Auth.MayDriveSession(ctx, caller, sessionID); err != nil {
		return err
	}
	root := p.Auth.RootOf(sessionID)
	runners, err := p.Unfinished(ctx, root.ID)
	if err != nil || len(runners) == 0 {
		return err
	}
	record := runners[0].Record()
	if caller.Limits != nil && !record.WithholdsCode() {
		return fault.New(fault.Forbidden, "run %s has tools, such as workflow, that %s's token may not use; queue a prompt behind it",
			record.ID, caller.Name)
	}
	if len(record.Policy.Allow) == 0 {
		return nil
	}
	limit, err := p.Auth.CeilingOver(ctx, caller, root)
	if err == nil && !limit.CoversSandbox(record.MaxGrant) {
		err = limit.Refusal("what run " + record.ID + " may do by its allow list")
	}
	return err
}
