package fold

import (
	"cmp"
	"fmt"
	"strings"

	"dsh-mcp/cordis"
)

// The outcomes of a request, in the Harness's words. An approval may also be "unavailable".
const (
	Allowed   = "allowed-once"
	Rejected  = "rejected"
	Answered  = "answered"
	Cancelled = "cancelled"
)

// The values of [Decider.By].
const (
	ByPolicy  = "policy"
	ByTimeout = "timeout"
	ByCaller  = "caller"
	ByPage    = "page"
	// ByHarness is its refusal of whatever a subagent asks.
	ByHarness = "harness"
)

// askAborted is the code of a question that was open when its turn was stopped.
const askAborted = "ASK_ABORTED"

// Decider is who decided a request. It is empty where nobody did, as when the run was stopped.
type Decider struct {
	By string `json:"by,omitempty"`
	// Caller is the name of the one that answered.
	Caller string `json:"caller,omitempty"`
	// Sent is the outcome that an answer to an approval asked for. A [Decision] never has it.
	Sent string `json:"sent,omitempty"`
}

// Decision is an approval or a question that has been settled.
type Decision struct {
	Tool string `json:"tool"`
	// Request is the command, the reason or the question, and Answer the reply to a question.
	Request string `json:"request"`
	Outcome string `json:"outcome"`
	Answer  string `json:"answer,omitempty"`
	Decider
	Subagent bool `json:"subagent,omitempty"`
	// Key is the request's [RequestKey].
	Key string `json:"-"`
	// At is when it was settled.
	At int64 `json:"-"`
}

// RequestKey names a request by its approval's or call's id and its place in the log, since a model
// may use a call's id again.
func RequestKey(id string, seq int64) string { return fmt.Sprintf("%s@%d", id, seq) }

// SetDecider says who decided, given what was recorded of that. A request that we saw open is the
// page's unless we answered it.
func (d *Decision) SetDecider(recorded Decider) {
	if recorded.Sent != "" && recorded.Sent != d.Outcome {
		// Our answer was lost on its way.
		recorded = Decider{By: ByPage}
	}
	recorded.Sent = ""
	switch {
	case recorded.By == "" && d.Outcome == Rejected && d.Subagent:
		d.By = ByHarness
	case recorded.By == "" && (d.Outcome == Allowed || d.Outcome == Answered):
		d.By = ByPage
	case recorded.By != ByPage || d.Outcome == Allowed || d.Outcome == Answered || d.Outcome == Rejected:
		d.Decider = recorded
	}
}

func (l *Log) addDecision(decision Decision) {
	if turn := l.OpenTurn(); turn != nil {
		decision.Subagent, decision.Request, decision.Answer = l.Header.Subagent, summary(decision.Request), summary(decision.Answer)
		decision.At = l.LastEventAt
		turn.Decisions = append(turn.Decisions, decision)
		l.Weight += 2 * summaryChars
	}
}

func (l *Log) addApproval(asked AskedApproval, outcome string) {
	command := ""
	if call := l.CallAsking(&cordis.Request{CallID: asked.CallID}); call != nil {
		command, _ = call.ShellCommand()
	}
	l.addDecision(Decision{Tool: asked.ToolName, Request: cmp.Or(command, asked.Reason), Outcome: outcome, Key: RequestKey(asked.ID, asked.Seq)})
}

func (l *Log) addQuestion(call *Call, result *cordis.ToolResult) {
	decision := Decision{Tool: call.Name, Key: RequestKey(call.ID, call.Seq)}
	switch {
	// The tool's own refusals, as outside plan mode, start with its name. Nobody was asked then.
	case call.Name == planTool && !strings.HasPrefix(strings.TrimPrefix(result.Text, "Error: "), planTool):
		call.ReadArguments(map[string]any{"plan": &decision.Request})
		switch result.Code {
		case callAborted, askAborted, outcomeUnknown:
			decision.Outcome = Cancelled
		default:
			if decision.Outcome = Allowed; result.IsError {
				decision.Outcome = Rejected
			}
		}
	case call.Name == askTool && len(call.Input.Questions) > 0:
		var questions, answers []string
		for _, asked := range call.Input.Questions {
			questions = append(questions, asked.Question.Question)
		}
		for _, reply := range readAnswers(result.Text).Answers {
			answers = append(answers, strings.TrimSpace(strings.Join(reply.Selected, ", ")+" "+reply.Custom))
		}
		decision.Request, decision.Answer = strings.Join(questions, " | "), strings.Join(answers, " | ")
		if decision.Outcome = Answered; len(answers) == 0 {
			decision.Outcome = Cancelled
		}
	default:
		return
	}
	l.addDecision(decision)
}
