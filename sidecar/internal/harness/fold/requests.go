package fold

import (
	"encoding/json"
	"slices"

	"dsh-mcp/cordis"
)

const (
	askTool         = "ask_user_question"
	planTool        = "exit_plan_mode"
	lateReplySource = "user-question-reply"
	outcomeUnknown  = "TOOL_OUTCOME_UNKNOWN"
	callAborted     = "ABORTED"
)

// Decisions is the log's record of approvals and questions. Its exported slices are replaced or
// grown, never edited, so a copy is a snapshot.
type Decisions struct {
	Approvals []SettledApproval
	Answers   []SettledQuestion
	// Continued questions outlived their tool call. Only the Harness page can still answer them.
	Continued []ContinuedQuestion

	asked []AskedApproval
}

// AskedApproval is an approval that the log has not decided.
type AskedApproval struct {
	cordis.Approval
	Seq, Time int64
}

// SettledApproval is a decided approval.
type SettledApproval struct {
	ID       string `json:"id"`
	Outcome  string `json:"outcome"`
	ToolName string `json:"toolName,omitempty"`
	Seq      int64  `json:"seq"`
}

// SettledQuestion is an answered question.
type SettledQuestion struct {
	CallID  string         `json:"callId"`
	Answers []cordis.Reply `json:"answers"`
	Seq     int64          `json:"seq"`
}

// ContinuedQuestion is a question that the turn went on without.
type ContinuedQuestion struct {
	CallID    string
	Questions []cordis.Question
	Seq       int64
}

// askedQuestion is a question as the model writes it.
type askedQuestion struct {
	cordis.Question
	Multi bool `json:"multi_select"`
}

// Asked returns the undecided approval with that id.
func (d *Decisions) Asked(id string) (AskedApproval, bool) {
	for _, asked := range d.asked {
		if asked.ID == id {
			return asked, true
		}
	}
	return AskedApproval{}, false
}

// CallAsking returns the open tool call behind a request, or nil. The old Harness line names no
// call for a question, so that is matched by its content.
func (l *Log) CallAsking(request *cordis.Request) *Call {
	if request.CallID != "" || len(request.Questions) == 0 {
		if call := l.calls[request.CallID]; call != nil && !call.Ambiguous {
			return call
		}
		return nil
	}
	var found *Call
	for _, call := range l.calls {
		if call.asks(request.Questions) && (found == nil || call.Seq < found.Seq) {
			found = call
		}
	}
	return found
}

func (c *Call) asks(questions []cordis.Question) bool {
	if c.Name == planTool {
		return questions[0].Intent != nil
	}
	return c.Name == askTool && slices.EqualFunc(c.Input.Questions, questions,
		func(a askedQuestion, b cordis.Question) bool {
			return a.ID == b.ID && a.Question.Question == b.Question
		})
}

func (d *Decisions) askApproval(event *cordis.Event) {
	d.asked = append(d.asked, AskedApproval{Approval: *event.Approval, Seq: event.Seq, Time: event.Time})
}

func (d *Decisions) decideApproval(event *cordis.Event) {
	id := event.Approval.ID
	asked, _ := d.Asked(id)
	d.asked = slices.DeleteFunc(d.asked, func(a AskedApproval) bool { return a.ID == id })
	d.Approvals = append(d.Approvals,
		SettledApproval{ID: id, Outcome: event.Approval.Outcome, ToolName: asked.ToolName, Seq: event.Seq})
}

type questionResult struct {
	Answers []cordis.Reply `json:"answers"`
	Pending bool           `json:"pending"`
}

// readAnswers gives no answers for a refusal, which is plain text.
func readAnswers(text string) (result questionResult) {
	_ = json.Unmarshal([]byte(text), &result)
	result.Answers = append([]cordis.Reply{}, result.Answers...)
	return result
}

func (d *Decisions) closeQuestion(call *Call, event *cordis.Event) {
	if call.Name != askTool {
		return
	}
	result := readAnswers(event.Result.Text)
	if !result.Pending && event.Result.Code != outcomeUnknown {
		d.Answers = append(d.Answers, SettledQuestion{CallID: call.ID, Answers: result.Answers, Seq: event.Seq})
		return
	}
	continued := ContinuedQuestion{CallID: call.ID, Seq: call.Seq}
	for _, asked := range call.Input.Questions {
		asked.MultiSelect = asked.Multi
		continued.Questions = append(continued.Questions, asked.Question)
	}
	d.Continued = append(d.Continued, continued)
}

func (d *Decisions) replyLate(event *cordis.Event) {
	message := event.Message
	if message.Source != lateReplySource {
		return
	}
	d.Continued = slices.DeleteFunc(slices.Clone(d.Continued),
		func(q ContinuedQuestion) bool { return q.CallID == message.CallID })
	d.Answers = append(d.Answers,
		SettledQuestion{CallID: message.CallID, Answers: readAnswers(message.Text).Answers, Seq: event.Seq})
}
