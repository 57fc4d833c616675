package wire_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

// The tests here wait for real timers. Each starts its own before it lets the other tests run.

func TestSlowSendersAndReadersTimeOut(t *testing.T) {
	h := shared(t)
	token := h.Endpoint(t).Get("token").Str
	// The reply repeats the id, and so outgrows the kernel's buffers.
	request := `{"method":"none","id":"` + strings.Repeat("x", 7<<20) + `"}`
	reader := dial(t, h, nil)
	rig.Must(t, reader.SetReadBuffer(64<<10))
	_, err := reader.post(t, "/mcp", token, len(request), request).reader.Peek(1)
	rig.Must(t, err)
	sender := dial(t, h, nil).post(t, "/mcp", token, len(ping), ping[:10])
	t.Parallel()

	wantReply(t, h.MCP(t).Post(t, ping), 200)
	sender.want(t, 408, "60 s")
	// By now the reader has been idle for twice its limit.
	if reply, err := reader.response(t); err == nil {
		t.Errorf("the reader was served all %d bytes", len(reply.Body))
	}
}

// Node's clients give up on a reply that stays silent for 300 s.
func TestLongWaitsAreNeverSilent(t *testing.T) {
	h := shared(t)
	client, gate := h.MCP(t), h.Gate(t)
	client.Call(t, "dsh_run_prompt", rig.Object{"prompt": model.Script(gate.Hold()), "wait": false})
	wait := rig.Object{"sessionId": gate.Await(t), "timeoutMs": 20_000}
	streamed := client.Go(t, "dsh_wait_session", wait)
	plain := client.With("Accept", "application/json").GoWithProgress(t, "dsh_wait_session", wait)
	reported := client.GoWithProgress(t, "dsh_wait_session", wait)
	t.Parallel()

	for call, opening := range map[*rig.PendingCall]string{streamed: ": keep-alive\n\n", plain: " ", reported: "event: message\n"} {
		result := call.Wait(t)
		rig.Equal(t, result.Get("status").Str, "timedOut")
		rig.Equal(t, result.Reply.Body[:len(opening)], opening)
	}
	rig.Contains(t, plain.Wait(t).Reply.Header.Get("Content-Type"), "application/json")
	progress := reported.Wait(t).Reply.Notifications
	if len(progress) < 2 {
		t.Fatalf("progress was not repeated: %v", progress)
	}
	for i, notification := range progress {
		rig.Equal(t, notification.Get("method").Str, "notifications/progress")
		rig.Equal(t, notification.Get("params.progress").Int(), int64(i+1))
	}
}

func TestProgressSaysWhatTheAgentIsDoing(t *testing.T) {
	t.Parallel()
	h, cwd := shared(t), rig.TempDir(t)
	const command = "touch begun; until [ -e go ]; do sleep 0.1; done"
	run := h.MCP(t).Call(t, "dsh_run_prompt", rig.Object{"prompt": model.Script(model.Bash(command)), "cwd": cwd, "wait": false})
	rig.Await(t, "the command to begin", func() bool {
		_, err := os.Stat(filepath.Join(cwd, "begun"))
		return err == nil
	})
	session := run.Get("sessionId").Str
	wait := h.MCP(t).GoWithProgress(t, "dsh_wait_session", rig.Object{"sessionId": session, "timeoutMs": 1000}).Wait(t)
	rig.Contains(t, fmt.Sprint(wait.Reply.Notifications), "running "+command)
	rig.WriteFile(t, filepath.Join(cwd, "go"), "")
	rig.Equal(t, h.Page(t).AwaitTurn(t, session, 1).Reason, "completed")
}
