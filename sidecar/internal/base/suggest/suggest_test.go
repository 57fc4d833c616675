package suggest

import (
	"strings"
	"testing"
)

func TestNearest(t *testing.T) {
	choices := []string{"path", "token", "id", "sessionId", "sessionIds", "permissionPreset", "timeoutMs"}
	for word, want := range map[string]string{
		"Token": "token", "tokne": "token", "pth": "path", "session_id": "sessionId", "sessionids": "sessionIds",
		"permisionPreset": "permissionPreset", "timeout": "timeoutMs",
		"port": "", "at": "", "": "", "agentPreset": "", strings.Repeat("x", 1<<20): "",
	} {
		if got, ok := Nearest(word, choices); got != want || ok != (want != "") {
			t.Errorf("Nearest(%.20q) = %q, %v; want %q", word, got, ok, want)
		}
	}
}
