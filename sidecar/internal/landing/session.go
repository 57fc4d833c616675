package landing

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/evidence"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git"
	"dsh-mcp/sidecar/internal/git/gittype"
	"dsh-mcp/sidecar/internal/run"
)

// session is a session's change, as its checkout would take it.
type session struct {
	// worktree is nil for a session that works in place.
	worktree *gittype.Worktree
	// top is the user's checkout, and cwd the directory in it that the session works in or stands for.
	top, cwd string
	parts    []part
	// ignored has the ignored files that its runs wrote, which a pass may have needed.
	ignored map[string]gittype.Version
	// passed are the files that passed a verify command, and have failed none since.
	passed []pass
	// rewritten leads from a file of the worktree as the agent left it to what verify has made of it.
	rewritten         map[string]gittype.Change
	skipped, warnings []string
}

// pass is a fingerprint, and the session's ignored files at that time.
type pass struct {
	fingerprint string
	ignored     map[string]gittype.Version
}

// load reads the change of a session's runs or, given a run id, of that one.
func (l *Lander) load(ctx context.Context, sessionID, runID string) (*session, error) {
	records, err := l.Store.RunsIn(ctx, sessionID, -1)
	if err != nil {
		return nil, err
	}
	if len(records) == 0 {
		return nil, fault.New(fault.NotFound, "session %q has no stored run, so its change is not known: "+
			"it was not started here, or its runs have been pruned", sessionID)
	}
	if runID != "" && !slices.ContainsFunc(records, func(record run.Record) bool { return record.ID == runID }) {
		return nil, fault.New(fault.NotFound, "session %q has no run %.200q; leave runId out to take all of its runs", sessionID, runID)
	}
	slices.Reverse(records)
	s, err := l.place(&records[0])
	for i := 0; i < len(records) && err == nil; i++ {
		err = s.add(ctx, l, &records[i], runID == "" || records[i].ID == runID)
	}
	if err == nil && s.top == "" {
		s.top = s.cwd
	}
	return s, err
}

// place finds the checkout of a session by its first stored run.
func (l *Lander) place(first *run.Record) (*session, error) {
	s := &session{worktree: first.Worktree, ignored: map[string]gittype.Version{}, rewritten: map[string]gittype.Change{}}
	if shared, found := l.Git.Holding(first.Cwd); found && s.worktree == nil {
		s.worktree = &shared
		s.warnings = append(s.warnings, "The worktree is another session's, whose own change is not included.")
	}
	if s.worktree != nil {
		subdir, _ := relativeTo(s.worktree.Path, first.Cwd)
		s.top, s.cwd = s.worktree.Repo, filepath.Join(s.worktree.Repo, subdir)
		return s, nil
	}
	if l.Git.Removed(first.Cwd) {
		return nil, fault.New(fault.WrongState, "session %q worked in a worktree that is gone, and no stored run says where that came from; "+
			"take the diff from dsh_get_changes", first.SessionID)
	}
	var err error
	if s.cwd, err = file.Resolve(first.Cwd); err != nil {
		s.cwd = first.Cwd
	}
	return s, nil
}

// add takes in a run. One that is not chosen may still say where the checkout's top is.
func (s *session) add(ctx context.Context, l *Lander, record *run.Record, chosen bool) error {
	root, changes, err := l.Evidence.ChangesOf(ctx, record)
	if err != nil && chosen {
		return err
	}
	if record.StartSnapshot == nil && root == record.Cwd && s.worktree == nil {
		root = s.cwd // outside git it is as the caller spelled it
	}
	if s.top == "" && len(changes) > 0 {
		s.top = root
	}
	s.noteVerdict(&record.Verify, changes)
	if s.worktree != nil {
		s.followVerify(changes, l.Evidence.Exempted(record.ID))
	}
	if !chosen {
		return nil
	}
	if s.worktree == nil {
		if err := l.Evidence.MarkShared(ctx, record, changes); err != nil {
			return err
		}
	}
	if outcome := record.Outcome; outcome != nil && evidence.Unseen(record, outcome.Digest) != "" {
		if s.worktree != nil {
			return fault.New(fault.WrongState, "what the commands of run %s changed is not known, so its change cannot be moved whole; "+
				"take it from the worktree, %s, with git", record.ID, s.worktree.Path)
		}
		s.warnings = append(s.warnings, "Some of what shell commands changed is not known, and stays as it is.")
	}
	top, p := s.top, part{runID: record.ID}
	if s.worktree != nil {
		top = s.worktree.Path
	}
	for _, change := range changes {
		full := filepath.FromSlash(change.Path)
		if !filepath.IsAbs(full) {
			full = filepath.Join(root, full)
		}
		path, inside := relativeTo(top, full)
		switch {
		case !inside:
			s.skipped = append(s.skipped, full)
		// No diff shows what an ignored file holds, so nobody can have agreed to take it.
		case change.Ignored && (s.worktree != nil || change.Surfaced || change.Before.Lost || change.After.Lost), !git.IsWorkingPath(path):
			s.skipped = append(s.skipped, path)
		default:
			if change.Path = path; s.worktree != nil {
				change.By = "" // whoever wrote in the worktree, the checkout loses nothing
				change.Before = l.findBefore(s.top, change)
			} else if change.Guessed {
				s.warnings = append(s.warnings, fmt.Sprintf("The earlier line ends of %s are not on record, so the present ones are assumed.", path))
			}
			p.changes = append(p.changes, change)
		}
	}
	s.parts = append(s.parts, p)
	return nil
}

// findBefore returns the version that a change in a worktree starts from. If that was not kept, the
// checkout may still have the file that it was a copy of, with the same size and time.
func (l *Lander) findBefore(top string, change gittype.Change) gittype.Version {
	if !change.Before.Lost {
		return change.Before
	}
	root, err := os.OpenRoot(top)
	if err != nil {
		return change.Before
	}
	defer func() { _ = root.Close() }()
	// The time is read last, so that it shows an edit that was made meanwhile.
	version, err := l.Evidence.Snapshots.Capture(root, change.Path)
	info, missing := root.Lstat(change.Path)
	if err != nil || missing != nil || version.Size != change.Before.Size || info.ModTime().UnixNano() != change.BeforeTime {
		return change.Before
	}
	version.Mode = change.Before.Mode
	return version
}

// noteVerdict takes in how verify judged the files after a run's changes.
func (s *session) noteVerdict(verify *run.Command, changes []gittype.Change) {
	for _, change := range changes {
		if change.Ignored && git.IsWorkingPath(change.Path) {
			s.ignored[change.Path] = change.After
		}
	}
	switch {
	case verify.Fingerprint == "":
	case verify.Passed:
		s.passed = append(s.passed, pass{verify.Fingerprint, maps.Clone(s.ignored)})
	case verify.ExitCode == nil || *verify.ExitCode != 0:
		s.passed = slices.DeleteFunc(s.passed, func(p pass) bool { return p.fingerprint == verify.Fingerprint })
	}
}

// followVerify takes in what a run and its verify command changed in the worktree. The checkout never
// gets what verify made of a file, so the agent's next change of it starts from the agent's own version.
func (s *session) followVerify(changes, exempted []gittype.Change) {
	for i := range changes {
		change := &changes[i]
		if last, found := s.rewritten[change.Path]; found && last.After.Same(change.Before) {
			change.Before = last.Before
		}
		s.rewritten[change.Path] = gittype.Change{Before: change.After, After: change.After}
	}
	for _, change := range exempted {
		if last, found := s.rewritten[change.Path]; found && last.After.Same(change.Before) {
			s.rewritten[change.Path] = gittype.Change{Before: last.Before, After: change.After}
		}
	}
}

// relativeTo returns path from dir, with slashes, if it lies inside.
func relativeTo(dir, path string) (string, bool) {
	relative, err := filepath.Rel(dir, path)
	return filepath.ToSlash(relative), err == nil && filepath.IsLocal(relative)
}
