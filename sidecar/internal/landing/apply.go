package landing

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/git/checkout"
)

// Request asks for an apply or an undo of a session's change or, with RunID, of one run's.
type Request struct {
	Caller           access.Caller
	SessionID, RunID string
	// DryRun writes nothing; Markers writes in spite of conflicts.
	DryRun, Markers bool
}

// File is a file that an apply or an undo writes.
type File struct {
	Path   string `json:"path"`
	Status string `json:"status"`
}

// Result is what an apply or an undo did, or would do.
type Result struct {
	// Root is the checkout that the paths start from.
	Root string
	// Done means that it was written, and Nothing that there was nothing left to write.
	Done, Nothing bool
	Files         []File
	Conflicts     []checkout.Conflict
	// Verified means that the checkout holds exactly the files that passed a verify command.
	Verified bool
	// Skipped are the changed files that are never moved.
	Skipped  []string
	Warnings []string
}

// Apply merges what is not yet there of a session's change into the user's checkout.
func (l *Lander) Apply(ctx context.Context, request Request) (Result, error) {
	return l.move(ctx, request, false)
}

// Undo takes a session's change out of the user's checkout.
func (l *Lander) Undo(ctx context.Context, request Request) (Result, error) {
	return l.move(ctx, request, true)
}

func (l *Lander) move(ctx context.Context, request Request, undo bool) (Result, error) {
	workedOutside, err := l.authorize(ctx, request.Caller, request.SessionID)
	if err != nil {
		return Result{}, err
	}
	release, err := l.hold(ctx, request.SessionID)
	if err != nil {
		return Result{}, err
	}
	defer release()
	s, err := l.load(ctx, request.SessionID, request.RunID)
	if err != nil {
		return Result{}, err
	}
	if err := l.checkWriter(ctx, request.Caller, "apply or undo a change", s.cwd); err != nil {
		return Result{}, err
	}
	if now, err := file.Resolve(s.top); err != nil || now != s.top {
		return Result{}, fault.New(fault.WrongState, "the checkout %q has been moved or deleted; put it back, or take the diff from dsh_get_changes", s.top)
	}
	keep, _ := relativeTo(s.top, s.cwd)
	moved, err := l.ledger.move(ctx, move{
		top: s.top, keep: keep, parts: s.parts, inPlace: s.worktree == nil, undo: undo,
		dryRun: request.DryRun, markers: request.Markers, refuse: l.refusals(request.Caller, s.top),
	})
	if err != nil {
		return Result{}, err
	}
	result := Result{
		Root: s.top, Done: moved.done, Nothing: moved.nothing, Conflicts: moved.Conflicts,
		Skipped: slices.Compact(slices.Sorted(slices.Values(s.skipped))), Warnings: slices.Compact(s.warnings),
	}
	if request.RunID == "" && workedOutside {
		result.Warnings = append(result.Warnings, "The session also worked outside its stored runs, as on the Harness's page. What it changed then is not included.")
	}
	if len(moved.lost) > 0 {
		warning := fmt.Sprintf("The checkout no longer has the change in %.300s.", strings.Join(moved.lost, ", "))
		if s.worktree != nil {
			warning += " Undo and apply again to get all of it."
		}
		result.Warnings = append(result.Warnings, warning)
	}
	var rewritten []string
	for _, change := range moved.Files {
		result.Files = append(result.Files, File{change.Path, git.StatusOf(change)})
		if last := s.rewritten[change.Path]; !undo && !last.Before.Same(last.After) {
			rewritten = append(rewritten, change.Path)
		}
	}
	if len(rewritten) > 0 {
		result.Warnings = append(result.Warnings, fmt.Sprintf("You get the agent's version; verify rewrote %.300s in the worktree.", strings.Join(rewritten, ", ")))
	}
	if !undo && len(moved.Conflicts) == 0 {
		result.Verified = l.holdsWhatPassed(ctx, s)
	}
	return result, nil
}

// authorize also reports whether the session has worked outside its stored runs.
func (l *Lander) authorize(ctx context.Context, caller access.Caller, sessionID string) (workedOutside bool, err error) {
	session, err := l.Auth.OpenAuthorized(ctx, caller, sessionID, false)
	if err != nil {
		return false, err
	}
	defer session.Close()
	return l.Evidence.WorkedOutsideRuns(ctx, session.Session)
}

func (l *Lander) holdsWhatPassed(ctx context.Context, s *session) bool {
	if len(s.passed) == 0 {
		return false
	}
	now, err := l.Git.Fingerprint(ctx, s.top, nil)
	return err == nil && slices.ContainsFunc(s.passed, func(p pass) bool {
		return p.fingerprint == now && len(notAsIn(s.top, slices.Collect(maps.Keys(p.ignored)), p.ignored)) == 0
	})
}
