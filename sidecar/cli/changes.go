package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/git"
)

type changesPage struct {
	// Files stay as they came, for --json.
	Files      []map[string]any
	FileCount  int
	Diff, Note string
	NextCursor json.RawMessage
}

func (a *app) changesCommand() *cobra.Command {
	var namesOnly bool
	cmd := &cobra.Command{
		Use:   "changes SESSION",
		Short: "Print what a session changed, as a diff for git apply",
		Example: `  dsh-mcp changes "$id" --files
  dsh-mcp changes "$id" | git -C "$(git rev-parse --show-toplevel)" apply`,
		Args:              exactly("SESSION"),
		ValidArgsFunction: a.completeSession,
		RunE: func(cmd *cobra.Command, args []string) error {
			named, err := a.resolve(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			all, err := a.readChanges(cmd.Context(), named.sessionID, namesOnly)
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printChangesJSON(all, namesOnly)
			case namesOnly:
				for _, file := range all.value.Files {
					a.printf("%-8s %s", plainLine(fmt.Sprint(file["status"])), plainLine(fmt.Sprint(file["path"])))
				}
			case isTerminal(a.stdout):
				_, err = io.WriteString(a.stdout, plainText(all.value.Diff))
			default:
				// git apply needs every byte.
				_, err = io.WriteString(a.stdout, all.value.Diff)
			}
			if len(all.value.Files) == 0 {
				a.notef("No file changed.")
			}
			a.noteRemark(all.value.Note)
			if here := git.PlaceOf("."); here.Subdir != "." && !namesOnly && all.value.Diff != "" {
				a.notef("Apply this at the repository's top, %s. Here, git apply silently skips the files outside this directory.", plainLine(here.Root))
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&namesOnly, "files", false, "list the changed files instead")
	return a.connected(cmd)
}

// readChanges joins all pages before anything is printed, since half a diff may well apply.
// Its whole result is the first page's.
func (a *app) readChanges(ctx context.Context, sessionID string, namesOnly bool) (all result[changesPage], err error) {
	endpoint, args := a.client(), link.Args{"sessionId": sessionID}
	var diff strings.Builder
	for {
		page, err := call[changesPage](ctx, endpoint, reading("dsh_get_changes", args))
		if err != nil {
			return all, err
		}
		if all.whole == nil {
			all = page
		} else if len(all.value.Files) < all.value.FileCount {
			all.value.Files = append(all.value.Files, page.value.Files...)
		}
		diff.WriteString(page.value.Diff)
		if page.value.NextCursor == nil || namesOnly && len(all.value.Files) >= all.value.FileCount {
			all.value.Diff = diff.String()
			return all, nil
		}
		args["cursor"] = page.value.NextCursor
	}
}

func (a *app) printChangesJSON(all result[changesPage], namesOnly bool) error {
	var fields link.Args
	if err := json.Unmarshal(all.whole, &fields); err != nil {
		return err
	}
	fields["files"], fields["diff"] = all.value.Files, all.value.Diff
	delete(fields, "nextCursor")
	if namesOnly {
		delete(fields, "diff")
	}
	return a.printJSON(fields)
}
