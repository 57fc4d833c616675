package dshtools

import (
	"strings"
	"testing"
)

func TestAnUnknownArgumentChangesNoFiles(t *testing.T) {
	for tool, arguments := range map[string]string{
		"dsh_apply_changes":     `{"sessionId":"s","paths":["only.txt"]}`,
		"dsh_undo_changes":      `{"sessionId":"s","preview":true}`,
		"dsh_discard_worktrees": `{"sessionIds":["s"],"dryRun":true}`,
	} {
		call := `{"id":1,"method":"tools/call","params":{"name":"` + tool + `","arguments":` + arguments + `}}`
		if reply := string(Offline().Answer(t.Context(), []byte(call))); !strings.Contains(reply, tool+" failed: unknown argument") {
			t.Errorf("%s gave %s", tool, reply)
		}
	}
}
