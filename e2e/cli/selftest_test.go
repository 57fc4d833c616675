//go:build unix

package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
)

// selftest runs the command for a user whose home and temporary folder must stay empty.
func selftest(t *testing.T, args ...string) rig.Exit {
	t.Helper()
	home, temp := rig.TempDir(t), rig.TempDir(t)
	cmd := shared(t).Command(t, append([]string{"selftest"}, args...)...)
	cmd.Dir, cmd.Env = home, append(cmd.Env, "HOME="+home, "DSH_HOME="+home, "TMPDIR="+temp, "DEEPSEEK_API_KEY=the-users-own")
	exit := rig.Finish(t, cmd)
	for _, dir := range []string{home, temp} {
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	}
	return exit
}

// wrappedDsh returns a dsh that runs the real one after some shell commands.
func wrappedDsh(t *testing.T, before string) string {
	t.Helper()
	path := filepath.Join(rig.TempDir(t), "dsh")
	rig.WriteFile(t, path, fmt.Sprintf("#!/bin/sh\n%s\nexec %q \"$@\"\n", before, rig.Tools(t).Program("dsh")))
	rig.Must(t, os.Chmod(path, 0o755))
	return path
}

func TestSelftestPassesOnThePinnedHarness(t *testing.T) {
	t.Parallel()
	exit := selftest(t)
	if exit.Code != 0 || strings.Contains(exit.Stdout, "\nfail") {
		t.Fatalf("exit %d\n%s%s", exit.Code, exit.Stdout, exit.Stderr)
	}
	rig.Contains(t, exit.Stdout, "Harness 0.1.0-rc.8", "ok    answer", "ok    sandbox", "ok    restart")
}

// This Harness also calls the model through the Messages API, as later ones do.
func TestSelftestFailsOnAHarnessWithoutASandbox(t *testing.T) {
	t.Parallel()
	dsh := wrappedDsh(t, `test "$DEEPSEEK_API_KEY" = scripted || exit
cat >"$DSH_HOME/cordis.patch.yml" <<END
- id: llm-pi-ai
  config:
    providers:
      messages: {api: anthropic-messages, baseURL: "$DEEPSEEK_BASE_URL", apiKeyEnv: DEEPSEEK_API_KEY, models: [{id: scripted, contextWindow: 1000000}]}
- id: agent-default-model
  config: {provider: messages, model: scripted}
- id: permission
  config:
    presets:
      read-only: {sandbox: danger-full-access, approval: ask}
      workspace-write: {sandbox: workspace-write, approval: ask}
END`)
	exit := selftest(t, "sandbox", "answer", "--json", "--dsh", dsh)
	rig.Expect(t, gjson.Parse(exit.Stdout), "ok", false, "checks.#.status", []string{"ok", "fail"},
		"checks.1.summary", "a read-only run wrote with a file tool")
	if exit.Code != 1 {
		t.Errorf("exit %d\n%s", exit.Code, exit.Stderr)
	}
}

func TestSelftestShowsWhyTheHarnessDidNotStart(t *testing.T) {
	t.Parallel()
	rig.Contains(t, selftest(t, "--dsh", wrappedDsh(t, "echo node is too old; exit 1")).Stderr, "did not come up", "node is too old")
	rig.Contains(t, selftest(t, "--dsh", "no-such-dsh").Stderr, "name its program with --dsh")
}
