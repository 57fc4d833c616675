package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/server/dshtools"
)

var errSettledElsewhere = errors.New("the request is no longer open: it was answered elsewhere, or it expired")

type openRequests struct{ dshtools.RequestList }

func listRequests(sessionID string) link.Call {
	return reading("dsh_list_requests", given(link.Args{"sessionId": sessionID, "limit": 200, "reasonChars": 2000}))
}

func (o openRequests) find(requestID string) (sessionID string, found request, ok bool) {
	for _, session := range o.Sessions {
		requests := requestsOf(session.Pending)
		if at := slices.IndexFunc(requests, func(r request) bool { return r.RequestID == requestID }); at >= 0 {
			return session.SessionID, requests[at], true
		}
	}
	return "", request{}, false
}

// resolveRequest returns the id of the one open request that id starts, or that the session or run
// which it names is waiting for. Otherwise it returns id.
func (a *app) resolveRequest(ctx context.Context, open openRequests, id string) (string, error) {
	if _, _, exact := open.find(id); exact || id == "" {
		return id, nil
	}
	named, err := a.resolve(ctx, id)
	if err != nil {
		return "", err
	}
	if named.runID != "" && named.row.Status != dshtools.StatusNeedsInput {
		// What is open in its session is another run's.
		named = target{}
	}
	var ids []string
	for _, session := range open.Sessions {
		for _, r := range requestsOf(session.Pending) {
			if strings.HasPrefix(r.RequestID, id) || session.SessionID == named.sessionID {
				ids = append(ids, r.RequestID)
			}
		}
	}
	if len(ids) > 1 {
		return "", usageErrorf("%q fits several open requests; name one of %s", id, strings.Join(ids, ", "))
	}
	return append(ids, id)[0], nil
}

func (a *app) answerCommand() *cobra.Command {
	return a.connected(&cobra.Command{
		Use:   "answer [REQUEST [ANSWER...]]",
		Short: "List open approvals and questions, or answer one",
		Long: "With no arguments, list what the agents are waiting for. An approval takes allow or deny.\n" +
			"A question takes an option's label or number, or your own words; several take ID=ANSWER each.\n" +
			"On a terminal, leave the answer out to be asked. Answering needs the answerUserRequests setting.",
		Example: `  dsh-mcp answer
  dsh-mcp answer "$request" allow
  dsh-mcp answer "$request" blue
  dsh-mcp answer "$request" colour=blue sizes=1,3 "name=Big Blue"`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return show(cmd.Context(), a, a.client(), listRequests(""), a.printRequests)
			}
			return a.answerOne(cmd.Context(), strings.TrimSpace(args[0]), args[1:])
		},
	})
}

func (a *app) printRequests(open openRequests) {
	if len(open.Sessions) == 0 {
		a.notef("No approval or question is open.")
	}
	for _, session := range open.Sessions {
		a.printf("%s %s", paint(a.stdout, bold, plainLine(session.SessionID)), plainLine(session.Title))
		for _, r := range requestsOf(session.Pending) {
			a.printf("%s\n%s\n", r.describe(), a.howToAnswer(r))
		}
	}
}

func (a *app) answerOne(ctx context.Context, requestID string, words []string) error {
	endpoint := a.client()
	open, err := call[openRequests](ctx, endpoint, listRequests(""))
	if err == nil {
		requestID, err = a.resolveRequest(ctx, open.value, requestID)
	}
	if err != nil {
		return err
	}
	sessionID, r, ok := open.value.find(requestID)
	if !ok {
		return fmt.Errorf("no request %q is open; `%s` lists those that are", requestID, a.commandLine("answer"))
	}
	var reply link.Args
	switch {
	case len(words) > 0:
		reply, err = r.replyFromWords(words)
	case a.interactive():
		a.noteRequest(r)
		reply, err = a.askWhileOpen(ctx, endpoint, sessionID, r)
	default:
		err = usageErrorf("the answer is missing:\n%s\n%s", r.describe(), a.howToAnswer(r))
	}
	if errors.Is(err, io.EOF) {
		return exitWith(exitNeedsInput)
	} else if err != nil {
		return err
	}
	return show(ctx, a, endpoint, answering(r, reply), func(sent struct{ Outcome string }) {
		if r.isApproval() {
			a.printf("%s", plainLine(sent.Outcome))
		} else {
			a.printf("answered")
		}
	})
}

func answering(r request, reply link.Args) link.Call {
	reply["requestId"] = r.RequestID
	return link.Call{Tool: "dsh_answer_request", Args: reply}
}

// askWhileOpen asks the person, and withdraws the prompt once the request is seen to be settled.
func (a *app) askWhileOpen(ctx context.Context, endpoint *link.Client, sessionID string, r request) (link.Args, error) {
	ctx, withdraw := context.WithCancelCause(ctx)
	defer withdraw(nil)
	go func() {
		// A client token may not watch. Its late answer is then refused, which is as safe.
		_ = onSessionChanges(ctx, endpoint, func() error {
			open, err := call[openRequests](ctx, endpoint, listRequests(sessionID))
			if _, _, stillOpen := open.value.find(r.RequestID); err == nil && !stillOpen {
				withdraw(errSettledElsewhere)
			}
			return err
		})
	}()
	return a.replyFromPerson(ctx, r)
}
