package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/mirror"
	"dsh-mcp/sidecar/internal/store"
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
	// Command is the command line that awaits approval or, for another tool, its arguments.
	Command string
	// Sandbox is the mode that the approval would grant, where the call says.
	Sandbox string
	// Continued means that the turn went on without the answer.
	Continued bool
	// Answerable means that this caller can answer; otherwise Why says why not.
	Answerable bool
	Why        string
	// News means that no earlier wait of this caller has met the request.
	News bool

	request *mirror.Request
}

// IsApproval tells an approval from a question.
func (p *Pending) IsApproval() bool { return len(p.Questions) == 0 }

// describe joins a request with its session's log. session may be nil, or another session.
func (e *Engine) describe(ctx context.Context, request *mirror.Request, session *mirror.Session) Pending {
	pending := Pending{Request: request.Request, SessionID: request.SessionID, request: request}
	if session == nil || session.ID != request.SessionID {
		// A request can be answered without its log, only with less to show.
		if session, _ = e.sessions.Open(ctx, request.SessionID); session != nil {
			defer session.Close()
		}
	}
	if session != nil {
		session.View(func(state mirror.State) {
			if call := state.CallAsking(&request.Request); call != nil {
				pending.CallID, pending.Seq, pending.Sandbox = call.ID, call.Seq, call.Input.Sandbox
				command, _ := call.ShellCommand()
				pending.Command = cmp.Or(command, string(call.Arguments))
			}
			if asked, found := state.Asked(request.ApprovalID); found {
				pending.Seq = asked.Seq
			}
		})
	}
	pending.ID = cmp.Or(pending.ApprovalID, pending.CallID, pending.Key)
	return pending
}

// pendingIn returns what a session and its subagents have open, as one caller sees it.
func (e *Engine) pendingIn(ctx context.Context, caller access.Caller, session *mirror.Session) ([]Pending, error) {
	var all []Pending
	for _, request := range e.sessions.Requests(session.ID) {
		pending := e.describe(ctx, request, session)
		if err := e.mayAnswer(ctx, caller, &pending); fault.Is(err, fault.Forbidden) {
			pending.Why = err.Error()
		} else if err != nil {
			return nil, err
		}
		pending.Answerable = pending.Why == ""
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

// answeringOn reports, as an error, why no caller can answer a session's requests.
func (e *Engine) answeringOn(ctx context.Context, sessionID string) error {
	if !e.config.AnswerUserRequests {
		return errAnsweringOff
	}
	owner, err := e.ownerOf(ctx, sessionID)
	if err == nil && owner == nil && e.config.AnswerOwnedSessionsOnly {
		err = fault.New(fault.Forbidden, "no MCP client owns this session and answerOwnedSessionsOnly is on; "+
			"a person must answer on the Harness page")
	}
	return err
}

var errAnsweringOff = fault.New(fault.Forbidden, "answering over MCP is off; a person must answer on the Harness page, "+
	"or turn it on with `dsh-mcp config set answerUserRequests true`")

// mayAnswer refuses a caller that could not say yes to a request.
func (e *Engine) mayAnswer(ctx context.Context, caller access.Caller, pending *Pending) error {
	if err := e.mayRefuse(ctx, caller, pending); err != nil {
		return err
	}
	grants := pending.IsApproval() || slices.ContainsFunc(pending.Questions, func(question cordis.Question) bool {
		return question.Intent != nil && question.Intent.Kind == intentApproval
	})
	limit, err := e.ceilingOf(ctx, caller)
	if err == nil && grants && !limit.coversSandbox(pending.Sandbox) {
		err = limit.refusal("granting " + cmp.Or(pending.Sandbox, "this request"))
	}
	if err == nil {
		// An answer sets the session to work again, as a prompt would.
		err = e.mayDriveSession(ctx, caller, pending.SessionID)
	}
	return err
}

func (e *Engine) mayRefuse(ctx context.Context, caller access.Caller, pending *Pending) error {
	if err := mayCommand(caller, "answer requests"); err != nil {
		return err
	}
	if _, err := e.authorize(ctx, caller, pending.SessionID); err != nil {
		return err
	}
	return e.answeringOn(ctx, pending.SessionID)
}

// mind looks after a request until it closes: silence counts as a refusal where callers could
// have answered, and a request that nobody can answer is let go.
func (e *Engine) mind(request *mirror.Request) {
	ctx := e.life
	pending := e.describe(ctx, request, nil)
	if run, found := e.heldUpBy(request); found && e.observer != nil {
		e.observer.RequestOpened(run, pending)
		defer func() {
			if ctx.Err() == nil {
				e.observer.RequestClosed(run, pending, request.Outcome)
			}
		}()
	}
	// The time before this sidecar does not count: answering may have been off until now.
	expired := time.After(time.Until(request.SeenAt.Add(e.config.RequestAnswerTimeout)))
	for abandoned := request.Abandoned; ; {
		verdict := cordis.VerdictRefuse
		select {
		case <-request.Closed:
			return
		case <-ctx.Done():
			return
		case <-abandoned:
			abandoned, verdict = nil, cordis.VerdictPass
		case <-expired:
		}
		if ours := e.answeringOn(ctx, request.SessionID) == nil; ours == (verdict == cordis.VerdictRefuse) {
			e.persist("ending a request", func() error {
				return unlessRefused(e.host.Answer(ctx, cordis.Answer{Key: request.Key, Verdict: verdict}))
			})
		}
	}
}

// heldUpBy returns the oldest active run of the session that a request belongs to.
func (e *Engine) heldUpBy(request *mirror.Request) (store.Run, bool) {
	row, _ := e.sessions.Row(request.SessionID)
	runs, _ := e.store.UnsettledIn(e.life, row.RootID)
	if at := slices.IndexFunc(runs, func(run store.Run) bool { return run.Outcome == nil }); at >= 0 {
		return runs[at], true
	}
	return store.Run{}, false
}
