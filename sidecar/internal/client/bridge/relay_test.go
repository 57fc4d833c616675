package bridge

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/relay/relayfiles"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

func descriptorIn(home string) string { return relayfiles.DescriptorPath(relayfiles.Root(home, "")) }

func publishRelay(t *testing.T, home, url string) *relayfiles.Publisher {
	t.Helper()
	p := &relayfiles.Publisher{Settings: &config.Relay{Route: "/mcp"}, Home: home, WebURL: url, Port: 1, HarnessPID: os.Getpid()}
	_, err := p.Token(strings.Repeat("t", 43))
	if err := errors.Join(err, p.Ready()); err != nil {
		t.Fatal(err)
	}
	return p
}

func TestEachBrokenFileHasItsReason(t *testing.T) {
	for _, c := range []struct{ file, from, to, want string }{
		{"status", "", "", "STATUS_MISSING"},
		{"status", "{", "[", "STATUS_INVALID"},
		{"status", `"ready"`, `"failed"`, "STATUS_FAILED"},
		{"status", `"ready"`, `"starting"`, "STATUS_NOT_READY"},
		{"status", `"ownerEpoch"`, `"x"`, "STALE_ENDPOINT_DESCRIPTOR"},
		{"descriptor", "", "", "DESCRIPTOR_MISSING"},
		{"descriptor", "127.0.0.1", "elsewhere.invalid", "DESCRIPTOR_INVALID"},
		{"descriptor", "{", `{"authorization":"x",`, "DESCRIPTOR_INVALID"},
		{"descriptor", "embedded-", "other-", "STALE_ENDPOINT_DESCRIPTOR"},
		{"token", "", "", "TOKEN_UNREADABLE"},
		{"token", "t", "!", "TOKEN_INVALID"},
	} {
		home := t.TempDir()
		publishRelay(t, home, "http://127.0.0.1")
		descriptor := descriptorIn(home)
		sound := readRelayFiles(descriptor)
		if _, down := sound.target(); down != nil {
			t.Fatal(down)
		}
		path := map[string]string{"status": relayfiles.StatusPath(descriptor), "descriptor": descriptor, "token": sound.descriptor.TokenFilePath}[c.file]
		content, err := os.ReadFile(path)
		if err = errors.Join(err, os.Remove(path)); c.from != "" {
			err = errors.Join(err, os.WriteFile(path, []byte(strings.Replace(string(content), c.from, c.to, 1)), 0o600))
		}
		if _, down := readRelayFiles(descriptor).target(); err != nil || down == nil || down.reason != c.want {
			t.Errorf("%+v: got %+v, %v", c, down, err)
		}
	}
}

// The SDK's client speaks revision 2026-07-28, and so hears of changes through a subscription.
func TestTheProxyAnnouncesARouteAndKeepsItsRefusals(t *testing.T) {
	remote := &toolkit.Set{Name: "remote", Tools: []toolkit.Tool{toolkit.Define(toolkit.Tool{Name: "get_run"},
		func(context.Context, *toolkit.Call, struct{}) (struct{}, error) { return struct{}{}, nil })}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "application/json")
		if r.Header.Get("Mcp-Name") == "too_many" {
			w.WriteHeader(http.StatusTooManyRequests)
			_, _ = w.Write(toolkit.ErrorReply(nil, &jsonrpc.Error{Code: -32000, Message: "slow down", Data: json.RawMessage(`{"code":"RATE_LIMIT"}`)}))
			return
		}
		_, _ = w.Write(remote.Answer(r.Context(), body))
	}))
	defer server.Close()

	home := filepath.Join(t.TempDir(), "not", "yet")
	proxyIn, clientOut := io.Pipe()
	clientIn, proxyOut := io.Pipe()
	go func() {
		_ = ServeRelay(t.Context(), Streams{proxyIn, proxyOut, io.Discard}, RelayOptions{
			Descriptor: descriptorIn(home), Principal: "p", Timeout: time.Minute, Offline: &toolkit.Set{Tools: []toolkit.Tool{{Name: "start_run"}}},
		})
	}()
	changed := make(chan struct{}, 8)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changed <- struct{}{} },
	}).Connect(t.Context(), &mcp.IOTransport{Reader: clientIn, Writer: clientOut}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = session.Close() }()
	wantOnly := func(name string) {
		t.Helper()
		if list, err := session.ListTools(t.Context(), nil); err != nil || len(list.Tools) != 1 || list.Tools[0].Name != name {
			t.Fatalf("tools = %+v, %v; want %s", list, err, name)
		}
	}

	wantOnly("start_run")
	publisher := publishRelay(t, home, server.URL)
	<-changed
	wantOnly("get_run")

	_, err = session.CallTool(t.Context(), &mcp.CallToolParams{Name: "too_many"})
	if refusal, ok := errors.AsType[*jsonrpc.Error](err); !ok || !strings.Contains(string(refusal.Data), "RATE_LIMIT") {
		t.Errorf("a refusal came as %v", err)
	}
	if result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "get_run"}); err != nil || result.IsError || len(changed) > 0 {
		t.Errorf("the next call gave %+v, %v, with %d changes", result, err, len(changed))
	}

	if err := publisher.Stop(); err != nil {
		t.Fatal(err)
	}
	<-changed
	wantOnly("start_run")
}

func TestAChangeJustAsASubscriptionBeginsIsTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		route := &relayRoute{listeners: map[string]func(){}, up: new(false)}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var told []string
		_, _ = route.subscribe(ctx, json.RawMessage("1"), func(message []byte) {
			told = append(told, string(message))
			route.observe(true)
		})
		if len(told) != 2 || !strings.Contains(told[0], "acknowledged") || !strings.Contains(told[1], listChanged) {
			t.Errorf("told %q", told)
		}
	})
}

func TestARouteThatIsDownHasItsReason(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	remote := link.NewLink(func() (link.Target, error) { return link.Target{URL: server.URL}, nil }, time.Minute)
	for _, want := range []string{"REMOTE_DRAINING", "REMOTE_UNAVAILABLE"} {
		_, err := remote.Send(t.Context(), link.Request{})
		if down := outageOf(err); down == nil || down.reason != want {
			t.Errorf("got %v, want %s", err, want)
		}
		server.Close()
	}
}
