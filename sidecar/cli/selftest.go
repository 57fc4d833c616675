package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	dshmcp "dsh-mcp"
	"dsh-mcp/cordis/patch"
	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/client/selftest"
	"dsh-mcp/sidecar/internal/endpoint"
)

func (a *app) selftestCommand() *cobra.Command {
	var program string
	cmd := &cobra.Command{
		Use:   "selftest [CHECK...]",
		Short: "Try the main features on your own Harness, in a throwaway home",
		Long: "Start your dsh in a throwaway home with a scripted model, try the main features, and print a table\n" +
			"for a bug report. It needs no key, uses none of your sessions or settings, and exits 1 if a check fails.\n\n" +
			"Checks: " + strings.Join(selftest.Names(), ", "),
		Example: `  dsh-mcp selftest
  dsh-mcp selftest sandbox --dsh ./node_modules/.bin/dsh`,
		ValidArgs: selftest.Names(),
		Args:      cobra.OnlyValidArgs,
		RunE: func(cmd *cobra.Command, chosen []string) error {
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			err := a.selftest(ctx, program, chosen)
			if ctx.Err() != nil {
				return exitWith(exitInterrupted)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&program, "dsh", "dsh", "the Harness's `program`")
	return cmd
}

func (a *app) selftest(ctx context.Context, program string, chosen []string) (err error) {
	if program, err = exec.LookPath(endpoint.ExpandTilde(strings.TrimSpace(program))); err == nil {
		program, err = filepath.Abs(program)
	}
	if err != nil {
		return fmt.Errorf("cannot find the Harness (%w); name its program with --dsh", err)
	}
	bundle, err := a.bundleDir()
	if err != nil {
		return err
	}
	a.noteRemark("Starting the Harness in a throwaway home.")
	harness, err := selftest.Start(ctx, program, bundle)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, harness.Close()) }()
	version, platform := harness.Version(ctx), runtime.GOOS+"-"+runtime.GOARCH
	if !a.json {
		a.printf("dsh-mcp %s, Harness %s, %s", dshmcp.Version(), plainLine(version), platform)
	}
	var findings []finding
	for _, name := range selftest.Names() {
		if len(chosen) > 0 && !slices.Contains(chosen, name) {
			continue
		}
		promise, broken := harness.Check(ctx, name)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		found := finding{Check: name, Status: pass, Summary: promise}
		if broken != nil {
			found.Status, found.Summary, err = fail, broken.Error(), exitWith(exitFailed)
		}
		if findings = append(findings, found); !a.json {
			a.printFindings([]finding{found})
		}
	}
	if a.json {
		report := map[string]any{"ok": err == nil, "version": dshmcp.Version(), "harnessVersion": version, "platform": platform, "checks": findings}
		return errors.Join(err, a.printJSON(report))
	}
	return err
}

// bundleDir returns the bundle that this binary lies in or, for a copy of it, the installed one.
func (a *app) bundleDir() (string, error) {
	var candidates []string
	if program, err := os.Executable(); err == nil {
		program, _ = file.Resolve(program)
		candidates = append(candidates, filepath.Dir(filepath.Dir(program)))
	}
	if installed, err := a.profile(); err == nil {
		candidates = append(candidates, filepath.Join(patch.ProfileDir(installed.Home, installed.Name), "node_modules", dshmcp.Name()))
	}
	for _, dir := range candidates {
		if _, err := os.Stat(filepath.Join(dir, "dsh.bundle")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("cannot find the bundle's files; run the dsh-mcp in its bin folder, or name the --profile that has it")
}
