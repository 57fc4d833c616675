package fake

import "context"

// overrides are what a sidecar has set for a session and its subagents. They last until a crash.
type overrides struct {
	cache, askingNote string
	codeWithheld      bool
}

// inherited returns the overrides of the session that a subagent works for, or else the session's own.
func (s *session) inherited() overrides {
	lineage := s.lineage()
	return lineage[len(lineage)-1].overrides
}

func (c *Conn) set(ctx context.Context, method, sessionID string, change func(*overrides)) error {
	return c.do(ctx, method, sessionID, func() error {
		s, err := c.h.find(sessionID)
		if err == nil {
			change(&s.overrides)
		}
		return err
	})
}

// SetCache gives commands the folder in $DSH_MCP_CACHE, and points no build tool at it.
func (c *Conn) SetCache(ctx context.Context, sessionID, dir string) error {
	return c.set(ctx, "SetCache", sessionID, func(o *overrides) { o.cache = dir })
}

func (c *Conn) WithholdCode(ctx context.Context, sessionID string, withhold bool) error {
	return c.set(ctx, "WithholdCode", sessionID, func(o *overrides) { o.codeWithheld = withhold })
}

func (c *Conn) LetSubagentsAsk(ctx context.Context, sessionID, note string) error {
	return c.set(ctx, "LetSubagentsAsk", sessionID, func(o *overrides) { o.askingNote = note })
}
