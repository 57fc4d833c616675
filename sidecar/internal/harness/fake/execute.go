package fake

import (
	"context"

	"dsh-mcp/cordis"
)

// outputBytes is how much of the end of an execution's output is kept.
const outputBytes = 64 << 10

func (c *Conn) Execute(ctx context.Context, execution cordis.Execution) (cordis.Executed, error) {
	return woken(ctx, c, "Execute", execution.SessionID, func(s *session) (cordis.Executed, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(c.open, cancel)()
		defer context.AfterFunc(s.process, cancel)()
		record := &Execution{Execution: execution, Permission: s.permission, StartedAt: now()}
		c.h.executions = append(c.h.executions, record)
		var ran outcome
		box := s.sandbox()
		c.h.unlocked(func() { ran = box.runWithin(ctx, execution.Timeout, "set -o pipefail\n"+execution.Command) })
		if record.EndedAt = now(); s.crashed() {
			return cordis.Executed{}, cordis.ErrUnreachable
		}
		cut := max(0, len(ran.output)-outputBytes)
		return cordis.Executed{CommandEnd: ran.end(), Output: ran.output[cut:], Truncated: cut > 0}, nil
	})
}
