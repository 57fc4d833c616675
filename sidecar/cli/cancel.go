package cli

import (
	"github.com/spf13/cobra"

	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/server/dshtools"
)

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
