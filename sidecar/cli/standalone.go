package cli

import (
	"github.com/spf13/cobra"

	"dsh-mcp/sidecar"
)

func (a *app) standaloneCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "standalone",
		Short: "Serve Harness Relay MCP's tools on stdio, with no bundle",
		Long: "Serve Harness Relay MCP's tools on stdio through the web API of a Harness on this machine\n" +
			"(0.1.0-rc.7 to 0.1.1). It starts while the Harness is down. Its settings are the DSH_RELAY_*\n" +
			"variables; DSH_RELAY_HOST_URL defaults to http://127.0.0.1:3080.",
		Example: `  claude mcp add -s user dsh -- dsh-mcp standalone
  DSH_RELAY_HOST_URL=http://127.0.0.1:3099 dsh-mcp standalone`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			return sidecar.Standalone(ctx, a.stdin, a.stdout)
		},
	}
}
