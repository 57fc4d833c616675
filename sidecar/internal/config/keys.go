package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"dsh-mcp/sidecar/internal/base/suggest"
)

// DefaultPrincipal is the caller's name in Relay's stdio proxy, unless it is given another.
const DefaultPrincipal = "local-user"

// Key is one setting.
type Key struct {
	// Name is its place in the row; a dot separates "relay" from the keys under it.
	Name string
	// Env is the variable that sets it where the row does not.
	Env string
	// Default is the value as it would be typed, or "" if Doc describes it.
	Default string
	Doc     string
	// Secret values are not shown unless asked for.
	Secret bool

	kind   kind
	closes routes
}

// Accepts describes the values that the key takes.
func (k Key) Accepts() string { return k.kind.accepts }

// routes says what a wrong value closes.
type routes int

const (
	mainRoute routes = 1 << iota
	relayRoute
	bothRoutes = mainRoute | relayRoute
)

const (
	kib    = 1 << 10
	mib    = 1 << 20
	second = 1000
	day    = 86400 * second
	many   = math.MaxInt32
)

// Keys returns the settings of the row, in the manual's order.
func Keys() []Key { return new(Config).keys() }

// StandaloneKeys returns the settings that only standalone mode reads. They have no Name.
func StandaloneKeys() []Key { return new(Config).standaloneKeys() }

// Lookup returns the key with that name, or an error that gives the nearest.
func Lookup(name string) (Key, error) {
	keys := Keys()
	name = strings.TrimSpace(name)
	if i := slices.IndexFunc(keys, func(k Key) bool { return strings.EqualFold(k.Name, name) }); i >= 0 {
		return keys[i], nil
	}
	if meant, ok := nearest(name, keys); ok {
		return Key{}, fmt.Errorf("there is no setting %q; did you mean %s?", name, meant.Name)
	}
	return Key{}, fmt.Errorf("there is no setting %q; the settings are %s", name, strings.Join(names(keys), ", "))
}

// Value turns what a person typed into the value to store in the row: a bool, an int64, a
// string, a []string or a map[string]any.
func Value(name, typed string) (any, error) {
	key, err := Lookup(name)
	if err != nil {
		return nil, err
	}
	value, err := key.kind.set(typed)
	if errors.Is(err, errClamped) {
		return nil, fmt.Errorf("%s must be %s; the nearest that it takes is %v", key.Name, key.Accepts(), value)
	}
	if err != nil {
		return nil, fmt.Errorf("%s must be %s%s", key.Name, key.Accepts(), suggest.Hint(typed, key.kind.words))
	}
	return value, nil
}

func names(keys []Key) []string {
	all := make([]string, len(keys))
	for i, key := range keys {
		all[i] = key.Name
	}
	return all
}

// nearest also finds a key that was put at the wrong level.
func nearest(name string, keys []Key) (Key, bool) {
	all := names(keys)
	leaf, nested := strings.CutPrefix(name, relayPrefix)
	var same, other []string
	for _, known := range all {
		if knownLeaf, knownNested := strings.CutPrefix(known, relayPrefix); knownNested == nested {
			same = append(same, knownLeaf)
		} else {
			other = append(other, knownLeaf)
		}
	}
	meant, ok := suggest.Nearest(leaf, same)
	if !ok {
		meant, ok = suggest.Nearest(leaf, other)
		nested = !nested
	}
	if !ok {
		return Key{}, false
	}
	if nested {
		meant = relayPrefix + meant
	}
	return keys[slices.Index(all, meant)], true
}

// openPreset is the one preset that changes no default.
const openPreset = "delegate"

// keys returns the table, with each key bound to its field of c.
func (c *Config) keys() []Key {
	return append([]Key{
		{Name: "path", Default: "/mcp", kind: route(&c.Path), closes: mainRoute,
			Doc: "The route on the Harness's web server."},
		{Name: "token", Secret: true, kind: token(&c.Token), closes: mainRoute,
			Doc: "The bearer token. Unset, one is generated, and kept until `dsh-mcp token rotate`."},
		{Name: "url", kind: webAddress(&c.URL),
			Doc: "The base address to publish, for a proxy on this machine. Unset, it is the Harness's own."},
		{Name: "dshHome", kind: filePath(&c.DSHHome),
			Doc: "Where the `mcp` directory goes. Unset, it is the Harness's home."},
		{Name: "endpointFile", kind: filePath(&c.EndpointFile),
			Doc: "Unset, it is `mcp/dsh-mcp-endpoint.json` in the home."},
		{Name: "writeEndpointFile", Default: "true", kind: flag(&c.WriteEndpointFile),
			Doc: "Publish the address and token for the bridge and the commands."},
		{Name: "clientsFile", kind: filePath(&c.ClientsFile),
			Doc: "dsh-mcp-server's owners, imported whenever the file has changed. Unset, it is `mcp/dsh-mcp-clients.json` in the home."},
		{Name: "allowConnectionAuth", Default: "true", kind: flag(&c.AllowConnectionAuth), closes: mainRoute,
			Doc: "Admit a request without a token if the Harness itself trusts its connection."},
		{Name: "preset", Default: openPreset, kind: oneOf(&c.Preset, openPreset, "strict", "observer"), closes: bothRoutes,
			Doc: "With `strict` or `observer`, `restrictToOwner` is true unless it is set."},
		{Name: "restrictToOwner", Default: "false", kind: flag(&c.RestrictToOwner), closes: bothRoutes,
			Doc: "Show each caller only its own sessions."},
		{Name: "answerUserRequests", Default: "false", kind: flag(&c.AnswerUserRequests), closes: bothRoutes,
			Doc: "Let callers answer approvals and questions."},
		{Name: "answerApprovals", kind: flag(&c.AnswerApprovals), closes: bothRoutes,
			Doc: "Overrides `answerUserRequests` for approvals."},
		{Name: "answerQuestions", kind: flag(&c.AnswerQuestions), closes: bothRoutes,
			Doc: "Overrides `answerUserRequests` for questions and plan reviews."},
		{Name: "answerOwnedSessionsOnly", Default: "true", kind: flag(&c.AnswerOwnedSessionsOnly), closes: bothRoutes,
			Doc: "Answer only in sessions that a caller owns."},
		{Name: "requestAnswerTimeoutMs", Default: "600000", kind: millis(&c.RequestAnswerTimeout, second, many),
			Doc: "With answering on, silence for this long is a refusal."},
		{Name: "defaultCwd", kind: filePath(&c.DefaultCwd),
			Doc: "The directory of a new session, if neither the call nor its client names one."},
		{Name: "defaultModel", kind: model(&c.DefaultModel),
			Doc: "The model of a new session. Unset, it is the Harness's."},
		{Name: "defaultMaxTurnMs", Default: "0", kind: millis(&c.DefaultMaxTurn, 0, many), closes: bothRoutes,
			Doc: "The `maxTurnMs` of a run that sets none. 0 is no limit."},
		{Name: "defaultMaxTokens", Default: "0", kind: number(&c.DefaultMaxTokens, 0, many), closes: bothRoutes,
			Doc: "The `maxTokens` of a run that sets none. 0 is no limit."},
		{Name: "jobGraceMs", Default: "60000", kind: millis(&c.JobGrace, 0, day),
			Doc: "When only background jobs have been open for this long, the agent is asked to finish."},
		{Name: "turnTimeoutMs", Default: "1800000", kind: millis(&c.TurnTimeout, second, day),
			Doc: "How long a call waits. Unset, a known client waits as long as it allows."},
		{Name: "maxConcurrentTurns", Default: "8", kind: number(&c.MaxConcurrentTurns, 1, many),
			Doc: "The sessions that this route's runs may have at work at once."},
		{Name: "maxBodyBytes", Default: "8388608", kind: number(&c.MaxBodyBytes, 1, 1024*mib),
			Doc: "The largest request. Images take a third more than their size."},
		{Name: "rateLimitPerMinute", Default: "600000", kind: number(&c.RateLimitPerMinute, 1, many),
			Doc: "Requests for each caller. A minute's worth may come at once."},
		{Name: "instructions", kind: text(&c.Instructions),
			Doc: "Replaces the usage text that clients get when they connect."},
		{Name: "searchIndex", Default: "true", kind: flag(&c.SearchIndex),
			Doc: "Keep an index of messages. Off, the index is deleted and searches scan the logs."},
		{Name: "keepRunsDays", Default: "90", kind: number(&c.KeepRunsDays, 0, 36500),
			Doc: "Forget an ended run, and its idempotency key, after this many days. 0 is never."},
		{Name: "keepRuns", Default: "10000", kind: number(&c.KeepRuns, 0, many),
			Doc: "Keep only this many of the newest ended runs. 0 is all."},
		{Name: "clientsFlushMs", Default: "5000", kind: millis(&c.ClientsFlush, 0, many),
			Doc: "How long callers' request counts may stay unsaved."},
	}, c.relayKeys()...)
}

const relayPrefix = "relay."

func (c *Config) relayKeys() []Key {
	r := &c.Relay
	return []Key{
		{Name: "relay", Default: "true", kind: flag(&r.Enabled), closes: relayRoute,
			Doc: "Serve Relay's route. A mapping of the keys below also means true."},
		{Name: "relay.route", Default: "/plugins/dsh-relay/mcp", kind: route(&r.Route), closes: relayRoute,
			Doc: "Relay's route on the Harness's web server."},
		{Name: "relay.stateDirectory", kind: filePath(&r.StateDirectory),
			Doc: "Holds the descriptor, status and token files. Unset, it is `plugins/dsh-relay/PROFILE` in the home."},
		{Name: "relay.endpointDescriptor", Env: "DSH_RELAY_ENDPOINT_DESCRIPTOR", kind: filePath(&r.EndpointDescriptor),
			Doc: "Another place for the descriptor. The status file goes beside it."},
		{Name: "relay.tokenFile", kind: filePath(&r.TokenFile), closes: relayRoute,
			Doc: "Another place for the token file."},
		{Name: "relay.token", Env: "DSH_RELAY_TOKEN", Secret: true, kind: relayToken(&r.Token), closes: relayRoute,
			Doc: "A fixed token. Unset, one is generated once and kept."},
		{Name: "relay.allowedWorkspaceRoots", Env: "DSH_RELAY_ALLOWED_WORKSPACE_ROOTS", kind: pathList(&r.AllowedWorkspaceRoots), closes: relayRoute,
			Doc: "Workspaces must lie inside one of these. Unset, they must be registered in the Harness."},
		{Name: "relay.requestBodyLimitBytes", kind: number(&r.MaxBodyBytes, kib, 1024*mib),
			Doc: "The largest request. Unset, it fits the limits on text and images."},
		{Name: "relay.maxConcurrency", Default: "256", kind: number(&r.MaxConcurrency, 1, many),
			Doc: "Calls at a time. Waits, cancels and reads of one run are not counted."},
		{Name: "relay.rateLimitPerMinute", Default: "6000", kind: number(&r.RateLimitPerMinute, 1, many),
			Doc: "Requests for each principal. A minute's worth may come at once."},
		{Name: "relay.drainTimeoutMs", Default: "5000", kind: millis(&r.DrainTimeout, 100, 30*second),
			Doc: "How long calls may go on after the bundle is unloaded; in effect, 2 s at most."},
		{Name: "relay.persistPromptText", Env: "DSH_RELAY_PERSIST_PROMPT_TEXT", Default: "false", kind: flag(&c.KeepPromptText),
			Doc: "Keep prompt text in the run store."},
		{Name: "relay.rpcTimeoutMs", Env: "DSH_RELAY_RPC_TIMEOUT_MS", Default: "30000", kind: millis(&c.HostTimeout, second, 120*second),
			Doc: "How long a call waits for the Harness."},
		{Name: "relay.runStallMs", Env: "DSH_RELAY_RUN_STALL_MS", Default: "300000", kind: millis(&c.StallAfter, second, day),
			Doc: "A run that is silent for this long is flagged as stalled."},
		{Name: "relay.permissionLeaseMs", Env: "DSH_RELAY_PERMISSION_LEASE_MS", Default: "86400000", kind: millis(&c.LeaseWarningAfter, 60*second, 7*day),
			Doc: "A run that changes a reused session's permission for longer gets a warning."},
		{Name: "relay.maxTaskCharacters", Env: "DSH_RELAY_MAX_TASK_CHARACTERS", Default: "100000", kind: number(&r.MaxTaskCharacters, 1, 1000000),
			Doc: "The longest prompt on Relay's route, in UTF-16 units."},
		{Name: "relay.maxAssistantTextBytes", Env: "DSH_RELAY_MAX_ASSISTANT_TEXT_BYTES", Default: "256000", kind: number(&r.MaxAssistantTextBytes, kib, 4000000),
			Doc: "A longer `assistantText` keeps its end."},
		{Name: "relay.maxImages", Env: "DSH_RELAY_MAX_IMAGES", Default: "20", kind: number(&c.MaxImages, 1, 100),
			Doc: "Images in one prompt."},
		{Name: "relay.maxImageBytes", Env: "DSH_RELAY_MAX_IMAGE_BYTES", Default: "5242880", kind: number(&c.MaxImageBytes, 1, 50*mib),
			Doc: "The largest image."},
		{Name: "relay.maxMessageImageBytes", Env: "DSH_RELAY_MAX_MESSAGE_IMAGE_BYTES", Default: "104857600", kind: number(&c.MaxPromptImageBytes, 1, 500*mib),
			Doc: "All images of one prompt together."},
	}
}

func (c *Config) standaloneKeys() []Key {
	r := &c.Relay
	return []Key{
		{Env: "DSH_RELAY_HOST_URL", Default: "http://127.0.0.1:3080", kind: loopbackAddress(&r.HostURL), closes: relayRoute,
			Doc: "The Harness's web address."},
		{Env: "DSH_RELAY_STATE_FILE", kind: filePath(&r.StateFile), closes: relayRoute,
			Doc: "Relay's state file, imported whenever it has changed; the store goes in a directory beside it, with `.d` added to the name. Unset, it is `dsh-relay/state.json` in `LOCALAPPDATA` or the user's directory."},
		{Env: "DSH_RELAY_CLIENT_PRINCIPAL_ID", Default: DefaultPrincipal, kind: principal(&r.Principal), closes: relayRoute,
			Doc: "The caller's name."},
		{Env: "DSH_RELAY_ANSWER_USER_REQUESTS", Default: "false", kind: flag(&c.AnswerUserRequests), closes: relayRoute,
			Doc: "As the setting `answerUserRequests`."},
	}
}
