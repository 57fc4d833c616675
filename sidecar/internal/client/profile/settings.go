package profile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"dsh-mcp/cordis/patch"
	"dsh-mcp/sidecar/internal/base/suggest"
	"dsh-mcp/sidecar/internal/client/setup/confedit"
	"dsh-mcp/sidecar/internal/config"
)

const (
	modelKey = "defaultModel"
	relayKey = "relay"
	// relaySwitch holds the value of "relay" when that is a mapping.
	relaySwitch = "relay.enabled"
	hidden      = "(hidden)"
)

var modelParts = []string{modelKey + ".provider", modelKey + ".model", modelKey + ".reasoningEffort"}

// Names lists the keys that can be set.
func Names() []string {
	var names []string
	for _, key := range config.Keys() {
		names = append(names, key.Name)
	}
	return append(names, modelParts...)
}

// Key is like [config.Lookup], but also knows the parts of defaultModel and relay.enabled.
func Key(typed string) (config.Key, error) {
	typed = strings.TrimSpace(typed)
	if strings.EqualFold(typed, relaySwitch) {
		key, err := config.Lookup(relayKey)
		key.Name = relaySwitch
		return key, err
	}
	for _, part := range modelParts {
		if strings.EqualFold(typed, part) {
			return config.Key{Name: part}, nil
		}
	}
	if parent, _, nested := strings.Cut(typed, "."); nested && strings.EqualFold(parent, modelKey) {
		return config.Key{}, fmt.Errorf("there is no setting %q; there are %s%s", typed, strings.Join(modelParts, ", "), suggest.Hint(typed, modelParts))
	}
	return config.Lookup(typed)
}

// Value checks what a person typed for a key, and returns what to store.
func Value(key config.Key, typed string) (any, error) {
	switch typed = strings.TrimPrefix(typed, "\ufeff"); {
	case strings.HasPrefix(strings.TrimSpace(typed), "!!js"):
		return nil, fmt.Errorf("%s would hold that as text; write a !!js expression in %s by hand", key.Name, patch.FileName)
	case key.Name == relaySwitch:
		return config.Value(relayKey, typed)
	case !slices.Contains(modelParts, key.Name):
		return config.Value(key.Name, typed)
	case strings.TrimSpace(typed) == "":
		return nil, fmt.Errorf("%s must not be blank", key.Name)
	default:
		return strings.TrimSpace(typed), nil
	}
}

func (s Settings) at(name string) (any, bool) {
	values, _ := s.values.(map[string]any)
	return confedit.At(values, s.route(name)...)
}

// route returns the keys that lead to a setting. The sidecar also reads one of Relay's that is
// written with its dot, unless the mapping has it too.
func (s Settings) route(name string) []string {
	values, _ := s.values.(map[string]any)
	nested := strings.Split(name, ".")
	_, inMapping := confedit.At(values, nested...)
	_, dotted := values[name]
	if _, unknown := config.Lookup(name); dotted && !inMapping && unknown == nil {
		return []string{name}
	}
	return nested
}

// Default returns the value of a key that is not set and has a default.
func (s Settings) Default(key config.Key) (any, error) {
	if key.Name == "restrictToOwner" {
		parsed, _ := s.parse()
		return parsed.RestrictToOwner, nil // The preset decides.
	}
	return Value(key, key.Default)
}

// Get returns the value that the row gives a key. Secrets below the key are hidden.
func (s Settings) Get(name string) (value any, set bool) {
	if parent, part, nested := strings.Cut(name, "."); nested && len(s.route(name)) > 1 {
		if long := s.longForm(parent); long != nil {
			value, set = long[part]
			return value, set
		}
	}
	value, set = s.at(name)
	if _, isMapping := value.(map[string]any); isMapping {
		value = hideSecrets(name, value)
	}
	return value, set
}

// All returns the row's config, with its secrets hidden.
func (s Settings) All() any {
	if s.values == nil {
		return map[string]any{}
	}
	return hideSecrets("", s.values)
}

func hideSecrets(name string, value any) any {
	mapping, isMapping := value.(map[string]any)
	if !isMapping {
		// An unknown key may be a misspelt secret one.
		if key, err := Key(name); name != "" && (err != nil || key.Secret) {
			return hidden
		}
		return value
	}
	shown := maps.Clone(mapping)
	for part, inner := range mapping {
		shown[part] = hideSecrets(strings.TrimPrefix(name+"."+part, "."), inner)
	}
	return shown
}

func (s Settings) holdsSecret() bool {
	return slices.ContainsFunc(config.Keys(), func(key config.Key) bool {
		value, _ := s.at(key.Name)
		return key.Secret && value != nil
	})
}

// longForm returns the mapping that means the same as a key's one-word value, or nil if it has none.
func (s Settings) longForm(name string) map[string]any {
	word, _ := s.at(name)
	switch word.(type) {
	case bool, string, int64:
		value, _ := config.Value(name, fmt.Sprint(word))
		if on, isSwitch := value.(bool); isSwitch && name == relayKey {
			return map[string]any{"enabled": on}
		}
		mapping, _ := value.(map[string]any)
		return mapping
	default:
		return nil
	}
}

// Set returns the settings with one value changed. Turning Relay off keeps its other settings,
// and changing one of those does not turn it on.
func (s Settings) Set(name string, value any) (Settings, error) {
	old, _ := s.at(name)
	if _, isMapping := old.(map[string]any); isMapping && name == relayKey {
		name = relaySwitch
	}
	if parent, part, nested := strings.Cut(name, "."); nested && len(s.route(name)) > 1 {
		if long := s.longForm(parent); long != nil {
			long[part] = value
			name, value = parent, long
		}
	}
	return s.edited(row.Set(s.text, s.route(name), value))
}

// Unset returns the settings without a key, in a mapping or written with its dot.
func (s Settings) Unset(name string) (Settings, error) {
	if parent, part, nested := strings.Cut(name, "."); nested {
		var err error
		if s, err = s.edited(row.Unset(s.text, []string{name})); err != nil {
			return s, err
		}
		if long := s.longForm(parent); long[part] != nil {
			if delete(long, part); len(long) > 0 {
				return s.Set(parent, long)
			}
			name = parent
		}
	}
	return s.edited(row.Unset(s.text, strings.Split(name, ".")))
}

func (s Settings) edited(text string, err error) (Settings, error) {
	if s.overridden {
		return s, fmt.Errorf("%s gives the row %s a config, which replaces every profile's; edit it there, or move it into the profile's file", s.File.Path, row.ID)
	}
	if err == nil {
		s.text = text
		s.values, _, err = row.Config(text)
	}
	if err != nil {
		return s, fmt.Errorf("cannot change %s: %w", s.File.Path, err)
	}
	return s, nil
}

// Incomplete names the part without which the row's defaultModel has no effect, if any.
func (s Settings) Incomplete() string {
	value, _ := s.at(modelKey)
	if _, isMapping := value.(map[string]any); isMapping {
		for _, part := range modelParts[:2] {
			if _, set := s.at(part); !set {
				return part
			}
		}
	}
	return ""
}
