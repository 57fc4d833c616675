package bridge

import (
	"cmp"
	"context"
	"net/url"
	"os"
	"slices"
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
	// Offline answers the handshake and the lists while the endpoint cannot. No tool of it is called.
	Offline *toolkit.Set
}

// Serve relays between streams and the endpoint until the input or ctx ends.
func Serve(ctx context.Context, streams Streams, options Options) error {
	route := &endpointRoute{Options: options, link: link.NewLink(options.Locate, max(defaultSilence, options.Timeout))}
	route.parent = sync.OnceValue(func() string { return nameAfter(process.Name(os.Getppid())) })
	b := newBridge(streams, route.answerer)
	b.respond = route.respond
	return b.run(ctx)
}

type endpointRoute struct {
	Options
	link *link.Link
	// greeted and hasRoots are from initialize, which a stateless endpoint does not keep.
	greeted  string
	hasRoots bool
	// parent names a client that does not name itself.
	parent func() string
}

func (r *endpointRoute) answerer(m *message) answerer {
	if m.Method == "initialize" {
		r.greeted, r.hasRoots = m.Params.ClientInfo.label(), m.Params.Capabilities.Roots != nil
	}
	program := cmp.Or(m.Params.Meta.ClientInfo.label(), r.greeted)
	if program == "" {
		program = r.parent()
	}
	hasRoots := r.hasRoots
	return func(ctx context.Context, notify func([]byte)) ([]byte, error) {
		request := m.request(notify)
		if r.Project != "" {
			request.Header.Set(toolkit.ProjectHeader, url.PathEscape(r.Project))
		}
		if hasRoots {
			request.Header.Set(toolkit.RootsHeader, "1")
		}
		link.SetCaller(request.Header, cmp.Or(r.Client, program))
		// The default wait goes by the program, whatever name a flag or a token gives the caller.
		request.Header.Set("User-Agent", access.Label(program))
		switch m.Method {
		case "tools/call", "resources/read":
			ctx, cancel := within(ctx, r.Timeout, "--timeout-ms")
			defer cancel()
			return r.link.Deliver(ctx, request)
		case "ping":
			return r.Offline.Answer(ctx, m.raw), nil
		default:
			return r.preferEndpoint(ctx, request), nil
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
