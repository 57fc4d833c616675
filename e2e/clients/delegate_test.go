//go:build unix

package clients_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// longWait outlasts the 45 s after which a call returns to a client that is not known to be patient.
const longWait = 47 * time.Second

func TestAJobFromTaskToAppliedChange(t *testing.T) {
	t.Parallel()
	for _, client := range []program{claude, codex, gemini, openCode} {
		t.Run(client.name, func(t *testing.T) {
			u := newUser(t, client)
			u.connect(t)
			s, gate := u.startHeadless(t, task), u.harness.Gate(t)
			rig.Contains(t, s.latest.says(), "delegate-to-dsh")
			if _, offered := s.latest.offers("dsh_run_prompt"); !offered {
				t.Error("the model has to search for the tool that starts a job")
			}

			s.send(t, "dsh_run_prompt", object{"worktree": true, "prompt": model.Script(gate.Hold(),
				model.Escalate("touch approved.txt", "it needs more"), model.Write("change.txt", "changed\n"), model.Say("Written."))})
			gate.Await(t)
			time.Sleep(longWait)
			gate.Release()
			asking := s.receive(t)
			rig.Expect(t, asking, "status", "needsInput")

			// Codex states its own sandbox, and its model cannot grant more than that.
			mayGrant := client.name != codex.name
			answer := object{"requestId": asking.Get("pending.approvals.0.requestId").Str, "decision": "allow"}
			if mayGrant {
				rig.Expect(t, s.call(t, "dsh_answer_request", answer), "outcome", "allowed-once")
			} else {
				s.send(t, "dsh_answer_request", answer)
				rig.Contains(t, s.next(t).result(), "granting danger-full-access")
				answer["decision"] = "deny"
				rig.Expect(t, s.call(t, "dsh_answer_request", answer), "outcome", "rejected")
			}
			job := object{"sessionId": asking.Get("sessionId").Str, "runId": asking.Get("runId").Str}
			rig.Expect(t, s.call(t, "dsh_wait_session", job), "status", "completed", "text", "Written.")
			rig.Equal(t, u.has("change.txt"), false)

			s.call(t, "dsh_apply_changes", job)
			rig.Equal(t, rig.ReadFile(t, filepath.Join(u.cwd, "change.txt")), "changed\n")
			rig.Equal(t, u.has("approved.txt"), mayGrant)
			s.finish(t)
		})
	}
}

func (u *user) has(name string) bool {
	_, err := os.Stat(filepath.Join(u.cwd, name))
	return err == nil
}
