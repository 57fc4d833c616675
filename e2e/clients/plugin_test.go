//go:build unix

package clients_test

import (
	"testing"

	"dsh-mcp/e2e/internal/rig"
)

func TestThePlugin(t *testing.T) {
	t.Parallel()
	// Codex makes a skill of each command.
	for _, c := range []struct {
		client          program
		install, review string
	}{{claude, "install", "/dsh-mcp:review"}, {codex, "add", "$dsh-mcp:source-command-review"}} {
		t.Run(c.client.name, func(t *testing.T) {
			u := newUser(t, c.client)
			succeed(t, u.client("plugin", "marketplace", "add", rig.Bundle(t)))
			succeed(t, u.client("plugin", c.install, "dsh-mcp@dsh-mcp"))
			s := u.startHeadless(t, c.review, "DSH_HOME="+u.harness.Home)
			rig.Contains(t, s.latest.says(), "delegate-to-dsh", "Have DeepSeek Harness review the user's work")
			rig.Expect(t, s.call(t, "dsh_status", object{}), "dshHome", u.harness.Home)
			s.finish(t)
		})
	}
}
