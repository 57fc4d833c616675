package cordis

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/hashicorp/go-hclog"
)

// ErrRouteTaken means that the path is served already, as by another plugin.
var ErrRouteTaken = errors.New("this path is served already")

// Activation is one load of the bundle's row. A sidecar that is restarted gets the same one.
type Activation struct {
	ID string `json:"id"`
	// Secret is 32 random bytes in base64url, known only to the shim and its sidecars.
	Secret string `json:"secret"`
	// Config is the row's config, in which undefined has become null.
	Config json.RawMessage `json:"config"`

	// Home is the Harness's own home, whatever the row says.
	Home      string `json:"home"`
	Profile   string `json:"profile"`
	BundleDir string `json:"bundleDir"`
	BindHost  string `json:"bindHost"`
	Port      int    `json:"port"`
	// Origin is where the Harness says that it listens, which may be HTTPS or not loopback. Old lines do not say.
	Origin     string `json:"origin"`
	HarnessPID int    `json:"harnessPid"`
	StartedAt  int64  `json:"startedAt"`
	// Env holds the Harness's DSH_RELAY_* variables, DSH_WEB_URL and DSH_PROFILE.
	Env map[string]string `json:"env"`

	Host Host `json:"-"`
	// Logger sends warnings to the Harness's stderr. It is an [hclog.InterceptLogger].
	Logger hclog.Logger `json:"-"`

	socket *socket
	routes *routeTable
}

// Route serves exactly path on the Harness's web server, or fails with [ErrRouteTaken].
//
// A request has its real RemoteAddr and Host, and its context ends when the client leaves. Its
// body is taken from the network only when read. The ResponseWriter is an [http.Flusher].
func (a *Activation) Route(ctx context.Context, path string, handler http.Handler) error {
	if _, taken := a.routes.LoadOrStore(path, handler); taken {
		return fmt.Errorf("claiming %s again: %w", path, ErrRouteTaken)
	}
	claimed, err := call[bool](ctx, a.socket, "route", fields{"path": path})
	if err == nil && !claimed {
		err = ErrRouteTaken
	}
	if err != nil {
		return fmt.Errorf("claiming %s: %w", path, err)
	}
	return nil
}

// RemoveOnDispose has the shim remove a JSON file at disposal if its instanceId is still a.ID,
// even if no sidecar is running then.
func (a *Activation) RemoveOnDispose(ctx context.Context, path string) error {
	return do(ctx, a.socket, "removeOnDispose", fields{"path": path})
}

// Rows returns the package names of the Harness's enabled rows.
func (a *Activation) Rows(ctx context.Context) ([]string, error) {
	return call[[]string](ctx, a.socket, "rows", nil)
}

// SignInURL returns the address that signs a browser in to the page at pageURL, or pageURL itself
// if the page needs no sign-in. Whoever has it controls the Harness, so it is only for opening a browser.
func (a *Activation) SignInURL(ctx context.Context, pageURL string) (string, error) {
	return call[string](ctx, a.socket, "signInUrl", fields{"pageUrl": pageURL})
}
