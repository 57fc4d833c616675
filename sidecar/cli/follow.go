package cli

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/server/dshtools"
)

// longestWait is the length of one call. A run may last any number of them.
const longestWait = time.Hour

// follower stays with one run until it ends or cannot go on without the user.
type follower struct {
	*app
	endpoint *link.Client
	progress progress
	// sessionID is empty until it is known; an empty runID means the session's latest work.
	target
	// narrated counts the messages that have been shown on stderr.
	narrated int
	// deadline is zero for none.
	deadline time.Time
	// needsTable means that stdout is for the best attempt's id, and nothing else.
	needsTable bool
	// printOutput, if set, shows a structured answer in place of its JSON.
	printOutput func(json.RawMessage) error
}

func (a *app) newFollower(timeout time.Duration) *follower {
	f := &follower{app: a, endpoint: a.client(), progress: progress{out: a.stderr}}
	if timeout > 0 {
		f.deadline = time.Now().Add(timeout)
	}
	return f
}

// begin makes a call that starts work, and does not wait, so that the ids are known before anything
// can interrupt us.
func begin[T any](ctx context.Context, f *follower, request link.Call) (result[T], error) {
	request.Args = f.waitArgs(request.Args)
	request.Args["wait"] = false
	request.Progress = f.progress.show
	started, err := call[T](ctx, f.endpoint, request)
	f.progress.clear()
	if err != nil && (ctx.Err() != nil || link.MayHaveRun(err)) {
		f.notef("The task may have started. To find it, or start it just once, repeat the command with --key %s",
			plainLine(shellescape.Quote(request.Args["idempotencyKey"].(string))))
	}
	if err != nil && ctx.Err() != nil {
		err = f.detached(link.Args{"idempotencyKey": request.Args["idempotencyKey"]})
	}
	return started, err
}

// start starts a run and, unless it is to detach, follows it.
func (f *follower) start(ctx context.Context, request link.Call, detach bool) error {
	started, err := begin[runResult](ctx, f, request)
	if err != nil {
		return err
	}
	f.sessionID, f.runID = started.value.SessionID, started.value.RunID
	if !detach {
		f.notef("%s", paint(f.stderr, faint, "session "+plainLine(f.sessionID)))
	}
	if tree := started.value.Worktree; tree != nil {
		f.notef("%s", paint(f.stderr, faint, "worktree "+plainLine(tree.Path)+" on branch "+plainLine(tree.Branch)))
		f.noteUncopied(tree.Uncopied)
	}
	switch {
	case !detach:
		return f.follow(ctx)
	case f.json:
		return f.printJSON(started.whole)
	default:
		f.printf("%s", plainLine(f.sessionID))
		return nil
	}
}

func (a *app) noteUncopied(files dshtools.Uncopied) {
	if len(files.LeftBehind) > 0 {
		a.noteRemark("left behind: " + plainLine(strings.Join(files.LeftBehind, ", ")) + " (.worktreeinclude names the ignored files to copy)")
	}
	if len(files.AsStored) > 0 {
		a.noteRemark("as git stores them, since no filter is run: " + plainLine(strings.Join(files.AsStored, ", ")))
	}
}

// follow prints the run's result, or how to take it up again.
func (f *follower) follow(ctx context.Context) error {
	last, err := f.await(ctx)
	switch {
	case ctx.Err() != nil:
		f.notef("\nDetached; the run goes on.")
		f.noteHowToResume()
		return f.detached(link.Args{"sessionId": f.sessionID, "runId": f.runID})
	case err != nil:
		if exitCodeOf(err) == exitUnreachable {
			f.noteHowToResume()
		}
		return err
	case last.value.Status == dshtools.StatusTimedOut:
		f.notef("Still running.")
	}
	if !last.value.ended() {
		f.noteHowToResume()
	}
	return f.printResult(last)
}

// detached ends a command after Ctrl-C. ids are what a script needs to find the work again.
func (a *app) detached(ids link.Args) error {
	if ids["status"] = "detached"; a.json {
		// The exit code already tells of the interruption, so a failure has nowhere to go.
		_ = a.printJSON(given(ids))
	}
	return exitWith(exitInterrupted)
}

func (f *follower) await(ctx context.Context) (result[runResult], error) {
	for {
		last, err := f.waitOnce(ctx)
		if err != nil || last.value.ended() {
			return last, err
		}
		if last.value.Status == dshtools.StatusNeedsInput {
			if goOn, err := f.handleRequests(ctx, last.value.Pending); err != nil || !goOn {
				return last, err
			}
			continue
		}
		if f.overdue() {
			return last, nil
		}
		// A config reload also ends a wait early.
		if err := link.Pause(ctx); err != nil {
			return last, err
		}
	}
}

func (f *follower) overdue() bool { return !f.deadline.IsZero() && !time.Now().Before(f.deadline) }

func (f *follower) waitOnce(ctx context.Context) (result[runResult], error) {
	request := reading("dsh_wait_session", f.waitArgs(link.Args{"sessionId": f.sessionID, "runId": f.runID}))
	request.Progress = f.progress.show
	if !f.json {
		request.Args["narrated"] = f.narrated
	}
	last, err := call[runResult](ctx, f.endpoint, request)
	f.progress.clear()
	for _, message := range last.value.Narration {
		f.narrated++
		f.notef("%s", indent(plainText(strings.TrimSpace(message)), "| ", "| "))
	}
	if f.runID == "" && last.value.RunID != "" {
		// Keep to this run, even if another follows it in the session.
		f.runID = last.value.RunID
		if last.value.Status == dshtools.StatusIdle {
			// Asked by its id, a run has the same status however late the wait began.
			return f.waitOnce(ctx)
		}
	}
	return last, err
}

// waitArgs adds the arguments that make a call wait as long as we may, for the whole answer.
func (f *follower) waitArgs(args link.Args) link.Args {
	wait := longestWait
	if !f.deadline.IsZero() {
		wait = min(wait, max(time.Until(f.deadline), 0)+time.Millisecond)
	}
	args = given(args)
	args["timeoutMs"], args["maxChars"] = wait.Milliseconds(), 0
	return args
}

// handleRequests reports whether to go on waiting. Without a terminal nobody would see that the
// run is stuck, so the command ends.
func (f *follower) handleRequests(ctx context.Context, open *dshtools.Pending) (goOn bool, err error) {
	requests := requestsOf(open)
	for _, r := range requests {
		if r.Answerable && f.interactive() {
			return f.putToPerson(ctx, r)
		}
	}
	goOn = isTerminal(f.stderr) && len(requests) > 0
	for _, r := range requests {
		f.noteRequest(r)
		f.noteHowToAnswer(r)
		// While we could answer it, every wait returns at once.
		goOn = goOn && !r.Answerable
	}
	return goOn, nil
}

func (f *follower) putToPerson(ctx context.Context, r request) (goOn bool, err error) {
	f.noteRequest(r)
	reply, err := f.askWhileOpen(ctx, f.endpoint, f.sessionID, r)
	if err == nil {
		_, err = f.endpoint.Do(ctx, answering(r, reply))
	}
	switch {
	case errors.Is(err, io.EOF):
		f.noteHowToAnswer(r)
		return false, nil
	case ctx.Err() != nil:
		return false, err
	case err != nil:
		// Mostly somebody else was first. The next wait shows what is still open.
		f.notef("%s", plainText(err.Error()))
	}
	return true, nil
}

func (f *follower) noteHowToResume() {
	resume := []string{"wait", f.sessionID}
	if f.runID != "" {
		resume = append(resume, "--run", f.runID)
	}
	f.notef("  resume: %s\n  cancel: %s", f.commandLine(resume...), f.commandLine("cancel", f.sessionID))
}
