package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"dsh-mcp/sidecar/internal/client/link"
)

type worktreeList struct {
	Worktrees []struct {
		Path, Branch, SessionID           string
		Running, Dirty, Unmerged, Missing bool
	}
}

type prunedWorktrees struct {
	Removed []string
	Kept    []struct{ Path, Reason string }
}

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
	var force bool
	prune := &cobra.Command{
		Use:   "prune",
		Short: "Remove the worktrees and branches that hold no unmerged work",
		Example: `  dsh-mcp worktree prune
  dsh-mcp worktree prune --force`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			request := link.Call{Tool: "worktree_prune", Args: link.Args{"force": force}}
			return show(cmd.Context(), a, a.client().Admin(), request, a.printPruned)
		},
	}
	prune.Flags().BoolVar(&force, "force", false, "also delete work that is uncommitted or unmerged")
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
		}{{"running", tree.Running}, {"uncommitted changes", tree.Dirty}, {"unmerged", tree.Unmerged}, {"missing", tree.Missing}} {
			if state.holds {
				states = append(states, state.name)
			}
		}
		a.printf("%s\n  branch   %s\n  session  %s\n  state    %s", paint(a.stdout, bold, plainText(tree.Path)),
			plainLine(tree.Branch), plainLine(cmp.Or(tree.SessionID, "-")), cmp.Or(strings.Join(states, ", "), "clean"))
	}
}

func (a *app) printPruned(pruned prunedWorktrees) {
	if len(pruned.Removed)+len(pruned.Kept) == 0 {
		a.notef("No worktrees.")
	}
	for _, path := range pruned.Removed {
		a.printf("removed %s", plainText(path))
	}
	for _, kept := range pruned.Kept {
		a.printf("kept    %s: %s", plainText(kept.Path), plainLine(kept.Reason))
	}
}
