//go:build unix

package host

import (
	"testing"

	"dsh-mcp/cordis"
	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

func testSubagentsAsk(t *testing.T, l lab) {
	c, first, second := l.open(t, ""), l.gate(t), l.gate(t)
	c.call(t, "LetSubagentsAsk", c.id, "You may ask for {{this}}.")
	escalate := model.Escalate("true", "needs more")
	c.say(t, model.Subagent(first.Hold(), escalate, second.Hold(), escalate))
	child := first.Await(t)
	first.Release()
	key := c.notice(t, child, `#(kind=="asked").request.key`).Str
	c.call(t, "Answer", cordis.Answer{Key: key, Verdict: cordis.VerdictAllow})
	second.Await(t)
	c.call(t, "LetSubagentsAsk", c.id, "")
	second.Release()
	c.ended(t, c.id)
	rig.Expect(t, c.ended(t, child), `#(Type=="approval/decided")#.Approval.outcome`, []string{"allowed-once", "rejected"})
	requests := l.model.Requests(child)
	rig.Contains(t, requests[0].Context, "You may ask for")
	rig.Lacks(t, requests[2].Context, "You may ask for")
}
