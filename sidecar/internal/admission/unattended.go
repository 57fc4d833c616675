package admission

import (
	"cmp"
	"context"
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth"
	"dsh-mcp/sidecar/internal/fault"
)

// planUnattended gives a run what holds while nobody watches it: its budgets and its policy.
func (a *Admitter) planUnattended(ctx context.Context, p *plan) error {
	budget := &p.record.Budget
	budget.MaxTurnMs = cmp.Or(budget.MaxTurnMs, a.Config.DefaultMaxTurn.Milliseconds())
	budget.MaxTokens = cmp.Or(budget.MaxTokens, a.Config.DefaultMaxTokens)
	if p.Policy.IsZero() {
		return nil
	}
	if p.Steer {
		return fault.New(fault.Invalid, `a steer cannot set onRequest, requestTimeoutMs or allow; leave them out, or use mode "queue"`)
	}
	p.record.Policy = p.Policy
	if text := p.Policy.Instruction(); text != "" {
		p.Content = append(slices.Clip(p.Content), cordis.Part{Type: cordis.PartText, Text: text})
	}
	limit, err := a.Auth.CeilingIn(ctx, p.Caller, auth.Folder{Path: p.record.Cwd, Unchosen: p.unchosen})
	if err != nil {
		return err
	}
	return a.Browse.Approvals.CheckPolicy(p.Caller, limit, &p.record)
}
