package dshtools

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/approval"
	"dsh-mcp/sidecar/internal/reporting"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

// asked is the state that travels with a form and comes back with the repeated call. It needs no
// protection: it only names things, and the engine checks the caller's right to each.
type asked struct {
	RunID     string `json:"runId,omitempty"`
	RequestID string `json:"requestId"`
	// Questions has the questions' ids, in the order of the form's fields.
	Questions []string `json:"questions,omitempty"`
}

const (
	formKey       = "request"
	decisionField = "decision"
)

// askPerson puts a request to the client's user, the first time that the caller meets it. It
// returns nil where there is nothing to ask, or no way to.
func askPerson(call *toolkit.Call, report *reporting.Report) *toolkit.AskError {
	if !call.CanAsk || !report.NeedsInput {
		return nil
	}
	for i := range report.Pending {
		pending := &report.Pending[i]
		if !pending.News || !pending.Answerable {
			continue
		}
		state := asked{RequestID: pending.Key}
		if report.Run != nil {
			state.RunID = report.Run.ID
		}
		for _, question := range pending.Questions {
			state.Questions = append(state.Questions, question.ID)
		}
		encoded, err := json.Marshal(state)
		if err != nil {
			return nil
		}
		return &toolkit.AskError{State: string(encoded), Forms: map[string]toolkit.Form{formKey: formFor(report.SessionID, pending)}}
	}
	return nil
}

func fieldOf(question int) string { return "answer" + strconv.Itoa(question+1) }

func formFor(sessionID string, pending *approval.Pending) toolkit.Form {
	if pending.IsApproval() {
		use := pending.ToolName
		if pending.Sandbox != "" {
			use += " with " + pending.Sandbox
		}
		return toolkit.Form{
			Message: fmt.Sprintf("DeepSeek Harness (%s) asks to use %s: %s\n\n%s", sessionID, use, pending.Reason, pending.Command),
			Fields:  []toolkit.Param{toolkit.Enum(decisionField, "Allow this once?", approval.Deny, approval.Allow).Required()},
		}
	}
	form := toolkit.Form{Message: fmt.Sprintf("DeepSeek Harness (%s) asks:", sessionID)}
	for i, question := range pending.Questions {
		form.Message += "\n\n" + strings.TrimSpace(question.Question+"\n"+question.Detail)
		labels := mapped(question.Options, func(option *cordis.Option) string { return option.Label })
		field := toolkit.Enum(fieldOf(i), question.Question, labels...)
		switch {
		case len(labels) == 0:
			field = toolkit.Text(fieldOf(i), question.Question)
		case question.MultiSelect:
			field = toolkit.List(fieldOf(i), question.Question, toolkit.Enum("", "", labels...))
		}
		form.Fields = append(form.Fields, field.Required())
	}
	return form
}

// takeAnswers passes on what the person entered, if the call repeats one that showed a form.
// Anything short of an explicit answer leaves the request open.
func (t *tools) takeAnswers(ctx context.Context, call *toolkit.Call) (state asked, repeated bool) {
	if call.State == "" {
		return state, false
	}
	// State that cannot be read still marks a repeat, which must not start the work again.
	_ = json.Unmarshal([]byte(call.State), &state)
	fields := call.Answers[formKey].Fields
	decision, _ := fields[decisionField].(string)
	explicit := decision == approval.Allow || decision == approval.Deny
	var replies []cordis.Reply
	if len(state.Questions) > 0 {
		decision, explicit = "", true
		for i, id := range state.Questions {
			reply := cordis.Reply{ID: id, Selected: choicesIn(fields[fieldOf(i)])}
			explicit = explicit && len(reply.Selected) > 0
			replies = append(replies, reply)
		}
	}
	if !explicit {
		call.Note("The form came back without an answer, so the request is still open.")
	} else if _, err := t.Engine.Approvals.Answer(ctx, call.Caller, state.RequestID, decision, replies); err != nil {
		call.Note("The form's answer was not used: %v.", err)
	}
	return state, true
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
