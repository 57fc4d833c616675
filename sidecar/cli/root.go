// Package cli is the dsh-mcp command line. Its commands are clients of the endpoint and hold no
// rules of their own.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	dshmcp "dsh-mcp"
)

// Main runs the command that args name and returns the process's exit code.
func Main(args []string) int {
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	return a.main(context.Background(), args)
}

// app is what every command shares: the global flags and the standard streams.
type app struct {
	homeFlag    string
	profileFlag string
	json        bool
	connection  connectionFlags

	stdin          io.Reader
	stdout, stderr io.Writer
	// answers delivers the lines that the person types; see [app.ask].
	answers <-chan string
}

func (a *app) main(ctx context.Context, args []string) int {
	root := a.rootCommand()
	addCompletion(root)
	root.SetArgs(args)
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		// cobra checks the groups only after this hook, when an error would not count as one of usage.
		if err := cmp.Or(cmd.ValidateFlagGroups(), checkNotBlank(cmd)); err != nil {
			return err
		}
		started = true
		return nil
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !started {
		err, a.json = usageErrorf("%v", err), a.json || asksForJSON(args)
	}
	return a.report(cmd, err)
}

// asksForJSON looks past a wrong word, at which the reading of flags stops.
func asksForJSON(args []string) bool {
	at := slices.Index(args, "--json")
	return at >= 0 && !slices.Contains(args[:at], "--")
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "dsh-mcp",
		Short: "Hand long jobs to DeepSeek Harness",
		Long: "Hand long jobs to DeepSeek Harness, from a shell or from any MCP client.\n" +
			"For a SESSION, give its id, the start of its or a run's id, or last: the newest run in this repository.\n\n" + exitCodeHelp,
		Example: `  dsh-mcp doctor
  dsh-mcp setup claude
  dsh-mcp run "explain how the tests are laid out"`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if _, unknown := errors.AsType[*pflag.NotExistError](err); unknown {
			return fmt.Errorf("%w; if that is text, put -- before it", err)
		}
		return err
	})
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)

	flags := root.PersistentFlags()
	flags.StringVar(&a.homeFlag, "dsh-home", "", "the Harness's home `directory` (default $DSH_HOME, else ~/.dsh)")
	flags.StringVar(&a.profileFlag, "profile", "", "the Harness profile's `name` (default: the one that has the bundle)")
	flags.BoolVar(&a.json, "json", false, "print the whole result as JSON")

	root.Version = dshmcp.Version()
	root.SetVersionTemplate("dsh-mcp {{.Version}}\n")

	root.AddCommand(
		sidecarCommand(),
		a.runCommand(), a.waitCommand(), a.cancelCommand(), a.answerCommand(), a.logsCommand(), a.changesCommand(), a.reviewCommand(),
		a.applyCommand(), a.undoCommand(), a.discardCommand(),
		a.sessionsCommand(), a.searchCommand(), a.worktreeCommand(), a.doctorCommand(), a.stdioCommand(), a.standaloneCommand(),
		a.runsCommand(), a.usageCommand(),
		a.tokenCommand(), a.setupCommand(), a.configCommand(),
		a.selftestCommand(), a.versionCommand(),
	)
	return root
}

// interruptible returns a context that Ctrl-C ends.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
}

// addCompletion adds cobra's own command early, so that it too refuses a misspelt shell.
func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Args, completion.SuggestionsMinimumDistance, completion.RunE = nil, 2, helpOrRefuse
	}
}

// parentCommand returns a command that only holds others.
func parentCommand(use, short string, children ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{Use: use, Short: short, SuggestionsMinimumDistance: 2, RunE: helpOrRefuse}
	parent.AddCommand(children...)
	return parent
}

// helpOrRefuse stands in for cobra, which would answer a misspelt subcommand with help and exit code 0.
func helpOrRefuse(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return cmd.Help()
	}
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return usageErrorf("unknown command %q; did you mean %q?", args[0], near[0])
	}
	return usageErrorf("unknown command %q", args[0])
}
