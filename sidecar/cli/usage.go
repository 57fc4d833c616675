package cli

import (
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"dsh-mcp/sidecar/internal/browse"
	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/server/dshtools"
)

func (a *app) usageCommand() *cobra.Command {
	since, by := sinceValue("7d"), browse.ByDay
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Sum the tokens of ended runs",
		Long:  "Sum the tokens of ended runs, with those of their subagents. INPUT leaves out CACHED, which costs far less.",
		Example: `  dsh-mcp usage
  dsh-mcp usage --since 30d --by repo`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			request := reading("dsh_get_usage", link.Args{"since": string(since), "by": by})
			return show(cmd.Context(), a, a.client(), request, func(sums struct {
				dshtools.UsageSums
				Note string
			}) {
				sums.Total.Name = "total"
				rows := [][]string{{strings.ToUpper(by), "RUNS", "INPUT", "CACHED", "OUTPUT"}}
				for _, s := range append(sums.Groups, sums.Total) {
					rows = append(rows, []string{withTilde(s.Name), strconv.Itoa(s.Runs), grouped(s.Input + s.CacheWrite), grouped(s.CacheRead), grouped(s.Output)})
				}
				a.printf("%s", a.table(rows))
				a.noteRemark(sums.Note)
			})
		},
	}
	cmd.Flags().Var(&since, "since", "count runs that have ended since then, such as 12h, 30d or a date")
	cmd.Flags().StringVar(&by, "by", by, "the `grouping`: day, repo, client or model")
	markNotBlank(cmd, "by")
	return a.connected(cmd)
}
