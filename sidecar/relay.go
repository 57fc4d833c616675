package sidecar

import (
	"context"
	"net/http"
	"slices"
	"time"

	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/relay"
	"dsh-mcp/sidecar/internal/relay/relayfiles"
	"dsh-mcp/sidecar/internal/server/edge"
)

// serveRelay serves Relay's route and publishes its files, unless Relay itself is there to do so.
// No failure here touches the product's own route. It returns the function that withdraws the files.
func (a *activation) serveRelay(ctx context.Context, feed *relay.Feed) (withdraw func()) {
	settings, runs := a.config.Relay, a.engine
	if rows, _ := a.Rows(ctx); slices.Contains(rows, relayfiles.PackageName) {
		a.reportRelay(relayfiles.PackageName + " is installed too, so its route and files are left to it; " +
			"remove that bundle to switch over, or set relay: false")
		return func() {}
	}
	// The route is claimed before any file is touched.
	var handler http.Handler
	err := a.route(ctx, settings.Route, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler.ServeHTTP(w, r) }))
	if err != nil {
		a.reportRelay("Relay's route is not served; change relay.route, or set relay: false: " + err.Error())
		return func() {}
	}

	files := &relayfiles.Publisher{
		Settings: &settings, Home: a.Home, Profile: a.Profile, WebURL: config.ListenerURL(a.Origin, a.BindHost, a.Port),
		Port: a.Port, HarnessPID: a.HarnessPID, StartedAt: time.UnixMilli(a.StartedAt),
	}
	options, set := edge.RelayOptions{Config: &settings, Port: a.Port, Seen: runs.Auth.Seen}, relay.Offline()
	var unsaved error
	if settings.Closed == "" {
		if options.Token, unsaved = files.Token(edge.NewToken()); options.Token == "" {
			settings.Closed = "the token file cannot be used; repair or remove it, then restart the Harness: " + unsaved.Error()
			a.reportRelay("Relay's route is closed: " + settings.Closed)
		}
	}
	if settings.Closed == "" {
		set = relay.Open(ctx, relay.Options{
			Engine: runs, Config: &a.config, Feed: feed, WebURL: files.WebURL, SignIn: a.SignInURL,
			StateFiles: files.StateFiles(), Logger: a.Logger,
		})
	}
	handler = cutOffAfter(ctx, settings.DrainTimeout, edge.Relay(ctx, set, options))

	a.keepWriting(ctx, "Relay's descriptor is not written yet, so its proxy cannot connect: %v", func() error {
		if settings.Closed != "" {
			return files.Fail(relayfiles.Failure{Code: "MISCONFIGURED", Message: settings.Closed, Remediation: "Correct it; dsh-mcp doctor shows each problem."})
		}
		if unsaved != nil {
			if _, unsaved = files.Token(options.Token); unsaved != nil {
				return unsaved
			}
		}
		return files.Ready()
	})
	return func() {
		if err := files.Stop(); err != nil {
			a.Logger.Warn("Relay's descriptor was not removed", "error", err)
		}
	}
}

// reportRelay says what is wrong, in the Harness's output and to dsh-mcp doctor.
func (a *activation) reportRelay(message string) {
	a.Logger.Warn(message)
	a.problems = append(a.problems, config.Problem{Key: "relay", Message: message})
}

// cutOffAfter cancels the requests that are still in flight a while after the activation has ended.
func cutOffAfter(activation context.Context, grace time.Duration, handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(activation, func() { time.AfterFunc(grace, cancel) })()
		handler.ServeHTTP(w, r.WithContext(ctx))
	})
}
