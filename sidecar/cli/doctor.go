package cli

import (
	"slices"

	"github.com/spf13/cobra"
)

type verdict string

// Only a failure changes the exit code.
const (
	pass verdict = "ok"
	hint verdict = "hint"
	fail verdict = "fail"
	skip verdict = "skip"
)

var verdictStyles = map[verdict]style{pass: green, hint: yellow, fail: red, skip: faint}

type finding struct {
	Check   string  `json:"check"`
	Status  verdict `json:"status"`
	Summary string  `json:"summary"`
	Remedy  string  `json:"remedy,omitempty"`
}

func (a *app) doctorCommand() *cobra.Command {
	return a.connected(&cobra.Command{
		Use:   "doctor",
		Short: "Check each link from the bundle to your clients",
		Long: "Check the bundle, the endpoint file, the sidecar, the token, a real call, the Harness's services,\n" +
			"the settings, the store and your clients' entries. It changes nothing, and exits 1 if a check fails.",
		Example: `  dsh-mcp doctor
  dsh-mcp doctor --profile web --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			findings := a.examine(cmd.Context())
			healthy := !slices.ContainsFunc(findings, func(f finding) bool { return f.Status == fail })
			if !a.json {
				a.printFindings(findings)
			} else if err := a.printJSON(map[string]any{"ok": healthy, "checks": findings}); err != nil {
				return err
			}
			if !healthy {
				return exitWith(exitFailed)
			}
			return nil
		},
	})
}

func (a *app) printFindings(findings []finding) {
	for _, f := range findings {
		status := paint(a.stdout, verdictStyles[f.Status], string(f.Status)) + "    "[len(f.Status):]
		a.printf("%s  %-8s  %s", status, f.Check, plainLine(f.Summary))
		if f.Remedy != "" {
			a.printf("%16s%s", "", plainText(f.Remedy))
		}
	}
}
