package bridge

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/relay/relayfiles"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

// RelayOptions configure the proxy to Relay's route.
type RelayOptions struct {
	// Descriptor is the path of relay-endpoint.json.
	Descriptor string
	Principal  string
	Timeout    time.Duration
	// Offline lists the tools while the route cannot, since Codex keeps the first list that it gets.
	Offline *toolkit.Set
}

// ServeRelay is Relay's stdio proxy, until the input or ctx ends.
func ServeRelay(ctx context.Context, streams Streams, options RelayOptions) error {
	route := &relayRoute{RelayOptions: options, listeners: map[string]func(){}}
	route.link = link.NewLink(route.locate, defaultSilence)
	route.local = &toolkit.Set{Name: "dsh-relay-proxy", Version: relayfiles.ContractVersion, Tools: []toolkit.Tool{route.doctorTool()}}
	b := newBridge(streams, route.answerer)
	route.write = b.write

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		err := watchFiles(ctx, []string{options.Descriptor, relayfiles.StatusPath(options.Descriptor)}, func() { _ = route.probe(ctx) })
		if err != nil {
			_, _ = fmt.Fprintf(streams.Log, "dsh-mcp stdio: cannot watch for the Harness, so only a request will find it: %v\n", err)
		}
	}()
	return b.run(ctx)
}

type relayRoute struct {
	RelayOptions
	link *link.Link
	// local has the handshake, and the one tool that works without the Harness.
	local *toolkit.Set
	// write sends a message that belongs to no request.
	write func([]byte)

	harness link.Sighting

	mu sync.Mutex
	// up is nil until the route has been tried.
	up *bool
	// listeners are told when the list of tools changes.
	listeners map[string]func()
}

func (r *relayRoute) locate() (link.Target, error) {
	files := readRelayFiles(r.Descriptor)
	target, down := files.target()
	if down != nil {
		return target, &link.Error{Cause: link.NotRunning, Problem: down.message, Patience: r.harness.Patience(0), Err: down}
	}
	if pid := files.status.OwnerPID; pid != nil {
		r.harness.Saw(*pid)
	}
	return target, nil
}

func (r *relayRoute) answerer(m *message) answerer {
	return func(ctx context.Context, notify func([]byte)) ([]byte, error) {
		request := m.request(notify)
		switch {
		case m.Method == "tools/list":
			if response, err := r.ask(ctx, request); err == nil || outageOf(err) == nil {
				return response, err
			}
			return r.Offline.Answer(ctx, m.raw), nil
		case m.Method == "tools/call" && m.Params.Name != doctorName:
			return r.call(ctx, m, request)
		case m.Method == "subscriptions/listen" && m.Params.Notifications.ToolsListChanged:
			return r.subscribe(ctx, m.ID, notify)
		case m.Method == "initialize":
			r.listen("", func() { r.write(outgoing{"method": listChanged}.encode()) })
			fallthrough
		case m.Method == "server/discover":
			return promiseChanges(r.local.Answer(ctx, m.raw))
		}
		return r.local.Answer(ctx, m.raw), nil
	}
}

// ask sends a request that the client needs answered at once, from here if need be.
func (r *relayRoute) ask(ctx context.Context, request link.Request) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, handshakeLimit,
		&outage{linkReasons[link.NotRunning], "the Harness does not answer", restartHarness})
	defer cancel()
	return r.exchange(ctx, request, r.link.Send)
}

func (r *relayRoute) probe(ctx context.Context) error {
	_, err := r.ask(ctx, link.Request{Body: outgoing{"id": 0, "method": "tools/list"}.encode(), Header: http.Header{}})
	return err
}

func (r *relayRoute) call(ctx context.Context, m *message, request link.Request) ([]byte, error) {
	ctx, cancel := within(ctx, r.Timeout, "DSH_RELAY_PROXY_TIMEOUT_MS")
	defer cancel()
	response, err := r.exchange(ctx, request, r.link.Deliver)
	down := outageOf(err)
	if down == nil {
		return response, err
	}
	failure := map[string]any{
		"code": "RELAY_ROUTE_UNAVAILABLE", "reasonCode": down.reason, "message": down.message, "retryable": true, "remediation": down.remediation,
	}
	text, err := json.Marshal(failure)
	result := map[string]any{"isError": true, "structuredContent": failure, "content": []any{map[string]string{"type": "text", "text": string(text)}}}
	if m.Params.Meta.ProtocolVersion != "" {
		result["resultType"] = "complete"
	}
	return outgoing{"id": m.ID, "result": result}.encode(), err
}

// exchange sends a request as the principal, and learns from the outcome whether the route is up.
func (r *relayRoute) exchange(
	ctx context.Context, request link.Request, send func(context.Context, link.Request) ([]byte, error),
) ([]byte, error) {
	request.Header.Set(toolkit.PrincipalHeader, r.Principal)
	response, err := send(ctx, request)
	if err == nil || (outageOf(err) != nil && !link.MayHaveRun(err)) {
		r.observe(err == nil)
	}
	return response, err
}

// promiseChanges makes a handshake say that the list of tools can change.
func promiseChanges(response []byte) ([]byte, error) {
	var handshake struct {
		ID     json.RawMessage
		Result map[string]any
	}
	if err := json.Unmarshal(response, &handshake); err != nil || handshake.Result == nil {
		return response, err
	}
	if capabilities, ok := handshake.Result["capabilities"].(map[string]any); ok {
		capabilities["tools"] = map[string]bool{"listChanged": true}
	}
	return outgoing{"id": handshake.ID, "result": handshake.Result}.encode(), nil
}
