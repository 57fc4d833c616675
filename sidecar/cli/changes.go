package cli

import (
	"context"
	"encoding/json"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"dsh-mcp/sidecar/internal/client"
)

type changesPage struct {
	Files      []struct{ Path, Status string }
	Diff, Note string
	NextCursor json.RawMessage
}

func (a *app) changesCommand() *cobra.Command {
	var namesOnly bool
	cmd := &cobra.Command{
		Use:   "changes SESSION",
		Short: "Print what a session changed, as a diff for git apply",
		Example: `  dsh-mcp changes "$id" --files
  dsh-mcp changes "$id" | git apply`,
		Args:              exactly("SESSION"),
		ValidArgsFunction: a.completeSession,
		RunE: func(cmd *cobra.Command, args []string) error {
			first, diff, err := a.readChanges(cmd.Context(), strings.TrimSpace(args[0]), namesOnly)
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printChangesJSON(first.whole, diff)
			case namesOnly:
				for _, file := range first.value.Files {
					a.printf("%-8s %s", plainLine(file.Status), plainLine(file.Path))
				}
			case isTerminal(a.stdout):
				_, err = io.WriteString(a.stdout, plainText(diff))
			default:
				// git apply needs every byte.
				_, err = io.WriteString(a.stdout, diff)
			}
			if len(first.value.Files) == 0 {
				a.notef("No file changed.")
			}
			a.noteRemark(first.value.Note)
			return err
		},
	}
	cmd.Flags().BoolVar(&namesOnly, "files", false, "list the changed files instead")
	return a.connected(cmd)
}

// readChanges joins all pages before anything is printed, since half a diff may well apply.
func (a *app) readChanges(ctx context.Context, sessionID string, namesOnly bool) (first result[changesPage], diff string, err error) {
	endpoint, args := a.client(), client.Args{"sessionId": sessionID}
	var pages strings.Builder
	for {
		page, err := call[changesPage](ctx, endpoint, reading("dsh_get_changes", args))
		if err != nil {
			return first, "", err
		}
		if first.whole == nil {
			first = page
		}
		if namesOnly {
			return first, "", nil
		}
		pages.WriteString(page.value.Diff)
		if page.value.NextCursor == nil {
			return first, pages.String(), nil
		}
		args["cursor"] = page.value.NextCursor
	}
}

func (a *app) printChangesJSON(firstPage json.RawMessage, diff string) error {
	var fields client.Args
	if err := json.Unmarshal(firstPage, &fields); err != nil {
		return err
	}
	fields["diff"] = diff
	delete(fields, "nextCursor")
	return a.printJSON(fields)
}
