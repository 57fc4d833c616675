package fake

import (
	"context"

	"dsh-mcp/cordis"
)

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
