//go:build unix

package evidence_test

import (
	"testing"
	"time"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestRunsThatWaitLongForASlotAllComplete(t *testing.T) {
	t.Parallel()
	h := rig.Start(t, rig.Options{Config: rig.Object{"maxConcurrentTurns": 1}})
	client := h.MCP(t)
	var calls []*rig.PendingCall
	for range 3 {
		calls = append(calls, client.Go(t, "dsh_run_prompt",
			task(rig.Object{"cwd": rig.TempDir(t)}, model.Sleep(1200*time.Millisecond), model.Say("done"))))
	}
	for _, call := range calls {
		rig.Expect(t, call.Wait(t), "status", "completed", "text", "done")
	}
	rig.Expect(t, client.Call(t, "dsh_list_sessions", rig.Object{}), "sessions.#", 3)
}
