package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/landing"
	"dsh-mcp/sidecar/internal/server/dshtools"
)

type worktreeList struct{ Worktrees []landing.Worktree }

func (a *app) worktreeCommand() *cobra.Command {
	list := &cobra.Command{
		Use:     "list",
		Short:   "List the worktrees that runs were given",
		Example: "  dsh-mcp worktree list",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return show(cmd.Context(), a, a.client().Admin(), reading("worktree_list", nil), a.printWorktrees)
		},
	}
	var force, all bool
	prune := &cobra.Command{
		Use:   "prune [NAME...]",
		Short: "Remove the worktrees and branches that hold nothing unsaved",
		Long: "Remove the worktrees, with their branches, whose work has been applied or merged, or that hold none.\n" +
			"NAME is a session, path or branch from `dsh-mcp worktree list`; without one, all are looked at.",
		Example: `  dsh-mcp worktree prune
  dsh-mcp worktree prune --force "$id"`,
		RunE: func(cmd *cobra.Command, names []string) error {
			switch {
			case slices.ContainsFunc(names, isBlank):
				return usageErrorf("a NAME is empty")
			case force && all == (len(names) > 0):
				return usageErrorf("--force deletes unsaved work, so it needs either the worktrees' names, or --all for those of every repository")
			}
			// A path or a branch starts no id, and so stays as it is.
			names, err := a.resolveSessions(cmd.Context(), names)
			if err != nil {
				return err
			}
			return a.prune(cmd.Context(), link.Args{"names": names, "all": all, "force": force})
		},
	}
	prune.Flags().BoolVar(&force, "force", false, "also delete unsaved work and commits; needs names or --all")
	prune.Flags().BoolVar(&all, "all", false, "with --force, the worktrees of every repository")
	return parentCommand("worktree", "List and clean up the worktrees of runs", a.connected(list), a.connected(prune))
}

func (a *app) printWorktrees(list worktreeList) {
	if len(list.Worktrees) == 0 {
		a.notef("No worktrees.")
	}
	// A table would cut the path, which is what people copy.
	for _, tree := range list.Worktrees {
		var states []string
		for _, state := range []struct {
			name  string
			holds bool
		}{{"running", tree.Running}, {"uncommitted changes", tree.Dirty}, {"unmerged", tree.Unmerged}, {"applied", tree.Applied}, {"missing", tree.Missing}} {
			if state.holds {
				states = append(states, state.name)
			}
		}
		a.printf("%s\n  branch   %s\n  session  %s\n  state    %s", paint(a.stdout, bold, plainText(tree.Path)),
			plainLine(tree.Branch), plainLine(cmp.Or(tree.SessionID, "-")), cmp.Or(strings.Join(states, ", "), "clean"))
	}
}

func (a *app) prune(ctx context.Context, args link.Args) error {
	r, err := call[landing.Pruned](ctx, a.client().Admin(), link.Call{Tool: "worktree_prune", Args: args})
	if err != nil {
		return err
	}
	pruned := r.value
	if a.json {
		err = a.printJSON(r.whole)
	} else {
		if len(pruned.Removed)+len(pruned.Kept) == 0 {
			a.notef("No worktrees.")
		}
		a.printRemoved(pruned.Removed, pruned.KeptBranches)
		for _, kept := range pruned.Kept {
			a.printf("kept    %s: %s", plainText(kept.Path), plainLine(kept.Reason))
		}
	}
	if err == nil && slices.ContainsFunc(pruned.Kept, func(kept landing.Kept) bool { return kept.Failed }) {
		return exitWith(exitFailed)
	}
	return err
}

func (a *app) discardCommand() *cobra.Command {
	return a.connected(&cobra.Command{
		Use:               "discard SESSION...",
		Short:             "Remove sessions' worktrees, whatever they hold; their diffs stay",
		Example:           `  dsh-mcp discard "$first" "$second"`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: a.completeSession,
		RunE: func(cmd *cobra.Command, args []string) error {
			ids, err := a.resolveSessions(cmd.Context(), args)
			if err != nil {
				return err
			}
			request := link.Call{Tool: "dsh_discard_worktrees", Args: link.Args{"sessionIds": ids}, Repeatable: true}
			return show(cmd.Context(), a, a.client(), request, func(result dshtools.Discarded) {
				for _, removed := range result.Removed {
					a.printRemoved([]string{removed.Path}, strings.Fields(removed.KeptBranch))
				}
			})
		},
	})
}

func (a *app) printRemoved(paths, keptBranches []string) {
	for _, path := range paths {
		a.printf("removed %s", plainText(path))
	}
	for _, branch := range keptBranches {
		a.printf("kept    branch %s: it has commits of its own", plainLine(branch))
	}
}
