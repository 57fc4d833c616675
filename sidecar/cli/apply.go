package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/server/dshtools"
)

// moveFlags are those that apply and undo share.
type moveFlags struct {
	run             string
	dryRun, markers bool
}

func (a *app) applyCommand() *cobra.Command {
	return a.moveCommand("dsh_apply_changes", &cobra.Command{
		Use:   "apply SESSION",
		Short: "Merge a worktree session's change into your checkout",
		Long: "Merge a worktree session's change into the checkout that it came from, or put back what undo took.\n" +
			"Your index and your other edits stay as they are. A conflict writes nothing, and exits with 1.",
		Example: `  dsh-mcp apply "$id" --dry-run
  dsh-mcp apply "$id"`,
	})
}

func (a *app) undoCommand() *cobra.Command {
	return a.moveCommand("dsh_undo_changes", &cobra.Command{
		Use:   "undo SESSION",
		Short: "Take a session's change back out of your checkout",
		Long: "Take back what was applied from a session, or what it changed in place. Edits made since then stay,\n" +
			"and apply puts the change back. A conflict writes nothing, and exits with 1.",
		Example: `  dsh-mcp undo "$id"
  dsh-mcp undo "$id" --run "$run"`,
	})
}

func (a *app) moveCommand(tool string, cmd *cobra.Command) *cobra.Command {
	var flags moveFlags
	cmd.Args, cmd.ValidArgsFunction = exactly("SESSION"), a.completeSession
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		named, err := a.resolveChange(cmd.Context(), args[0], flags.run)
		if err != nil {
			return err
		}
		return a.move(cmd.Context(), tool, named, flags)
	}
	cmd.Flags().StringVar(&flags.run, "run", "", "only the run with this `id`")
	cmd.Flags().BoolVar(&flags.dryRun, "dry-run", false, "only tell what would happen")
	cmd.Flags().BoolVar(&flags.markers, "markers", false, "write in spite of conflicts, with conflict markers")
	markNotBlank(cmd, "run")
	return a.connected(cmd)
}

func (a *app) move(ctx context.Context, tool string, named target, flags moveFlags) error {
	r, err := call[struct {
		dshtools.Moved
		Verified bool
		Note     string
	}](ctx, a.client(), link.Call{
		Tool: tool, Args: given(link.Args{"sessionId": named.sessionID, "runId": named.runID, "dryRun": flags.dryRun, "markers": flags.markers}),
	})
	if err != nil {
		return err
	}
	moved := r.value
	if a.json {
		err = a.printJSON(r.whole)
	} else {
		if len(moved.Conflicts) == 0 || flags.markers || flags.dryRun {
			for _, file := range moved.Files {
				a.printf("%-8s %s", plainLine(file.Status), plainLine(file.Path))
			}
			a.noteMore(moved.FileCount-len(moved.Files), "files")
		}
		for _, conflict := range moved.Conflicts {
			a.printf("%s %s: %s", paint(a.stdout, red, "conflict"), plainLine(conflict.Path), plainLine(conflict.Reason))
		}
		a.noteMore(moved.ConflictCount-len(moved.Conflicts), "conflicts")
		if moved.Verified {
			a.notef("Verified: %s now holds exactly the files that passed.", plainLine(moved.Root))
		}
		a.noteRemark(strings.ReplaceAll(moved.Note, "markers: true", "--markers"))
	}
	if err == nil && moved.ConflictCount > 0 {
		return exitWith(exitFailed)
	}
	return err
}

func (a *app) noteMore(count int, what string) {
	if count > 0 {
		a.notef("And %d more %s.", count, what)
	}
}
