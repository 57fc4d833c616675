package cli

import (
	"cmp"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/server/dshtools"
)

func (a *app) searchCommand() *cobra.Command {
	var filter sessionFilter
	var scope string
	cmd := &cobra.Command{
		Use:   "search TEXT...",
		Short: "Find text in the titles and messages of all sessions",
		Example: `  dsh-mcp search race condition
  dsh-mcp search --scope title --limit 50 parser`,
		Args: func(_ *cobra.Command, words []string) error {
			if isBlank(strings.Join(words, "")) {
				return errors.New("give the text to look for")
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, words []string) error {
			request := reading("dsh_search_sessions", filter.with(link.Args{"query": strings.Join(words, " "), "scope": scope}))
			return show(cmd.Context(), a, a.client(), request, a.printMatches)
		},
	}
	filter.addTo(cmd)
	cmd.Flags().StringVar(&scope, "scope", "", "`where` to look: title, messages or both (default both)")
	return a.connected(cmd)
}

func (a *app) printMatches(found dshtools.SearchResult) {
	if len(found.Matches) == 0 {
		a.notef("No match.")
	}
	var session string
	for _, match := range found.Matches {
		if match.SessionID != session {
			session = match.SessionID
			a.printf("%s %s", paint(a.stdout, bold, plainLine(session)), plainLine(match.Title))
		}
		a.printf("  %s %s", paint(a.stdout, faint, plainLine(cmp.Or(match.Role, match.Where))+":"), plainLine(match.Snippet))
	}
	a.noteRemark(found.Note)
}
