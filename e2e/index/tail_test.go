package index

import (
	"testing"

	"dsh-mcp/e2e/internal/history"
	"dsh-mcp/e2e/internal/rig"
)

func TestAStoredTailNeedsNoLogUntilTheLogChanges(t *testing.T) {
	f := open(t)
	session := []history.Session{stored(9, "Tail", "first prompt", "first answer")}
	id := session[0].ID
	f.whileOff(func() { template.Write(t, session, f.Harness) })
	defer f.whileOff(func() { f.remove(id) })
	f.awaitIndex()
	tail := rig.Object{"sessionId": id, "limit": 1}

	release := f.holdReads()
	indexed := f.call("dsh_read_session", tail)
	release()
	// Naming the roles takes the way through the log.
	logged := f.call("dsh_read_session", rig.Object{"sessionId": id, "limit": 1, "roles": []string{"user", "assistant"}})
	const fields = "[cwd,agentPreset,permissionPreset,createdAt,totalMessages,matchedMessages,window,messages]"
	rig.Equal(t, indexed.Get(fields).Raw, logged.Get(fields).Raw)
	rig.Expect(t, indexed, "totalMessages", 2, "messages.#.text", []string{"first answer"})

	session[0].Turns = append(session[0].Turns, history.Turn{Prompt: "second prompt", Answer: "second answer"})
	template.Write(t, session, f.Harness)
	rig.Expect(t, f.call("dsh_read_session", tail), "totalMessages", 4, "messages.#.text", []string{"second answer"})
	f.remove(id)
	rig.Contains(t, f.MCP(t).Refused(t, "dsh_read_session", tail), "was not found")
	template.Write(t, session, f.Harness)
}
