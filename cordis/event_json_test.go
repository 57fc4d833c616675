package cordis_test

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"

	"dsh-mcp/cordis"
)

// The shapes that e2e/host meets on neither the real Harness nor the stand-in.
var rareEvents = map[string]cordis.Event{
	`{"type":"tool/ptc-dispatch-start","seq":4,"data":{"subCallId":"c:1","name":"bash","arguments":{"command":"ls"}}}`: {
		Type: cordis.EventToolCall, Seq: 4, Call: &cordis.ToolCall{ID: "c:1", Name: "bash", Arguments: []byte(`{"command":"ls"}`)},
	},
	`{"type":"tool/ptc-dispatch","data":{"subCallId":"c:1","isError":true,"content":[{"type":"text","text":"no"}]}}`: {
		Type: cordis.EventToolResult, Result: &cordis.ToolResult{CallID: "c:1", Text: "no", IsError: true},
	},
	`{"type":"tool/call","data":{"callId":"c","name":"bash","arguments":"{\"cut"}}`: {
		Type: cordis.EventToolCall, Call: &cordis.ToolCall{ID: "c", Name: "bash"},
	},
	`{"type":"tool/result","seq":9,"surfaceOp":{"op":"replace","startSeq":3,"endSeq":3},"data":{}}`: {Seq: 9},
	`{"type":"user/message","data":{"source":{"kind":"user-question-reply","callId":"c"}}}`: {
		Type: cordis.EventUserMessage, Message: &cordis.Message{Source: "user-question-reply", CallID: "c"},
	},
	`{"type":"assistant/message","data":{"turn":"reshaped","interrupted":true,"message":{"content":[{"type":"reasoning","text":"hm"}]}}}`: {
		Type: cordis.EventAssistant, Message: &cordis.Message{Reasoning: "hm", Interrupted: true},
	},
	`{"type":"llm/retry","data":{"turn":2,"failure":{"code":"SERVER","message":"busy"}}}`: {Type: cordis.EventRetry, Turn: 2, Value: "busy"},
	`{"type":"yet/unknown","seq":1,"data":[]}`:                                            {Seq: 1},
}

func TestRareEvents(t *testing.T) {
	for text, want := range rareEvents {
		var got cordis.Event
		if err := json.Unmarshal([]byte(text), &got); err != nil {
			t.Errorf("%s: %v", text, err)
		} else if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s:\n%s", text, diff)
		}
	}
}

// Whatever was logged, an event has the field that its type promises.
func FuzzEvent(f *testing.F) {
	for text := range rareEvents {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var e cordis.Event
		if json.Unmarshal([]byte(text), &e) != nil {
			return
		}
		lacking := map[string]bool{
			cordis.EventInbox: e.Splice == nil, cordis.EventTurnEnd: e.End == nil,
			cordis.EventUserMessage: e.Message == nil, cordis.EventAssistant: e.Message == nil,
			cordis.EventToolCall: e.Call == nil, cordis.EventToolResult: e.Result == nil,
			cordis.EventApprovalAsked: e.Approval == nil, cordis.EventApprovalDecided: e.Approval == nil,
		}
		if lacking[e.Type] || (e.Call != nil && e.Call.Arguments != nil && !json.Valid(e.Call.Arguments)) {
			t.Errorf("%s became %+v", text, e)
		}
	})
}
