package bridge

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

func TestTheEndpointLearnsTheProgramBehindAGivenName(t *testing.T) {
	heard := make(chan string, 2)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		heard <- r.Header.Get("X-Dsh-Mcp-Client") + " " + r.UserAgent()
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":1,"result":{}}`)
	}))
	defer server.Close()
	input := `{"id":1,"method":"initialize","params":{"clientInfo":{"name":"claude-ai","version":"0.1"}}}
{"id":2,"method":"tools/call"}`
	if err := Serve(t.Context(), Streams{strings.NewReader(input), io.Discard, io.Discard}, Options{
		Client: "desk", Offline: &toolkit.Set{}, Locate: func() (link.Target, error) { return link.Target{URL: server.URL}, nil },
	}); err != nil {
		t.Fatal(err)
	}
	for range cap(heard) {
		if got := <-heard; got != "desk claude-ai@0.1" {
			t.Errorf("the endpoint heard %q", got)
		}
	}
}
