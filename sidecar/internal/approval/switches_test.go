package approval

import (
	"fmt"
	"strings"
	"testing"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/config"
)

func TestEachKindOfRequestNeedsItsSwitch(t *testing.T) {
	kinds := []cordis.Request{
		{ApprovalID: "a"},
		{Questions: []cordis.Question{{ID: "q"}}},
		{Questions: []cordis.Question{{ID: "q", Intent: &cordis.Intent{Kind: intentApproval}}}},
	}
	const open = "<nil>"
	for row, want := range map[string][]string{
		`{}`:                          {"answerUserRequests", "answerUserRequests", "answerUserRequests"},
		`{"answerUserRequests":true}`: {open, open, open},
		`{"answerApprovals":true}`:    {open, "answerQuestions", "answerQuestions"},
		`{"answerQuestions":true}`:    {"answerApprovals", open, "answerApprovals"},
		`{"answerUserRequests":true,"answerApprovals":false,"answerQuestions":false}`: {"answerApprovals", "answerQuestions", "answerApprovals"},
	} {
		settings, _ := config.Parse([]byte(row), nil)
		for i, request := range kinds {
			if got := fmt.Sprint(switchedOn(&settings, &Pending{Request: request})); !strings.Contains(got, want[i]) {
				t.Errorf("%s, request %d: %s, want %s", row, i, got, want[i])
			}
		}
	}
}
