package cli

import (
	"cmp"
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
	Files      []git.File
	Diff, Note string
	NextCursor json.RawMessage
}

func (a *app) changesCommand() *cobra.Command {
	var namesOnly, stat bool
	var runID string
	cmd := &cobra.Command{
		Use:   "changes SESSION [PATH...]",
		Short: "Print what a session changed, as a diff for git apply",
		Long:  "Print what a session changed, as a diff for git apply. A PATH starts from the repository's top, as in the diff.",
		Example: `  dsh-mcp changes "$id" --files
  dsh-mcp changes "$id" src/parser.go
  dsh-mcp changes last >fix.patch`,
		Args: func(cmd *cobra.Command, args []string) error {
			return exactly("SESSION")(cmd, args[:min(len(args), 1)])
		},
		ValidArgsFunction: a.completeSession,
		RunE: func(cmd *cobra.Command, args []string) error {
			named, err := a.resolveChange(cmd.Context(), args[0], runID)
			if err != nil {
				return err
			}
			namesOnly = namesOnly || stat
			query := given(link.Args{"sessionId": named.sessionID, "runId": named.runID, "stat": namesOnly})
			query["paths"] = args[1:]
			all, err := a.readChanges(cmd.Context(), query)
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printChangesJSON(all, namesOnly)
			case namesOnly:
				for _, file := range all.value.Files {
					a.printf("%s", fileLine(file, stat))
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
	cmd.Flags().BoolVar(&stat, "stat", false, "like --files, with who changed each and by how many lines")
	cmd.Flags().StringVar(&runID, "run", "", "only the changes of the run with this `id`")
	markNotBlank(cmd, "run")
	return a.connected(cmd)
}

func fileLine(file git.File, stat bool) string {
	name := plainLine(file.Path)
	if file.From != "" {
		name = plainLine(file.From) + " -> " + name
	}
	if stat {
		lines := fmt.Sprintf("+%d -%d", file.Insertions, file.Deletions)
		name = fmt.Sprintf("%-7s %-11s %s", plainLine(file.By), cmp.Or(plainLine(file.Reason), lines), name)
	}
	return fmt.Sprintf("%-8s %s", plainLine(file.Status), name)
}

// readChanges joins all pages before anything is printed, since half a diff may well apply.
// Its whole result is the first page's.
func (a *app) readChanges(ctx context.Context, args link.Args) (all result[changesPage], err error) {
	endpoint := a.client()
	var diff strings.Builder
	for {
		page, err := call[changesPage](ctx, endpoint, reading("dsh_get_changes", args))
		if err != nil {
			return all, err
		}
		if all.whole == nil {
			all = page
		} else {
			all.value.Files = append(all.value.Files, page.value.Files...)
		}
		diff.WriteString(page.value.Diff)
		if page.value.NextCursor == nil {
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
