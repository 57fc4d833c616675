package fold_test

import (
	"encoding/json"
	"testing"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// Otherwise an approval of the first command would be shown, and granted by a rule, as the second.
func TestARequestIsNotMatchedToOneOfTwoCallsWithItsID(t *testing.T) {
	log := fold.New(cordis.Header{})
	call := func(seq int64, command string) {
		arguments := json.RawMessage(`{"command":"` + command + `"}`)
		log.Apply(&cordis.Event{Seq: seq, Type: cordis.EventToolCall, Call: &cordis.ToolCall{ID: "same", Name: "bash", Arguments: arguments}})
	}
	asking := func() *fold.Call { return log.CallAsking(&cordis.Request{CallID: "same"}) }
	log.Apply(&cordis.Event{Type: cordis.EventTurnStart, Turn: 1})
	call(1, "rm x")
	if call(2, "npm install"); asking() != nil {
		t.Errorf("it is taken for %q", asking().Input.Command)
	}
	log.Apply(&cordis.Event{Seq: 3, Type: cordis.EventTurnStart, Turn: 2})
	if call(4, "ls"); asking() == nil {
		t.Error("a call that an earlier turn left open hides the new one")
	}
}
