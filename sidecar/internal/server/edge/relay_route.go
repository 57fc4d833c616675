package edge

import (
	"cmp"
	"context"
	"mime"
	"net/http"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

const defaultPrincipal = "direct-http"

// RelayOptions say who may use Relay's route.
type RelayOptions struct {
	Config *config.Relay
	// Port is the Harness's.
	Port  int
	Token string
	// Seen, if set, hears of each authorised message, before it is served.
	Seen func(access.Caller)
}

// Relay returns the handler of a route in Relay's dialect. It drains once activation ends.
func Relay(activation context.Context, set *toolkit.Set, options RelayOptions) http.Handler {
	settings, own := options.Config, newSite(options.Port, "")
	draining := func(*http.Request) *refusal {
		if activation.Err() == nil {
			return nil
		}
		return refuse(http.StatusServiceUnavailable, "DRAINING", "the route is being reloaded or stopped; try again in a moment")
	}
	return &gate{
		set: set, seen: options.Seen, dialect: relayDialect{token: options.Token},
		checks: []check{draining, postOnly, loopbackPeer, own.host, own.origin, open(settings.Closed), jsonBody, knownVersion},
		body:   limit{"relay.requestBodyLimitBytes", settings.MaxBodyBytes},
		rate:   limit{"relay.rateLimitPerMinute", int64(settings.RateLimitPerMinute)},
		calls:  limit{"relay.maxConcurrency", int64(settings.MaxConcurrency)},
	}
}

func jsonBody(r *http.Request) *refusal {
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind == "application/json" {
		return nil
	}
	return refuse(http.StatusUnsupportedMediaType, "CONTENT_TYPE_REQUIRED", "send Content-Type: application/json")
}

func knownVersion(r *http.Request) *refusal {
	known := mcp.SupportedProtocolVersions()
	if version := r.Header.Get(versionHeader); version == "" || slices.Contains(known, version) {
		return nil
	}
	return refuse(http.StatusBadRequest, "PROTOCOL_VERSION_REJECTED", "MCP-Protocol-Version must be one of %s", strings.Join(known, ", "))
}

func acceptable(r *http.Request) *refusal {
	accept := strings.ToLower(strings.Join(r.Header.Values("Accept"), ","))
	if accept == "" || strings.Contains(accept, "*/*") ||
		strings.Contains(accept, "application/json") && strings.Contains(accept, "text/event-stream") {
		return nil
	}
	return refuse(http.StatusNotAcceptable, "NOT_ACCEPTABLE", "send Accept: application/json, text/event-stream")
}

type relayDialect struct{ token string }

func (d relayDialect) authenticate(r *http.Request) (access.Caller, *refusal) {
	if !matches(bearer(r), d.token) {
		return access.Caller{}, refuse(http.StatusUnauthorized, "AUTHENTICATION_REQUIRED",
			"send \"Authorization: Bearer TOKEN\" with the token in the descriptor's tokenFilePath")
	}
	principal := cmp.Or(strings.TrimSpace(r.Header.Get(toolkit.PrincipalHeader)), defaultPrincipal)
	if !config.PrincipalForm.MatchString(principal) {
		return access.Caller{}, refuse(http.StatusBadRequest, "PRINCIPAL_REJECTED",
			"X-DSH-Relay-Principal must be 1 to 64 letters, digits and ._:- that start with a letter or digit")
	}
	caller := access.Named(principal, "", access.SourceHeader)
	caller.UserAgent = userAgent(r)
	return caller, acceptable(r)
}

func (relayDialect) identify(_ http.ResponseWriter, r *http.Request, _ *toolkit.Message, caller access.Caller) access.Caller {
	// Relay never streamed, so its users' scripts accept a stream but cannot read one.
	r.Header.Del("Accept")
	return caller
}

func (relayDialect) refuse(w http.ResponseWriter, why *refusal) {
	switch why.status {
	case http.StatusMethodNotAllowed:
		w.Header().Set("Allow", http.MethodPost)
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	writeError(w, why, codeRefused)
}
