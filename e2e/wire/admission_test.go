package wire_test

import (
	"net"
	"strings"
	"testing"

	"dsh-mcp/e2e/internal/rig"
)

func TestForeignHostsAndOriginsAreRefused(t *testing.T) {
	t.Parallel()
	h := shared(t)
	port := h.URL[strings.LastIndex(h.URL, ":"):]
	for _, client := range []rig.Client{h.MCP(t), h.MCP(t).At("/mcp/admin"), relayClient(t, h)} {
		for _, host := range []string{"rebound.example" + port, "127.0.0.1.example" + port, "localhost.example", "0.0.0.0" + port} {
			wantReply(t, client.With("Host", host).Post(t, ping), 403, "HOST_REJECTED")
		}
		for _, origin := range []string{"https://page.example", "null", "http://127.0.0.1:1", "https://127.0.0.1" + port, "http://localhost.example" + port} {
			wantReply(t, client.With("Origin", origin).Post(t, ping), 403, "ORIGIN_REJECTED")
		}
		wantReply(t, client.With("Host", "localhost"+port).With("Origin", h.URL).Post(t, ping), 200, `"result":{}`)
		// A proxy's word counts for nothing.
		wantReply(t, client.With("Host", "rebound.example").With("X-Forwarded-Host", "127.0.0.1"+port).Post(t, ping), 403)
	}
}

// The Harness listens on loopback only, so the test connects to it from another of this machine's addresses.
func TestAPeerOutsideLoopbackIsRefused(t *testing.T) {
	t.Parallel()
	addresses, err := net.InterfaceAddrs()
	rig.Must(t, err)
	for _, address := range addresses {
		if own, ok := address.(*net.IPNet); ok && own.IP.To4() != nil && !own.IP.IsLoopback() {
			h := shared(t)
			for path, token := range map[string]string{"/mcp": h.Endpoint(t).Get("token").Str, relayRoute: relayToken(t, h)} {
				dial(t, h, &net.TCPAddr{IP: own.IP}).post(t, path, token, len(ping), ping).want(t, 403, "LOOPBACK_REQUIRED")
			}
			return
		}
	}
	t.Skip("this machine has only loopback addresses")
}

// No body is ever sent here, so a server that read it first would never answer.
func TestRefusalsNeedNoBody(t *testing.T) {
	t.Parallel()
	h := shared(t)
	for _, path := range []string{"/mcp", "/mcp/admin", relayRoute} {
		dial(t, h, nil).post(t, path, "wrong", 1<<20, "").want(t, 401)
		dial(t, h, nil).post(t, path, "wrong", 1<<30, "").want(t, 401)
	}
	dial(t, h, nil).post(t, "/mcp", h.Endpoint(t).Get("token").Str, 8<<20+1, "").want(t, 413, `"id":null`, "-32700", "8388608 bytes", "maxBodyBytes")
	dial(t, h, nil).post(t, relayRoute, relayToken(t, h), 1<<30, "").want(t, 413, "BODY_TOO_LARGE", "relay.requestBodyLimitBytes")
}
