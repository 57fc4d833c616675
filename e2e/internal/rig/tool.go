package rig

import (
	"context"
	"crypto/rand"
	"net/http"

	"github.com/tidwall/gjson"
)

// Result is a tool's result. Its embedded value is the structuredContent.
type Result struct {
	gjson.Result
	IsError bool
	Text    string // the first content block
	Reply   Reply  // for progress notifications and headers
}

// Call calls a tool that must succeed.
func (c Client) Call(t T, tool string, arguments Object) Result {
	t.Helper()
	return c.Go(t, tool, arguments).Wait(t)
}

// Refused calls a tool that must fail, and returns the error's text.
func (c Client) Refused(t T, tool string, arguments Object) string {
	t.Helper()
	result := c.Try(t, tool, arguments)
	if !result.IsError {
		t.Fatalf("%s should have been refused, but gave %s", tool, result.Text)
	}
	return result.Text
}

// Try calls a tool that may succeed or fail.
func (c Client) Try(t T, tool string, arguments Object) Result {
	t.Helper()
	return c.Go(t, tool, arguments).Outcome(t)
}

// PendingCall is a tool call in flight.
type PendingCall struct {
	// Disconnect hangs up without waiting for the result. The end of the test does so too.
	Disconnect func()

	tool  string
	done  chan struct{}
	reply Reply
	err   error
}

// Go starts a tool call and returns at once.
func (c Client) Go(t T, tool string, arguments Object) *PendingCall {
	return c.start(t, tool, arguments, Object{"name": tool})
}

// GoWithProgress is Go with a progress token.
func (c Client) GoWithProgress(t T, tool string, arguments Object) *PendingCall {
	return c.start(t, tool, arguments, Object{"name": tool, "_meta": Object{"progressToken": rand.Text()}})
}

func (c Client) start(t T, tool string, arguments, params Object) *PendingCall {
	if arguments != nil {
		params["arguments"] = arguments
	}
	body := []byte(Request("tools/call", params))
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	call := &PendingCall{Disconnect: cancel, tool: tool, done: make(chan struct{})}
	go func() {
		defer close(call.done)
		call.reply, call.err = c.Send(ctx, http.MethodPost, body)
	}()
	return call
}

// Done is closed when the call has ended.
func (p *PendingCall) Done() <-chan struct{} { return p.done }

// Outcome waits for the tool's result, which may be a tool error. Any other failure fails the test.
func (p *PendingCall) Outcome(t T) Result {
	t.Helper()
	<-p.done
	if p.err != nil {
		t.Fatalf("%s: %v", p.tool, p.err)
	}
	result := p.reply.Get("result")
	if !result.Exists() {
		t.Fatalf("%s: HTTP %d %s", p.tool, p.reply.Status, p.reply.Body)
	}
	return Result{Result: result.Get("structuredContent"), IsError: result.Get("isError").Bool(), Text: result.Get("content.0.text").Str, Reply: p.reply}
}

// Wait is Outcome for a call that must succeed.
func (p *PendingCall) Wait(t T) Result {
	t.Helper()
	result := p.Outcome(t)
	if result.IsError {
		t.Fatalf("%s failed: %s", p.tool, result.Text)
	}
	return result
}
