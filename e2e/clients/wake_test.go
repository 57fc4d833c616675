//go:build unix

package clients_test

import (
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

const lateAnswer = "The answer that came later."

func TestClaudeCodeIsWokenByATask(t *testing.T) {
	u := newUser(t, claude)
	u.connect(t)
	s, gate := u.startInTerminal(t, task, "--allowedTools", "mcp__dsh", "--permission-mode", "default"), u.harness.Gate(t)
	s.send(t, "dsh_run_prompt", object{"prompt": model.Script(gate.Hold(), model.Say(lateAnswer))})
	// The call returns while the job is still held.
	s.next(t)
	s.endTurn()
	s.awaitOutput(t, lastWords)
	gate.Release()
	rig.Contains(t, s.next(t).says(), lateAnswer)
}

func TestCodexIsWokenByWake(t *testing.T) {
	u := newUser(t, codex)
	u.connect(t)
	s, gate := u.startInTerminal(t, task), u.harness.Gate(t)
	started := s.call(t, "dsh_run_prompt", object{"prompt": model.Script(gate.Hold(), model.Say(lateAnswer)), "wait": false, "wake": true})
	rig.Expect(t, started, "status", "started")
	s.endTurn()
	s.awaitOutput(t, lastWords)
	gate.Release()

	// The notice arrives as the user's words, so it has the ids and none of the Harness's text.
	notice := s.next(t).body.Get("input|@reverse|0")
	rig.Expect(t, notice, "role", "user")
	rig.Contains(t, notice.Raw, started.Get("runId").Str)
	rig.Lacks(t, notice.Raw, lateAnswer)
	rig.Expect(t, s.call(t, "dsh_wait_session", object{"sessionId": started.Get("sessionId").Str}), "text", lateAnswer)
}
