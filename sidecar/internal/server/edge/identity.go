package edge

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"strings"
	"sync"
	"unicode/utf8"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

const (
	sessionHeader = "Mcp-Session-Id"
	sessionPrefix = "dsh1."
	// rootsSuffix ends the session id of a client that said in initialize that it lists its roots.
	rootsSuffix = ".roots"

	// The names of callers that give none.
	trustedPeer = "dsh-local"
	tokenPeer   = "unknown"

	maxCachedNames = 1024
)

// nameCache names a caller by the first that it has of: the client header, clientInfo, the User-Agent, the peer.
//
// A client that names itself only in initialize gets that name back as its Mcp-Session-Id, which
// outlives a restart and tells it from others with its User-Agent. For a client that never sends
// the id, the cache keeps the last name given under each User-Agent.
type nameCache struct {
	mu          sync.Mutex
	byUserAgent map[string]access.Caller
}

func (c *nameCache) fromHeaders(r *http.Request, peer string) access.Caller {
	agent := userAgent(r)
	caller, named := fromClientHeader(r)
	if !named {
		caller, named = fromSessionID(r.Header.Get(sessionHeader))
	}
	if !named {
		caller, named = c.recall(agent)
	}
	if !named && agent != "" {
		caller = access.Named(agent, "", access.SourceUserAgent)
	} else if !named {
		caller = access.Named(peer, "", access.SourcePeer)
	}
	caller.UserAgent = agent
	return caller
}

func (c *nameCache) fromMessage(w http.ResponseWriter, r *http.Request, message *toolkit.Message, known access.Caller) access.Caller {
	if known.Source == access.SourceToken || known.Source == access.SourceHeader {
		return known
	}
	name, version := message.ClientInfo()
	if access.Label(name) == "" {
		return known
	}
	caller := access.Named(name, version, access.SourceInitialize)
	caller.UserAgent = userAgent(r)
	if message.IsInitialize() {
		w.Header().Set(sessionHeader, sessionPrefix+base64.RawURLEncoding.EncodeToString([]byte(caller.Name+"\n"+caller.Version)))
		c.remember(caller)
	}
	return caller
}

func (c *nameCache) remember(caller access.Caller) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byUserAgent == nil {
		c.byUserAgent = map[string]access.Caller{}
	}
	if _, known := c.byUserAgent[caller.UserAgent]; !known && len(c.byUserAgent) >= maxCachedNames {
		for agent := range c.byUserAgent {
			delete(c.byUserAgent, agent)
			break
		}
	}
	caller.Source = access.SourceInitializeCache
	c.byUserAgent[caller.UserAgent] = caller
}

func (c *nameCache) recall(agent string) (access.Caller, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	caller, ok := c.byUserAgent[agent]
	return caller, ok
}

func fromClientHeader(r *http.Request) (access.Caller, bool) {
	name, version := strings.TrimSpace(headerText(r, toolkit.ClientHeader)), ""
	if at := strings.LastIndexByte(name, '@'); at > 0 && at < len(name)-1 {
		name, version = name[:at], name[at+1:]
	}
	if name == "" {
		return access.Caller{}, false
	}
	caller := access.Named(name, version, access.SourceHeader)
	return caller, caller.Name != ""
}

func fromSessionID(id string) (access.Caller, bool) {
	encoded, ours := strings.CutPrefix(strings.TrimSuffix(id, rootsSuffix), sessionPrefix)
	text, err := base64.RawURLEncoding.DecodeString(encoded)
	if !ours || err != nil {
		return access.Caller{}, false
	}
	name, version, _ := strings.Cut(string(text), "\n")
	caller := access.Named(name, version, access.SourceInitializeCache)
	return caller, caller.Name != ""
}

// carryRoots takes an older client's offer of roots from its handshake to its calls.
func carryRoots(w http.ResponseWriter, r *http.Request, message *toolkit.Message) {
	if message.OffersRoots() {
		w.Header().Set(sessionHeader, cmp.Or(w.Header().Get(sessionHeader), sessionPrefix)+rootsSuffix)
	}
	if id := r.Header.Get(sessionHeader); strings.HasPrefix(id, sessionPrefix) && strings.HasSuffix(id, rootsSuffix) {
		r.Header.Set(toolkit.RootsHeader, "1")
	}
}

// fixed returns a caller whom its token names.
func fixed(caller access.Caller, r *http.Request) access.Caller {
	caller.Source, caller.UserAgent = access.SourceToken, userAgent(r)
	return caller
}

func userAgent(r *http.Request) string { return access.Label(headerText(r, "User-Agent")) }

// headerText reads a header as UTF-8, or as Latin-1, which is what Node's clients send.
func headerText(r *http.Request, name string) string {
	value := r.Header.Get(name)
	if utf8.ValidString(value) {
		return value
	}
	runes := make([]rune, len(value))
	for i := range len(value) {
		runes[i] = rune(value[i])
	}
	return string(runes)
}
