// Package wire_test holds the endpoint to its wire contract and its limits on the real Harness,
// and runs real clients against it.
package wire_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

var shared = rig.Shared(rig.Options{
	Config: rig.Object{"answerUserRequests": true, "maxConcurrentTurns": 50},
	Patch:  rig.VisionModel,
})

const (
	ping       = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	relayRoute = "/plugins/dsh-relay/mcp"
)

func wantReply(t *testing.T, reply rig.Reply, status int, parts ...string) {
	t.Helper()
	if reply.Status != status {
		t.Errorf("HTTP %d, want %d: %.600s", reply.Status, status, reply.Body)
	}
	rig.Contains(t, reply.Body, parts...)
}

func relayTokenFile(t *testing.T, h *rig.Harness) string {
	t.Helper()
	descriptor := rig.ReadFile(t, filepath.Join(h.Home, "plugins", "dsh-relay", h.Profile, "relay-endpoint.json"))
	return gjson.Get(descriptor, "tokenFilePath").Str
}

func relayToken(t *testing.T, h *rig.Harness) string {
	t.Helper()
	return strings.TrimSpace(rig.ReadFile(t, relayTokenFile(t, h)))
}

func relayClient(t *testing.T, h *rig.Harness) rig.Client {
	t.Helper()
	return h.MCP(t).At(relayRoute).WithToken(relayToken(t, h))
}

// socket is a connection to the Harness for requests that no HTTP client would make.
type socket struct {
	*net.TCPConn
	reader *bufio.Reader
}

// dial connects from the given local address, or with nil from loopback.
func dial(t *testing.T, h *rig.Harness, from net.Addr) socket {
	t.Helper()
	conn, err := (&net.Dialer{LocalAddr: from}).DialContext(t.Context(), "tcp", strings.TrimPrefix(h.URL, "http://"))
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return socket{conn.(*net.TCPConn), bufio.NewReader(conn)}
}

// post promises a body of some length, and sends only the given part of it.
func (s socket) post(t *testing.T, path, token string, length int, part string) socket {
	t.Helper()
	_, err := fmt.Fprintf(s, "POST %s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\n"+
		"Content-Length: %d\r\n\r\n%s", path, s.RemoteAddr(), token, length, part)
	rig.Must(t, err)
	return s
}

// response reads the reply to its end. The error is the body's.
func (s socket) response(t *testing.T) (rig.Reply, error) {
	t.Helper()
	rig.Must(t, s.SetReadDeadline(time.Now().Add(2*rig.Patience)))
	response, err := http.ReadResponse(s.reader, nil)
	rig.Must(t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return rig.Reply{Status: response.StatusCode, Header: response.Header, Body: string(body)}, err
}

func (s socket) want(t *testing.T, status int, parts ...string) {
	t.Helper()
	reply, err := s.response(t)
	rig.Must(t, err)
	wantReply(t, reply, status, parts...)
}
