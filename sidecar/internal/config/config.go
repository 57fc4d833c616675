// Package config reads the bundle's profile row and Relay's environment variables. One table of
// keys serves the sidecar, the config command and the manual.
package config

import (
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"dsh-mcp/cordis"
)

// Config is the row with its defaults filled in. An empty string means that the key is unset.
type Config struct {
	// Closed, if set, is why the route must refuse every request.
	Closed string

	Path                string
	Token               string
	URL                 string
	DSHHome             string
	EndpointFile        string
	ClientsFile         string
	WriteEndpointFile   bool
	AllowConnectionAuth bool

	// Preset is dsh-mcp-server's name for a set of defaults, which the other fields already reflect.
	Preset          string
	RestrictToOwner bool
	// AnswerUserRequests is only the default of the two switches below, which are what decides.
	AnswerUserRequests      bool
	AnswerApprovals         bool
	AnswerQuestions         bool
	AnswerOwnedSessionsOnly bool

	DefaultCwd   string
	DefaultModel *cordis.ModelChoice
	Instructions string

	// DefaultMaxTurn and DefaultMaxTokens bound a run that sets no such budget. Zero is no bound.
	DefaultMaxTurn   time.Duration
	DefaultMaxTokens int64
	// JobGrace is how long a run may have only background jobs open before its agent is asked to finish.
	JobGrace time.Duration

	TurnTimeout time.Duration
	// TurnTimeoutSet tells a TurnTimeout that the user chose from the default.
	TurnTimeoutSet       bool
	MaxConcurrentTurns   int
	RequestAnswerTimeout time.Duration
	ClientsFlush         time.Duration
	MaxBodyBytes         int64
	RateLimitPerMinute   int

	// These hold on both routes, though their keys are under relay.
	KeepPromptText bool
	// HostTimeout is how long a call waits for the Harness.
	HostTimeout time.Duration
	// StallAfter is how long a run may be silent before it is flagged.
	StallAfter time.Duration
	// LeaseWarningAfter is how long a run may hold a permission before it gets a warning.
	LeaseWarningAfter   time.Duration
	MaxImages           int
	MaxImageBytes       int64
	MaxPromptImageBytes int64

	SearchIndex bool
	// KeepRunsDays and KeepRuns bound the ended runs that are kept. Zero is no bound.
	KeepRunsDays int
	KeepRuns     int

	Relay Relay

	// webURL is $DSH_WEB_URL.
	webURL string
}

// Relay holds the settings of Harness Relay MCP's route and tools.
type Relay struct {
	Enabled bool
	// Closed, if set, is why Relay's route must refuse every request.
	Closed string

	Route              string
	StateDirectory     string
	TokenFile          string
	Token              string
	EndpointDescriptor string
	MaxBodyBytes       int64
	MaxConcurrency     int
	RateLimitPerMinute int
	DrainTimeout       time.Duration

	AllowedWorkspaceRoots []string
	MaxTaskCharacters     int
	MaxAssistantTextBytes int

	// These serve standalone mode only.
	Principal string
	HostURL   string
	StateFile string
}

// Problem is something wrong with a setting. Its message names the key and never shows a value.
type Problem struct {
	Key     string `json:"key"`
	Message string `json:"message"`
	// Fatal means that it closed a route; [Config.Closed] and [Relay.Closed] say which.
	Fatal bool `json:"fatal,omitempty"`
}

// BaseURL returns the address, without a path, at which clients reach a Harness whose
// [ListenerURL] is listener.
func (c *Config) BaseURL(listener string, port int) string {
	if c.URL != "" {
		return c.URL
	}
	// A Harness started from another's shell inherits that one's DSH_WEB_URL.
	if web, err := url.Parse(c.webURL); err == nil && web.Port() == strconv.Itoa(port) && IsLoopback(web.Hostname()) {
		return web.Scheme + "://" + web.Host
	}
	return listener
}

// ListenerURL returns the origin that a Harness states, or else the loopback address of one that
// listens on bindHost and port.
func ListenerURL(origin, bindHost string, port int) string {
	if stated, err := url.Parse(origin); err == nil && stated.Host != "" && !net.ParseIP(stated.Hostname()).IsUnspecified() {
		return origin
	}
	if !IsLoopback(bindHost) {
		bindHost = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(bindHost, strconv.Itoa(port))
}

// IsLoopback reports whether a host name or address, without a port, means this machine.
func IsLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
