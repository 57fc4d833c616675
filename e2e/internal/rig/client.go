package rig

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
)

// Client is a raw MCP client over HTTP. It sends no initialize unless told to.
// It is a value: With and its kin return changed copies.
type Client struct {
	URL     string
	Timeout time.Duration // of one request; the default is Patience
	header  http.Header
}

// NewClient returns a client for any MCP URL.
func NewClient(url, token string) Client {
	header := http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	return Client{URL: url, header: header}.WithToken(token)
}

// MCP returns a client with the URL and token that the endpoint file has now.
func (h *Harness) MCP(t T) Client {
	t.Helper()
	endpoint := h.Endpoint(t)
	return NewClient(endpoint.Get("url").Str, endpoint.Get("token").Str)
}

// With sets a header, Host included. An empty value removes it.
func (c Client) With(name, value string) Client {
	c.header = c.header.Clone()
	c.header.Set(name, value)
	if value == "" {
		c.header.Del(name)
	}
	return c
}

// WithToken sets the bearer token. An empty one removes it.
func (c Client) WithToken(token string) Client {
	if token == "" {
		return c.With("Authorization", "")
	}
	return c.With("Authorization", "Bearer "+token)
}

// Named makes the client a caller of that name.
func (c Client) Named(name string) Client { return c.With("X-Dsh-Mcp-Client", name) }

// At points the client at another route of the same server.
func (c Client) At(path string) Client {
	if parsed, err := url.Parse(c.URL); err == nil {
		c.URL = parsed.Scheme + "://" + parsed.Host + path
	}
	return c
}

// Reply is an HTTP response. Its embedded value is the JSON body or, in an event stream, the JSON-RPC response.
type Reply struct {
	gjson.Result
	Status        int
	Header        http.Header
	Body          string
	Notifications []gjson.Result // the stream's other messages
}

// Send sends any body with any HTTP method and reads the reply to its end. It may run on any goroutine.
func (c Client) Send(ctx context.Context, method string, body []byte) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.Timeout, Patience))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.URL, bytes.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	maps.Copy(request.Header, c.header)
	request.Host = c.header.Get("Host")
	response, err := httpClient.Do(request)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return parseReply(response, string(data)), err
}

// httpClient drops idle connections before Node does, at 5 s, so that no request meets a closing one.
var httpClient = &http.Client{Transport: &http.Transport{IdleConnTimeout: time.Second, MaxIdleConnsPerHost: 64}}

func parseReply(response *http.Response, body string) Reply {
	reply := Reply{Status: response.StatusCode, Header: response.Header, Body: body}
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		reply.Result = gjson.Parse(body)
		return reply
	}
	for line := range strings.Lines(body) {
		data, isData := strings.CutPrefix(line, "data:")
		switch message := gjson.Parse(data); {
		case !isData:
		case message.Get("method").Exists():
			reply.Notifications = append(reply.Notifications, message)
		default:
			reply.Result = message
		}
	}
	return reply
}

// Post sends a body as it is.
func (c Client) Post(t T, body string) Reply {
	t.Helper()
	reply, err := c.Send(context.Background(), http.MethodPost, []byte(body))
	Must(t, err)
	return reply
}

// RPC sends one JSON-RPC request.
func (c Client) RPC(t T, method string, params Object) Reply {
	t.Helper()
	return c.Post(t, Request(method, params))
}

var lastRequestID atomic.Int64

// Request encodes a JSON-RPC request with a new id.
func Request(method string, params Object) string {
	request := Object{"jsonrpc": "2.0", "id": lastRequestID.Add(1), "method": method}
	if params != nil {
		request["params"] = params
	}
	return string(mustJSON(request))
}

func mustJSON(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
