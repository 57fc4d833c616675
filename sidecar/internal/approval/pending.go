package approval

import (
	"cmp"
	"context"
	"slices"
	"time"

	"al.essio.dev/pkg/shellescape"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/harness/mirror"
)

// intentApproval marks a question whose yes grants a permission.
const intentApproval = "approval"

// Pending is an open approval or, if it has Questions, an open question.
type Pending struct {
	cordis.Request
	// ID is what callers answer it by: the approval's id, or the id of the call that asks.
	ID string
	// SessionID may be a subagent's.
	SessionID string
	Seq       int64
	// AskedAt is when it was raised or, without its log, when the sidecar learnt of it.
	AskedAt time.Time
	// Command is the command line that awaits approval, after a cd if it runs in another folder than
	// the session's. For another tool it is the arguments. It is empty if the call cannot be told.
	Command string
	// Sandbox is the mode that the approval would grant, where the call says.
	Sandbox string
	// Continued means that the turn went on without the answer.
	Continued bool
	// Answerable means that this caller can answer; otherwise Why says why not.
	Answerable bool
	Why        string
	// Askable means that the caller's user can answer in a form, which may go beyond the caller's own sandbox.
	Askable bool
	// News means that no earlier wait of this caller has met the request.
	News bool

	request *mirror.Request
	input   fold.CallInput
}

// IsApproval tells an approval from a question.
func (p *Pending) IsApproval() bool { return len(p.Questions) == 0 }

// grants reports whether a yes to the request grants a permission.
func (p *Pending) grants() bool {
	return p.IsApproval() || slices.ContainsFunc(p.Questions, func(question cordis.Question) bool {
		return question.Intent != nil && question.Intent.Kind == intentApproval
	})
}

// describe joins a request with its session's log. session may be nil, or another session.
func (d *Desk) describe(ctx context.Context, request *mirror.Request, session *mirror.Session) (_ Pending, err error) {
	pending := Pending{Request: request.Request, SessionID: request.SessionID, request: request, AskedAt: request.SeenAt}
	if session == nil || session.ID != request.SessionID {
		// A request whose log cannot be read at all can still be refused.
		if session, err = d.Mirror.Open(ctx, request.SessionID); session != nil {
			defer session.Close()
		}
	}
	if session != nil {
		session.View(func(state mirror.State) {
			if call := state.CallAsking(&request.Request); call != nil {
				pending.CallID, pending.Seq, pending.Sandbox = call.ID, call.Seq, call.Input.Sandbox
				pending.AskedAt, pending.input, pending.Command = time.UnixMilli(call.Time), call.Input, shown(call, state.Header.Cwd)
			}
			if asked, found := state.Asked(request.ApprovalID); found {
				pending.Seq, pending.AskedAt = asked.Seq, time.UnixMilli(asked.Time)
			}
		})
	}
	pending.ID = cmp.Or(pending.ApprovalID, pending.CallID, pending.Key)
	return pending, ifRetryable(err)
}

// ifRetryable drops an error that another try would only repeat.
func ifRetryable(err error) error {
	if err != nil && fault.Of(err).Retryable() {
		return err
	}
	return nil
}

// shown returns all that a person must see of a call: where a command runs decides what it touches.
func shown(call *fold.Call, cwd string) string {
	switch command, _ := call.ShellCommand(); {
	case command == "":
		return string(call.Arguments)
	case slices.Contains([]string{"", ".", cwd}, call.Input.Workdir):
		return command
	default:
		return "cd " + shellescape.Quote(call.Input.Workdir) + "; " + command
	}
}

// PendingIn returns what a session and its subagents have open, as one caller sees it.
func (d *Desk) PendingIn(ctx context.Context, caller access.Caller, session *mirror.Session) ([]Pending, error) {
	var all []Pending
	for _, request := range d.Mirror.Requests(session.ID) {
		pending, err := d.describe(ctx, request, session)
		if err != nil {
			return nil, err
		}
		if left, err := d.isLeftToCallers(&pending); err != nil {
			return nil, err
		} else if !left {
			continue
		}
		if err := d.mayAnswer(ctx, caller, &pending); err != nil && (fault.Of(err).Retryable() || fault.Is(err, fault.Internal)) {
			return nil, err
		} else if err != nil {
			pending.Why = err.Error()
		}
		person := caller
		person.ByPerson = true
		pending.Answerable = pending.Why == ""
		pending.Askable = pending.Answerable || d.mayAnswer(ctx, person, &pending) == nil
		all = append(all, pending)
	}
	session.View(func(state mirror.State) {
		for _, question := range state.Continued {
			all = append(all, Pending{
				Request: cordis.Request{CallID: question.CallID, Questions: question.Questions},
				ID:      question.CallID, SessionID: session.ID, Seq: question.Seq, Continued: true,
				Why: "the turn has gone on; only the Harness page can still answer",
			})
		}
	})
	return all, nil
}

// isLeftToCallers reports whether a request is still open, and its run's policy does not settle it.
func (d *Desk) isLeftToCallers(pending *Pending) (bool, error) {
	ruling, err := pending.request.Ruling(func() (*cordis.Answer, error) {
		record, err := d.runForRequest(pending.request)
		return d.ruling(d.Group.Context(), record, pending), err
	})
	return ruling == nil && !pending.request.IsClosed(), err
}

// Yields reports whether a caller's wait should end for these requests, and marks those that are news to it.
func Yields(caller access.Caller, pending []Pending, always bool) (yield bool) {
	for i := range pending {
		if open := &pending[i]; open.request != nil {
			open.News = open.request.Tell(caller.ID)
			yield = yield || open.News || open.Answerable || always
		}
	}
	return yield
}
