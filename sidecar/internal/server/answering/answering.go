// Package answering is the one tool that both vocabularies offer alike: answering an approval or
// a question.
package answering

import (
	"context"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/approval"
	"dsh-mcp/sidecar/internal/engine"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

// The kinds of request.
const (
	Approval = "approval"
	Question = "question"
)

// KindOf returns [Approval] or [Question].
func KindOf(request *approval.Pending) string {
	if request.IsApproval() {
		return Approval
	}
	return Question
}

// Input is the tool's arguments.
type Input struct {
	RequestID string         `json:"requestId"`
	Decision  string         `json:"decision"`
	Answers   []cordis.Reply `json:"answers"`
}

// Result is a request that has been settled.
type Result struct {
	RequestID string         `json:"requestId"`
	SessionID string         `json:"sessionId"`
	Kind      string         `json:"kind"`
	Outcome   string         `json:"outcome"`
	ToolName  string         `json:"toolName,omitempty"`
	Answers   []cordis.Reply `json:"answers,omitempty"`
}

// Tool describes the tool under the given name, with any more arguments of its vocabulary's.
func Tool(name string, more ...toolkit.Param) toolkit.Tool {
	return toolkit.Tool{
		Name: name, Title: "Answer an approval or question", Hints: toolkit.Destructive | toolkit.OpenWorld, Uncounted: true,
		Description: "Answer a pending approval with decision, or a question with answers. Allow only what your user would: it lets " +
			"one command leave its sandbox. Needs the answerUserRequests setting; the first answer, here or on the Harness page, wins.",
		Params: append([]toolkit.Param{
			toolkit.String("requestId", "The request's requestId, from pending.").Required(),
			toolkit.Enum("decision", "For an approval. deny also declines a question.", approval.Allow, approval.Deny).Strict(),
			AnswersParam(),
		}, more...),
	}
}

// AnswersParam is the answers to a request's questions, each a [cordis.Reply].
func AnswersParam() toolkit.Param {
	return toolkit.List("answers", "One for each question.", toolkit.Object("", "",
		toolkit.String("id", "The question's id.").Required(),
		toolkit.Strings("selected", "The chosen options' labels; empty with custom."),
		toolkit.Text("custom", "An answer in your own words."),
	))
}

// Handler returns what carries out a call of [Tool].
func Handler(runs *engine.Engine) func(context.Context, *toolkit.Call, Input) (Result, error) {
	return func(ctx context.Context, call *toolkit.Call, in Input) (Result, error) {
		answered, err := runs.Approvals.Answer(ctx, call.Caller, in.RequestID, in.Decision, in.Answers)
		return Result{
			RequestID: answered.ID, SessionID: answered.SessionID, Kind: KindOf(&answered.Pending),
			Outcome: answered.Outcome, ToolName: answered.ToolName, Answers: answered.Replies,
		}, err
	}
}
