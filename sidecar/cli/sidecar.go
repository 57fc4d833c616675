package cli

import (
	"github.com/spf13/cobra"

	"dsh-mcp/sidecar"
)

// sidecarCommand is how the bundle's shim starts this binary. People have no use for it.
func sidecarCommand() *cobra.Command {
	return &cobra.Command{
		Use: "sidecar", Hidden: true, Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) { sidecar.Serve() },
	}
}
