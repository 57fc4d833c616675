// Package webapi is a [cordis.Host] that needs no bundle: it speaks the web API of the Harness's
// old line (0.1.0-rc.7 to 0.1.1), as the Harness's own page does.
//
// That API tells less than a plugin sees. It cannot list tools or unarchive, and a call may
// return before the notices that it caused have been delivered.
package webapi

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/cordis/internal/wire"
)

const idleLimit = 3 * time.Second

type fields = map[string]any

type host struct {
	base   *url.URL
	client *http.Client

	// headers caches each session's complete cordis.Header, which takes a whole log to work out.
	headers sync.Map
	// requests maps the key of each open request to its frame.
	requests sync.Map
	// states maps each live session to whether it is running, while a watch is connected.
	states sync.Map
	// mirror is nil unless a watch is connected.
	mirror atomic.Pointer[workMirror]
}

// Dial returns the Host at baseURL, which must be on loopback because the API has no
// authentication. It does not connect: while the Harness is down, calls fail with
// [cordis.ErrUnreachable].
func Dial(baseURL string) (cordis.Host, error) {
	base, err := url.Parse(strings.TrimSpace(baseURL))
	if err != nil || base.Scheme != "http" || base.User != nil ||
		(!strings.EqualFold(base.Hostname(), "localhost") && !net.ParseIP(base.Hostname()).IsLoopback()) {
		return nil, errors.New("the Harness's address must be an http address on loopback, with no password, such as http://127.0.0.1:3080")
	}
	return &host{
		base: &url.URL{Scheme: base.Scheme, Host: strings.ToLower(base.Host), Path: "/"},
		client: &http.Client{
			// No proxy and no redirect, so that nothing leaves the machine. Node closes an idle
			// connection after 5 s, and a prompt must not be sent down one that is closing.
			Transport:     &http.Transport{MaxIdleConnsPerHost: 16, IdleConnTimeout: idleLimit},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}, nil
}

// post sends one envelope to /api/name and decodes the reply.
func (h *host) post(ctx context.Context, name string, envelope fields, reply any) error {
	ctx, cancel := wire.Bound(ctx, wire.CallLimit)
	defer cancel()
	body, err := json.Marshal(envelope)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, h.base.JoinPath("api", name).String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := h.client.Do(request)
	if err == nil {
		defer func() { _ = response.Body.Close() }()
		body, err = io.ReadAll(response.Body)
	}
	switch {
	case errors.Is(err, context.Canceled):
		return fmt.Errorf("%s: %w", name, context.Canceled)
	case err != nil:
		return fmt.Errorf("%s: %w at %s: %w", name, cordis.ErrUnreachable, h.base, err)
	case response.StatusCode != http.StatusOK || wire.Decode(body, reply) != nil:
		return fmt.Errorf("%s: %w: %s gave HTTP %d and no reply of the old line's web API; a Harness from 0.1.2 on needs the bundle",
			name, cordis.ErrUnreachable, h.base, response.StatusCode)
	}
	return nil
}

func callAs[T any](ctx context.Context, h *host, rpcID, method string, payload any) (T, error) {
	var reply struct {
		Result struct {
			OK    bool
			Value T
			Error *cordis.Error
		}
	}
	err := h.post(ctx, method, fields{"type": "client-request", "rpcId": rpcID, "method": method, "payload": payload}, &reply)
	switch {
	case err != nil || reply.Result.OK:
	case reply.Result.Error != nil:
		err = reply.Result.Error
	default:
		err = fmt.Errorf("%s: %w: the reply has no result", method, cordis.ErrUnreachable)
	}
	return reply.Result.Value, err
}

func call[T any](ctx context.Context, h *host, method string, payload any) (T, error) {
	return callAs[T](ctx, h, rand.Text(), method, payload)
}

// do calls a method whose value does not matter.
func (h *host) do(ctx context.Context, method string, payload any) error {
	_, err := call[json.RawMessage](ctx, h, method, payload)
	return err
}

// except drops a refusal that has the code.
func except(code string, err error) error {
	if cordis.CodeOf(err) == code {
		return nil
	}
	return err
}

func unavailable(what string) error {
	return &cordis.Error{Code: cordis.CodeUnavailable, Message: "the Harness's web API cannot " + what + "; install the bundle for that"}
}
