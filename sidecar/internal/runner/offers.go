package runner

import (
	"context"

	"dsh-mcp/sidecar/internal/answerschema"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
)

// equip gives a run's agents what the Harness keeps only in memory. A Harness that refuses costs no
// promise: the answer is then read from the last message, and subagents stay unable to ask.
func (p *Pool) equip(ctx context.Context, record *run.Record) error {
	if note := record.Policy.AllowNote(); note != "" {
		if err := fault.UnlessRefused(p.Host.LetSubagentsAsk(ctx, record.SessionID, note)); err != nil {
			return err
		}
	}
	return p.offerHandIn(ctx, record)
}

// offerHandIn offers the tool until ctx, which is the run's, ends.
func (p *Pool) offerHandIn(ctx context.Context, record *run.Record) error {
	if record.OutputSchema == nil {
		return nil
	}
	schema, err := answerschema.Compile(record.OutputSchema)
	if err != nil {
		return nil //nolint:nilerr // The run's review reports it.
	}
	return fault.UnlessRefused(p.Host.OfferTool(ctx, schema.Tool(record.SessionID), schema.HandIn))
}

// offerAgain gives back the tool that went with an earlier sidecar. It wakes no session for that.
func (r *Runner) offerAgain(ctx context.Context) {
	p, record := r.pool, r.Record()
	if row, _ := p.Mirror.Row(record.SessionID); r.launch == nil && row.Live && record.Delivery() != run.Pending {
		p.Group.Go(func() { p.Group.WarnIf(p.offerHandIn(ctx, record), "offering the answer's tool") })
	}
}

// unequip takes back what would outlast the run.
func (p *Pool) unequip(ctx context.Context, record *run.Record) error {
	if len(record.Policy.Allow) == 0 {
		return nil
	}
	return fault.UnlessRefused(p.Host.LetSubagentsAsk(ctx, record.SessionID, ""))
}
