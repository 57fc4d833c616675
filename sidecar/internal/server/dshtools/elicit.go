package dshtools

import (
	"context"
	"encoding/json"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/approval"
	"dsh-mcp/sidecar/internal/reporting"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

// asked is what a form was about. It travels with the form, and comes back with the repeated call.
type asked struct {
	RunID     string `json:"runId,omitempty"`
	RequestID string `json:"requestId"`
	// Questions has the questions' ids, in the order of the form's fields.
	Questions []string `json:"questions,omitempty"`
	Whole     bool     `json:"whole,omitempty"`
}

const formKey = "request"

func askedOf(pending *approval.Pending, shown form) asked {
	return asked{
		RequestID: pending.Key, Whole: shown.Whole,
		Questions: mapped(pending.Questions, func(question *cordis.Question) string { return question.ID }),
	}
}

// askPerson puts a request to the client's user, the first time that the caller meets it. It
// returns nil where there is nothing to ask, or no way to.
func (t *tools) askPerson(call *toolkit.Call, report *reporting.Report) *toolkit.AskError {
	if !call.CanAsk || !report.NeedsInput {
		return nil
	}
	for i := range report.Pending {
		pending := &report.Pending[i]
		if !pending.News || !pending.Askable {
			continue
		}
		if shown, ok := t.formFor(call.Caller, report.SessionID, pending); ok {
			state := askedOf(pending, shown)
			if report.Run != nil {
				state.RunID = report.Run.ID
			}
			encoded, _ := json.Marshal(state) // Strings always encode.
			return &toolkit.AskError{State: string(encoded), Forms: map[string]toolkit.Form{formKey: shown.Form}}
		}
	}
	return nil
}

// takeAnswers passes on what the person entered, if the call repeats one that showed a form.
func (t *tools) takeAnswers(ctx context.Context, call *toolkit.Call) (state asked, repeated bool) {
	if call.State == "" {
		return state, false
	}
	_ = json.Unmarshal([]byte(call.State), &state) // It is our own, and signed.
	t.passOn(ctx, call, state, call.Answers[formKey])
	return state, true
}

// passOn answers a request from its form, and reports whether that settled it. Anything short of
// an explicit answer leaves it open.
func (t *tools) passOn(ctx context.Context, call *toolkit.Call, state asked, answer toolkit.Answer) bool {
	decision, _ := answer.Fields[decisionField].(string)
	explicit := decision == approval.Allow && state.Whole || decision == approval.Deny
	var replies []cordis.Reply
	if len(state.Questions) > 0 {
		decision, explicit = "", true
		for i, id := range state.Questions {
			reply := cordis.Reply{ID: id, Selected: choicesIn(answer.Fields[fieldOf(i)])}
			explicit = explicit && len(reply.Selected) > 0
			replies = append(replies, reply)
		}
	}
	if !explicit {
		call.Note("The form came back without an answer, so the request is still open.")
		return false
	}
	person := call.Caller
	person.ByPerson = true
	_, err := t.Engine.Approvals.Answer(ctx, person, state.RequestID, decision, replies)
	if err != nil {
		call.Note("The form's answer was not used: %v.", err)
	}
	return err == nil
}

func choicesIn(field any) (choices []string) {
	values, isList := field.([]any)
	if !isList {
		values = []any{field}
	}
	for _, value := range values {
		if choice, _ := value.(string); strings.TrimSpace(choice) != "" {
			choices = append(choices, choice)
		}
	}
	return choices
}
