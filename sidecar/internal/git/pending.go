package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dsh-mcp/sidecar/internal/fault"
)

// mainBranches are those that other branches usually leave from.
var mainBranches = []string{"refs/remotes/origin/HEAD", "refs/remotes/origin/main", "refs/remotes/origin/master", "refs/heads/main", "refs/heads/master"}

// Pending is how a checkout's files differ from one of its commits.
type Pending struct {
	Root string
	// Base is the commit, or "" in a repository that has none yet.
	Base  string
	Files []PendingFile
}

// PendingFile is a path from the root, and what became of it: added, deleted, modified, perhaps
// modified or untracked. "In a submodule" may follow.
type PendingFile struct{ Path, Status string }

const (
	inSubmodule = " in a submodule"
	// perhapsModified is a file that only its filter, which is never run, could compare.
	perhapsModified = "perhaps modified"
)

func (f PendingFile) certain() bool { return !strings.HasPrefix(f.Status, perhapsModified) }

// PendingWork returns what the checkout around cwd has gained since it left base, committed or not.
// Without a base, that is its uncommitted work or, if there is none, its branch.
func PendingWork(ctx context.Context, cwd, base string) (Pending, error) {
	return withSource(ctx, cwd, func(from *source) (Pending, error) {
		if base != "" {
			return from.pendingSince(ctx, base)
		}
		return from.uncommittedOrBranch(ctx)
	})
}

func withSource(ctx context.Context, cwd string, read func(*source) (Pending, error)) (Pending, error) {
	repo, _, err := findRepository(cwd)
	if errors.Is(err, ErrNotRepository) {
		return Pending{}, fault.New(fault.Invalid, "%s is not in a git repository; name a folder that is", cwd)
	} else if err != nil {
		return Pending{}, err
	}
	scratch, err := os.MkdirTemp("", "dsh-mcp-")
	if err != nil {
		return Pending{}, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	from, err := openSource(ctx, scratch, repo)
	if err != nil {
		return Pending{}, err
	}
	return read(from)
}

func (s *source) uncommittedOrBranch(ctx context.Context) (Pending, error) {
	uncommitted, err := s.pending(ctx, s.head())
	if err != nil || slices.ContainsFunc(uncommitted.Files, PendingFile.certain) || s.head() == "" {
		return uncommitted, err
	}
	var others []string
	for _, branch := range mainBranches {
		if id := s.known.resolve("ref: " + branch); id != "" && s.known["HEAD"] != "ref: "+branch {
			others = append(others, id)
		}
	}
	switch fork, err := s.forkPoint(ctx, others...); {
	case err != nil, len(others) == 0:
		return uncommitted, err
	case fork == "":
		return Pending{}, s.unrelated("the main branch")
	default:
		return s.pending(ctx, fork)
	}
}

func (s *source) pendingSince(ctx context.Context, base string) (Pending, error) {
	commit, err := s.commit(ctx, base)
	if err != nil {
		return Pending{}, err
	}
	switch fork, err := s.forkPoint(ctx, commit); {
	case err != nil:
		return Pending{}, err
	case fork == "":
		return Pending{}, s.unrelated(fmt.Sprintf("base %.200q", base))
	default:
		return s.pending(ctx, fork)
	}
}

func (s *source) unrelated(base string) error {
	return fault.New(fault.Invalid, "%s and HEAD have no commit in common; name another base, or deepen a shallow clone with `%s fetch --unshallow`",
		base, gitIn(s.repo.root))
}

// forkPoint returns the newest commit that HEAD shares with any of others, or "".
func (s *source) forkPoint(ctx context.Context, others ...string) (string, error) {
	if len(others) == 0 || s.head() == "" {
		return "", nil
	}
	out, err := s.git.run(ctx, "", append([]string{"merge-base", s.head()}, others...)...)
	if answeredNo(err) {
		return "", nil
	}
	return strings.TrimSpace(out), err
}

func (s *source) pending(ctx context.Context, commit string) (Pending, error) {
	tree := commit
	if commit == "" {
		var err error
		if tree, err = s.git.emptyTree(ctx); err != nil {
			return Pending{}, err
		}
	}
	// Git reads a file that is as new as the index, and ours was rewritten later than the user's.
	if err := os.Chtimes(s.git.index, time.Time{}, s.index.written); err != nil {
		return Pending{}, err
	}
	changed, err := s.git.list(ctx, "diff", "-z", "--name-status", "--no-renames", "--ignore-submodules=dirty", tree, "--")
	if err != nil {
		return Pending{}, err
	}
	untracked, err := s.git.list(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	if err != nil {
		return Pending{}, err
	}
	work := Pending{Root: s.repo.root, Base: commit}
	for pair := range slices.Chunk(changed, 2) {
		status := "modified"
		switch pair[0] {
		case "A":
			status = "added"
		case "D":
			status = "deleted"
		}
		work.Files = append(work.Files, PendingFile{Path: pair[len(pair)-1], Status: status})
	}
	if work.Files, err = s.doubtFiltered(ctx, tree, work.Files); err != nil {
		return Pending{}, err
	}
	for _, path := range untracked {
		work.Files = append(work.Files, PendingFile{Path: path, Status: "untracked"})
	}
	inner, err := s.pendingInSubmodules(ctx)
	work.Files = append(work.Files, inner...)
	return work, err
}

// doubtFiltered corrects git, which without a file's filter calls it modified whenever it reads it.
func (s *source) doubtFiltered(ctx context.Context, tree string, files []PendingFile) ([]PendingFile, error) {
	var modified []string
	for _, file := range files {
		if file.Status == "modified" {
			modified = append(modified, file.Path)
		}
	}
	filtered, err := s.git.withAttribute(ctx, modified, "filter")
	if err != nil || len(filtered) == 0 {
		return files, err
	}
	staged, err := s.git.list(ctx, "diff", "-z", "--name-only", "--no-renames", "--cached", tree, "--")
	if err != nil {
		return nil, err
	}
	isFiltered, isStaged, untouched, doubtful := setOf(filtered), setOf(staged), map[string]bool{}, map[string]bool{}
	for _, entry := range s.index.entries {
		if isFiltered[entry.path] && !isStaged[entry.path] {
			stat := statFile(filepath.Join(s.repo.root, entry.path))
			untouched[entry.path] = entry.agrees(stat, ctimeSeconds, ctimeNanos, mtimeSeconds, mtimeNanos, fileSize)
			// An entry that git has not yet compared with its file has no size.
			doubtful[entry.path] = entry.agrees(stat, fileSize) || entry.get(fileSize) == 0
		}
	}
	for i := range files {
		if doubtful[files[i].Path] {
			files[i].Status = perhapsModified
		}
	}
	return slices.DeleteFunc(files, func(file PendingFile) bool { return untouched[file.Path] }), nil
}

// pendingInSubmodules returns their uncommitted work. Left to itself, git would look there under
// each submodule's own configuration, which can name programs.
func (s *source) pendingInSubmodules(ctx context.Context) (files []PendingFile, err error) {
	// A conflict has an entry for each side.
	for _, name := range slices.Compact(s.index.submodules()) {
		dir := filepath.Join(s.repo.root, name)
		resolved, _ := realPath(dir)
		if _, checkedOut := repositoryAt(dir); !checkedOut || resolved != dir {
			continue
		}
		work, err := withSource(ctx, dir, func(inner *source) (Pending, error) { return inner.pending(ctx, inner.head()) })
		if err != nil {
			return nil, err
		}
		for _, file := range work.Files {
			files = append(files, PendingFile{Path: name + "/" + file.Path, Status: strings.TrimSuffix(file.Status, inSubmodule) + inSubmodule})
		}
	}
	return files, nil
}
