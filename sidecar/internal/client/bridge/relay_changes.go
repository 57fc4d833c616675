package bridge

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/fsnotify/fsnotify"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const listChanged = "notifications/tools/list_changed"

// observe tells the listeners if the route has come or gone.
func (r *relayRoute) observe(up bool) {
	r.mu.Lock()
	changed := r.up != nil && *r.up != up
	r.up = &up
	listeners := slices.Collect(maps.Values(r.listeners))
	r.mu.Unlock()
	if changed {
		for _, tell := range listeners {
			tell()
		}
	}
}

// listen sets the listener under a key, or removes it if tell is nil.
func (r *relayRoute) listen(key string, tell func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if tell == nil {
		delete(r.listeners, key)
	} else {
		r.listeners[key] = tell
	}
}

// subscribe is how a client of revision 2026-07-28 asks for changes. It lasts until cancelled.
func (r *relayRoute) subscribe(ctx context.Context, id json.RawMessage, notify func([]byte)) ([]byte, error) {
	// A change that comes before the acknowledgement must be told after it.
	changed := make(chan struct{}, 1)
	r.listen(string(id), func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	})
	defer r.listen(string(id), nil)
	meta := map[string]any{mcp.MetaKeySubscriptionID: id}
	notify(outgoing{"method": "notifications/subscriptions/acknowledged", "params": map[string]any{
		"_meta": meta, "notifications": map[string]bool{"toolsListChanged": true},
	}}.encode())
	for {
		select {
		case <-changed:
			notify(outgoing{"method": listChanged, "params": map[string]any{"_meta": meta}}.encode())
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// watchFiles calls look now, and whenever one of the files, which share a directory, may have
// changed. The directory need not exist yet.
func watchFiles(ctx context.Context, files []string, look func()) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	defer func() { _ = watcher.Close() }()
	dir := filepath.Dir(files[0])
	for {
		watched, err := watchNearest(watcher, dir)
		if err != nil {
			return err
		}
		look()
		for relevant := false; !relevant; {
			select {
			case event := <-watcher.Events:
				relevant = slices.Contains(files, event.Name) || event.Name == watched || nearestExisting(dir) != watched
			case <-watcher.Errors:
				relevant = true // Events were lost.
			case <-ctx.Done():
				return nil
			}
		}
	}
}

// watchNearest watches dir, or else the directory in which the way to it will appear.
func watchNearest(watcher *fsnotify.Watcher, dir string) (string, error) {
	for {
		nearest := nearestExisting(dir)
		for _, old := range watcher.WatchList() {
			if old != nearest {
				_ = watcher.Remove(old) // It may have been deleted.
			}
		}
		// Directories may have come or gone before the watch began.
		if err := watcher.Add(nearest); nearestExisting(dir) == nearest {
			return nearest, err
		}
	}
}

func nearestExisting(dir string) string {
	for {
		if _, err := os.Stat(dir); err == nil || dir == filepath.Dir(dir) {
			return dir
		}
		dir = filepath.Dir(dir)
	}
}
