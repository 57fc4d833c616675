// Package sidecar wires the product together: the settings, the engine, the vocabularies and
// their routes.
package sidecar

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"gopkg.in/natefinch/lumberjack.v2"

	dshmcp "dsh-mcp"
	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/isotime"
	"dsh-mcp/sidecar/internal/client/launcher"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/endpoint"
	"dsh-mcp/sidecar/internal/engine"
	"dsh-mcp/sidecar/internal/relay"
	"dsh-mcp/sidecar/internal/server/admin"
	"dsh-mcp/sidecar/internal/server/dshtools"
	"dsh-mcp/sidecar/internal/server/edge"
)

// drainLimit is how long calls in flight get at disposal. The Harness itself waits only 5 s.
const drainLimit = 2 * time.Second

// Serve runs this process as the bundle's sidecar, until its row is disposed or the Harness is gone.
func Serve() { cordis.Serve(activate) }

// activation is one load of the row, with its settings read.
type activation struct {
	*cordis.Activation
	config   config.Config
	problems []config.Problem
	home     string
	engine   *engine.Engine
	// ready closes when every route has its handler. Requests wait for that.
	ready chan struct{}
	// inFlight is read-locked by each request, so that draining can wait for them all.
	inFlight sync.RWMutex
	// rewrites are the attempts at files that could not be written at once.
	rewrites sync.WaitGroup
}

func activate(ctx context.Context, loaded *cordis.Activation) (err error) {
	a := &activation{Activation: loaded, ready: make(chan struct{})}
	a.config, a.problems = config.Parse(a.Config, a.Env)
	a.home = cmp.Or(a.config.DSHHome, a.Home)
	dir := endpoint.StateDir(a.home, a.Profile)
	defer logToFile(a.Logger, dir)()
	for _, problem := range a.problems {
		a.Logger.Warn(problem.Message)
	}
	// Clients' entries run a copy of this program, which must follow an upgrade.
	if err := launcher.Refresh(dir); err != nil {
		a.Logger.Warn(fmt.Sprintf("clients go on with the older bridge: %v; run `dsh-mcp setup CLIENT` again", err))
	}

	options := engine.Options{Host: a.Host, Config: &a.config, Dir: dir, Home: a.home, Logger: a.Logger}
	feed := relay.NewFeed()
	if a.config.Relay.Enabled {
		options.Observer = feed
	}
	if a.engine, err = engine.Open(ctx, options); err != nil {
		return err
	}
	defer a.engine.Close()
	clientsFile := cmp.Or(a.config.ClientsFile, filepath.Join(a.home, "mcp", "dsh-mcp-clients.json"))
	if err := a.engine.Auth.ImportClients(ctx, clientsFile); err != nil {
		a.Logger.Warn(fmt.Sprintf("%s was not imported, so its sessions have no owner: %v", clientsFile, err))
	}
	// Relay's route is claimed last: opening it can be slow, and the shim drops routes that come late.
	file, err := a.serveTools(ctx)
	if err != nil {
		return err
	}
	withdraw, unpublish := func() {}, func() {}
	if a.config.Relay.Enabled {
		withdraw = a.serveRelay(ctx, feed)
	}
	// Published first, so that a caller whose token is refused finds the new one.
	if file != nil {
		unpublish = a.publish(ctx, *file)
	}
	close(a.ready)
	withdrawSettings := a.stateSettings(ctx)
	<-ctx.Done()
	a.rewrites.Wait()
	withdrawSettings()
	unpublish()
	withdraw()
	a.drain()
	return nil
}

// logToFile keeps everything that is logged in a file of bounded size.
func logToFile(logger hclog.Logger, dir string) (stop func()) {
	intercepted, ok := logger.(hclog.InterceptLogger)
	// lumberjack would make the directory readable by all.
	if !ok || os.MkdirAll(dir, 0o700) != nil {
		return func() {}
	}
	file := &lumberjack.Logger{Filename: filepath.Join(dir, endpoint.LogName), MaxSize: 2, MaxBackups: 1}
	sink := hclog.NewSinkAdapter(&hclog.LoggerOptions{Output: file, Level: hclog.Info})
	intercepted.RegisterSink(sink)
	return func() {
		intercepted.DeregisterSink(sink)
		_ = file.Close()
	}
}

// serveTools claims the endpoint's routes, and returns the file that tells clients where they are, if any.
func (a *activation) serveTools(ctx context.Context) (file *endpoint.File, err error) {
	url := a.config.BaseURL(config.ListenerURL(a.Origin, a.BindHost, a.Port), a.Port) + a.config.Path
	tools := dshtools.New(dshtools.Options{
		Engine: a.engine, Config: &a.config, Profile: a.Profile, Home: a.home, URL: url, StartedAt: time.UnixMilli(a.StartedAt),
	})
	management := admin.New(a.engine, &a.problems)
	tools.Logger, management.Logger = a.Logger, a.Logger
	options := edge.Options{
		Config: &a.config, Port: a.Port, Token: a.mainToken(ctx), SelfcheckToken: a.selfcheckToken(),
		ClientToken: a.engine.Auth.TokenHolder, Trusted: cordis.Trusted, Seen: a.engine.Auth.Seen,
	}
	err = a.route(ctx, a.config.Path, edge.Main(tools, options))
	if err == nil {
		err = a.route(ctx, a.config.Path+admin.Subpath,
			edge.Main(management, edge.Options{Config: &a.config, Port: a.Port, Token: options.Token, MainTokenOnly: true}))
	}
	if errors.Is(err, cordis.ErrRouteTaken) {
		a.Logger.Warn(fmt.Sprintf("another plugin serves %s, so there is no MCP endpoint; remove that plugin, or set this row's path",
			a.config.Path))
		return nil, nil
	}
	if err != nil || a.config.Closed != "" || !a.config.WriteEndpointFile {
		return nil, err
	}
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return &endpoint.File{
		URL: url, Token: options.Token, SelfcheckToken: options.SelfcheckToken, Path: a.config.Path,
		PID: a.HarnessPID, SidecarPID: os.Getpid(), Version: dshmcp.Version(), ServerName: dshtools.ServerName,
		InstanceID: a.ID, StartedAt: isotime.FromMs(a.StartedAt), UpdatedAt: isotime.Now(), Profile: a.Profile,
		StdioBridge: filepath.Join(a.BundleDir, "bin", "dsh-mcp-stdio.mjs"), StdioCommand: []string{executable, "stdio"},
		Tools: tools.ToolNames(),
	}, nil
}

// selfcheckToken outlasts a sidecar, and tells nothing of the main token.
func (a *activation) selfcheckToken() string {
	mac := hmac.New(sha256.New, []byte(a.Secret))
	mac.Write([]byte("selfcheck"))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// route serves a path, and counts its requests for draining.
func (a *activation) route(ctx context.Context, path string, handler http.Handler) error {
	return a.Route(ctx, path, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		<-a.ready
		a.inFlight.RLock()
		defer a.inFlight.RUnlock()
		handler.ServeHTTP(w, r)
	}))
}

// drain lets the calls in flight answer before the engine closes under them. Waits have been released.
func (a *activation) drain() {
	drained := make(chan struct{})
	go func() {
		a.inFlight.Lock()
		defer a.inFlight.Unlock()
		close(drained)
	}()
	select {
	case <-drained:
	case <-time.After(drainLimit):
	}
}
