package git

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git/gittype"

	"github.com/gofrs/flock"
)

const (
	branchPrefix = "dsh/"
	headsPrefix  = "refs/heads/"
)

// What lies beside a worktree's directory, out of the agent's reach.
const (
	recordSuffix = ".json"
	// manifestSuffix names the list of the files that are nobody's work.
	manifestSuffix = ".files"
	// partialSuffix names a scratch directory that exists while the worktree is being made or removed.
	partialSuffix = ".partial"
)

// worktreeRecord is what cleaning up trusts, never the worktree's own .git file.
type worktreeRecord struct {
	gittype.Worktree
	CommonDir string `json:"commonDir"`
}

func (r worktreeRecord) ref() string { return headsPrefix + r.Branch }

// registration is the worktree's own git directory, relative to CommonDir.
func (r worktreeRecord) registration() string {
	return filepath.Join("worktrees", "dsh-"+filepath.Base(r.Path))
}

func (r worktreeRecord) repository() repository {
	return repository{root: r.Path, ownDir: filepath.Join(r.CommonDir, r.registration()), commonDir: r.CommonDir}
}

// Worktrees makes and removes worktrees under one directory. It is safe for concurrent use, also
// by several processes.
type Worktrees struct {
	dir     string
	private []string
	// unregistering serialises removals, which all need the repository's one lock on packed refs.
	unregistering sync.Mutex
}

// NewWorktrees returns the worktrees in dir, which it makes when first needed. Nothing is ever
// copied out of the private directories.
func NewWorktrees(dir string, private ...string) *Worktrees {
	return &Worktrees{dir: dir, private: append(private, dir)}
}

// Make returns count equal worktrees of cwd's repository, each on a new branch. They hold the
// user's files and index as they are or, if base names a commit, that commit's files.
func (w *Worktrees) Make(ctx context.Context, cwd, base string, count int) (made []gittype.Worktree, err error) {
	repo, subdir, err := findRepository(cwd)
	if err != nil {
		return nil, fault.New(fault.Invalid, "cannot make a worktree of %s: %v; use a directory in a git repository, or run without a worktree", cwd, err)
	}
	unlock, err := w.lock(ctx, (*flock.Flock).TryRLockContext)
	if err != nil {
		return nil, err
	}
	defer unlock()
	records, err := w.makeAll(ctx, repo, subdir, strings.TrimSpace(base), count)
	for _, record := range records {
		if err == nil {
			err = os.RemoveAll(record.Path + partialSuffix)
		}
		made = append(made, record.Worktree)
	}
	if err == nil {
		return made, nil
	}
	for _, record := range records {
		err = errors.Join(err, w.destroy(context.WithoutCancel(ctx), record, false))
	}
	return nil, fmt.Errorf("making a worktree of %s: %w", repo.root, err)
}

// makeAll also returns what it began and could not finish.
func (w *Worktrees) makeAll(ctx context.Context, repo repository, subdir, base string, count int) (records []worktreeRecord, err error) {
	for i := range count {
		record, err := w.reserve(repo, subdir)
		if err != nil {
			return records, err
		}
		records = append(records, record)
		job := filling{scratch: record.Path + partialSuffix, private: realPaths(w.private), top: record.Path, subdir: subdir}
		from := repo
		if i > 0 {
			// The user's files may have changed since; those of the first worktree have not.
			from, base, job.twin = records[0].repository(), "", &records[0].Worktree
		}
		if err := job.create(ctx, &records[i], from, base); err != nil {
			return records, err
		}
	}
	return records, nil
}

// reserve picks a name, 50 random bits, for the directory and the branch. The mark and the record
// come first, so that [Worktrees.Recover] finds whatever a crash leaves.
func (w *Worktrees) reserve(repo repository, subdir string) (worktreeRecord, error) {
	dir, err := realPath(w.dir)
	if err != nil {
		return worktreeRecord{}, err
	}
	name := strings.ToLower(rand.Text()[:10])
	path := filepath.Join(dir, name)
	record := worktreeRecord{
		gittype.Worktree{Path: path, Branch: branchPrefix + name, Repo: repo.root, Cwd: filepath.Join(path, subdir)}, repo.commonDir,
	}
	if err := os.Mkdir(path+partialSuffix, 0o700); err != nil {
		return record, err
	}
	return record, errors.Join(record.save(), os.Mkdir(path, 0o700))
}

func (r worktreeRecord) save() error {
	encoded, err := json.Marshal(r)
	if err != nil {
		return err
	}
	draft := filepath.Join(r.Path+partialSuffix, "record")
	if err := os.WriteFile(draft, encoded, 0o600); err != nil {
		return err
	}
	return file.Rename(draft, r.Path+recordSuffix)
}

// lock is shared by all who are making or removing a worktree. So whoever has it alone knows that
// every partial worktree was left by a crash.
func (w *Worktrees) lock(ctx context.Context, take func(*flock.Flock, context.Context, time.Duration) (bool, error)) (unlock func(), err error) {
	if err := os.MkdirAll(w.dir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(w.dir, ".lock"))
	if _, err := take(lock, ctx, 20*time.Millisecond); err != nil {
		return nil, err
	}
	return func() { _ = lock.Close() }, nil
}

// All returns the worktrees, ordered by path.
func (w *Worktrees) All() ([]gittype.Worktree, error) {
	entries, err := os.ReadDir(w.dir)
	var all []gittype.Worktree
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), recordSuffix); ok {
			if record, ok := w.record(name); ok && !exists(record.Path+partialSuffix) {
				all = append(all, record.Worktree)
			}
		}
	}
	return all, ignoreMissing(err)
}

// record reads a worktree's record. One that is damaged must lead to no deletion.
func (w *Worktrees) record(name string) (record worktreeRecord, ok bool) {
	err := json.Unmarshal([]byte(readLine(filepath.Join(w.dir, name+recordSuffix))), &record)
	return record, err == nil && filepath.Base(record.Path) == name && record.Branch == branchPrefix+name
}

// recordAt returns the record of the worktree whose top is path.
func (w *Worktrees) recordAt(path string) (worktreeRecord, error) {
	if record, ok := w.record(filepath.Base(path)); ok && record.Path == path {
		return record, nil
	}
	return worktreeRecord{}, fault.New(fault.NotFound, "%s is not a worktree of ours; see `dsh-mcp worktree list`", path)
}

// Holding returns the worktree that dir lies in.
func (w *Worktrees) Holding(dir string) (gittype.Worktree, bool) {
	record, ok := w.record(w.nameOf(dir))
	return record.Worktree, ok
}

// nameOf returns the name of the worktree that dir lies in, or lay in, or "".
func (w *Worktrees) nameOf(dir string) string {
	home, err := realPath(w.dir)
	if err != nil {
		return ""
	}
	name, _, _ := strings.Cut(filepath.ToSlash(inside(home, dir)), "/")
	return strings.TrimPrefix(name, ".")
}

// Origin returns the directory of the user's checkout that dir, in a worktree, stands for.
func (w *Worktrees) Origin(dir string) (origin string, found bool) {
	worktree, found := w.Holding(dir)
	if !found {
		return "", false
	}
	return filepath.Join(worktree.Repo, inside(worktree.Path, dir)), true
}

// Removed reports whether dir was in a worktree that is gone, or going.
func (w *Worktrees) Removed(dir string) bool {
	name := w.nameOf(dir)
	return name != "" && (!exists(dir) || exists(filepath.Join(w.dir, name+partialSuffix)))
}
