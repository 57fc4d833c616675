package bridge

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

func TestTheEndpointLearnsTheProgramBehindAGivenName(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"result":"`+r.Header.Get("X-Dsh-Mcp-Client")+" "+r.UserAgent()+`"}`)
	}))
	defer server.Close()
	client := throughBridge(t, link.Target{URL: server.URL}, Options{Client: "desk"})
	defer func() { _ = client.Writer.Close() }()
	replies, got := bufio.NewReader(client.Reader), ""
	for _, request := range []string{
		`{"id":1,"method":"initialize","params":{"clientInfo":{"name":"claude-ai","version":"0.1"}}}`, `{"id":2,"method":"tools/call"}`,
	} {
		_, _ = io.WriteString(client.Writer, request+"\n")
		got, _ = replies.ReadString('\n')
	}
	if got != `{"result":"desk claude-ai@0.1"}`+"\n" {
		t.Errorf("the endpoint heard %s", got)
	}
}

func TestTheEndpointLearnsTheShorterOfTheTwoTimeouts(t *testing.T) {
	target := serveSet(t, &toolkit.Set{Tools: []toolkit.Tool{toolkit.Define(toolkit.Tool{Name: "limit"},
		func(_ context.Context, call *toolkit.Call, _ struct{}) (any, error) {
			return map[string]string{"wait": call.Caller.LongestWait().String()}, nil
		})}})
	limits := func(program string) time.Duration { return map[string]time.Duration{"codex": time.Hour}[program] }
	for _, c := range []struct {
		client  string
		timeout time.Duration
		want    string
	}{
		{"codex-mcp-client", 0, "59m45s"},
		{"codex-mcp-client", 10 * time.Minute, "9m45s"},
		{"claude-ai", 10 * time.Minute, "45s"},
	} {
		transport := throughBridge(t, target, Options{CallLimit: limits, Timeout: c.timeout})
		session, err := mcp.NewClient(&mcp.Implementation{Name: c.client}, nil).Connect(t.Context(), transport, nil)
		if err != nil {
			t.Fatal(err)
		}
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "limit"})
		if err != nil || result.StructuredContent.(map[string]any)["wait"] != c.want {
			t.Errorf("%+v: got %+v, %v", c, result, err)
		}
		_ = session.Close()
	}
}

func TestAPollOfATaskRidesOutALostConnection(t *testing.T) {
	var polls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if polls.Add(1) < 3 {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"id":1,"result":"`+r.Header.Get("Mcp-Name")+`"}`)
	}))
	defer server.Close()
	client := throughBridge(t, link.Target{URL: server.URL}, Options{})
	defer func() { _ = client.Writer.Close() }()
	_, _ = io.WriteString(client.Writer, `{"id":1,"method":"tasks/get","params":{"taskId":"t1","_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}}`+"\n")
	if got, _ := bufio.NewReader(client.Reader).ReadString('\n'); got != `{"id":1,"result":"t1"}`+"\n" {
		t.Errorf("got %s", got)
	}
}
