package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/server/dshtools"
)

const (
	clearScreen     = "\x1b[H\x1b[2J"
	completionLimit = 2 * time.Second
)

// sessionFilter is the flags that sessions and search share.
type sessionFilter struct {
	limit          uint
	mine, archived bool
	owner          string
}

func (f *sessionFilter) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.UintVarP(&f.limit, "limit", "n", 0, "show at most this `number`")
	flags.BoolVar(&f.mine, "mine", false, "only sessions that this caller owns")
	flags.StringVar(&f.owner, "owner", "", "only sessions of the caller with this `id`")
	flags.BoolVar(&f.archived, "archived", false, "include archived sessions")
}

func (f *sessionFilter) with(args link.Args) link.Args {
	args["limit"], args["mine"], args["owner"], args["includeArchived"] = int64(f.limit), f.mine, f.owner, f.archived
	return given(args)
}

func (a *app) sessionsCommand() *cobra.Command {
	var filter sessionFilter
	var running, watch bool
	var cursor uint
	cmd := &cobra.Command{
		Use:   "sessions [TEXT...]",
		Short: "List sessions, newest first",
		Long:  "List sessions, newest first. TEXT keeps those that have it in their title, directory, owner or id.",
		Example: `  dsh-mcp sessions
  dsh-mcp sessions --running --watch
  dsh-mcp sessions parser --json`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, words []string) error {
			request := reading("dsh_list_sessions", filter.with(link.Args{
				"query": strings.Join(words, " "), "running": running, "cursor": int64(cursor), "view": "full",
			}))
			if watch {
				return a.watchSessions(cmd.Context(), request)
			}
			return show(cmd.Context(), a, a.client(), request, func(list dshtools.SessionList) {
				a.printf("%s", a.sessionTable(list))
				if list.NextCursor > 0 {
					a.noteRemark(fmt.Sprintf("%d of %d; add --cursor %d for the next.", len(list.Sessions), list.Total, list.NextCursor))
				}
			})
		},
	}
	filter.addTo(cmd)
	cmd.Flags().UintVar(&cursor, "cursor", 0, "skip this `number` of sessions")
	cmd.Flags().BoolVar(&running, "running", false, "only sessions that are running")
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "show the list anew whenever it changes, until Ctrl-C; with --json, one line each time")
	return a.connected(cmd)
}

func (a *app) sessionTable(list dshtools.SessionList) string {
	rows := [][]string{{"SESSION", "STATE", "UPDATED", "OWNER", "TITLE"}}
	for _, s := range list.Sessions {
		state := "idle"
		if s.Running {
			state = "running"
		} else if s.Archived != nil && *s.Archived {
			state = "archived"
		}
		owner := "-"
		if s.Owner != nil {
			owner = s.Owner.Name
		}
		rows = append(rows, []string{s.SessionID, state, clock(s.UpdatedAt), owner, s.Title})
	}
	return a.table(rows)
}

func (a *app) watchSessions(ctx context.Context, request link.Call) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	endpoint := a.client()
	var shown string
	err := onSessionChanges(ctx, endpoint, func() error {
		list, err := call[dshtools.SessionList](ctx, endpoint, request)
		if err != nil {
			return err
		}
		if frame := a.watchFrame(list); frame != shown {
			shown = frame
			_, err = fmt.Fprintln(a.stdout, frame)
		}
		return err
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (a *app) watchFrame(list result[dshtools.SessionList]) string {
	switch {
	case a.json:
		return jsonLine(list.whole)
	case understandsEscapes(a.stdout):
		_, height := terminalSize(a.stdout)
		list.value.Sessions = list.value.Sessions[:min(len(list.value.Sessions), max(height-2, 1))]
		return clearScreen + a.sessionTable(list.value)
	default:
		return a.sessionTable(list.value) + "\n"
	}
}

// onSessionChanges calls look now and after each change to the sessions, until something fails.
// The endpoint holds each call until there is a change.
func onSessionChanges(ctx context.Context, endpoint *link.Client, look func() error) error {
	admin, args := endpoint.Admin(), link.Args{}
	for {
		changed, err := call[struct{ Version json.RawMessage }](ctx, admin, reading("sessions_changed", args))
		if err != nil {
			return err
		}
		args["since"] = changed.value.Version
		if err := look(); err != nil {
			return err
		}
		// A busy turn changes its session far more often than anybody can read.
		if err := link.Pause(ctx); err != nil {
			return err
		}
	}
}

// completeSession offers the newest sessions to the shell, or nothing if they cannot be had.
func (a *app) completeSession(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var offers []cobra.Completion
	if len(args) == 0 || cmd.Flags().Lookup("session") != nil {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionLimit)
		defer cancel()
		list, _ := call[dshtools.SessionList](ctx, a.client(), link.Call{Tool: "dsh_list_sessions"})
		for _, s := range list.value.Sessions {
			offers = append(offers, cobra.CompletionWithDesc(plainLine(s.SessionID), plainLine(s.Title)))
		}
	}
	return offers, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}
