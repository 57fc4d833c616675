package cli

import (
	"cmp"
	"context"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	"github.com/spf13/cobra"

	dshmcp "dsh-mcp"
	"dsh-mcp/cordis/patch"
	"dsh-mcp/sidecar/internal/client/bridge"
	"dsh-mcp/sidecar/internal/client/setup"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/endpoint"
	"dsh-mcp/sidecar/internal/relay"
	"dsh-mcp/sidecar/internal/relay/relayfiles"
	"dsh-mcp/sidecar/internal/server/dshtools"
)

const defaultProxyTimeout = 35 * time.Second

func (a *app) stdioCommand() *cobra.Command {
	var timeout string
	var asRelay, selfcheck bool
	cmd := a.connected(&cobra.Command{
		Use:   "stdio",
		Short: "Be an MCP server on stdio, for a client to start",
		Long: "Relay MCP between stdio and the Harness. It starts while the Harness is down and follows it to a\n" +
			"new port and token. `dsh-mcp setup` writes the entry that makes a client start it.",
		Example: `  claude mcp add -s user dsh -- dsh-mcp stdio
  dsh-mcp stdio --client build-bot --timeout-ms 600000
  dsh-mcp stdio --relay`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// Each client keeps a bridge running, whose heap would otherwise be mostly garbage.
			debug.SetGCPercent(25)
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			streams := bridge.Streams{In: a.stdin, Out: a.stdout, Log: a.stderr}
			if asRelay {
				return a.serveRelay(ctx, streams, timeout)
			}
			limit, err := milliseconds(timeout, "DSH_MCP_TIMEOUT_MS")
			if err != nil {
				return err
			}
			stated, err := milliseconds("", "DSH_MCP_CLIENT_TIMEOUT_MS")
			if err != nil {
				return usageErrorf("DSH_MCP_CLIENT_TIMEOUT_MS must be a number of milliseconds")
			}
			locator := a.locator()
			locator.Selfcheck = selfcheck
			options := bridge.Options{
				Locate: locator.Locate, Client: flagOrVariable(a.connection.client, "DSH_MCP_CLIENT"), Timeout: limit, Offline: dshtools.Offline(),
				CallLimit: func(program string) time.Duration { return cmp.Or(stated, callLimit(program)) },
			}
			// The Harness starts that bridge in its own folder, whichever agent then calls.
			if !selfcheck {
				options.Project = bridge.Project()
			}
			return bridge.Serve(ctx, streams, options)
		},
	})
	flags := cmd.Flags()
	flags.StringVar(&a.connection.token, "token", "", "the `token` (default $DSH_MCP_TOKEN, which others cannot see, else the endpoint file's)")
	flags.StringVar(&timeout, "timeout-ms", "", "give a call up after this many `milliseconds` (default $DSH_MCP_TIMEOUT_MS)")
	flags.BoolVar(&asRelay, "relay", false, "serve Harness Relay MCP's tools instead")
	flags.BoolVar(&selfcheck, "selfcheck", false, "call with the limited token of the Harness's own models")
	for _, notForRelay := range []string{"selfcheck", "url", "token"} {
		cmd.MarkFlagsMutuallyExclusive("relay", notForRelay)
	}
	return cmd
}

// callLimit reads the timeout of the client that started this process from its settings.
func callLimit(program string) time.Duration {
	place, err := setup.Here()
	if err != nil {
		return 0
	}
	// Claude Code's file can be larger than all the rest of the bridge's memory.
	defer debug.FreeOSMemory()
	place.Getenv = bridge.Getenv
	return setup.CallLimit(program, place)
}

func (a *app) serveRelay(ctx context.Context, streams bridge.Streams, timeout string) error {
	limit, err := milliseconds(timeout, "DSH_RELAY_PROXY_TIMEOUT_MS")
	if err != nil {
		return err
	}
	if limit = cmp.Or(limit, defaultProxyTimeout); limit < time.Second || limit > 2*time.Minute {
		return usageErrorf("--timeout-ms or DSH_RELAY_PROXY_TIMEOUT_MS must be from 1000 to 120000")
	}
	principal := cmp.Or(flagOrVariable(a.connection.client, "DSH_RELAY_CLIENT_PRINCIPAL_ID"), config.DefaultPrincipal)
	if !config.PrincipalForm.MatchString(principal) {
		return usageErrorf("--client or DSH_RELAY_CLIENT_PRINCIPAL_ID must be 1 to 64 letters, digits and ._:- that start with a letter or digit")
	}
	descriptor, err := filepath.Abs(a.relayDescriptor())
	if err != nil {
		return err
	}
	return bridge.ServeRelay(ctx, streams, bridge.RelayOptions{Descriptor: descriptor, Principal: principal, Timeout: limit, Offline: relay.Offline()})
}

func (a *app) relayDescriptor() string {
	if given := flagOrVariable(a.connection.file, "DSH_RELAY_ENDPOINT_DESCRIPTOR"); given != "" {
		return endpoint.ExpandTilde(given)
	}
	home, profile := endpoint.Home(a.homeFlag), flagOrVariable(a.profileFlag, "DSH_PROFILE")
	if profile == "" {
		// If this cannot be told, the proxy's doctor shows where it looked.
		if profiles, _ := patch.ProfilesWith(home, dshmcp.Name()); len(profiles) > 0 && !slices.Contains(profiles, endpoint.DefaultProfile) {
			profile = profiles[0]
		}
	}
	return relayfiles.DescriptorPath(relayfiles.Root(home, profile))
}

// milliseconds returns the flag's time, else the variable's, else zero.
func milliseconds(flag, variable string) (time.Duration, error) {
	var limit time.Duration
	if text := flagOrVariable(flag, variable); text != "" && (&durationValue{&limit, "ms"}).Set(text) != nil {
		return 0, usageErrorf("--timeout-ms or %s must be a number of milliseconds, not %q", variable, text)
	}
	return limit, nil
}
