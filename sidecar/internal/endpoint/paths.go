package endpoint

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// DefaultProfile is the profile that has the Harness's web server.
const DefaultProfile = "web"

// LogName is the sidecar's log in a [StateDir].
const LogName = "sidecar.log"

// Home returns the Harness's home as an absolute path: flag, else $DSH_HOME, else ~/.dsh.
func Home(flag string) string {
	home := ExpandTilde(cmp.Or(strings.TrimSpace(flag), strings.TrimSpace(os.Getenv("DSH_HOME")), "~/.dsh"))
	if absolute, err := filepath.Abs(home); err == nil {
		return absolute
	}
	return home
}

// ExpandTilde puts the user's directory in place of a leading "~", as a shell would.
func ExpandTilde(path string) string {
	rest, found := strings.CutPrefix(path, "~")
	if !found || (rest != "" && !os.IsPathSeparator(rest[0])) {
		return path
	}
	user, err := os.UserHomeDir()
	if err != nil {
		return path
	}
	return filepath.Join(user, rest)
}

// DefaultPath returns the endpoint file that all profiles of a home share; the last to start has it.
func DefaultPath(home string) string { return filepath.Join(home, "mcp", "dsh-mcp-endpoint.json") }

// StateDir returns the directory of one profile's store, index and log.
func StateDir(home, profile string) string {
	return filepath.Join(home, "mcp", "profiles", ProfileSegment(profile))
}

// ProfilePath returns one profile's own copy of the endpoint file.
func ProfilePath(home, profile string) string {
	return filepath.Join(StateDir(home, profile), "endpoint.json")
}

// TokenPath returns the file that keeps a profile's generated main token.
func TokenPath(home, profile string) string { return filepath.Join(StateDir(home, profile), "token") }

// LoadedPath returns the file that holds a profile's [Loaded].
func LoadedPath(home, profile string) string {
	return filepath.Join(StateDir(home, profile), "loaded.json")
}

// ProfileSegment returns a profile's name as exactly one path element.
func ProfileSegment(profile string) string {
	profile = cmp.Or(profile, DefaultProfile)
	if strings.ContainsAny(profile, `/\:`) || strings.Trim(profile, ".") == "" {
		return strings.ReplaceAll(url.QueryEscape(profile), ".", "%2E")
	}
	return profile
}
