package runner

import (
	"context"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/run"
)

// outputBytes is how much of the end of a command's output is kept, and shown to the agent.
const outputBytes = 8000

// runSetup runs the setup command, and takes the start snapshot after it.
func (p *Pool) runSetup(ctx context.Context, record *run.Record, result *run.Finished) (err error) {
	if result.Command, err = p.execute(ctx, record, &record.Setup); err == nil && result.Command.Passed {
		result.Preparation = &run.Preparation{}
		result.Preparation.StartSnapshot, result.Preparation.NoSnapshot = p.Evidence.Start(ctx, record)
	}
	return err
}

func (p *Pool) runVerify(ctx context.Context, record *run.Record) (end *run.CommandEnd, err error) {
	before := p.fingerprint(ctx, record)
	err = p.Evidence.Exempt(ctx, record, func() (err error) {
		end, err = p.execute(ctx, record, &record.Verify)
		return err
	})
	if err != nil {
		return nil, err
	}
	// If a file changed meanwhile, as under a formatter, nobody knows which version passed.
	if !end.Passed || p.fingerprint(ctx, record) == before {
		end.Fingerprint = before
	}
	return end, nil
}

// fingerprint sums up the files that an apply would leave in the checkout. If that fails it is "",
// and the apply only cannot say that it landed what passed.
func (p *Pool) fingerprint(ctx context.Context, record *run.Record) string {
	var except map[string]bool
	if _, inWorktree := p.Git.Holding(record.Cwd); inWorktree {
		var err error
		if except, err = p.Evidence.ByProducts(ctx, record.SessionID); err != nil {
			return ""
		}
	}
	sum, _ := p.Git.Fingerprint(ctx, record.Cwd, except)
	return sum
}

// execute runs a command through the Harness, in the session's sandbox.
func (p *Pool) execute(ctx context.Context, record *run.Record, command *run.Command) (*run.CommandEnd, error) {
	// A new session does not have the run's permission yet, and a Harness that was restarted has forgotten the cache.
	apply := p.applyLimits
	if command == &record.Setup {
		apply = p.applyPermission
	}
	if err := apply(ctx, record); err != nil {
		return nil, err
	}
	var ran cordis.Executed
	if err := p.Git.Exempt(ctx, record.Cwd, func() (err error) {
		ran, err = p.Host.Execute(ctx, cordis.Execution{
			SessionID: record.SessionID, Command: command.Line, Timeout: time.Duration(command.TimeoutMs) * time.Millisecond,
		})
		return err
	}); err != nil {
		return nil, err
	}
	return &run.CommandEnd{
		Passed: ran.ExitCode != nil && *ran.ExitCode == 0 && !ran.TimedOut, ExitCode: ran.ExitCode, TimedOut: ran.TimedOut,
		Output: textcut.TailBytes(ran.Output, outputBytes),
	}, nil
}
