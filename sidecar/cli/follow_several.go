package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/server/dshtools"
)

// several is the result of waiting for some sessions. With maxChars 0, each of its results is whole.
type several struct {
	dshtools.WaitAnyResult
	Results []runResult `json:"results"`
}

// startAttempts is [follower.start] for several attempts at one task.
func (f *follower) startAttempts(ctx context.Context, request link.Call, detach bool) error {
	started, err := begin[dshtools.AttemptsResult](ctx, f, request)
	if err != nil {
		return err
	}
	f.noteUncopied(started.value.Uncopied)
	var ids []string
	for _, attempt := range started.value.Attempts {
		ids = append(ids, attempt.SessionID)
	}
	switch {
	case !detach:
		for _, id := range ids {
			f.noteRemark("session " + id)
		}
		f.needsTable = true
		return f.followSeveral(ctx, ids)
	case f.json:
		return f.printJSON(started.whole)
	}
	for _, id := range ids {
		f.printf("%s", plainLine(id))
	}
	return nil
}

// followNamed is [follower.followSeveral] for ids as typed. One of a run must be its session's newest.
func (f *follower) followNamed(ctx context.Context, args []string) error {
	ids := make([]string, len(args))
	for i, arg := range args {
		named, err := f.resolve(ctx, arg)
		if err == nil && named.runID != "" {
			err = f.checkNewest(ctx, named)
		}
		if err != nil && ctx.Err() != nil {
			return f.detached(link.Args{})
		} else if err != nil {
			return err
		}
		ids[i] = named.sessionID
	}
	return f.followSeveral(ctx, ids)
}

// followSeveral is [follower.follow] for the newest run of each of several sessions.
func (f *follower) followSeveral(ctx context.Context, ids []string) error {
	last, code, err := f.awaitSeveral(ctx, ids)
	if ctx.Err() != nil {
		f.notef("\nDetached; the runs go on.")
		code, err = exitInterrupted, nil
	}
	if code != exitOK || exitCodeOf(err) == exitUnreachable {
		f.notef("  resume: %s", f.commandLine(append([]string{"wait"}, ids...)...))
		for _, id := range ids {
			f.notef("  cancel: %s", f.commandLine("cancel", id))
		}
	}
	switch {
	case err != nil:
		return err
	case code == exitInterrupted:
		return f.detached(link.Args{"sessionIds": ids})
	case f.needsTable && len(last.value.Attempts) == 0:
		return fmt.Errorf("an attempt's session has been given another prompt, so there is no best; `%s` shows how each stands",
			f.commandLine(append([]string{"wait"}, ids...)...))
	case f.json:
		err = f.printJSON(last.whole)
	case len(last.value.Attempts) > 0:
		f.printAttempts(&last.value.AttemptTable, code == exitOK)
	default:
		f.printStatuses(&last.value)
	}
	return cmp.Or(err, exitWith(cmp.Or(code, exitCodeOfSeveral(&last.value))))
}

// awaitSeveral returns with code exitOK once all have ended, and otherwise with why it gave up.
func (f *follower) awaitSeveral(ctx context.Context, ids []string) (last result[several], code int, err error) {
	for ; err == nil; err = link.Pause(ctx) {
		request := reading("dsh_wait_any", f.waitArgs(link.Args{"sessionIds": ids, "all": true}))
		request.Progress = f.progress.show
		last, err = call[several](ctx, f.endpoint, request)
		f.progress.clear()
		asking := slices.IndexFunc(last.value.Results, func(r runResult) bool { return r.Status == dshtools.StatusNeedsInput })
		switch {
		case err != nil:
			return last, exitOK, err
		case asking >= 0:
			f.sessionID = last.value.Results[asking].SessionID
			if goOn, err := f.handleRequests(ctx, last.value.Results[asking].Pending); err != nil || !goOn {
				return last, exitNeedsInput, err
			}
		case len(last.value.StillRunning) == 0:
			return last, exitOK, nil
		case f.overdue():
			f.notef("Still running.")
			return last, exitRunning, nil
		}
	}
	return last, exitOK, err
}

// exitCodeOfSeveral is that of the best of some attempts, and of the first of other runs that went wrong.
func exitCodeOfSeveral(ended *several) int {
	var codes []int
	for _, r := range ended.Results {
		codes = append(codes, r.exitCode())
	}
	if len(ended.Attempts) > 0 {
		for _, best := range []int{exitOK, exitUnverified, exitFailed} {
			if slices.Contains(codes, best) {
				return best
			}
		}
	}
	return cmp.Or(codes...)
}

// printAttempts keeps stdout for the best one's id, so that a script can apply it.
func (a *app) printAttempts(table *dshtools.AttemptTable, ended bool) {
	rows := [][]string{{"SESSION", "STATUS", "VERIFY", "FILES", "LINES", "TOKENS", "TIME", "MODEL"}}
	for _, r := range table.Attempts {
		rows = append(rows, []string{
			r.SessionID, r.Status + " " + r.ErrorCode, cmp.Or(r.Verdict, "-"), strconv.Itoa(r.Files), strconv.Itoa(r.Lines),
			grouped(r.Tokens), elapsed(r.ElapsedMs).String(), r.Model,
		})
	}
	a.notef("%s", tableFor(a.stderr, rows))
	if table.Best != "" {
		a.printf("%s", plainLine(table.Best))
	} else if ended {
		a.noteRemark("There is no best: none both passed --verify and changed something. `dsh-mcp wait SESSION` shows how one ended.")
	}
}

func (a *app) printStatuses(all *several) {
	for _, r := range all.Results {
		a.printf("%s: %s", plainLine(r.SessionID), plainLine(r.outcome()+" "+r.Error))
	}
	for _, id := range all.StillRunning {
		a.printf("%s: %s", plainLine(id), dshtools.StatusRunning)
	}
}
