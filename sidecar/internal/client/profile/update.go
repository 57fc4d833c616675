package profile

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"time"

	"github.com/gofrs/flock"

	"dsh-mcp/sidecar/internal/endpoint"
)

const lockRetry = 50 * time.Millisecond

// Outcome is what came of an update.
type Outcome struct {
	Settings Settings
	// Changed says whether the file's values changed.
	Changed bool
	Reload  Reload
	// Problems are what the running sidecar says closes a route.
	Problems []string
}

// Update saves the settings that change returns, and waits until a running sidecar states the
// named key's value, so that the next command meets it. Updates of one profile take turns.
func (p Profile) Update(ctx context.Context, name string, change func(Settings) (Settings, error)) (Outcome, error) {
	// A refusal comes first, so that it leaves nothing behind, not even the lock's directory.
	if _, _, err := p.preview(change); err != nil {
		return Outcome{}, err
	}
	unlock, err := p.lock(ctx)
	if err != nil {
		return Outcome{}, err
	}
	defer unlock()
	before, after, err := p.preview(change)
	if err != nil {
		return Outcome{}, err
	}
	running, loaded := before.running(), before.loaded()
	if private := after.holdsSecret(); after.text != before.text || private && !before.File.Private() {
		if err := before.File.Replace(after.text, private); err != nil {
			return Outcome{}, err
		}
	}
	outcome := Outcome{Settings: after, Changed: !reflect.DeepEqual(before.values, after.values)}
	switch {
	case !outcome.Changed && (!running || after.inEffect(name, loaded)):
		outcome.Reload = Unchanged
	case !running:
		outcome.Reload = NotRunning
	default:
		outcome.Reload = after.awaitReload(ctx, name, loaded.InstanceID)
	}
	if running && outcome.Reload != NotSeen {
		outcome.Problems = after.loaded().Problems
	}
	return outcome, nil
}

// ForgetGeneratedToken ends the generated token for good, so that it cannot return when a fixed one is unset.
func (s Settings) ForgetGeneratedToken() error {
	if err := os.Remove(endpoint.TokenPath(s.StateHome(), s.profile.Name)); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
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
