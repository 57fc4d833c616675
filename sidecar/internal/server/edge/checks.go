package edge

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"dsh-mcp/sidecar/internal/config"
)

// open refuses everything while a setting that guards the route is wrong.
func open(closedBecause string) check {
	return func(*http.Request) *refusal {
		if closedBecause == "" {
			return nil
		}
		return refuse(http.StatusServiceUnavailable, "MISCONFIGURED",
			"dsh-mcp has closed this route until its row in cordis.patch.yml is corrected: %s", closedBecause)
	}
}

func postOnly(r *http.Request) *refusal {
	if r.Method == http.MethodPost {
		return nil
	}
	return refuse(http.StatusMethodNotAllowed, "METHOD_NOT_ALLOWED", "this MCP endpoint takes POST requests only")
}

func loopbackPeer(r *http.Request) *refusal {
	host, _, err := net.SplitHostPort(r.RemoteAddr)
	if err != nil {
		host = r.RemoteAddr
	}
	if peer, err := netip.ParseAddr(host); err == nil && peer.Unmap().IsLoopback() {
		return nil
	}
	return refuse(http.StatusForbidden, "LOOPBACK_REQUIRED", "only programs on the Harness's own machine may connect")
}

// site is the addresses under which a route is ours. Any other Host may be a rebound DNS name,
// and any other Origin is somebody else's page.
type site struct {
	port string
	// published is the row's url, or nil.
	published *url.URL
	// anyPort admits a loopback Host whatever its port, as a tunnel sends it.
	anyPort bool
}

func newSite(port int, published string) site {
	s := site{port: strconv.Itoa(port)}
	if address, err := url.Parse(published); err == nil && address.Host != "" {
		s.published = address
	}
	return s
}

func (s site) isOwn(address *url.URL) bool {
	return config.IsLoopback(address.Hostname()) && address.Port() == s.port
}

func (s site) isPublished(address *url.URL) bool {
	return s.published != nil && strings.EqualFold(address.Host, s.published.Host)
}

func (s site) host(r *http.Request) *refusal {
	address := &url.URL{Host: r.Host}
	if s.isOwn(address) || s.isPublished(address) || (s.anyPort && config.IsLoopback(address.Hostname())) {
		return nil
	}
	return refuse(http.StatusForbidden, "HOST_REJECTED", "the Host header is foreign; connect to 127.0.0.1:%s", s.port)
}

func (s site) origin(r *http.Request) *refusal {
	for _, sent := range r.Header.Values("Origin") {
		address, err := url.Parse(sent)
		ours := err == nil && (address.Scheme == "http" && s.isOwn(address) || s.isPublished(address) && address.Scheme == s.published.Scheme)
		if !ours {
			return refuse(http.StatusForbidden, "ORIGIN_REJECTED", "the Origin header is foreign; web pages may not call this endpoint")
		}
	}
	return nil
}
