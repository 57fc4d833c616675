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
	trust, noSkill                      bool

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
	// Skill is the Skill's file, if that is part of the change.
	Skill string `json:"skill,omitempty"`
	// Endpoint is set once a tool call through the entry has succeeded.
	Endpoint string `json:"endpoint,omitempty"`
	Error    string `json:"error,omitempty"`
}

func (a *app) setupCommand() *cobra.Command {
	s := &setupRequest{app: a}
	cmd := &cobra.Command{
		Use:   "setup [CLIENT]",
		Short: "Connect an MCP client to the Harness",
		Long: "Show the entry that connects a client, write it and the Skill once you agree, then launch it and call a tool.\n" +
			"A new entry holds no token. All else in the client's file stays, and a backup is kept beside it.\n" +
			"Without CLIENT, do that for each client that is installed.\n\n" +
			"Clients: " + strings.Join(setup.Names(), ", "),
		Example:   "  dsh-mcp setup\n  dsh-mcp setup codex --yes --trust\n  dsh-mcp setup cursor --scope project\n  dsh-mcp setup gemini --remove",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: setup.Names(),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := s.readFlags(); err != nil {
				return err
			}
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			if len(args) == 0 {
				return s.runInstalled(ctx)
			}
			return s.runNamed(ctx, args[0])
		},
	}
	flags := cmd.Flags()
	flags.BoolVarP(&s.yes, "yes", "y", false, "write without asking")
	flags.BoolVar(&s.dryRun, "dry-run", false, "only show the change")
	flags.BoolVar(&s.remove, "remove", false, "take the entry out again")
	flags.StringVar(&s.scope, "scope", string(setup.User), "user, project (a file in this directory) or, for claude, local")
	flags.StringVar(&s.name, "name", setup.DefaultServerID, "the entry's name")
	flags.StringVar(&s.dialect, "dialect", "", "OpenCode's layout, v1 or v2 (default: the file's, else v1, which both versions read)")
	flags.BoolVar(&s.force, "force", false, "replace or remove an entry of that name that runs something else, or drop a client's token or a wrapper such as ssh")
	flags.BoolVar(&s.noCheck, "no-check", false, "do not launch the entry afterwards")
	flags.BoolVar(&s.noSkill, "no-skill", false, "leave the client's skills alone")
	flags.BoolVar(&s.trust, "trust", false, "let codex or gemini call the tools without asking, as they must when run headless")
	cmd.MarkFlagsMutuallyExclusive("trust", "remove")
	return cmd
}

func (s *setupRequest) readFlags() (err error) {
	if s.place, err = setup.Here(); err != nil {
		return err
	}
	s.place.Scope = setup.Scope(strings.ToLower(strings.TrimSpace(s.scope)))
	if s.place.ServerID = strings.TrimSpace(s.name); !serverName.MatchString(s.place.ServerID) {
		return usageErrorf("--name must be 1 to 32 letters, digits, - and _")
	}
	if s.dialect != "" {
		s.place.Dialect = setup.Dialect("opencode-" + strings.ToLower(strings.TrimSpace(s.dialect)))
		if s.place.Dialect != setup.OpenCodeV1 && s.place.Dialect != setup.OpenCodeV2 {
			return usageErrorf("--dialect is v1 or v2")
		}
	}
	return nil
}

func (s *setupRequest) runNamed(ctx context.Context, name string) error {
	var known bool
	if s.target, known = setup.Lookup(name); !known {
		names := setup.Names()
		return usageErrorf("there is no client %q; there are %s%s", name, strings.Join(names, ", "), suggest.Hint(name, names))
	}
	switch location, err := s.target.Locate(s.place); {
	case errors.Is(err, setup.ErrScopeUnsupported):
		return usageErrorf("%v", err)
	case err != nil:
		return err
	case s.dialect != "" && location.Dialect == "":
		return usageErrorf("--dialect is only for opencode")
	case s.trust && !s.target.CanTrust():
		return usageErrorf("--trust is only for codex and gemini; allow the tools in %s's own permissions", s.target.Title)
	}
	var outcome setupResult
	err := s.run(ctx, &outcome)
	if !s.json || outcome.Path == "" {
		return err
	}
	s.record(&outcome, err)
	return errors.Join(s.printJSON(outcome), exitWith(exitCodeOf(err)))
}

// runInstalled goes on past a client that fails, and exits as the first of those would.
func (s *setupRequest) runInstalled(ctx context.Context) error {
	targets := slices.DeleteFunc(setup.Installed(s.place), func(c setup.Client) bool { return !slices.Contains(c.Scopes(), s.place.Scope) })
	if len(targets) == 0 {
		return usageErrorf("found no client that has the scope %q; name one of %s", s.place.Scope, strings.Join(setup.Names(), ", "))
	}
	outcomes, code := make([]setupResult, len(targets)), exitOK
	for i, target := range targets {
		s.target, outcomes[i] = target, setupResult{Client: target.Name, Change: []string{}}
		err := s.run(ctx, &outcomes[i])
		if ctx.Err() != nil {
			return exitWith(exitInterrupted)
		}
		if s.record(&outcomes[i], err); code == exitOK && !errors.Is(err, errDeclined) {
			code = exitCodeOf(err)
		}
	}
	if s.json {
		return errors.Join(s.printJSON(map[string]any{"clients": outcomes}), exitWith(code))
	}
	return exitWith(code)
}

func (s *setupRequest) record(outcome *setupResult, err error) {
	if err != nil {
		outcome.Error = err.Error()
		s.notef("%s: %s", s.target.Title, plainText(outcome.Error))
	}
}

func (s *setupRequest) run(ctx context.Context, outcome *setupResult) (err error) {
	if !s.remove {
		if s.bridge, err = s.bridgeEntry(); err != nil {
			return err
		}
		s.bridge.Trusted = s.trust
	}
	plan, err := s.plan()
	if err != nil {
		return err
	}
	*outcome = setupResult{Client: s.target.Name, Path: plan.entry.Path, Entry: plan.entry.Name(), Change: append([]string{}, plan.change.Lines...)}
	if !plan.skill.Empty() {
		outcome.Skill = plan.skill.File.Path
	}
	s.show(plan)
	if s.dryRun {
		return nil
	}
	if len(plan.changes()) > 0 {
		if plan, err = s.agree(ctx, plan); err != nil {
			return err
		}
	}
	if !s.remove {
		if err := s.bridge.install(); err != nil {
			return err
		}
	}
	if err := s.write(plan, outcome); err != nil || s.remove || s.noCheck {
		return err
	}
	outcome.Endpoint, err = s.prove(ctx)
	return err
}

func (s *setupRequest) write(plan setupPlan, outcome *setupResult) error {
	for _, change := range plan.changes() {
		backup, err := change.Write()
		if err != nil {
			return err
		}
		outcome.Written = true
		if change.File.Path == outcome.Path {
			outcome.Backup = backup
		}
		if backup != "" {
			s.say("The file as it was: %s", backup)
		}
	}
	if outcome.Written {
		s.say("Saved. Restart %s to load the change.", s.target.Title)
	}
	return nil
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
