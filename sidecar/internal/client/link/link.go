// Package link finds a running endpoint and talks to it, for the commands and the stdio bridge.
package link

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tmaxmax/go-sse"
)

const (
	// MaxMessageBytes bounds one JSON-RPC message in either direction. It holds 100 MiB of
	// images in base64.
	MaxMessageBytes = 144 << 20

	maxRefusalBytes = 8 << 10
	retryPause      = 50 * time.Millisecond
)

// Target is where a request goes, and with which token.
type Target struct {
	URL, Token string
	// FixedToken is set if the user gave the token, so that looking again cannot find a newer one.
	FixedToken bool
}

// Link sends JSON-RPC requests to an endpoint, which it looks up anew for each.
type Link struct {
	locate    func() (Target, error)
	transport http.RoundTripper
}

// NewLink returns a link that gives a request up when nothing, not even a keep-alive, has
// arrived for as long as silence.
func NewLink(locate func() (Target, error), silence time.Duration) *Link {
	// A bare transport heeds no proxy variable and follows no redirect, so the token goes only
	// to the target.
	return &Link{locate: locate, transport: &http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return watchedConn{conn, silence}, nil
		},
		// On a reused connection, a dead server cannot be told from one that took the request.
		MaxIdleConnsPerHost: -1,
		DisableCompression:  true,
	}}
}

type watchedConn struct {
	net.Conn
	silence time.Duration
}

func (c watchedConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(c.silence)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

// Request is one encoded JSON-RPC request.
type Request struct {
	Body   []byte
	Header http.Header
	// Notify, if set, gets each message that precedes the response, such as progress.
	Notify func(message []byte)
}

// Deliver is [Link.Send], tried again for a moment as long as the request was surely not admitted.
func (l *Link) Deliver(ctx context.Context, request Request) ([]byte, error) {
	// Each cause has its own clock: a request that sat out a reload meets the new token only at its end.
	firstMet := map[Cause]time.Time{}
	for {
		response, err := l.Send(ctx, request)
		failure, failed := errors.AsType[*Error](err)
		if !failed || failure.Cause == Lost {
			return response, err
		}
		if firstMet[failure.Cause].IsZero() {
			firstMet[failure.Cause] = time.Now()
		}
		if time.Since(firstMet[failure.Cause]) >= failure.Patience {
			return nil, err
		}
		if err := Pause(ctx); err != nil {
			return nil, err
		}
	}
}

// Pause waits a moment between two attempts.
func Pause(ctx context.Context) error {
	select {
	case <-time.After(retryPause):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Send posts request once and returns the JSON-RPC response. It fails with a [*Error], a
// [*RefusalError], or the cause of ctx, whose end closes the request.
func (l *Link) Send(ctx context.Context, request Request) ([]byte, error) {
	target, err := l.locate()
	if err != nil {
		return nil, err
	}
	response, err := l.post(ctx, target, request)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return response, err
}

func (l *Link) post(ctx context.Context, target Target, request Request) ([]byte, error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	post, err := newPost(ctx, target.URL, request)
	if err != nil {
		return nil, err
	}
	post.Header.Set("Authorization", "Bearer "+target.Token)

	response, err := l.transport.RoundTrip(post)
	switch {
	case err != nil && connected.Load():
		return nil, lost(err)
	case err != nil:
		return nil, linkErrorf(NotRunning, absentPatience, "nothing answers at %s (%v)", target.URL, err).advise(startAdvice)
	}
	defer func() { _ = response.Body.Close() }()
	if failure := linkFailure(target, response); failure != nil {
		return nil, failure
	}
	return readResponse(response, request.Notify)
}

func newPost(ctx context.Context, url string, request Request) (*http.Request, error) {
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(request.Body))
	if err != nil {
		return nil, err
	}
	if request.Header != nil {
		post.Header = request.Header.Clone()
	}
	post.Header.Set("Content-Type", "application/json")
	post.Header.Set("Accept", "application/json, text/event-stream")
	return post, nil
}

// linkFailure tells the answers that say nothing about the request itself.
func linkFailure(target Target, response *http.Response) error {
	switch status := response.StatusCode; {
	case status == http.StatusUnauthorized && target.FixedToken:
		return linkErrorf(BadToken, 0, "%s refused the token that was given (401)", target.URL).
			advise("it is wrong, revoked, or not the main token that this needs; leave it out to use the endpoint file's")
	case status == http.StatusUnauthorized:
		return linkErrorf(BadToken, absentPatience, "%s refused the published token (401)", target.URL).
			advise("restart the Harness, or run `dsh-mcp doctor`")
	case status == http.StatusServiceUnavailable:
		return unavailable(readRefusal(response))
	case status == http.StatusBadGateway, status == http.StatusGatewayTimeout:
		return lost(readRefusal(response))
	case mediaType(response) == "application/json":
		return nil
	case status == http.StatusNotFound, status == http.StatusMethodNotAllowed, mediaType(response) == "text/html":
		return linkErrorf(NoRoute, restartPatience, "the server at %s has no MCP route there (%d)", target.URL, status).
			advise("run `dsh-mcp doctor`")
	default:
		return nil
	}
}

// unavailable tells a request that was turned away from one that the sidecar died on. The shim
// answers both with 503, but knows the id of only the second.
func unavailable(refusal *RefusalError) error {
	switch {
	case refusal.Kind() == KindMisconfigured:
		return refusal
	case refusal.read:
		return lost(refusal)
	default:
		return linkErrorf(Restarting, restartPatience, "%s", refusal.Message)
	}
}

// readResponse returns the JSON-RPC response in a JSON or event-stream body, passing earlier
// messages to notify, which may be nil.
func readResponse(response *http.Response, notify func([]byte)) ([]byte, error) {
	if response.StatusCode != http.StatusOK {
		return nil, readRefusal(response)
	}
	if mediaType(response) != "text/event-stream" {
		body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, MaxMessageBytes))
		if err == nil && !json.Valid(body) {
			err = errors.New("it is not whole JSON")
		}
		if err != nil {
			return nil, lost(err)
		}
		return body, nil
	}
	for event, err := range sse.Read(response.Body, &sse.ReadConfig{MaxEventSize: MaxMessageBytes}) {
		if err != nil {
			return nil, lost(err)
		}
		message := []byte(event.Data)
		var envelope struct {
			Method string
			Error  *RefusalError
		}
		switch {
		case json.Unmarshal(message, &envelope) != nil:
		case envelope.Error != nil && envelope.Error.details().Retryable:
			// The shim ends the stream of a sidecar that died.
			return nil, lost(envelope.Error)
		case envelope.Method == "":
			return message, nil
		case notify != nil:
			notify(message)
		}
	}
	return nil, lost(io.ErrUnexpectedEOF)
}

func readRefusal(response *http.Response) *RefusalError {
	// Whatever part of the body arrives will do.
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusalBytes))
	var message struct {
		ID    any
		Error *RefusalError
	}
	if json.Unmarshal(body, &message) != nil || message.Error == nil {
		text := cmp.Or(strings.TrimSpace(string(body)), http.StatusText(response.StatusCode))
		message.Error = &RefusalError{Code: CodeServerError, Message: fmt.Sprintf("%s (HTTP %d)", text, response.StatusCode)}
	}
	message.Error.read = message.ID != nil
	return message.Error
}

func mediaType(response *http.Response) string {
	name, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	return name
}

func lost(err error) *Error {
	return linkErrorf(Lost, 0, "the connection to the Harness broke before the answer came (%v)", err).
		advise("the call may have been carried out, so check before repeating a change, or repeat it with the same idempotencyKey")
}
