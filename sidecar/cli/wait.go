package cli

import (
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/server/dshtools"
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
			if f.target, err = a.resolveWithRun(ctx, args[0], runID); err != nil {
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

func (a *app) cancelCommand() *cobra.Command {
	return a.connected(&cobra.Command{
		Use:               "cancel SESSION",
		Short:             "Stop one run, or a session's turn, subagents, jobs and goal",
		Example:           `  dsh-mcp cancel "$id" && dsh-mcp wait "$id"`,
		Args:              exactly("SESSION"),
		ValidArgsFunction: a.completeSession,
		RunE: func(cmd *cobra.Command, args []string) error {
			named, err := a.resolve(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			request := link.Call{Tool: "dsh_cancel_session", Args: given(link.Args{"sessionId": named.sessionID, "runId": named.runID})}
			return show(cmd.Context(), a, a.client(), request, func(r struct{ SessionID, Status, Note string }) {
				a.printf("%s: %s", plainLine(r.SessionID), plainLine(r.Status))
				a.noteRemark(r.Note)
				if r.Status == dshtools.StatusAlreadyEnded {
					a.noteRemark("`" + a.commandLine("cancel", r.SessionID) + "` stops whatever else its session is doing.")
				}
			})
		},
	})
}
