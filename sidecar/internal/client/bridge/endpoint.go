package bridge

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/process"
	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

const (
	// defaultSilence bounds a call that has no timeout. Keep-alives count, so a wait may be longer.
	defaultSilence = 30 * time.Minute
	// handshakeLimit keeps a stalled Harness from failing a client's start-up.
	handshakeLimit = 2 * time.Second
)

// Options configure the bridge to the product's own route.
type Options struct {
	Locate func() (link.Target, error)
	// Client, if set, names the caller in place of the client's own clientInfo.
	Client string
	// Project, if set, is the client's folder unless the client itself tells the endpoint of one.
	Project string
	// Timeout, if positive, bounds each call.
	Timeout time.Duration
	// CallLimit, if set, returns how long the client, named as by [access.Program], waits for a
	// call, or zero if that is unknown.
	CallLimit func(program string) time.Duration
	// Offline answers the handshake and the lists while the endpoint cannot. No tool of it is called.
	Offline *toolkit.Set
}

// Serve relays between streams and the endpoint until the input or ctx ends.
func Serve(ctx context.Context, streams Streams, options Options) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	route := &endpointRoute{Options: options, link: link.NewLink(options.Locate, max(defaultSilence, options.Timeout))}
	route.parent = sync.OnceValue(func() string { return nameAfter(process.Name(os.Getppid())) })
	route.waker = &waker{life: ctx, send: route.link.Send, tell: queueMessage, log: streams.Log}
	b := newBridge(streams, route.answerer)
	b.respond = route.respond
	return b.run(ctx)
}

type endpointRoute struct {
	Options
	link  *link.Link
	waker *waker
	// greeted and hasRoots are from initialize, which a stateless endpoint does not keep.
	greeted  string
	hasRoots bool
	// parent names a client that does not name itself.
	parent func() string
	// callLimit is nil until the first request.
	callLimit func() time.Duration
}

func (r *endpointRoute) answerer(m *message) answerer {
	if m.Method == "initialize" {
		r.greeted, r.hasRoots = m.Params.ClientInfo.label(), m.Params.Capabilities.Roots != nil
	}
	program := cmp.Or(m.Params.Meta.ClientInfo.label(), r.greeted)
	if program == "" {
		program = r.parent()
	}
	if r.callLimit == nil {
		// The client has just read its settings, and will not see a later change.
		r.callLimit = sync.OnceValue(func() time.Duration { return r.readCallLimit(program) })
		go r.callLimit()
	}
	caller := r.describe(program)
	return func(ctx context.Context, notify func([]byte)) ([]byte, error) {
		request := m.request(notify)
		maps.Copy(request.Header, caller)
		switch m.Method {
		case "tools/call", "resources/read", "prompts/get":
			return r.call(ctx, m, request, caller)
		case "tasks/get", "tasks/update", "tasks/cancel":
			return r.outlast(ctx, request)
		case "ping":
			return r.Offline.Answer(ctx, m.raw), nil
		default:
			return r.preferEndpoint(ctx, request), nil
		}
	}
}

// describe returns the headers that tell the endpoint of the client.
func (r *endpointRoute) describe(program string) http.Header {
	// The default wait goes by the program, whatever name a flag or a token gives the caller.
	header := http.Header{"User-Agent": {access.Label(program)}}
	link.SetCaller(header, cmp.Or(r.Client, program))
	if r.Project != "" {
		header.Set(toolkit.ProjectHeader, url.PathEscape(r.Project))
	}
	if r.hasRoots {
		header.Set(toolkit.RootsHeader, "1")
	}
	return header
}

func (r *endpointRoute) readCallLimit(program string) time.Duration {
	if r.CallLimit == nil {
		return 0
	}
	limit := r.CallLimit(access.Program(program))
	if r.Timeout > 0 {
		return min(limit, r.Timeout)
	}
	return limit
}

func (r *endpointRoute) call(ctx context.Context, m *message, request link.Request, caller http.Header) ([]byte, error) {
	ctx, cancel := within(ctx, r.Timeout, "--timeout-ms")
	defer cancel()
	if limit := r.callLimit(); limit > 0 {
		request.Header.Set(toolkit.CallLimitHeader, strconv.FormatInt(limit.Milliseconds(), 10))
	}
	from, canWake := threadOf(m)
	if canWake {
		request.Header.Set(toolkit.WakeHeader, "1")
	}
	response, err := r.link.Deliver(ctx, request)
	if canWake && err == nil {
		r.waker.take(response, from, caller)
	}
	return response, err
}

// outlast repeats a request about a task, which is harmless, while the Harness restarts. A client
// may drop a task whose polls fail.
func (r *endpointRoute) outlast(ctx context.Context, request link.Request) ([]byte, error) {
	for giveUp := time.Now().Add(link.OutagePatience); ; {
		response, err := r.link.Deliver(ctx, request)
		if link.CauseOf(err) == 0 || time.Now().After(giveUp) || link.Pause(ctx) != nil {
			return response, err
		}
	}
}

// respond passes on the client's list of roots. If that fails, the call that asked goes on without.
func (r *endpointRoute) respond(ctx context.Context, m *message) {
	_, _ = r.link.Send(ctx, link.Request{Body: m.raw})
}

// preferEndpoint asks the endpoint first, since it has the user's own instructions and may be
// newer than this program.
func (r *endpointRoute) preferEndpoint(ctx context.Context, request link.Request) []byte {
	brief, cancel := context.WithTimeout(ctx, handshakeLimit)
	defer cancel()
	if response, err := r.link.Send(brief, request); err == nil {
		return response
	}
	return r.Offline.Answer(ctx, request.Body)
}

// label returns the client as the caller header has it, or "" if it has no name.
func (c clientInfo) label() string {
	name, version := access.Label(c.Name), access.Label(strings.ReplaceAll(c.Version, "@", " "))
	if name == "" || version == "" {
		return name
	}
	return name + "@" + version
}

// anonymousParents run other programs, so their names say nothing of the client.
var anonymousParents = []string{
	"", "node", "nodejs", "mainthread", "node-mainthread", "bun", "deno", "python", "python3",
	"sh", "dash", "bash", "zsh", "env", "cmd", "cmd.exe", "powershell", "pwsh",
}

func nameAfter(parent string) string {
	if slices.Contains(anonymousParents, strings.ToLower(parent)) {
		return "stdio-bridge"
	}
	return "stdio:" + parent
}
