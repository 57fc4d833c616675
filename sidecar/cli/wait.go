package cli

import (
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"dsh-mcp/sidecar/internal/client/link"
)

func (a *app) waitCommand() *cobra.Command {
	var runID string
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "wait SESSION...",
		Short: "Wait for a session's run and print its answer",
		Long: "Wait until the session's work has ended, subagents and jobs included, then print its answer. One that\n" +
			"has already ended is printed at once. An agent can leave this in a background shell at no cost in tokens.\n" +
			"With several, wait for the newest run of each; attempts give their table and the best one's id.\n\n" + exitCodeHelp,
		Example: `  id=$(dsh-mcp run --detach "port the parser to Go")
  dsh-mcp wait "$id"
  dsh-mcp wait "$id" --timeout 10m --json`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || slices.ContainsFunc(args, isBlank) {
				return errors.New("SESSION is missing")
			} else if len(args) > 1 && cmd.Flags().Changed("run") {
				return errors.New("--run needs just one SESSION")
			}
			return nil
		},
		ValidArgsFunction: a.completeSession,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			f := a.newFollower(timeout)
			if len(args) > 1 {
				return f.followNamed(ctx, args)
			}
			var err error
			if f.target, err = a.resolveWithRun(ctx, args[0], runID); err != nil && ctx.Err() != nil {
				return a.detached(link.Args{})
			} else if err != nil {
				return err
			}
			return f.follow(ctx)
		},
	}
	cmd.Flags().StringVar(&runID, "run", "", "wait for the run with this `id`, not the latest")
	markNotBlank(cmd, "run")
	timeoutFlag(cmd, &timeout)
	return a.connected(cmd)
}
