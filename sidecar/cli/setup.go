package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"dsh-mcp/sidecar/internal/base/suggest"
	"dsh-mcp/sidecar/internal/client/setup"
)

// serverName is what every client accepts as the start of its tools' names.
var serverName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,32}$`)

// setupRequest is one run of the command.
type setupRequest struct {
	*app
	scope, name, dialect                string
	yes, dryRun, remove, force, noCheck bool

	target setup.Client
	place  setup.Place
	bridge bridgeEntry
}

// setupResult is what --json prints.
type setupResult struct {
	Client  string   `json:"client"`
	Path    string   `json:"path"`
	Entry   string   `json:"entry"`
	Change  []string `json:"change"`
	Written bool     `json:"written"`
	Backup  string   `json:"backup,omitempty"`
	// Endpoint is set once a tool call through the entry has succeeded.
	Endpoint string `json:"endpoint,omitempty"`
	Error    string `json:"error,omitempty"`
}

func (a *app) setupCommand() *cobra.Command {
	s := &setupRequest{app: a}
	cmd := &cobra.Command{
		Use:   "setup CLIENT",
		Short: "Connect an MCP client to the Harness",
		Long: "Show the entry that connects a client, write it once you agree, then launch it and call a tool.\n" +
			"A new entry holds no token. All else in the client's file stays, and a backup is kept beside it.\n\n" +
			"Clients: " + strings.Join(setup.Names(), ", "),
		Example:   "  dsh-mcp setup claude\n  dsh-mcp setup codex --yes\n  dsh-mcp setup cursor --scope project\n  dsh-mcp setup gemini --remove",
		Args:      exactly("CLIENT (" + strings.Join(setup.Names(), ", ") + ")"),
		ValidArgs: setup.Names(),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := s.choose(args[0]); err != nil {
				return err
			}
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			var outcome setupResult
			err := s.run(ctx, &outcome)
			if !a.json || outcome.Path == "" {
				return err
			}
			if err != nil {
				outcome.Error = err.Error()
				a.notef("%s", plainText(outcome.Error))
			}
			return errors.Join(a.printJSON(outcome), exitWith(exitCodeOf(err)))
		},
	}
	flags := cmd.Flags()
	flags.BoolVarP(&s.yes, "yes", "y", false, "write without asking")
	flags.BoolVar(&s.dryRun, "dry-run", false, "only show the change")
	flags.BoolVar(&s.remove, "remove", false, "take the entry out again")
	flags.StringVar(&s.scope, "scope", string(setup.User), "user, project (a file in this directory) or, for claude, local")
	flags.StringVar(&s.name, "name", setup.DefaultServerID, "the entry's name")
	flags.StringVar(&s.dialect, "dialect", "", "OpenCode's layout, v1 or v2 (default: the file's, else v1, which both versions read)")
	flags.BoolVar(&s.force, "force", false, "replace or remove an entry of that name that runs something else, or drop a client's token")
	flags.BoolVar(&s.noCheck, "no-check", false, "do not launch the entry afterwards")
	return cmd
}

// choose turns the arguments into a client and a place.
func (s *setupRequest) choose(name string) (err error) {
	var known bool
	if s.target, known = setup.Lookup(name); !known {
		names := setup.Names()
		return usageErrorf("there is no client %q; there are %s%s", name, strings.Join(names, ", "), suggest.Hint(name, names))
	}
	if s.place, err = setup.Here(); err != nil {
		return err
	}
	s.place.Scope = setup.Scope(strings.ToLower(strings.TrimSpace(s.scope)))
	if s.place.ServerID = strings.TrimSpace(s.name); !serverName.MatchString(s.place.ServerID) {
		return usageErrorf("--name must be 1 to 32 letters, digits, - and _")
	}
	location, err := s.target.Locate(s.place)
	if errors.Is(err, setup.ErrScopeUnsupported) {
		return usageErrorf("%v", err)
	} else if err != nil || s.dialect == "" {
		return err
	}
	s.place.Dialect = setup.Dialect(s.target.Name + "-" + strings.ToLower(strings.TrimSpace(s.dialect)))
	if location.Dialect == "" || s.place.Dialect != setup.OpenCodeV1 && s.place.Dialect != setup.OpenCodeV2 {
		return usageErrorf("--dialect is only for opencode, and is v1 or v2")
	}
	return nil
}

func (s *setupRequest) run(ctx context.Context, outcome *setupResult) (err error) {
	if !s.remove {
		if s.bridge, err = s.bridgeEntry(); err != nil {
			return err
		}
	}
	change, err := s.plan()
	if err != nil {
		return err
	}
	*outcome = setupResult{Client: s.target.Name, Path: change.Entry.Path, Entry: change.Entry.Name(), Change: append([]string{}, change.Lines...)}
	s.showChange(change)
	if s.dryRun {
		return nil
	}
	if !change.Empty() {
		if change, err = s.agree(ctx, change); err != nil {
			return err
		}
	}
	if !s.remove {
		if err := s.bridge.install(); err != nil {
			return err
		}
	}
	if !change.Empty() {
		if outcome.Backup, err = change.Write(); err != nil {
			return err
		}
		outcome.Written = true
		s.say("Saved. Restart %s to load the change.", s.target.Title)
		if outcome.Backup != "" {
			s.say("The file as it was: %s", outcome.Backup)
		}
	}
	if s.remove || s.noCheck {
		return nil
	}
	outcome.Endpoint, err = s.prove(ctx)
	return err
}

func (s *setupRequest) plan() (setup.Change, error) {
	entry, err := s.target.Open(s.place)
	switch {
	case err != nil:
		return setup.Change{}, err
	case entry.Present && !entry.Ours() && !s.force:
		return setup.Change{}, fmt.Errorf("%s in %s is another server's entry; choose another --name, or add --force to discard it", entry.Name(), entry.Path)
	case s.remove:
		return entry.Remove()
	case entry.DropsLimitedToken() && !s.force:
		return setup.Change{}, fmt.Errorf("%s in %s may hold a client's token, whose limits a new entry would not have; "+
			"add --force to use the main token, and then set DSH_MCP_TOKEN in the entry to keep them", entry.Name(), entry.Path)
	default:
		return entry.Put(s.bridge.Launcher)
	}
}

// say tells the person what is going on. With --json, stdout is kept for the result.
func (s *setupRequest) say(format string, args ...any) {
	_, _ = fmt.Fprintln(s.narration(), plainText(fmt.Sprintf(format, args...)))
}

func (s *setupRequest) narration() io.Writer {
	if s.json {
		return s.stderr
	}
	return s.stdout
}

func (s *setupRequest) showChange(change setup.Change) {
	entry := change.Entry
	switch {
	case !change.Empty():
		s.say("%s: in %s", s.target.Title, entry.Path)
	case s.remove:
		s.say("Nothing to change: %s has no entry %s.", entry.Path, entry.Name())
	default:
		s.say("Nothing to change: %s already has the entry %s.", entry.Path, entry.Name())
	}
	for _, line := range change.Lines {
		colour := green
		if strings.HasPrefix(line, "-") {
			colour = red
		}
		_, _ = fmt.Fprintln(s.narration(), paint(s.narration(), colour, plainText(line)))
	}
}

// agree gets consent and plans again: a running client may rewrite its file while the person reads.
func (s *setupRequest) agree(ctx context.Context, shown setup.Change) (setup.Change, error) {
	if err := shown.Entry.File.Writable(); err != nil || s.yes {
		return shown, err
	}
	if !s.interactive() {
		return shown, errors.New("nothing was written; add --yes to make this change")
	}
	reply, err := s.ask(ctx, "Make this change? [y/N] ")
	if ctx.Err() != nil {
		return shown, exitWith(exitInterrupted)
	} else if err != nil || !slices.Contains([]string{"y", "yes"}, strings.ToLower(reply)) {
		return shown, errors.New("nothing was written")
	}
	change, err := s.plan()
	if err == nil && !slices.Equal(change.Lines, shown.Lines) {
		err = fmt.Errorf("nothing was written, since the entry in %s changed meanwhile; try again", shown.Entry.Path)
	}
	return change, err
}
