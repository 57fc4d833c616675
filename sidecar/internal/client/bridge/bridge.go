// Package bridge carries MCP between a client on stdio and an endpoint that may come and go.
package bridge

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"dsh-mcp/sidecar/internal/base/rpcline"
	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

// drainTime leaves room to exit within 2 s of the end of input.
const drainTime = 1800 * time.Millisecond

var errCancelled = errors.New("cancelled by the client")

// Streams are the bridge's standard streams. Log gets a line for each input that it drops.
type Streams struct {
	In       io.Reader
	Out, Log io.Writer
}

// answerer returns the response to one request, and passes earlier messages to notify.
type answerer func(ctx context.Context, notify func([]byte)) ([]byte, error)

// bridge is what both routes share: framing, concurrency, cancellation and draining.
type bridge struct {
	Streams
	// route sees each request in order of arrival and must not block.
	route func(*message) answerer
	// respond, if set, takes the client's responses to the endpoint's requests.
	respond   func(context.Context, *message)
	lineLimit int

	writing sync.Mutex

	mu       sync.Mutex
	inFlight map[string]*flight
	flights  sync.WaitGroup
}

type flight struct{ cancel context.CancelCauseFunc }

func newBridge(streams Streams, route func(*message) answerer) *bridge {
	return &bridge{Streams: streams, route: route, lineLimit: link.MaxMessageBytes, inFlight: map[string]*flight{}}
}

// run returns when ctx ends, or when the input has ended and the calls in flight are answered or
// out of time. It does not wait for a blocked stream, which nothing can interrupt.
func (b *bridge) run(ctx context.Context) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(errCancelled)

	inputEnded := make(chan error, 1)
	drained := make(chan struct{})
	go func() {
		inputEnded <- b.read(ctx)
		b.flights.Wait()
		close(drained)
	}()

	var err error
	select {
	case err = <-inputEnded:
	case <-ctx.Done():
		return nil
	}
	select {
	case <-drained:
	case <-time.After(drainTime):
	case <-ctx.Done():
	}
	return err
}

func (b *bridge) read(ctx context.Context) error {
	input := bufio.NewReaderSize(b.In, 64<<10)
	for {
		next, err := rpcline.Read(input, b.lineLimit)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("reading input: %w", err)
		case next.Overlong:
			b.refuse(rpcline.OuterID(next.Text), fmt.Sprintf(
				"the message is longer than the bridge's limit of %d bytes a line; send fewer or smaller images", b.lineLimit))
		case len(next.Text) > 0:
			b.accept(ctx, next.Text)
		}
	}
}

func (b *bridge) accept(ctx context.Context, text []byte) {
	m, err := decode(text)
	switch {
	case err != nil && strings.Contains(err.Error(), "exceeded max depth"):
		b.refuse(rpcline.OuterID(text), "the message is nested deeper than the bridge's limit of 10000 levels")
	case err != nil:
		_, _ = fmt.Fprintf(b.Log, "dsh-mcp stdio: dropped a line that is not JSON: %v\n", err)
	case text[0] != '{':
		b.refuse(nil, "send one JSON-RPC object a line; batches are not supported")
	case !utf8.Valid(text):
		b.refuse(rpcline.OuterID(text), "the message is not UTF-8, so its text would be garbled; send it as UTF-8")
	case m.Method == "notifications/cancelled":
		b.cancel(m.Params.RequestID)
	case !m.hasID():
		// Other notifications mean nothing to a stateless endpoint.
	case m.Method == "" && (m.Result != nil || m.Error != nil):
		if b.respond != nil && bytes.HasPrefix(m.ID, []byte(`"`+toolkit.OwnRequestPrefix)) {
			b.flights.Go(func() { b.respond(ctx, m) })
		}
	case m.Method == "":
		b.refuse(m.ID, "the request has no method")
	default:
		b.start(ctx, m)
	}
}

func (b *bridge) start(ctx context.Context, m *message) {
	answer := b.route(m)
	ctx, cancel := context.WithCancelCause(ctx)
	key, own := string(m.ID), &flight{cancel}
	b.mu.Lock()
	b.inFlight[key] = own
	b.mu.Unlock()

	// A cancelled request gets nothing more, not even an error.
	send := func(text []byte) {
		if ctx.Err() == nil {
			b.write(text)
		}
	}
	b.flights.Go(func() {
		defer cancel(nil)
		response, err := answer(ctx, send)
		if err != nil {
			response = errorResponse(m.ID, err)
		}
		b.mu.Lock()
		if b.inFlight[key] == own {
			delete(b.inFlight, key)
		}
		b.mu.Unlock()
		send(response)
	})
}

// cancel closes the request, which is how HTTP says that nobody waits for it any more.
func (b *bridge) cancel(id json.RawMessage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if found := b.inFlight[string(id)]; found != nil {
		found.cancel(errCancelled)
	}
}

func (b *bridge) refuse(id json.RawMessage, reason string) {
	b.write(errorResponse(id, &link.RefusalError{Code: jsonrpc.CodeInvalidRequest, Message: reason}))
}

// write puts valid JSON on one line. A client that has stopped reading ends our input too, so a
// failed write needs no handling of its own.
func (b *bridge) write(text []byte) {
	var out bytes.Buffer
	if json.Compact(&out, text) != nil {
		return
	}
	out.WriteByte('\n')
	b.writing.Lock()
	defer b.writing.Unlock()
	_, _ = b.Out.Write(out.Bytes())
}

// within bounds a call by limit, if that is positive.
func within(ctx context.Context, limit time.Duration, setting string) (context.Context, context.CancelFunc) {
	if limit <= 0 {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf(
		"timed out after %d ms (%s); work that the call started goes on", limit.Milliseconds(), setting))
}
