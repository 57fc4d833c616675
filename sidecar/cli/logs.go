package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/textcut"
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
	printer := eventPrinter{app: a}
	for {
		page, err := call[eventsPage](ctx, endpoint, reading("dsh_read_session", args))
		for i := 0; err == nil && i < len(page.value.Events); i++ {
			err = printer.print(page.value.Events[i])
		}
		if err != nil || page.value.Window.ReachedEnd && (!follow || !page.value.Running) {
			return err
		}
		args["cursor"] = page.value.NextCursor
	}
}

// eventPrinter remembers calls, since the outputs of those that run together come after them all.
type eventPrinter struct {
	*app
	// open has the first line of each call that has no result yet, by its subagent and id.
	open map[[2]string]string
	// last has, for each subagent, the id in its last event.
	last map[string]string
}

// heading names the call of a result that does not follow it directly, and is otherwise "".
func (p *eventPrinter) heading(event *evidence.Event) string {
	const callChars = 100
	if p.open == nil {
		p.open, p.last = map[[2]string]string{}, map[string]string{}
	}
	key, follows := [2]string{event.Subagent, event.CallID}, p.last[event.Subagent] == event.CallID
	p.last[event.Subagent] = event.CallID
	if event.Type == cordis.EventToolCall {
		p.open[key] = plainLine(textcut.Ellipsis(event.Tool+" "+event.Text, callChars))
		return ""
	}
	called, known := p.open[key]
	if delete(p.open, key); follows || !known {
		return ""
	}
	return paint(p.stdout, faint, "from "+called) + "\n"
}

func (p *eventPrinter) print(whole json.RawMessage) error {
	if p.json {
		_, err := fmt.Fprintln(p.stdout, jsonLine(whole))
		return err
	}
	var event evidence.Event
	if err := json.Unmarshal(whole, &event); err != nil {
		return err
	}
	// Output is indented, so that it cannot pass for a call.
	text := indent(strings.TrimRight(plainText(event.Text), "\n"), "  ", "  ")
	if event.Type == cordis.EventToolCall {
		text = paint(p.stdout, bold, plainLine(event.Tool)+text[1:])
	}
	text = p.heading(&event) + text
	if id := plainLine(event.Subagent); id != "" {
		const endOfID = 6
		label := paint(p.stdout, faint, "subagent "+id[max(0, len(id)-endOfID):]+" | ")
		text = indent(text, label, label)
	}
	_, err := fmt.Fprintln(p.stdout, text)
	return err
}
