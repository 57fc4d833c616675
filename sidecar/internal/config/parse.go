package config

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Parse reads the row and the variables. It always returns a usable Config: a wrong ordinary
// value gives way to the default, and a wrong value that guards a route closes that route.
func Parse(row json.RawMessage, env map[string]string) (Config, []Problem) {
	p := &parser{config: Config{webURL: strings.TrimSpace(env["DSH_WEB_URL"])}}
	p.parse(p.config.keys(), row, func(name string) string { return env[name] })
	return p.config, p.problems
}

// ParseStandalone is [Parse] for standalone mode, which has variables of its own and no row.
func ParseStandalone(getenv func(string) string) (Config, []Problem) {
	p := new(parser)
	p.parse(append(p.config.keys(), p.config.standaloneKeys()...), nil, getenv)
	return p.config, p.problems
}

type parser struct {
	config   Config
	problems []Problem
	// given names the keys that the user has set.
	given []string
}

func (p *parser) parse(keys []Key, row json.RawMessage, getenv func(string) string) {
	values := p.flatten(row)
	for _, key := range keys {
		if key.Default != "" {
			_, _ = key.kind.set(key.Default) // A test holds each default to its kind.
		}
		value, inRow := values[key.Name]
		if typed := getenv(key.Env); value == nil && strings.TrimSpace(typed) != "" {
			p.set(key, key.Env, typed)
		} else if inRow && key.Name != "" {
			p.set(key, key.Name, value)
		}
	}
	known := names(keys)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !slices.Contains(known, name) {
			p.reportUnknown(name, keys)
		}
	}
	p.derive()
}

// derive fills in the defaults that depend on other keys.
func (p *parser) derive() {
	c := &p.config
	unset := func(name string) bool { return !slices.Contains(p.given, name) }
	c.TurnTimeoutSet = !unset("turnTimeoutMs")
	if unset("restrictToOwner") {
		c.RestrictToOwner = c.Preset != openPreset
	}
	if unset("answerApprovals") {
		c.AnswerApprovals = c.AnswerUserRequests
	}
	if unset("answerQuestions") {
		c.AnswerQuestions = c.AnswerUserRequests
	}
	if relay := &c.Relay; relay.MaxBodyBytes == 0 {
		const escapedUnitBytes = len(`\u0000`)
		images := min(c.MaxPromptImageBytes, int64(c.MaxImages)*c.MaxImageBytes)
		relay.MaxBodyBytes = int64(base64.StdEncoding.EncodedLen(int(images))+relay.MaxTaskCharacters*escapedUnitBytes) + mib
	}
}

// flatten returns the row's values by the names of their keys.
func (p *parser) flatten(row json.RawMessage) map[string]any {
	var values map[string]any
	if len(row) > 0 && json.Unmarshal(row, &values) != nil {
		p.report("config", bothRoutes, "the row's config must be a mapping of keys to values")
	}
	if nested, ok := values["relay"].(map[string]any); ok {
		delete(values, "relay")
		for name, value := range nested {
			if name == "enabled" {
				values["relay"] = value
			} else {
				values[relayPrefix+name] = value
			}
		}
	}
	return values
}

func (p *parser) set(key Key, source string, value any) {
	typed, isString := value.(string)
	typed = strings.TrimSpace(typed)
	switch {
	// A !!js template turns an unset variable into a word that anybody could guess.
	case key.Secret && (value == nil || typed == "undefined" || typed == "null"):
		p.report(source, 0, source+" has no value (is its variable unset?); a generated token is in use")
		return
	case key.closes != 0 && value == nil && key.Name != "relay":
		p.report(source, 0, source+" has no value (is its variable unset?); using the default")
		return
	case value == nil, key.closes == 0 && isString && typed == "":
		return
	}
	kept, err := key.kind.set(value)
	wrong := source + " must be " + key.Accepts()
	switch {
	case errors.Is(err, errClamped):
		p.report(source, 0, fmt.Sprintf("%s; using %v", wrong, kept))
	case err != nil && key.closes != 0:
		p.report(source, key.closes, wrong)
	case err != nil:
		p.report(source, 0, wrong+"; using "+cmp.Or(key.Default, "the default"))
		return
	}
	p.given = append(p.given, key.Name)
}

// keyPart stops where a value may begin: YAML reads "token:abc" as one key.
var keyPart = regexp.MustCompile(`^[\p{L}\d_.-]{0,40}`)

func (p *parser) reportUnknown(name string, keys []Key) {
	name = keyPart.FindString(strings.TrimSpace(name))
	meant, ok := nearest(name, keys)
	switch {
	case !ok:
		p.report(name, 0, fmt.Sprintf("unknown key %q is ignored", name))
	case meant.closes == 0:
		p.report(name, 0, fmt.Sprintf("unknown key %q is ignored; did you mean %s?", name, meant.Name))
	default:
		p.report(name, meant.closes, fmt.Sprintf("unknown key %q looks like %s, which is never guessed", name, meant.Name))
	}
}

func (p *parser) report(key string, closes routes, message string) {
	if closes&mainRoute != 0 {
		p.config.Closed = cmp.Or(p.config.Closed, message)
	}
	if closes&relayRoute != 0 {
		p.config.Relay.Closed = cmp.Or(p.config.Relay.Closed, message)
	}
	message += map[routes]string{
		mainRoute:  "; the MCP route is closed until that is corrected",
		relayRoute: "; Relay's route is closed until that is corrected",
		bothRoutes: "; both routes are closed until that is corrected",
	}[closes]
	p.problems = append(p.problems, Problem{Key: key, Message: message, Fatal: closes != 0})
}
