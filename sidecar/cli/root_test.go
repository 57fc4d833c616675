package cli

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestMistakesAreNamedBeforeAnythingIsCalled(t *testing.T) {
	t.Setenv("DSH_HOME", t.TempDir())
	for line, want := range map[string]string{
		"rnu":                          "Did you mean this?\n\trun",
		"worktree prun":                `did you mean "prune"`,
		"wait":                         "SESSION is missing",
		"cancel a b":                   "expected one SESSION",
		"wait a b --run c":             "just one SESSION",
		"run x --exclude=":             "--exclude is empty",
		"run x --attempts 1":           "2 or more",
		"run x --models a/b":           "need --attempts",
		"runs --since 7":               "such as 12h or 7d",
		"usage --since=":               "is empty",
		"usage --by=":                  "--by is empty",
		"runs --status=":               "--status is empty",
		"wait a --timeout 5":           "with its unit",
		"run x --max-turn-ms=-1":       "with its unit",
		"run x --max-tokens=-1":        "max-tokens",
		"run x --session s --worktree": "worktree",
		"run x --session=":             "--session is empty",
		"run x --permission=":          "--permission is empty",
		"run x --cwd=":                 "--cwd is empty",
		"run x --key=":                 "--key is empty",
		"run x --output-schema=":       "--output-schema is empty",
		"run x --allow a --allow=":     "--allow is empty",
		"wait a --run=":                "--run is empty",
		"changes a --run=":             "--run is empty",
		"undo a --run=":                "--run is empty",
		"review --cwd=":                "--cwd is empty",
		"run x --max-tokens 0":         "--max-tokens must be above 0",
		"run x --max-turn-ms 0s":       "--max-turn-ms must be above 0",
		"completion zhs":               `did you mean "zsh"`,
		"run x --steer":                "--steer needs --session",
		"run x --image root.go":        "not an image",
		"run x --output-schema gone":   "no such file",
		"run fix the -v flag":          "put -- before it",
		"run":                          "stdin is empty",
		"search":                       "text to look for",
		"token create a --root=":       "--root is empty",
	} {
		var stdout, stderr bytes.Buffer
		a := &app{stdin: strings.NewReader(""), stdout: &stdout, stderr: &stderr}
		if code := a.main(t.Context(), strings.Fields(line)); code != exitUsage || !strings.Contains(stderr.String(), want) || stdout.Len() > 0 {
			t.Errorf("%s: exit %d, stdout %q, stderr %q", line, code, &stdout, &stderr)
		}
	}
}

func TestAWrongFlagIsReportedAsJSONWhereverThatIsAskedFor(t *testing.T) {
	for line, want := range map[string]bool{"run --json --timeout 5 x": true, "run --timeout 5 --json x": true, "rnu --json": true, "run --timeout 5 -- --json": false} {
		var stdout bytes.Buffer
		a := &app{stdout: &stdout, stderr: new(bytes.Buffer)}
		if code := a.main(t.Context(), strings.Fields(line)); code != exitUsage || strings.Contains(stdout.String(), `"exitCode": 2`) != want {
			t.Errorf("%s: exit %d, stdout %q", line, code, &stdout)
		}
	}
}

func TestEveryCommandHasAnExampleAndIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, cmd := range (&app{}).rootCommand().Commands() {
		for _, leaf := range append([]*cobra.Command{cmd}, cmd.Commands()...) {
			if !leaf.Hidden && !leaf.HasSubCommands() && leaf.Example == "" {
				t.Errorf("%s has no example", leaf.CommandPath())
			}
		}
		if !cmd.Hidden && !bytes.Contains(manual, []byte("`"+cmd.Name())) {
			t.Errorf("docs/cli.md lacks %s", cmd.Name())
		}
	}
	for _, line := range strings.Split(exitCodeHelp, "\n")[1:] {
		if row := fmt.Sprintf("| %s |", strings.Fields(line)[0]); !bytes.Contains(manual, []byte(row)) {
			t.Errorf("docs/cli.md lacks the exit code %q", line)
		}
	}
}
