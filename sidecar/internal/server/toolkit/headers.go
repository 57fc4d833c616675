package toolkit

import (
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// The headers in which the stdio bridge, or an entry for HTTP, says what it knows of the client.
const (
	// ClientHeader names the caller, and PrincipalHeader does so on Relay's route.
	ClientHeader    = "X-Dsh-Mcp-Client"
	PrincipalHeader = "X-Dsh-Relay-Principal"
	// TokenHeader stands in for Authorization.
	TokenHeader = "X-Dsh-Mcp-Token"
	// ProjectHeader is the folder that the client has open, percent-encoded. What the client itself
	// tells comes first.
	ProjectHeader = "X-Dsh-Mcp-Project"
	// RootsHeader says that an older client answers roots/list.
	RootsHeader = "X-Dsh-Mcp-Roots"
	// CallLimitHeader is how many milliseconds the client waits for a call.
	CallLimitHeader = "X-Dsh-Mcp-Client-Timeout-Ms"
	// WakeHeader says that the bridge can wake the conversation that the call comes from.
	WakeHeader = "X-Dsh-Mcp-Wake"
)

func (o *origin) readHeaders(header http.Header) {
	o.hasRoots, o.canWake = header.Get(RootsHeader) != "", header.Get(WakeHeader) != ""
	project := header.Get(ProjectHeader)
	if decoded, err := url.PathUnescape(project); err == nil {
		project = decoded
	}
	o.caller.Project = directory(project)
	// 40 bits of milliseconds fit a Duration.
	if ms, err := strconv.ParseUint(header.Get(CallLimitHeader), 10, 40); err == nil {
		o.caller.CallLimit = time.Duration(ms) * time.Millisecond
	}
}
