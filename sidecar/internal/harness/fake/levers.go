package fake

import (
	"cmp"
	"context"
	"slices"

	"dsh-mcp/cordis"
)

// outputBytes is how much of the end of an execution's output is kept.
const outputBytes = 64 << 10

// levers are what a sidecar has set for a session and its subagents. They last until a crash.
type levers struct {
	cache, askingNote string
	codeWithheld      bool
}

// inherited returns the levers of the session that a subagent works for, or else the session's own.
func (s *session) inherited() levers {
	lineage := s.lineage()
	return lineage[len(lineage)-1].levers
}

func (c *Conn) set(ctx context.Context, method, sessionID string, change func(*levers)) error {
	return c.do(ctx, method, sessionID, func() error {
		s, err := c.h.find(sessionID)
		if err == nil {
			change(&s.levers)
		}
		return err
	})
}

// SetCache gives commands the folder in $DSH_MCP_CACHE, and points no build tool at it.
func (c *Conn) SetCache(ctx context.Context, sessionID, dir string) error {
	return c.set(ctx, "SetCache", sessionID, func(l *levers) { l.cache = dir })
}

func (c *Conn) WithholdCode(ctx context.Context, sessionID string, withhold bool) error {
	return c.set(ctx, "WithholdCode", sessionID, func(l *levers) { l.codeWithheld = withhold })
}

func (c *Conn) LetSubagentsAsk(ctx context.Context, sessionID, note string) error {
	return c.set(ctx, "LetSubagentsAsk", sessionID, func(l *levers) { l.askingNote = note })
}

// Unconfined names what the real presets have. Here the sandbox holds in all of them.
func (c *Conn) Unconfined(ctx context.Context, agentPreset string) ([]string, error) {
	return get(ctx, c, "Unconfined", "", func() ([]string, error) {
		preset, err := presetOrDefault(agentPreset)
		return map[string][]string{
			"minimal": {"str_replace_editor"}, "code": {"run_code"}, "cordis": {"cordis_define", "cordis_run", "cordis_stop", "cordis_undefine"},
		}[preset], err
	})
}

func presetOrDefault(name string) (string, error) {
	if name = cmp.Or(name, agentPresets[0]); !slices.Contains(agentPresets, name) {
		return "", refusal(cordis.CodeAgentPresetNotFound, "agent preset %q not found", name)
	}
	return name, nil
}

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

// offer is a tool that a sidecar serves.
type offer struct {
	ctx    context.Context
	conn   *Conn
	handle cordis.ToolHandler
}

func (c *Conn) OfferTool(ctx context.Context, tool cordis.ToolOffer, handle cordis.ToolHandler) error {
	_, err := woken(ctx, c, "OfferTool", tool.SessionID, func(s *session) (any, error) {
		s.offers[tool.Name] = offer{ctx, c, handle}
		return nil, nil
	})
	return err
}

func (o offer) call(s *session, args arguments) cordis.ToolResult {
	var reply cordis.ToolReply
	s.h.unlocked(func() { reply = o.handle(args.raw) })
	switch {
	case o.conn.isClosed():
		return failure("", "The call got no answer. Try it again.")
	case reply.IsError:
		return failure("", "%s", reply.Text)
	}
	s.turn.concluded = reply.EndTurn
	return success("%s", reply.Text)
}

// tools returns those that the agent has now.
func (s *session) tools() map[string]tool {
	all := stockTools()
	if s.inherited().codeWithheld {
		delete(all, workflowTool)
	}
	for name, offered := range s.offers {
		if offered.ctx.Err() == nil && !offered.conn.isClosed() {
			all[name] = offered.call
		}
	}
	return all
}
