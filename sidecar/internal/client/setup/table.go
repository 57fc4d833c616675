// Package setup knows where each MCP client keeps its servers and what an entry looks like
// there. [Client.Locate] touches no disk, and so can describe another machine.
package setup

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"dsh-mcp/sidecar/internal/client/setup/confedit"
)

// DefaultServerID is the name of our entry unless the user chooses another.
const DefaultServerID = "dsh"

// callTimeout lets a client sit out the longest wait that a tool accepts.
const callTimeout = 24 * time.Hour

// Scope says whom an entry serves.
type Scope string

// The scopes. Local is one user in one project, which only Claude Code has.
const (
	User    Scope = "user"
	Project Scope = "project"
	Local   Scope = "local"
)

// Dialect tells apart the layouts of a client that has two.
type Dialect string

// OpenCode 2 reads both layouts, OpenCode 1 only its own.
const (
	OpenCodeV1 Dialect = "opencode-v1"
	OpenCodeV2 Dialect = "opencode-v2"
)

// Client is an MCP client that can be set up.
type Client struct {
	Name, Title string

	// program is its command, if it has one.
	program string
	// userFile returns the parts of the user's file's path, and userSkills those of the folder of skills.
	userFile, userSkills       func(Place) []string
	projectFile, projectSkills string
	// windowsPackage is its name as an MSIX package, which has a copy of APPDATA.
	windowsPackage string
	hasLocal       bool
	format         confedit.Format
	// comments and trailingCommas are what the client accepts beyond strict JSON.
	comments, trailingCommas bool
	shape                    shape
}

// shape is the layout of a client's entries.
type shape struct {
	dialect Dialect
	parent  []string
	// kind is the value of "type", if the client wants one.
	kind string
	// argv puts the arguments in "command".
	argv   bool
	envKey string
	// defaults are written unless the entry has its own value.
	defaults confedit.Object
	// trust makes the client call the entry's tools without asking, if it has such a field.
	trust confedit.Field
}

var (
	mcpServers = []string{"mcpServers"}
	timeoutMs  = int(callTimeout.Milliseconds())

	openCodeV2 = shape{
		dialect: OpenCodeV2, parent: []string{"mcp", "servers"}, kind: "local", argv: true, envKey: "environment",
		defaults: confedit.Object{{Key: "timeout", Value: confedit.Object{{Key: "execution", Value: timeoutMs}}}},
	}
)

var clients = []Client{
	{
		Name: "claude", Title: "Claude Code", program: "claude",
		userSkills:  func(p Place) []string { return []string{p.dir("CLAUDE_CONFIG_DIR", ".claude"), "skills"} },
		userFile:    func(p Place) []string { return []string{p.dir("CLAUDE_CONFIG_DIR"), ".claude.json"} },
		projectFile: ".mcp.json", projectSkills: ".claude/skills", hasLocal: true, format: confedit.JSON,
		shape: shape{parent: mcpServers, kind: "stdio", envKey: "env"},
	},
	{
		Name: "claude-desktop", Title: "Claude Desktop", windowsPackage: "Claude",
		userFile: func(p Place) []string { return []string{p.appData(), "Claude", "claude_desktop_config.json"} },
		format:   confedit.JSON,
		shape:    shape{parent: mcpServers, envKey: "env"},
	},
	{
		Name: "codex", Title: "Codex", program: "codex",
		userSkills:  func(p Place) []string { return []string{p.dir("CODEX_HOME", ".codex"), "skills"} },
		userFile:    func(p Place) []string { return []string{p.dir("CODEX_HOME", ".codex"), "config.toml"} },
		projectFile: ".codex/config.toml", projectSkills: ".codex/skills", format: confedit.TOML,
		shape: shape{
			parent: []string{"mcp_servers"}, envKey: "env",
			defaults: confedit.Object{{Key: "tool_timeout_sec", Value: int(callTimeout.Seconds())}},
			trust:    confedit.Field{Key: "default_tools_approval_mode", Value: "approve"},
		},
	},
	{
		Name: "cursor", Title: "Cursor", program: "cursor",
		userSkills:  func(p Place) []string { return []string{p.Home, ".cursor", "skills"} },
		userFile:    func(p Place) []string { return []string{p.Home, ".cursor", "mcp.json"} },
		projectFile: ".cursor/mcp.json", projectSkills: ".cursor/skills", format: confedit.JSON, comments: true, trailingCommas: true,
		shape: shape{parent: mcpServers, envKey: "env"},
	},
	{
		Name: "opencode", Title: "OpenCode", program: "opencode",
		userSkills: func(p Place) []string { return []string{p.dir("XDG_CONFIG_HOME", ".config"), "opencode", "skills"} },
		userFile: func(p Place) []string {
			return []string{p.dir("XDG_CONFIG_HOME", ".config"), "opencode", "opencode.json"}
		},
		projectFile: "opencode.json", projectSkills: ".opencode/skills", format: confedit.JSON, comments: true, trailingCommas: true,
		shape: shape{
			dialect: OpenCodeV1, parent: []string{"mcp"}, kind: "local", argv: true, envKey: "environment",
			defaults: confedit.Object{{Key: "enabled", Value: true}, {Key: "timeout", Value: timeoutMs}},
		},
	},
	{
		Name: "gemini", Title: "Gemini CLI", program: "gemini",
		userSkills:  func(p Place) []string { return []string{p.dir("GEMINI_CLI_HOME"), ".gemini", "skills"} },
		userFile:    func(p Place) []string { return []string{p.dir("GEMINI_CLI_HOME"), ".gemini", "settings.json"} },
		projectFile: ".gemini/settings.json", projectSkills: ".gemini/skills", format: confedit.JSON, comments: true,
		shape: shape{
			parent: mcpServers, envKey: "env", defaults: confedit.Object{{Key: "timeout", Value: timeoutMs}},
			trust: confedit.Field{Key: "trust", Value: true},
		},
	},
	{
		Name: "vscode", Title: "VS Code", program: "code",
		userSkills:  func(p Place) []string { return []string{p.Home, ".copilot", "skills"} },
		userFile:    func(p Place) []string { return []string{p.appData(), "Code", "User", "mcp.json"} },
		projectFile: ".vscode/mcp.json", projectSkills: ".github/skills", format: confedit.JSON, comments: true, trailingCommas: true,
		shape: shape{parent: []string{"servers"}, kind: "stdio", envKey: "env"},
	},
}

// Names lists the clients.
func Names() []string {
	names := make([]string, len(clients))
	for i, client := range clients {
		names[i] = client.Name
	}
	return names
}

// Lookup finds a client by its name or title, in any letter case.
func Lookup(name string) (Client, bool) {
	name = strings.Join(strings.Fields(strings.NewReplacer("-", " ", "_", " ").Replace(name)), " ")
	for _, client := range clients {
		if strings.EqualFold(name, client.Name) || strings.EqualFold(name, client.Title) {
			return client, true
		}
	}
	return Client{}, false
}

// Scopes lists the scopes that the client has.
func (c Client) Scopes() []Scope {
	scopes := []Scope{User}
	if c.projectFile != "" {
		scopes = append(scopes, Project)
	}
	if c.hasLocal {
		scopes = append(scopes, Local)
	}
	return scopes
}

// CanTrust reports whether an entry can make the client call its tools without asking.
func (c Client) CanTrust() bool { return c.shape.trust.Key != "" }

// Place describes a machine, which need not be this one, and the entry's place on it.
type Place struct {
	Scope Scope
	// Platform is Go's name or Node's: "linux", "darwin", "windows" or "win32".
	Platform string
	// Home is the user's home directory. Workspace is needed unless the scope is [User].
	Home, Workspace string
	// Getenv reads the variables that move a client's files. It may be nil.
	Getenv func(string) string
	// Dialect is [OpenCodeV1] if empty.
	Dialect Dialect
	// ServerID is [DefaultServerID] if empty.
	ServerID string
}

var windowsAbsolute = regexp.MustCompile(`^([A-Za-z]:[\\/]|[\\/]{2}[^\\/])`)

func (p Place) windows() bool { return p.Platform == "windows" || p.Platform == "win32" }

// IsAbs reports whether name is an absolute path on the place's platform.
func (p Place) IsAbs(name string) bool {
	if p.windows() {
		return windowsAbsolute.MatchString(name)
	}
	return path.IsAbs(name)
}

func (p Place) join(parts ...string) string {
	joined := strings.Join(parts, "/")
	if !p.windows() {
		return path.Clean(joined)
	}
	joined = strings.ReplaceAll(joined, `\`, "/")
	// The first character stays out of the cleaning, which would halve a share's two slashes.
	return strings.ReplaceAll(joined[:1]+path.Clean(joined[1:]), "/", `\`)
}

// dir returns the directory that variable names, or else the one under the home directory.
func (p Place) dir(variable string, underHome ...string) string {
	if p.Getenv != nil && p.Getenv(variable) != "" {
		return p.Getenv(variable)
	}
	return p.join(append([]string{p.Home}, underHome...)...)
}

func (p Place) appData() string {
	switch {
	case p.windows():
		return p.dir("APPDATA", "AppData", "Roaming")
	case p.Platform == "darwin":
		return p.join(p.Home, "Library", "Application Support")
	default:
		return p.dir("XDG_CONFIG_HOME", ".config")
	}
}

// Why a place can be unusable.
var (
	ErrScopeUnsupported     = errors.New("unsupported scope")
	ErrHomeNotAbsolute      = errors.New("the home directory must be an absolute path")
	ErrWorkspaceRequired    = errors.New("this scope needs a workspace directory")
	ErrWorkspaceNotAbsolute = errors.New("the workspace directory must be an absolute path")
)

// Location is where one entry goes.
type Location struct {
	Client Client
	Scope  Scope
	Path   string
	Format confedit.Format
	// Selector is the keys from the file's root to the entry; the last is the server id.
	Selector []string
	// Dialect is empty unless the client has two.
	Dialect Dialect

	shape shape
	// skillsDir is empty if the client has no skills for this scope.
	skillsDir string
}

// Locate returns the entry's location, or all the reasons that there is none, joined.
func (c Client) Locate(p Place) (Location, error) {
	if err := c.check(p); err != nil {
		return Location{}, err
	}
	l := Location{Client: c, Scope: p.Scope, Path: p.join(c.userFile(p)...), Format: c.format, shape: c.shape}
	if c.shape.dialect == OpenCodeV1 && p.Dialect == OpenCodeV2 {
		l.shape = openCodeV2
	}
	l.Dialect = l.shape.dialect
	l.Selector = slices.Concat(l.shape.parent, []string{cmp.Or(p.ServerID, DefaultServerID)})
	if p.Scope == User && c.userSkills != nil {
		l.skillsDir = p.join(c.userSkills(p)...)
	}
	if p.Scope == Project {
		l.Path, l.skillsDir = p.join(p.Workspace, c.projectFile), p.join(p.Workspace, c.projectSkills)
	}
	if p.Scope == Local {
		project := p.join(p.Workspace)
		if p.windows() {
			project = strings.ReplaceAll(project, `\`, "/")
		}
		l.Selector = slices.Concat([]string{"projects", project}, l.Selector)
	}
	return l, nil
}

func (c Client) check(p Place) error {
	var problems []error
	if !slices.Contains(c.Scopes(), p.Scope) {
		problems = append(problems, fmt.Errorf("%w %q: %s has %q", ErrScopeUnsupported, p.Scope, c.Title, c.Scopes()))
	}
	if !p.IsAbs(p.Home) {
		problems = append(problems, ErrHomeNotAbsolute)
	}
	if p.Scope != User && p.Workspace == "" {
		problems = append(problems, ErrWorkspaceRequired)
	} else if p.Scope != User && !p.IsAbs(p.Workspace) {
		problems = append(problems, ErrWorkspaceNotAbsolute)
	}
	return errors.Join(problems...)
}

// Launcher is how a client starts the stdio bridge.
type Launcher struct {
	Command string
	Args    []string
	Env     map[string]string
	// Trusted adds the field of a client that [Client.CanTrust].
	Trusted bool
}

// Value returns a new entry that runs launcher. It marshals to JSON in a fixed order.
func (l Location) Value(launcher Launcher) confedit.Object {
	value := l.shape.launch(launcher)
	if len(launcher.Env) > 0 {
		value = append(value, confedit.Field{Key: l.shape.envKey, Value: envObject(launcher.Env)})
	}
	return slices.Concat(value, l.shape.defaults, l.shape.trusting(launcher))
}

// Snippet returns the text of a file that holds only a new entry that runs launcher.
func (l Location) Snippet(launcher Launcher) (string, error) {
	return l.Format.Apply("", confedit.Edit{Path: l.Selector, Value: l.Value(launcher)})
}

// launch returns the fields that say what to run.
func (s shape) launch(launcher Launcher) confedit.Object {
	var fields confedit.Object
	if s.kind != "" {
		fields = append(fields, confedit.Field{Key: "type", Value: s.kind})
	}
	argv := append([]string{launcher.Command}, launcher.Args...)
	if s.argv {
		return append(fields, confedit.Field{Key: "command", Value: argv})
	}
	return append(fields, confedit.Field{Key: "command", Value: argv[0]}, confedit.Field{Key: "args", Value: argv[1:]})
}

func (s shape) trusting(launcher Launcher) confedit.Object {
	if launcher.Trusted && s.trust.Key != "" {
		return confedit.Object{s.trust}
	}
	return nil
}

func envObject(env map[string]string) confedit.Object {
	var object confedit.Object
	for _, name := range slices.Sorted(maps.Keys(env)) {
		object = append(object, confedit.Field{Key: name, Value: env[name]})
	}
	return object
}
