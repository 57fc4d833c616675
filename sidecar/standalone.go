package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/hashicorp/go-hclog"

	"dsh-mcp/cordis/webapi"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/endpoint"
	"dsh-mcp/sidecar/internal/engine"
	"dsh-mcp/sidecar/internal/relay"
	"dsh-mcp/sidecar/internal/relay/relayfiles"
)

// Standalone serves Relay's tools on stdio with no bundle, through the Harness's web API, until
// stdin or ctx ends. It takes its settings from the DSH_RELAY_* variables and logs to stderr.
func Standalone(ctx context.Context, stdin io.Reader, stdout io.Writer) error {
	logger := hclog.New(&hclog.LoggerOptions{Name: "dsh-mcp", Level: hclog.Warn, DisableTime: true})
	settings, problems := config.ParseStandalone(os.Getenv)
	if settings.Relay.Closed != "" {
		return errors.New(settings.Relay.Closed)
	}
	for _, problem := range problems {
		logger.Warn(problem.Message)
	}
	stateFile := cmp.Or(settings.Relay.StateFile, relayfiles.StandaloneStatePath())
	if stateFile == "" {
		return errors.New("there is no home directory to keep runs in; set DSH_RELAY_STATE_FILE")
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	host, err := webapi.Dial(settings.Relay.HostURL)
	if err != nil {
		return fmt.Errorf("DSH_RELAY_HOST_URL: %w", err)
	}
	// None of Relay's tools searches.
	settings.SearchIndex = false
	feed := relay.NewFeed()
	runs, err := engine.Open(ctx, engine.Options{Host: host, Config: &settings, Dir: stateFile + ".d", Home: endpoint.Home(""), Logger: logger, Standalone: true, Observer: feed})
	if err != nil {
		return err
	}
	defer runs.Close()
	set := relay.Open(ctx, relay.Options{
		Engine: runs, Config: &settings, Feed: feed, WebURL: settings.Relay.HostURL, StateFiles: []string{stateFile}, Logger: logger,
	})
	return set.ServeStdio(ctx, stdin, stdout, access.Named(settings.Relay.Principal, "", access.SourceHeader), settings.Relay.MaxBodyBytes)
}
