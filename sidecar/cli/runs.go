package cli

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/base/isotime"
	"dsh-mcp/sidecar/internal/browse"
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
	return a.connected(cmd)
}

// grouped writes a count with commas.
func grouped(count int64) string {
	if count < 1000 {
		return strconv.FormatInt(count, 10)
	}
	return fmt.Sprintf("%s,%03d", grouped(count/1000), count%1000)
}

func withTilde(path string) string {
	home, _ := os.UserHomeDir()
	if rest, inside := strings.CutPrefix(path, home+string(os.PathSeparator)); inside && home != "" {
		return "~" + string(os.PathSeparator) + rest
	}
	return path
}

// sinceValue is a flag that takes an age or a time. It holds the time, since the sidecar's zone may differ.
type sinceValue string

func (s *sinceValue) Type() string   { return "age" }
func (s *sinceValue) String() string { return string(*s) }

func (s *sinceValue) Set(text string) error {
	ms, err := isotime.Since(text, time.Now())
	*s = sinceValue(isotime.FromMs(ms))
	return err
}
