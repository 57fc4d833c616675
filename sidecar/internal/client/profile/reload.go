package profile

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"dsh-mcp/sidecar/internal/base/process"
	"dsh-mcp/sidecar/internal/endpoint"
)

const (
	// reloadLimit covers the old sidecar's draining and the new one's start.
	reloadLimit = 20 * time.Second
	// touchEvery is how often to touch the file: the Harness's watcher drops a change that comes
	// within 50 ms of another, or before it has started.
	touchEvery = 1500 * time.Millisecond
	lookEvery  = 25 * time.Millisecond
)

// Reload says what the Harness made of an update.
type Reload string

// The outcomes of an update.
const (
	// Unchanged means that the file had the value already, and so has any running sidecar.
	Unchanged Reload = "unchanged"
	// NotRunning means that no running Harness has loaded the profile's row.
	NotRunning Reload = "notRunning"
	Reloaded   Reload = "reloaded"
	NotSeen    Reload = "notSeen"
)

func (s Settings) loaded() endpoint.Loaded {
	return endpoint.ReadLoaded(endpoint.LoadedPath(s.StateHome(), s.profile.Name))
}

// running reports whether a Harness has the row loaded, or is between two loads of it.
func (s Settings) running() bool {
	// A sidecar publishes its endpoint a moment before it states its settings.
	if published, err := endpoint.Read(endpoint.ProfilePath(s.StateHome(), s.profile.Name)); err == nil && !process.Gone(published.PID) {
		return true
	}
	loaded := s.loaded()
	if loaded.PID == 0 || process.Gone(loaded.PID) {
		return false
	}
	return loaded.UnloadedAt.IsZero() || time.Since(loaded.UnloadedAt) < reloadLimit && s.profile.DisabledIn() == ""
}

// inEffect reports whether a live sidecar states the value that the settings give a key.
func (s Settings) inEffect(name string, loaded endpoint.Loaded) bool {
	// A nested key may be written as part of its parent's value.
	top, _, _ := strings.Cut(name, ".")
	value, set := s.at(top)
	digest, stated := loaded.Digests[top]
	return isLive(loaded) && set == stated && (!set || agrees(value, digest))
}

func isLive(loaded endpoint.Loaded) bool {
	return loaded.PID != 0 && !process.Gone(loaded.PID) && loaded.UnloadedAt.IsZero()
}

// NotLoaded names the keys for which a live sidecar has another value than the file.
func (s Settings) NotLoaded() []string {
	loaded := s.loaded()
	if !isLive(loaded) {
		return nil
	}
	values, _ := s.values.(map[string]any)
	names := slices.AppendSeq(slices.Collect(maps.Keys(values)), maps.Keys(loaded.Digests))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return s.inEffect(name, loaded) })
}

// agrees takes the sidecar's word for whatever only the Harness can work out.
func agrees(value, digest any) bool {
	mapping, isMapping := value.(map[string]any)
	if !isMapping {
		return isComputed(value) || digest == endpoint.Digest(value)
	}
	digests, isMapping := digest.(map[string]any)
	for key, inner := range mapping {
		if !agrees(inner, digests[key]) {
			return false
		}
	}
	return isMapping && len(digests) == len(mapping)
}

// awaitReload waits until the sidecar states the key's value. What the stale instance states
// counts only after a while: it may be about to give way to an edit that came before this one.
func (s Settings) awaitReload(ctx context.Context, name, stale string) Reload {
	ctx, cancel := context.WithTimeout(ctx, reloadLimit)
	defer cancel()
	for look, touch := time.Tick(lookEvery), time.Tick(touchEvery); ; {
		if loaded := s.loaded(); loaded.InstanceID != stale && s.inEffect(name, loaded) {
			return Reloaded
		}
		select {
		case <-look:
		case now := <-touch:
			_ = os.Chtimes(s.File.Path, now, now)
			stale = ""
		case <-ctx.Done():
			return NotSeen
		}
	}
}
