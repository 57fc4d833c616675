package endpoint

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"time"

	"dsh-mcp/sidecar/internal/base/file"
)

// Loaded is a sidecar's statement of the settings that it runs with.
type Loaded struct {
	InstanceID string `json:"instanceId"`
	// PID is the Harness's.
	PID int `json:"pid"`
	// Digests is the row's config with a [Digest] in the place of each value, so that it holds no token.
	Digests map[string]any `json:"digests"`
	// Problems are those that close a route.
	Problems []string `json:"problems,omitempty"`
	// UnloadedAt is set once the sidecar has stopped. The file stays, since a reload may follow.
	UnloadedAt time.Time `json:"unloadedAt,omitzero"`
}

// ReadLoaded returns the statement at path, or a zero one if there is none to read.
func ReadLoaded(path string) Loaded {
	var loaded Loaded
	if data, err := file.ReadText(path); err != nil || json.Unmarshal(data, &loaded) != nil {
		return Loaded{}
	}
	return loaded
}

// Digests returns [Loaded.Digests] for a row's config.
func Digests(row json.RawMessage) map[string]any {
	var values map[string]any
	_ = json.Unmarshal(row, &values) // A config that is no mapping sets nothing.
	return digestAll(values)
}

func digestAll(values map[string]any) map[string]any {
	digests := make(map[string]any, len(values))
	for key, value := range values {
		if nested, isMapping := value.(map[string]any); isMapping {
			digests[key] = digestAll(nested)
		} else {
			digests[key] = Digest(value)
		}
	}
	return digests
}

// Digest identifies a value by its JSON.
func Digest(value any) string {
	encoded, _ := json.Marshal(value) // What JSON cannot hold matches nothing that a sidecar was sent.
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:])
}
