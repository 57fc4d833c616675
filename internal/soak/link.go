package soak

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// Link carries one JSON-RPC request at a time. The end of ctx drops its connection.
type Link interface {
	Send(ctx context.Context, request string) (gjson.Result, error)
	Close()
}

// ErrUnfit marks an answer that no client could act on. Any other error of a [Link] is worth a retry.
var ErrUnfit = errors.New("unfit answer")

// HTTPLink is a [Link] that posts each request.
type HTTPLink func(ctx context.Context, request string) (status int, body string, err error)

func (post HTTPLink) Send(ctx context.Context, request string) (gjson.Result, error) {
	status, body, err := post(ctx, request)
	// The reply is the last event of a stream.
	if at := strings.LastIndex("\n"+body, "\ndata:"); at >= 0 {
		body = body[at+len("data:"):]
	}
	switch reply := gjson.Parse(body); {
	case err != nil:
		return gjson.Result{}, err
	case status == http.StatusOK && reply.Get("jsonrpc").Exists():
		return reply, nil
	case status == http.StatusUnauthorized, status == http.StatusServiceUnavailable && reply.Get("error").Exists():
		return reply, errors.New(body)
	default:
		return reply, fmt.Errorf("%w: HTTP %d %.300q", ErrUnfit, status, body)
	}
}

func (HTTPLink) Close() {}
