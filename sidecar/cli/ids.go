package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"

	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/client/link"
	"dsh-mcp/sidecar/internal/server/dshtools"
)

const (
	// lastRun stands for the newest run in this repository.
	lastRun       = "last"
	sessionPrefix = "session-"
	uuidLength    = 36
)

// target is what an id on the command line names. runID is empty if that is a whole session.
type target struct {
	sessionID, runID string
	// row is the run, as it was listed.
	row dshtools.RunRow
}

// resolve reads "last", or the id of a session or a run, or the start of one. What matches nothing
// is taken for a session's id, so that each command reports that in its own way.
func (a *app) resolve(ctx context.Context, id string) (target, error) {
	id = strings.TrimSpace(id)
	if rest, whole := strings.CutPrefix(id, sessionPrefix); id == "" || whole && isUUID(rest) {
		return target{sessionID: id}, nil
	}
	found, err := a.runsNamed(ctx, id)
	if err == nil && !strings.EqualFold(id, lastRun) {
		var sessions []target
		sessions, err = a.sessionsNamed(ctx, id)
		found = append(found, sessions...)
	}
	return theOne(id, found, target{sessionID: id}, err)
}

// resolveRun is [app.resolve] for a flag that takes only runs.
func (a *app) resolveRun(ctx context.Context, id string) (string, error) {
	if id = strings.TrimSpace(id); isUUID(id) {
		return id, nil
	}
	found, err := a.runsNamed(ctx, id)
	named, err := theOne(id, found, target{runID: id}, err)
	return named.runID, err
}

// resolveWithRun resolves an argument and the flag --run, which overrides the run that it names.
func (a *app) resolveWithRun(ctx context.Context, id, runFlag string) (target, error) {
	named, err := a.resolve(ctx, id)
	if err == nil && runFlag != "" {
		named.runID, err = a.resolveRun(ctx, runFlag)
	}
	return named, err
}

// resolveChange is [app.resolveWithRun] for a change. The runs in a worktree build on each other, so
// there only the flag picks one out.
func (a *app) resolveChange(ctx context.Context, id, runFlag string) (target, error) {
	named, err := a.resolveWithRun(ctx, id, runFlag)
	if named.row.Worktree && runFlag == "" {
		named.runID = ""
	}
	return named, err
}

// resolveSessions returns the session that each of ids names.
func (a *app) resolveSessions(ctx context.Context, ids []string) ([]string, error) {
	sessions := make([]string, len(ids))
	for i, id := range ids {
		named, err := a.resolve(ctx, id)
		if err != nil {
			return nil, err
		}
		sessions[i] = named.sessionID
	}
	return sessions, nil
}

// checkNewest refuses a run that a later one has followed in its session.
func (a *app) checkNewest(ctx context.Context, named target) error {
	newest, err := a.newestRun(ctx, named.row.Folder, func(r *dshtools.RunRow) bool { return r.SessionID == named.sessionID })
	if newest != nil && newest.RunID != named.runID {
		return usageErrorf("%s is not the newest of its session; wait for it alone, or name %s", named, named.sessionID)
	}
	return err
}

// newestRun returns the newest run in or under a folder that fits, or nil.
func (a *app) newestRun(ctx context.Context, folder string, fits func(*dshtools.RunRow) bool) (*dshtools.RunRow, error) {
	for args := (link.Args{"cwd": folder}); ; {
		list, err := call[dshtools.RunList](ctx, a.client(), reading("dsh_list_runs", args))
		for i := range list.value.Runs {
			if row := &list.value.Runs[i]; fits(row) {
				return row, nil
			}
		}
		if args["cursor"] = list.value.NextCursor; err != nil || list.value.NextCursor == "" {
			return nil, err
		}
	}
}

func isUUID(id string) bool { return len(id) == uuidLength && uuid.Validate(id) == nil }

func theOne(id string, found []target, otherwise target, err error) (target, error) {
	exact := slices.IndexFunc(found, func(t target) bool { return t.runID == id || t.runID == "" && t.sessionID == id })
	switch {
	case err != nil:
		return target{}, err
	case exact >= 0:
		return found[exact], nil
	case len(found) == 0:
		return otherwise, nil
	case len(found) == 1:
		return found[0], nil
	default:
		return target{}, usageErrorf("several ids start with %q, such as %s and %s; give more of it", id, found[0], found[1])
	}
}

func (t target) String() string {
	if t.runID != "" {
		return "run " + t.runID
	}
	return t.sessionID
}

// runsNamed returns the last run, or up to two whose ids start with id.
func (a *app) runsNamed(ctx context.Context, id string) ([]target, error) {
	if strings.EqualFold(id, lastRun) {
		return a.lastRunHere(ctx)
	}
	list, err := call[dshtools.RunList](ctx, a.client(), reading("dsh_list_runs", link.Args{"runId": strings.ToLower(id), "limit": 2}))
	var found []target
	for _, r := range list.value.Runs {
		found = append(found, targetOf(r))
	}
	return found, err
}

func targetOf(row dshtools.RunRow) target {
	return target{sessionID: row.SessionID, runID: row.RunID, row: row}
}

// lastRunHere passes over the runs of other checkouts that lie in this one.
func (a *app) lastRunHere(ctx context.Context) ([]target, error) {
	repository, err := thisRepository()
	if err != nil {
		return nil, err
	}
	last, err := a.newestRun(ctx, repository, func(r *dshtools.RunRow) bool {
		top := file.Checkout(r.Folder)
		_, missing := os.Lstat(filepath.Join(top, ".git"))
		return top == repository || missing != nil
	})
	if last == nil {
		return nil, cmp.Or(err, fmt.Errorf("there has been no run in %s; `%s` lists those elsewhere", repository, a.commandLine("runs")))
	}
	return []target{targetOf(*last)}, nil
}

// sessionsNamed returns sessions whose ids start with id, before or after "session-". It stops at two.
func (a *app) sessionsNamed(ctx context.Context, id string) (found []target, err error) {
	lower := strings.ToLower(id)
	for cursor := 0; len(found) < 2; {
		args := link.Args{"query": id, "includeArchived": true, "limit": 200, "cursor": cursor}
		list, err := call[dshtools.SessionList](ctx, a.client(), reading("dsh_list_sessions", args))
		for _, s := range list.value.Sessions {
			if name := strings.ToLower(s.SessionID); strings.HasPrefix(name, lower) || strings.HasPrefix(name, sessionPrefix+lower) {
				found = append(found, target{sessionID: s.SessionID})
			}
		}
		if cursor = list.value.NextCursor; err != nil || cursor == 0 {
			return found, err
		}
	}
	return found, nil
}
