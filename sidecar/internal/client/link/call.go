package link

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

const (
	// callSilence is several keep-alive periods.
	callSilence = time.Minute
	// OutagePatience is how long a repeatable call outlasts a broken connection.
	OutagePatience = 30 * time.Second
)

// Client calls the endpoint's tools.
type Client struct {
	link *Link
	name string
	// reached is set once the endpoint has answered. From then on its absence is an outage.
	reached atomic.Bool
}

// New returns a client that calls itself name.
func New(locate func() (Target, error), name string) *Client {
	return &Client{link: NewLink(locate, callSilence), name: name}
}

// Admin returns a client of the same endpoint's tools for the holder of the main token.
func (c *Client) Admin() *Client {
	return New(func() (Target, error) {
		target, err := c.link.locate()
		target.URL = strings.TrimSuffix(target.URL, "/") + "/admin"
		return target, err
	}, c.name)
}

// SetCaller names the caller in a request's header.
func SetCaller(header http.Header, name string) {
	header.Set(toolkit.ClientHeader, strings.Join(strings.FieldsFunc(name, unicode.IsControl), " "))
}

// Args are a tool's arguments.
type Args map[string]any

// Call is one call of a tool.
type Call struct {
	Tool string
	Args Args
	// Repeatable says that carrying the call out twice is harmless: it reads, or it has an
	// idempotency key. Such a call rides out a broken connection.
	Repeatable bool
	// Progress, if set, is told what a long call is doing.
	Progress func(message string)
}

// Do makes the call and returns the tool's result. A tool's failure is a [*fault.Error].
func (c *Client) Do(ctx context.Context, call Call) (json.RawMessage, error) {
	request, err := c.encode(call)
	if err != nil {
		return nil, err
	}
	var giveUp time.Time
	for {
		sent := time.Now()
		result, err := c.attempt(ctx, call.Tool, request)
		cause := CauseOf(err)
		// The Harness may also go between two calls, such as two waits for one run.
		gone := c.reached.Load() && cause != 0 && cause != BadToken
		// A call that held for a while ended the last outage, so its loss begins a new one.
		lostAgain := interrupted(err) && time.Since(sent) > restartPatience
		if call.Repeatable && (giveUp.IsZero() && (gone || interrupted(err)) || lostAgain) {
			giveUp = time.Now().Add(OutagePatience)
			call.report("lost the connection to the Harness; reconnecting")
		}
		if giveUp.IsZero() || cause == 0 && !interrupted(err) {
			return result, err
		}
		if time.Now().After(giveUp) {
			return nil, linkErrorf(Lost, 0, "lost the connection, and could not restore it within %s: %v", OutagePatience, err)
		}
		if err := Pause(ctx); err != nil {
			return nil, err
		}
	}
}

func (c *Client) attempt(ctx context.Context, tool string, request Request) (json.RawMessage, error) {
	response, err := c.link.Deliver(ctx, request)
	if err != nil {
		return nil, err
	}
	c.reached.Store(true)
	return decodeResult(tool, response)
}

// interrupted reports whether a call was cut off, on its way to the sidecar or beyond it.
func interrupted(err error) bool {
	return MayHaveRun(err) || fault.Is(err, fault.HostFailed) || fault.Is(err, fault.InProgress)
}

func (c Call) report(message string) {
	if c.Progress != nil && message != "" {
		c.Progress(message)
	}
}

func (c *Client) encode(call Call) (Request, error) {
	params := map[string]any{"name": call.Tool}
	if call.Args != nil {
		params["arguments"] = call.Args
	}
	if call.Progress != nil {
		params["_meta"] = map[string]any{"progressToken": 1}
	}
	body, err := json.Marshal(map[string]any{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
	request := Request{Body: body, Header: http.Header{}, Notify: func(message []byte) {
		var notification struct{ Params struct{ Message string } }
		if json.Unmarshal(message, &notification) == nil {
			call.report(notification.Params.Message)
		}
	}}
	SetCaller(request.Header, c.name)
	return request, err
}

func decodeResult(tool string, response []byte) (json.RawMessage, error) {
	var message struct {
		Error  *RefusalError
		Result struct {
			IsError bool
			Content []struct{ Text string }
			Meta    map[string]json.RawMessage `json:"_meta"`
		}
	}
	err := json.Unmarshal(response, &message)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the answer to %s is not JSON-RPC: %w", tool, err)
	case message.Error != nil:
		return nil, message.Error
	case len(message.Result.Content) == 0:
		return nil, fmt.Errorf("the answer to %s is empty", tool)
	case message.Result.IsError:
		var failure fault.Error
		_ = json.Unmarshal(message.Result.Meta[toolkit.MetaKeyError], &failure) // The text alone will do.
		failure.Message = strings.TrimPrefix(message.Result.Content[0].Text, tool+" failed: ")
		return nil, &failure
	}
	return json.RawMessage(message.Result.Content[0].Text), nil
}
