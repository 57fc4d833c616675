package fake

import (
	"context"

	"dsh-mcp/cordis"
)

var errPending = &cordis.Error{Code: cordis.CodeUnavailable, Message: "the in-memory Harness cannot do that"}

// Execute is refused.
func (c *Conn) Execute(context.Context, cordis.Execution) (cordis.Executed, error) {
	return cordis.Executed{}, errPending
}

// SetCache is refused.
func (c *Conn) SetCache(context.Context, string, string) error { return errPending }

// Unconfined is refused.
func (c *Conn) Unconfined(context.Context, string) ([]string, error) { return nil, errPending }

// WithholdCode is refused.
func (c *Conn) WithholdCode(context.Context, string, bool) error { return errPending }

// OfferTool is refused.
func (c *Conn) OfferTool(context.Context, cordis.ToolOffer, cordis.ToolHandler) error {
	return errPending
}
