package setup

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/client/setup/confedit"
)

// timeoutField is where a client's entry says how long the client waits for a call.
type timeoutField struct {
	// paths are the field's places in the client's layouts.
	paths [][]string
	unit  time.Duration
	// variable, if set, and then fallback hold for an entry without the field. A fallback that has
	// changed between the client's versions counts as unknown.
	variable string
	fallback time.Duration
}

var timeoutFields = map[string]timeoutField{
	access.ClaudeCode: {paths: [][]string{{"timeout"}}, unit: time.Millisecond, variable: "MCP_TOOL_TIMEOUT", fallback: 27 * time.Hour},
	access.Codex:      {paths: [][]string{{"tool_timeout_sec"}}, unit: time.Second},
	access.Gemini:     {paths: [][]string{{"timeout"}}, unit: time.Millisecond, fallback: 10 * time.Minute},
	access.OpenCode:   {paths: [][]string{{"timeout"}, {"timeout", "execution"}}, unit: time.Millisecond},
}

// CallLimit returns how long a client that was started at p waits for a call through our bridge, or
// zero if that is unknown. The bridge cannot tell which entry started it, so the shortest counts.
func CallLimit(program string, p Place) time.Duration {
	field, known := timeoutFields[program]
	client, _ := Lookup(program)
	if !known {
		return 0
	}
	unset := cmp.Or(duration(p.Getenv(field.variable), field.unit), field.fallback)
	entries := client.entriesAround(p)
	var limits []time.Duration
	for _, entry := range entries {
		switch limit := field.read(entry); {
		case entry.runsBridge():
			limits = append(limits, cmp.Or(limit, unset))
		// A project's file may change just the timeout of the user's entry.
		case limit > 0 && slices.ContainsFunc(entries, func(e Entry) bool { return e.id() == entry.id() && e.runsBridge() }):
			limits = append(limits, limit)
		}
	}
	switch {
	case len(limits) > 0:
		return slices.Min(limits)
	case program == access.ClaudeCode:
		// A plugin, or --mcp-config, has started the bridge.
		return unset
	default:
		return 0
	}
}

func (e Entry) runsBridge() bool {
	return e.bridgeProgram() != "" && !e.Launcher().Relays() && !e.Disabled()
}

// entriesAround returns every server in the files that the client may have read. It skips a file
// that cannot be read, as the client did.
func (c Client) entriesAround(p Place) (entries []Entry) {
	add := func(scope Scope) {
		p.Scope = scope
		if entry, err := c.Open(p); err == nil {
			entries = append(entries, entry.withOthers()...)
		}
	}
	// Claude Code's own file grows to megabytes, and an entry in it matters only for its timeout.
	if p.Scope = User; c.Name != access.ClaudeCode || c.mentions(p, `"timeout"`) {
		add(User)
		add(Local)
	}
	for add(Project); p.Workspace != filepath.Dir(p.Workspace); add(Project) {
		p.Workspace = filepath.Dir(p.Workspace)
	}
	return entries
}

func (c Client) mentions(p Place, word string) bool {
	location, _ := c.Locate(p)
	text, _ := os.ReadFile(location.Path)
	return bytes.Contains(text, []byte(word))
}

func (f timeoutField) read(e Entry) (limit time.Duration) {
	for _, path := range f.paths {
		value, _ := confedit.At(e.fields, path...)
		limit = cmp.Or(limit, duration(fmt.Sprint(value), f.unit))
	}
	return limit
}

// duration returns zero for anything but a positive number.
func duration(text string, unit time.Duration) time.Duration {
	const longest = 1000 * time.Hour
	if count, err := strconv.ParseFloat(text, 64); err == nil && count > 0 {
		return time.Duration(min(count*float64(unit), float64(longest)))
	}
	return 0
}
