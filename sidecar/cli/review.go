package cli

import (
	"encoding/json"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"dsh-mcp/sidecar/internal/endpoint"
	"dsh-mcp/sidecar/internal/review"
)

func (a *app) reviewCommand() *cobra.Command {
	var r runFlags
	var base string
	cmd := &cobra.Command{
		Use:   "review",
		Short: "Have your uncommitted work, or else your branch, reviewed read-only",
		Long: "Review the repository's uncommitted work, untracked files included. If there is none, review the branch\n" +
			"since it left main or master. Findings go to stdout, the worst first; they do not change the exit code.",
		Example: "  dsh-mcp review\n  dsh-mcp review --base origin/main --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			cwd, err := filepath.Abs(endpoint.ExpandTilde(r.cwd))
			if err != nil {
				return err
			}
			plan, err := review.Plan(ctx, cwd, base)
			if err != nil {
				return err
			}
			r.cwd, r.permission, r.outputSchema = plan.Cwd, plan.PermissionPreset, string(plan.OutputSchema)
			request, err := r.call(plan.Prompt)
			if err != nil {
				return err
			}
			f := a.newFollower(r.timeout)
			f.printOutput = a.printReview
			return f.start(ctx, request, false)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&base, "base", "", "review everything since the branch left this branch or `commit`, committed or not")
	flags.StringVarP(&r.cwd, "cwd", "C", "", "review the repository of this `directory`, not the current one's")
	flags.StringVarP(&r.model, "model", "m", "", "the `provider/model` to use")
	flags.StringVar(&r.key, "key", "", "an idempotency `key`: the same command again gives the same run")
	timeoutFlag(cmd, &r.timeout)
	markNotBlank(cmd, "base", "cwd", "key")
	_ = cmd.MarkFlagDirname("cwd")
	return a.connected(cmd)
}

func (a *app) printReview(output json.RawMessage) error {
	report, err := review.Read(output)
	if err != nil {
		return err
	}
	for _, finding := range report.Findings {
		place := finding.File
		if finding.Line > 0 {
			place += fmt.Sprintf(":%.0f", finding.Line)
		}
		a.printf("%s: %s: %s", plainLine(place), plainLine(finding.Severity), indent(plainText(finding.Problem), "", "    "))
	}
	if len(report.Findings) == 0 {
		a.printf("No findings.")
	}
	a.printf("\n%s", plainText(report.Summary))
	return nil
}
