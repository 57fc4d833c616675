package cli

import (
	"cmp"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/server/dshtools"
)

// shortID is how much of a run's id a table shows. Every command takes that for the whole.
const shortID = 8

func (a *app) runsCommand() *cobra.Command {
	var here bool
	var since sinceValue
	var status, cursor string
	var limit uint
	cmd := &cobra.Command{
		Use:   "runs",
		Short: "List runs of all clients, newest first, with what each needs or did",
		Example: `  dsh-mcp runs --here --since 1d
  dsh-mcp runs --status needsInput`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			args := link.Args{"since": string(since), "status": status, "limit": int64(limit), "cursor": cursor}
			if here {
				if args["cwd"], err = thisRepository(); err != nil {
					return err
				}
			}
			return show(cmd.Context(), a, a.client(), reading("dsh_list_runs", given(args)), a.printRuns)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&here, "here", false, "only runs in this repository, or outside git in this directory")
	flags.Var(&since, "since", "only runs that have started since then, such as 12h, 7d or a date, or have not ended")
	flags.StringVar(&status, "status", "", "only runs with this `status`: running, needsInput, completed, cancelled or error")
	flags.UintVarP(&limit, "limit", "n", 0, "show at most this `number`")
	flags.StringVar(&cursor, "cursor", "", "go on from this `place`")
	markNotBlank(cmd, "status")
	return a.connected(cmd)
}

func thisRepository() (string, error) {
	dir, err := os.Getwd()
	if err == nil {
		dir, err = file.Resolve(dir)
	}
	return file.Checkout(dir), err
}

func (a *app) printRuns(list dshtools.RunList) {
	rows := [][]string{{"RUN", "STARTED", "STATUS", "VERIFY", "FILES", "APPLIED", "TOKENS", "FOLDER", "TITLE"}}
	for _, r := range list.Runs {
		files, tokens, title := "-", "-", r.Title
		if r.Files != nil && r.Tokens != nil {
			files, tokens = strconv.Itoa(*r.Files), grouped(*r.Tokens)
		}
		if why := cmp.Or(r.Needs, r.Error); why != "" {
			title = "[" + why + "] " + title
		}
		rows = append(rows, []string{
			r.RunID[:min(shortID, len(r.RunID))], clock(r.StartedAt), r.Status, cmp.Or(r.Verdict, "-"), files, yesNo(r.Applied), tokens,
			withTilde(r.Folder), title,
		})
	}
	a.printf("%s", a.table(rows))
	if list.NextCursor != "" {
		a.noteRemark("Add --cursor " + list.NextCursor + " for older ones.")
	}
}

func yesNo(known *bool) string {
	switch {
	case known == nil:
		return "-"
	case *known:
		return "yes"
	default:
		return "no"
	}
}
