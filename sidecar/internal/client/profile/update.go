package profile

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/gofrs/flock"

	"dsh-mcp/sidecar/internal/base/process"
	"dsh-mcp/sidecar/internal/endpoint"
)

const (
	// reloadPatience covers the old sidecar's draining and the new one's start.
	reloadPatience = 20 * time.Second
	// nudgeAfter is when to touch the file: the Harness's watcher drops a change that comes within
	// 50 ms of another, or before it has started.
	nudgeAfter = 1500 * time.Millisecond
	lockRetry  = 50 * time.Millisecond
)

// Reload says what the Harness made of an update.
type Reload string

// The outcomes of an update.
const (
	Unchanged Reload = "unchanged"
	// NotRunning means that no running Harness publishes an endpoint file for the profile.
	NotRunning Reload = "notRunning"
	Reloaded   Reload = "reloaded"
	NotSeen    Reload = "notSeen"
)

// Update saves the settings that change returns, and waits until a running Harness has loaded
// them, so that the next command meets them. Updates of one profile take turns.
func (p Profile) Update(ctx context.Context, change func(Settings) (Settings, error)) (Settings, Reload, error) {
	// A refusal comes first, so that it leaves nothing behind, not even the lock's directory.
	if _, _, err := p.preview(change); err != nil {
		return Settings{}, "", err
	}
	unlock, err := p.lock(ctx)
	if err != nil {
		return Settings{}, "", err
	}
	defer unlock()
	before, after, err := p.preview(change)
	if err != nil {
		return Settings{}, "", err
	}
	running, absent := endpoint.Read(before.endpointPath())
	if private := after.holdsSecret(); after.text != before.text || private && !before.File.Private() {
		if err := before.File.Replace(after.text, private); err != nil {
			return Settings{}, "", err
		}
	}
	switch {
	case reflect.DeepEqual(before.values, after.values):
		return after, Unchanged, nil
	case absent != nil || process.Gone(running.PID):
		return after, NotRunning, nil
	default:
		return after, after.awaitReload(ctx, before.endpointPath(), running.InstanceID), nil
	}
}

func (p Profile) preview(change func(Settings) (Settings, error)) (before, after Settings, err error) {
	if before, err = p.Read(); err == nil {
		after, err = change(before)
	}
	return before, after, err
}

func (p Profile) lock(ctx context.Context) (unlock func(), err error) {
	dir := endpoint.StateDir(p.Home, p.Name)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, "config.lock"))
	if _, err := lock.TryLockContext(ctx, lockRetry); err != nil {
		return nil, fmt.Errorf("waiting for another change of the settings: %w", err)
	}
	return func() { _ = lock.Unlock() }, nil
}

// awaitReload watches the endpoint file, which each load of the row writes anew.
func (s Settings) awaitReload(ctx context.Context, oldPath, oldInstance string) Reload {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return NotSeen
	}
	defer func() { _ = watcher.Close() }()
	// A closed route is not published either.
	parsed, _ := s.parse()
	path, published := s.endpointPath(), parsed.WriteEndpointFile && parsed.Closed == ""
	if !published {
		path = oldPath
	}
	if os.MkdirAll(filepath.Dir(path), 0o700) != nil || watcher.Add(filepath.Dir(path)) != nil {
		return NotSeen
	}
	ctx, cancel := context.WithTimeout(ctx, reloadPatience)
	defer cancel()
	for nudge := time.After(nudgeAfter); ; {
		file, absent := endpoint.Read(path)
		if absent == nil && file.InstanceID != oldInstance && !process.Gone(file.PID) || absent != nil && !published {
			return Reloaded
		}
		select {
		case <-watcher.Events:
		case <-watcher.Errors:
		case now := <-nudge:
			_ = os.Chtimes(s.File.Path, now, now)
		case <-ctx.Done():
			return NotSeen
		}
	}
}
