package approval

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/approval/allow"
	"dsh-mcp/sidecar/internal/auth"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
)

const decideYourself = "Nobody can answer. Decide this yourself, go on, and state in your final answer what you assumed."

// CheckPolicy refuses a planned run's policy if it grants more than its caller could, and otherwise
// records the widest sandbox that it may grant.
func (d *Desk) CheckPolicy(caller access.Caller, limit auth.Ceiling, record *run.Record) error {
	if len(record.Policy.Allow) == 0 {
		return nil
	}
	if _, err := allow.Parse(record.Policy.Allow); err != nil {
		return err
	}
	if err := auth.MayCommand(caller, "grant approvals"); err != nil {
		return err
	}
	if !d.Config.AnswerApprovals {
		return fault.New(fault.Forbidden, "allow grants approvals, and answering those over MCP is off; leave allow out, "+
			"or have the user run `dsh-mcp config set answerApprovals true`")
	}
	switch {
	case limit.CoversSandbox(access.FullAccess):
		record.MaxGrant = access.FullAccess
	case record.Sandbox == access.ReadOnly && limit.CoversSandbox(access.WorkspaceWrite):
		record.MaxGrant = access.WorkspaceWrite
	default:
		return limit.Refusal("allow, which lets commands leave the run's sandbox,")
	}
	return nil
}

// ruling returns the answer that a run's policy gives to a request at once, or nil.
func (d *Desk) ruling(ctx context.Context, record *run.Record, pending *Pending) *cordis.Answer {
	switch {
	case record == nil:
		return nil
	case d.allows(ctx, record, pending):
		return &cordis.Answer{Key: pending.Key, Verdict: cordis.VerdictAllow}
	case record.Policy.OnRequest == run.DenyRequests:
		return new(unattended(pending))
	default:
		return nil
	}
}

// allows reports whether a run's allow list grants a request. It checks the caller's rights again,
// since a run can outlast a setting or a token.
func (d *Desk) allows(ctx context.Context, record *run.Record, pending *Pending) bool {
	rules, _ := allow.Parse(record.Policy.Allow)
	return pending.IsApproval() && rules.Grant(pending.ToolName, pending.input.Command) && worksIn(record.Cwd, pending.input.Workdir) &&
		access.Width(pending.Sandbox) <= access.Width(record.MaxGrant) && !record.StopAsked() &&
		d.Config.AnswerApprovals && d.Auth.CheckUnrevoked(ctx, record.Token) == nil
}

// worksIn reports whether a command's directory lies in the run's. A rule is meant for this project.
func worksIn(cwd, workdir string) bool {
	// After a link, ".." is not where Join puts it. On Windows a path can be rooted and not absolute.
	if slices.Contains(strings.Split(filepath.ToSlash(workdir), "/"), "..") || workdir != "" && !filepath.IsAbs(workdir) && !filepath.IsLocal(workdir) {
		return false
	}
	if !filepath.IsAbs(workdir) {
		workdir = filepath.Join(cwd, workdir)
	}
	dir, err := file.Resolve(workdir)
	return err == nil && file.Inside(dir, cwd)
}

// unattended is the answer that grants nothing and lets the agent go on.
func unattended(pending *Pending) cordis.Answer {
	answer := cordis.Answer{Key: pending.Key, Verdict: cordis.VerdictRefuse}
	// A question with an intent, such as a plan review, asks for consent and not for a choice.
	if pending.IsApproval() || slices.ContainsFunc(pending.Questions, func(q cordis.Question) bool { return q.Intent != nil }) {
		return answer
	}
	answer.Verdict = cordis.VerdictReply
	for _, question := range pending.Questions {
		answer.Replies = append(answer.Replies, cordis.Reply{ID: question.ID, Selected: []string{}, Custom: decideYourself})
	}
	return answer
}
