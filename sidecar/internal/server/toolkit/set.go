package toolkit

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/suggest"
	"dsh-mcp/sidecar/internal/fault"
)

const (
	// firstStateless is the revision that dropped initialize.
	firstStateless  = "2026-07-28"
	fallbackVersion = "2025-06-18"
)

// versions are those that initialize echoes.
var versions = append(mcp.SupportedProtocolVersions(), "2024-10-07")

// Set is one MCP server. It must not be changed or copied after its first use.
type Set struct {
	Name, Title, Version string
	Instructions         string
	// Tools are listed in this order.
	Tools     []Tool
	Resources []Resource
	Prompts   []Prompt

	// Tasks, if set, lets handlers [Call.Defer] for clients that have the tasks extension.
	Tasks *Tasks

	// Strict refuses what is otherwise mended: a number out of range, a wrong enum, a misspelt
	// argument. An unknown tool is then an [*ArgumentError] rather than a protocol error.
	Strict bool
	// FormatError, if set, words failures in place of "TOOL failed: MESSAGE". A string is sent as
	// text alone, any other value as JSON text and structuredContent.
	FormatError func(Failure) any
	// Logger, if set, hears of panics.
	Logger hclog.Logger
	// Secret signs the state that travels with an input request, which is good for as long as the
	// secret lasts. Without one, that is the life of the process.
	Secret string

	once    sync.Once
	server  *mcp.Server
	handler *mcp.StreamableHTTPHandler
	listed  []*mcp.Tool
	// awaited has a channel for each request of ours that a client has yet to answer, by its id.
	awaited sync.Map
	tasks   taskMemory
}

// ToolNames returns the tools' names in order.
func (s *Set) ToolNames() []string {
	names := make([]string, len(s.Tools))
	for i := range s.Tools {
		names[i] = s.Tools[i].Name
	}
	return names
}

// Counts reports whether a message takes a slot of a limit on calls at a time.
func (s *Set) Counts(message *Message) bool {
	tool := s.tool(message.param("name"))
	return message.Method == methodCall && tool != nil && !tool.Uncounted
}

func (s *Set) tool(name string) *Tool {
	if i := slices.IndexFunc(s.Tools, func(t Tool) bool { return t.Name == name }); i >= 0 {
		return &s.Tools[i]
	}
	return nil
}

func (s *Set) prepare() {
	s.once.Do(func() {
		s.Secret = cmp.Or(s.Secret, rand.Text())
		capabilities := &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}, Experimental: experimental}
		if len(s.Resources) > 0 {
			capabilities.Resources = &mcp.ResourceCapabilities{}
		}
		if s.Tasks != nil {
			capabilities.AddExtension(tasksExtension, nil)
		}
		if len(s.Prompts) > 0 {
			capabilities.Prompts = &mcp.PromptCapabilities{}
		}
		s.server = mcp.NewServer(&mcp.Implementation{Name: s.Name, Title: s.Title, Version: s.Version}, &mcp.ServerOptions{
			Instructions: s.Instructions,
			Capabilities: capabilities,
			SetCacheable: func(_ context.Context, _ mcp.Request, c *mcp.Cacheable) { *c = uncached },
		})
		for i := range s.Tools {
			s.listed = append(s.listed, s.Tools[i].listing())
			s.server.AddTool(s.listed[i], s.callTool)
		}
		s.offerTasks()
		for _, prompt := range s.Prompts {
			s.server.AddPrompt(prompt.listing(), prompt.get)
		}
		s.server.AddReceivingMiddleware(s.intercept)
		s.handler = mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.server }, &mcp.StreamableHTTPOptions{
			Stateless: true, JSONResponse: true,
			// The edge has checked Host and size, each by its route's rules.
			DisableLocalhostProtection: true, MaxRequestBodyBytes: -1,
		})
	})
}

var uncached = mcp.Cacheable{CacheScope: "private"}

// origin is what a transport knows of a request and the SDK does not pass on.
type origin struct {
	caller access.Caller

	// The rest is set over HTTP only.
	request   context.Context
	arguments map[string]any
	reply     *reply
	// progressToken is as it was sent; the SDK would round a large number.
	progressToken any
	// hasRoots is set for an older client that answers roots/list.
	hasRoots bool
	canWake  bool
}

type originKey struct{}

// begin returns the call that ctx belongs to, and the context that ends when its caller leaves.
func begin(ctx context.Context) (context.Context, *origin, *Call) {
	from := ctx.Value(originKey{}).(*origin)
	if from.request != nil {
		ctx = from.request
	}
	return ctx, from, &Call{Caller: from.caller, Arrived: time.Now(), CanWake: from.canWake}
}

// intercept answers where our contract differs from the SDK's habits.
func (s *Set) intercept(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (result mcp.Result, err error) {
		defer s.contain(method, &err)
		switch request := request.(type) {
		case *mcp.CallToolRequest:
			if s.tool(request.Params.Name) == nil {
				return s.unknownTool(request.Params.Name)
			}
		case *mcp.ListToolsRequest:
			return &mcp.ListToolsResult{Cacheable: uncached, Tools: s.listed}, nil
		case *mcp.ListResourcesRequest:
			return s.listResources(), nil
		case *mcp.ListResourceTemplatesRequest:
			return s.listTemplates(), nil
		case *mcp.ReadResourceRequest:
			return s.readResource(ctx, request)
		}
		result, err = next(ctx, method, request)
		if deferred, ok := errors.AsType[*deferredError](err); ok {
			return deferred.reply, nil
		}
		if handshake, ok := result.(*mcp.InitializeResult); ok && err == nil {
			return s.greeting(handshake, request.GetParams().(*mcp.InitializeParams).ProtocolVersion), nil
		}
		return result, err
	}
}

// contain turns a panic into an error: the SDK runs handlers where one would end the process.
func (s *Set) contain(what string, err *error) {
	if cause := recover(); cause != nil {
		if s.Logger != nil {
			s.Logger.Error("a call panicked", "call", what, "cause", cause, "stack", string(debug.Stack()))
		}
		*err = fault.New(fault.Internal, "dsh-mcp has a bug (%v); the details are in sidecar.log", cause)
	}
}

// greeting spells out the capabilities that are false, which the SDK would omit.
func (s *Set) greeting(result *mcp.InitializeResult, asked string) mcp.Result {
	result.ProtocolVersion = fallbackVersion
	if slices.Contains(versions, asked) {
		result.ProtocolVersion = asked
	}
	capabilities := map[string]any{"tools": map[string]bool{"listChanged": false}, "experimental": experimental}
	if len(s.Resources) > 0 {
		capabilities["resources"] = map[string]bool{"subscribe": false, "listChanged": false}
		capabilities["logging"] = map[string]bool{}
	}
	if len(s.Prompts) > 0 {
		capabilities["prompts"] = map[string]bool{"listChanged": false}
	}
	return &struct {
		*mcp.InitializeResult
		Capabilities any `json:"capabilities"`
	}{result, capabilities}
}

func (s *Set) unknownTool(name string) (mcp.Result, error) {
	if s.Strict {
		return s.failed(quote(name), &ArgumentError{Message: s.noSuchTool(name)}, nil), nil
	}
	return nil, rpcError(jsonrpc.CodeInvalidParams, "%s", s.noSuchTool(name))
}

func (s *Set) noSuchTool(name string) string {
	return "unknown tool " + quote(name) + suggest.Hint(name, s.ToolNames())
}

// serves reports whether the set has a method at all.
func (s *Set) serves(method string) bool {
	switch method {
	case methodInitialize, methodDiscover, methodListen, methodPing, methodSetLevel, methodListTools, methodCall:
		return true
	case methodGetTask, methodUpdateTask, methodCancelTask:
		return s.Tasks != nil
	case methodResources, methodTemplates, methodRead:
		return len(s.Resources) > 0
	case methodListPrompts, methodGetPrompt:
		return len(s.Prompts) > 0
	default:
		return false
	}
}
