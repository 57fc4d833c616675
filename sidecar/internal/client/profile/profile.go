// Package profile reads and changes our row's settings in a Harness profile, from outside the Harness.
package profile

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	dshmcp "dsh-mcp"
	"dsh-mcp/cordis/patch"
	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/base/suggest"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/endpoint"
)

// row is the one that the bundle's own patch file inserts.
var row = patch.Row{ID: "dsh-mcp-server", Name: dshmcp.Name()}

// Profile is one profile of a Harness's home.
type Profile struct {
	Home, Name string
	// Installed says whether it has the bundle; Alone, that no other profile has.
	Installed, Alone bool
}

// Find returns the named profile. Without a name it is the one that has the bundle, or the
// Harness's default if none has.
func Find(home, name string) (Profile, error) {
	having, err := patch.ProfilesWith(home, row.Name)
	switch {
	case name != "" && endpoint.ProfileSegment(name) != name:
		return Profile{}, fmt.Errorf("%q is not a profile's name", name)
	case name != "":
		if _, err := os.Stat(patch.ProfileDir(home, name)); err != nil && len(having) > 0 {
			return Profile{}, fmt.Errorf("%s has no profile %q; the bundle is in %s%s", home, name, strings.Join(having, ", "), suggest.Hint(name, having))
		}
	case err != nil:
		return Profile{}, err
	case len(having) > 1:
		return Profile{}, fmt.Errorf("the profiles %s all have the bundle; choose one with --profile", strings.Join(having, ", "))
	case len(having) == 1:
		name = having[0]
	default:
		name = endpoint.DefaultProfile
	}
	others := slices.ContainsFunc(having, func(other string) bool { return other != name })
	return Profile{Home: home, Name: name, Installed: slices.Contains(having, name), Alone: !others}, nil
}

// Settings is our row as a patch file has it.
type Settings struct {
	// File is the profile's patch file, unless the home's overrides it.
	File file.Document

	profile    Profile
	overridden bool
	text       string
	values     any
}

// Read returns the settings that are in force once the Harness has loaded them.
func (p Profile) Read() (Settings, error) {
	dir := patch.ProfileDir(p.Home, p.Name)
	if _, err := os.Stat(dir); errors.Is(err, os.ErrNotExist) {
		return Settings{}, fmt.Errorf("%s has no profile %q; install the bundle with `dsh plugin --profile %[2]s add`, or give --dsh-home", p.Home, p.Name)
	}
	settings, found, err := p.read(p.Home)
	if err != nil || found {
		settings.overridden = true
		return settings, err
	}
	settings, _, err = p.read(dir)
	return settings, err
}

func (p Profile) read(dir string) (s Settings, found bool, err error) {
	s.profile = p
	if s.File, err = file.ReadDocument(filepath.Join(dir, patch.FileName)); err != nil {
		return s, false, err
	}
	s.text = s.File.Text
	if s.values, found, err = row.Config(s.text); err != nil {
		return s, false, fmt.Errorf("cannot use %s: %w; correct that and try again", s.File.Path, err)
	}
	return s, found, nil
}

// StateHome returns the home under which the sidecar keeps its files. A !!js dshHome cannot be followed.
func (s Settings) StateHome() string {
	value, _ := s.at("dshHome")
	if path, _ := value.(string); filepath.IsAbs(endpoint.ExpandTilde(strings.TrimSpace(path))) {
		return endpoint.Home(path)
	}
	return s.profile.Home
}

// Publishes reports whether the sidecar is to write its endpoint file.
func (s Settings) Publishes() bool {
	parsed, _ := s.parse()
	return parsed.WriteEndpointFile
}

// Problems returns what the sidecar will find wrong, as far as that can be told from outside.
func (s Settings) Problems() []config.Problem {
	_, problems := s.parse()
	return problems
}

func (s Settings) parse() (config.Config, []config.Problem) {
	encoded, _ := json.Marshal(withoutExpressions(s.values)) // What JSON cannot hold counts as unset.
	return config.Parse(encoded, nil)
}

// withoutExpressions drops each key whose value only the Harness can work out.
func withoutExpressions(value any) any {
	mapping, isMapping := value.(map[string]any)
	if !isMapping {
		if isComputed(value) {
			return nil
		}
		return value
	}
	known := map[string]any{}
	for key, inner := range mapping {
		if !isComputed(inner) {
			known[key] = withoutExpressions(inner)
		}
	}
	return known
}

func isComputed(value any) bool {
	list, _ := value.([]any)
	_, computed := value.(patch.Expression)
	return computed || slices.ContainsFunc(list, isComputed)
}
