//go:build unix

package clients_test

import (
	"path/filepath"
	"testing"

	"dsh-mcp/e2e/internal/rig"
)

func TestClaudeCodeFindsALocalEntryFromEveryCheckout(t *testing.T) {
	u := newUser(t, claude)
	linked := filepath.Join(u.home, "linked")
	u.run(t, "git", "worktree", "add", "-q", linked)
	u.cwd = filepath.Join(linked, "sub")
	u.connect(t, "--scope", "local")
	for _, u.cwd = range []string{u.cwd, u.project} {
		rig.Contains(t, succeed(t, u.client("mcp", "list")), "dsh: ", "Connected")
	}
	u.connect(t, "--scope", "local", "--remove")
	rig.Contains(t, succeed(t, u.client("mcp", "list")), "No MCP servers configured")
}

func TestAProjectsEntryAndSkill(t *testing.T) {
	t.Parallel()
	for _, client := range []program{claude, codex, gemini, openCode} {
		t.Run(client.name, func(t *testing.T) {
			u := newUser(t, client)
			u.cwd = u.project
			u.connect(t, "--scope", "project")
			s := u.startHeadless(t, task)
			rig.Contains(t, s.latest.says(), "delegate-to-dsh")
			rig.Expect(t, s.call(t, "dsh_status", object{}), "dshHome", u.harness.Home)
			s.finish(t)
		})
	}
}

func TestTheReviewPromptAsASlashCommand(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		client  program
		command string
	}{{claude, "/mcp__dsh__review HEAD"}, {gemini, "/review HEAD"}} {
		t.Run(c.client.name, func(t *testing.T) {
			u := newUser(t, c.client)
			u.connect(t)
			rig.WriteFile(t, filepath.Join(u.project, "new.txt"), "new\n")
			s := u.startHeadless(t, c.command)
			rig.Contains(t, s.latest.says(), "Call dsh_run_prompt with exactly these arguments", "new.txt")
			s.finish(t)
		})
	}
}
