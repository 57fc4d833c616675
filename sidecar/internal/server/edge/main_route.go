package edge

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

const (
	allowedMethods = "POST, OPTIONS"
	versionHeader  = "Mcp-Protocol-Version"
	// codeRefused is the JSON-RPC code of a refusal that is not about the message.
	codeRefused = -32000
)

// Options say who may use the product's own route. Only Config, Port and Token are required.
type Options struct {
	Config *config.Config
	// Port is the Harness's.
	Port int
	// Token is the main token, configured or generated.
	Token string
	// SelfcheckToken admits [access.Selfcheck].
	SelfcheckToken string
	// ClientToken finds the holder of a client token, whom no header can rename.
	ClientToken func(ctx context.Context, token string) (access.Caller, bool)
	// Trusted is the Harness's connection trust. It is asked only with allowConnectionAuth, and
	// only about a request that has no token.
	Trusted func(*http.Request) bool
	// MainTokenOnly ignores the three fields above, for the admin route.
	MainTokenOnly bool
	// Seen hears of each authorised message, before it is served.
	Seen func(access.Caller)
}

// Main returns the handler of a route in dsh-mcp-server's dialect.
func Main(set *toolkit.Set, options Options) http.Handler {
	settings := options.Config
	// A form that is open while the sidecar restarts can then still be answered.
	set.Secret = options.Token
	if options.MainTokenOnly {
		options.SelfcheckToken, options.ClientToken = "", nil
	}
	if options.MainTokenOnly || !settings.AllowConnectionAuth {
		options.Trusted = nil
	}
	own := newSite(options.Port, settings.URL)
	own.anyPort = true
	return &gate{
		set: set, seen: options.Seen, dialect: &mainDialect{options: options},
		checks: []check{loopbackPeer, own.host, own.origin, open(settings.Closed), preflight, postOnly},
		body:   limit{"maxBodyBytes", settings.MaxBodyBytes},
		rate:   limit{"rateLimitPerMinute", int64(settings.RateLimitPerMinute)},
	}
}

func preflight(r *http.Request) *refusal {
	if r.Method == http.MethodOptions {
		return &refusal{status: http.StatusNoContent}
	}
	return nil
}

type mainDialect struct {
	options Options
	names   nameCache
}

func (d *mainDialect) authenticate(r *http.Request) (access.Caller, *refusal) {
	token := cmp.Or(bearer(r), strings.TrimSpace(r.Header.Get(toolkit.TokenHeader)))
	switch {
	case token == "" && d.options.Trusted != nil && d.options.Trusted(r):
		return d.names.fromHeaders(r, trustedPeer), nil
	case token == "":
		return access.Caller{}, refuse(http.StatusUnauthorized, "",
			"send the endpoint file's token in the header \"Authorization: Bearer TOKEN\"; a token in the URL is not read")
	case matches(token, d.options.Token):
		return d.names.fromHeaders(r, tokenPeer), nil
	case matches(token, d.options.SelfcheckToken):
		return fixed(access.Selfcheck(), r), nil
	case d.options.ClientToken != nil:
		if caller, ok := d.options.ClientToken(r.Context(), token); ok {
			return fixed(caller, r), nil
		}
	}
	if d.options.MainTokenOnly {
		return access.Caller{}, refuse(http.StatusUnauthorized, "", "this needs the main token, which is in the endpoint file")
	}
	return access.Caller{}, refuse(http.StatusUnauthorized, "",
		"the token is wrong, revoked or rotated; the endpoint file has the main one")
}

func (d *mainDialect) identify(w http.ResponseWriter, r *http.Request, message *toolkit.Message, caller access.Caller) access.Caller {
	if isOldBridge(r) {
		r.Header.Del("Accept")
	}
	caller = d.names.fromMessage(w, r, message, caller)
	carryRoots(w, r, message)
	return caller
}

// isOldBridge knows dsh-mcp-server's stdio bridge, which before 1.0.2 accepts an event stream but
// reads only JSON. It names its client and, unlike the SDKs that use Node's fetch too, no revision.
func isOldBridge(r *http.Request) bool {
	return r.Header.Get(toolkit.ClientHeader) != "" && r.Header.Get(versionHeader) == "" && (r.UserAgent() == "node" || r.UserAgent() == "undici")
}

func (d *mainDialect) refuse(w http.ResponseWriter, why *refusal) {
	switch why.status {
	case http.StatusNoContent:
		w.Header().Set("Allow", allowedMethods)
		w.WriteHeader(why.status)
	case http.StatusMethodNotAllowed:
		w.Header().Set("Allow", allowedMethods)
		http.Error(w, why.message, why.status)
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="dsh-mcp"`)
		http.Error(w, why.message, why.status)
	default:
		writeError(w, why, cmp.Or(why.rpcCode, codeRefused))
	}
}

func writeError(w http.ResponseWriter, why *refusal, rpcCode int64) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(why.status)
	failure := &jsonrpc.Error{Code: rpcCode, Message: why.message, Data: []byte(`{"code":"` + why.code + `"}`)}
	_, _ = w.Write(toolkit.ErrorReply(nil, failure))
}
