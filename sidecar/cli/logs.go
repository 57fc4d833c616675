package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/evidence"
)

// followWaitMs is how long the endpoint holds each call until there is news.
const followWaitMs = 30_000

type eventsPage struct {
	// Events stay as they came, for --json.
	Events     []json.RawMessage
	NextCursor string
	Running    bool
	Window     struct{ ReachedEnd bool }
}

func (a *app) logsCommand() *cobra.Command {
	var follow bool
	cmd := &cobra.Command{
		Use:   "logs SESSION",
		Short: "Print a session's tool calls and their output",
		Example: `  dsh-mcp logs "$id"
  dsh-mcp logs "$id" -f`,
		Args:              exactly("SESSION"),
		ValidArgsFunction: a.completeSession,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			named, err := a.resolve(ctx, args[0])
			if err == nil {
				err = a.printLogs(ctx, named.sessionID, follow)
			}
			if follow && ctx.Err() != nil {
				return nil
			}
			return err
		},
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on printing until the work ends; with --json, one line for each event")
	return a.connected(cmd)
}

func (a *app) printLogs(ctx context.Context, sessionID string, follow bool) error {
	endpoint, args := a.client(), link.Args{"sessionId": sessionID, "mode": "events", "maxChars": 0}
	if follow {
		args["waitMs"] = followWaitMs
	}
	for {
		page, err := call[eventsPage](ctx, endpoint, reading("dsh_read_session", args))
		for i := 0; err == nil && i < len(page.value.Events); i++ {
			err = a.printEvent(page.value.Events[i])
		}
		if err != nil || page.value.Window.ReachedEnd && (!follow || !page.value.Running) {
			return err
		}
		args["cursor"] = page.value.NextCursor
	}
}

func (a *app) printEvent(whole json.RawMessage) error {
	if a.json {
		_, err := fmt.Fprintln(a.stdout, jsonLine(whole))
		return err
	}
	var event evidence.Event
	if err := json.Unmarshal(whole, &event); err != nil {
		return err
	}
	// Output is indented, so that it cannot pass for a call.
	text := indent(strings.TrimRight(plainText(event.Text), "\n"), "  ", "  ")
	if event.Type == cordis.EventToolCall {
		text = paint(a.stdout, bold, plainLine(event.Tool)+text[1:])
	}
	if id := plainLine(event.Subagent); id != "" {
		const endOfID = 6
		label := paint(a.stdout, faint, "subagent "+id[max(0, len(id)-endOfID):]+" | ")
		text = indent(text, label, label)
	}
	_, err := fmt.Fprintln(a.stdout, text)
	return err
}
