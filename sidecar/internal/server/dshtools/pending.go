package dshtools

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/approval"
	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/browse"
	"dsh-mcp/sidecar/internal/endpoint"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/server/answering"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

const defaultReasonChars = 240

// Pending is a session's open approvals and questions.
type Pending struct {
	Count     int             `json:"count"`
	Approvals []approvalShape `json:"approvals,omitempty"`
	Questions []questionShape `json:"questions,omitempty"`
}

type requestShape struct {
	RequestID string `json:"requestId"`
	// SessionID is set for a subagent's request.
	SessionID  string `json:"sessionId,omitempty"`
	CallID     string `json:"callId,omitempty"`
	Seq        int64  `json:"seq"`
	Answerable bool   `json:"answerable,omitempty"`
}

type approvalShape struct {
	ID       string `json:"id"`
	ToolName string `json:"toolName,omitempty"`
	Reason   string `json:"reason,omitempty"`
	// Command is never cut: what is approved must be seen whole.
	Command string `json:"command,omitempty"`
	Sandbox string `json:"sandbox,omitempty"`
	requestShape
}

type questionShape struct {
	State     string            `json:"state"`
	Questions []cordis.Question `json:"questions"`
	requestShape
}

func pendingOf(sessionID string, all []approval.Pending, reasonChars int) *Pending {
	shape := &Pending{Count: len(all)}
	for i := range all {
		pending := &all[i]
		request := requestShape{RequestID: pending.ID, CallID: pending.CallID, Seq: pending.Seq, Answerable: pending.Answerable}
		if pending.SessionID != sessionID {
			request.SessionID = pending.SessionID
		}
		if pending.IsApproval() {
			shape.Approvals = append(shape.Approvals, approvalShape{
				ID: pending.ID, ToolName: pending.ToolName, Reason: textcut.Ellipsis(pending.Reason, reasonChars),
				Command: pending.Command, Sandbox: pending.Sandbox, requestShape: request,
			})
			continue
		}
		question := questionShape{State: "open", Questions: pending.Questions, requestShape: request}
		if question.CallID = pending.ID; pending.Continued {
			question.State = "continued"
		}
		shape.Questions = append(shape.Questions, question)
	}
	return shape
}

// howToAnswer says who can answer the requests, and how. Of each kind it names the first by its
// id, since a result has a requestId of its own too.
func howToAnswer(all []approval.Pending) string {
	var said, sentences []string
	for i := range all {
		pending := &all[i]
		kind, with := "a question", "answers: [{id, selected: [label]}]"
		if pending.IsApproval() {
			kind, with = "an approval", `decision: "allow" or "deny"`
		}
		sentence := fmt.Sprintf("Answer %s with dsh_answer_request {requestId: %q, %s}, or a person can on the Harness page; "+
			"then call dsh_wait_session.", kind, pending.ID, with)
		if !pending.Answerable {
			kind, sentence = pending.Why, "You cannot answer with dsh_answer_request: "+pending.Why+". Tell the user, then call dsh_wait_session."
		}
		if !slices.Contains(said, kind) {
			said, sentences = append(said, kind), append(sentences, sentence)
		}
	}
	return strings.Join(sentences, " ")
}

// sessionPage returns the address of a session on the Harness's page.
func (t *tools) sessionPage(sessionID string) string {
	return endpoint.SessionPage(strings.TrimSuffix(t.URL, t.Config.Path), sessionID)
}

// notePage says where a person finds a session's open requests.
func (t *tools) notePage(call *toolkit.Call, sessionID string, open []approval.Pending) {
	if len(open) > 0 {
		call.Note("The Harness page: %s", t.sessionPage(sessionID))
	}
}

type listRequestsInput struct {
	sessionInput
	filterInput
	IncludeSettled bool `json:"includeSettled"`
	Scan           int  `json:"scan"`
	Limit          int  `json:"limit"`
	ReasonChars    int  `json:"reasonChars"`
}

// RequestList is the result of dsh_list_requests.
type RequestList struct {
	Count           int               `json:"count"`
	Scanned         int               `json:"scanned"`
	VisibleSessions *int              `json:"visibleSessions,omitempty"`
	IncludeSettled  bool              `json:"includeSettled,omitempty"`
	Note            string            `json:"note"`
	Sessions        []sessionRequests `json:"sessions"`
}

type sessionRequests struct {
	SessionID string        `json:"sessionId"`
	Title     string        `json:"title,omitempty"`
	Running   *bool         `json:"running,omitempty"`
	Owner     *ownerShape   `json:"owner,omitempty"`
	Pending   *Pending      `json:"pending"`
	Settled   *settledShape `json:"settled,omitempty"`
}

type settledShape struct {
	Approvals []fold.SettledApproval `json:"approvals"`
	Questions []fold.SettledQuestion `json:"questions"`
}

func (t *tools) listRequests() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_list_requests", Title: "List approvals and questions", Hints: toolkit.ReadOnly,
		Description: "List the approvals and questions that sessions are waiting on, each approval with its command.",
		Params: append(filterParams(),
			toolkit.String("sessionId", "Only this session and its subagents."),
			toolkit.Boolean("includeSettled", "Also list the decided ones.").Default(false),
			toolkit.Integer("scan", "Sessions to read for decided ones; open ones are always found.").Range(1, 200).Default(20),
			toolkit.Integer("limit", "Most sessions to return.").Range(1, 200).Default(20),
			toolkit.Integer("reasonChars", "Cut each reason to this length.").Range(40, 2000).Default(defaultReasonChars),
		),
	}, t.requests)
}

func (t *tools) requests(ctx context.Context, call *toolkit.Call, in listRequestsInput) (RequestList, error) {
	found, err := t.Engine.Browse.Requests(ctx, call.Caller, browse.RequestsQuery{
		Filter: browse.Filter(in.filterInput), SessionID: in.SessionID, Settled: in.IncludeSettled, Scan: in.Scan, Limit: in.Limit,
	})
	result := RequestList{Count: len(found.Sessions), Scanned: found.Scanned, IncludeSettled: in.IncludeSettled}
	var open []approval.Pending
	result.Sessions = mapped(found.Sessions, func(session *browse.SessionRequests) sessionRequests {
		open = append(open, session.Pending...)
		row := sessionRequests{SessionID: session.ID, Pending: pendingOf(session.ID, session.Pending, in.ReasonChars)}
		if in.SessionID == "" {
			row.Title, row.Running, row.Owner = session.Title, &session.Running, ownerOf(session.Owner)
		}
		if in.IncludeSettled {
			row.Settled = &settledShape{Approvals: orEmpty(session.Settled.Approvals), Questions: orEmpty(session.Settled.Answers)}
		}
		return row
	})
	if result.Note = howToAnswer(open); len(open) == 0 {
		result.Note = "Nothing is waiting for an answer."
	} else {
		t.notePage(call, open[0].SessionID, open)
	}
	if in.SessionID == "" {
		result.VisibleSessions = &found.Visible
	}
	if len(found.Unreadable) > 0 {
		call.Note("%s", unreadableNote(found.Unreadable))
	}
	if found.More {
		call.Note("More sessions have requests; raise limit.")
	} else if in.IncludeSettled && found.Scanned+len(found.Unreadable) < found.Visible {
		call.Note("Decided requests are from %d of %d sessions; raise scan, or pass sessionId.", found.Scanned, found.Visible)
	}
	return result, err
}

func (t *tools) answerRequest() toolkit.Tool {
	return toolkit.Define(answering.Tool("dsh_answer_request"), answering.Handler(t.Engine))
}
