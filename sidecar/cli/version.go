package cli

import (
	"runtime"

	"github.com/spf13/cobra"

	dshmcp "dsh-mcp"
)

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  dsh-mcp version --json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if a.json {
				return a.printJSON(map[string]string{
					"version": dshmcp.Version(), "go": runtime.Version(), "os": runtime.GOOS, "arch": runtime.GOARCH,
				})
			}
			a.printf("dsh-mcp %s", dshmcp.Version())
			return nil
		},
	}
}
