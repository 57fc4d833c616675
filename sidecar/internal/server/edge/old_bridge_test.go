package edge

import (
	"testing"
	"testing/synctest"
)

func TestTheOldBridgeGetsJSONThoughItAcceptsAStream(t *testing.T) {
	const withProgress = `{"id":1,"method":"tools/call","params":{"name":"slow","_meta":{"progressToken":1}}}`
	synctest.Test(t, func(t *testing.T) {
		handler := Main(testSet(), mainOptions(`{}`))
		bridge := []string{"Accept: application/json, text/event-stream", "User-Agent: node", "X-Dsh-Mcp-Client: stdio:claude"}
		send(handler, withProgress, bridge...).expect(t, 200, `Content-Type:[application/json`)
		send(handler, withProgress, append(bridge, "Mcp-Protocol-Version: 2025-11-25")...).expect(t, 200, "notifications/progress")
		send(handler, withProgress, append(bridge, "User-Agent: claude-code@2")...).expect(t, 200, "notifications/progress")
	})
}
