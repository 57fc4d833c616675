//go:build unix

package evidence_test

import (
	"bufio"
	"io"
	"strings"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func TestWhatARunDoesCanBeReadAsItHappens(t *testing.T) {
	t.Parallel()
	h := shared(t)
	client, gate := h.MCP(t), h.Gate(t)
	run := startIn(t, client, rig.Object{"cwd": repository(t)},
		model.Subagent(model.Bash("echo made | tee made.txt; exit 3")), gate.Hold(),
		model.Job(`printf 'late\033[2J\n'; exit 9`), model.AwaitJob(), model.Bash("seq 3000"))
	session := gate.Await(t)

	soFar := client.Call(t, "dsh_wait_session", rig.Object{"sessionId": session, "timeoutMs": 1000})
	rig.Expect(t, soFar, "status", "timedOut", "digest.filesChanged", words("made.txt"), "digest.commands.0.output", "made")
	page := client.Call(t, "dsh_read_session", rig.Object{"sessionId": session, "mode": "events"})
	rig.Expect(t, page, "running", true, "window.reachedEnd", true, "events.#.type", words("tool/call tool/call tool/result tool/result"),
		"events.0.subagent", nil, "events.1.text", "echo made | tee made.txt; exit 3", "events.2.exitCode", 3)

	follow := h.Command(t, "logs", session, "-f")
	stdout, err := follow.StdoutPipe()
	rig.Must(t, err)
	rig.Must(t, follow.Start())
	lines := bufio.NewReader(stdout)
	for line := ""; !strings.HasSuffix(line, " |   made\n"); {
		line, err = lines.ReadString('\n')
		rig.Must(t, err)
	}
	gate.Release()
	rest, err := io.ReadAll(lines)
	rig.Must(t, err)
	rig.Must(t, follow.Wait())
	rig.Contains(t, string(rest), `late\u001b[2J`, "bash seq 3000\n  1\n", "\n  1500\n", "\n  3000\n")

	rig.Expect(t, client.Call(t, "dsh_wait_session", run), "digest.commands.#.exitCode", []int{3, 9, 0})
	later := client.Call(t, "dsh_read_session", rig.Object{"sessionId": session, "mode": "events", "cursor": page.Get("nextCursor").Str})
	rig.Expect(t, later, "running", false, "events.#.tool", words("bash job_output bash"), "events.5.truncated", true)
	same(t, "changes --stat", succeed(t, h.Command(t, "changes", "--stat", session, "made.txt")), "added    command +1 -0       made.txt\n")
}
