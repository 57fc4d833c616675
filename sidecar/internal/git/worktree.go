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

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git/gittype"
)

const (
	branchPrefix = "dsh/"
	headsPrefix  = "refs/heads/"
	recordSuffix = ".json"
)

// worktreeRecord is stored beside the worktree, out of the agent's reach. Cleaning up trusts it,
// and never the worktree's own .git file.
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

// Worktrees makes and removes worktrees under one directory. It is safe for concurrent use.
type Worktrees struct {
	dir string
	// removing serialises removals, which all need the repository's one lock on packed refs.
	removing sync.Mutex
}

// NewWorktrees returns the worktrees in dir, which it makes when first needed.
func NewWorktrees(dir string) *Worktrees { return &Worktrees{dir: dir} }

// Add checks out the HEAD of cwd's repository in a new worktree, on a new branch.
// Uncommitted changes stay behind.
func (w *Worktrees) Add(ctx context.Context, cwd string) (gittype.Worktree, error) {
	repo, subdir, err := findRepository(cwd)
	if err != nil {
		return gittype.Worktree{}, fault.New(fault.Invalid, "cannot make a worktree of %s: %v; use a directory in a git repository, or run without a worktree", cwd, err)
	}
	known, err := readRefs(repo.commonDir)
	if err != nil {
		return gittype.Worktree{}, err
	}
	base := known.resolve(readLine(filepath.Join(repo.ownDir, "HEAD")))
	if base == "" {
		return gittype.Worktree{}, fault.New(fault.Invalid, "a worktree starts from a commit, and %s has none yet; commit once, or run without a worktree", repo.root)
	}
	if known[headsPrefix+strings.TrimSuffix(branchPrefix, "/")] != "" {
		return gittype.Worktree{}, fault.New(fault.Invalid, "the branch \"dsh\" in %s keeps git from making branches named dsh/…; rename it, or run without a worktree", repo.root)
	}
	path, err := w.reserve()
	if err != nil {
		return gittype.Worktree{}, err
	}
	record := worktreeRecord{
		gittype.Worktree{Path: path, Branch: branchPrefix + filepath.Base(path), Repo: repo.root, Base: base, Cwd: filepath.Join(path, subdir)},
		repo.commonDir,
	}
	if err := create(ctx, record, repo, subdir); err != nil {
		return gittype.Worktree{}, errors.Join(fmt.Errorf("making a worktree of %s: %w", repo.root, err), w.destroy(record))
	}
	return record.Worktree, nil
}

// reserve makes an empty directory whose name, 50 random bits, also names the branch.
func (w *Worktrees) reserve() (string, error) {
	if err := os.MkdirAll(w.dir, 0o700); err != nil {
		return "", err
	}
	dir, err := realPath(w.dir)
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, strings.ToLower(rand.Text()[:10]))
	return path, os.Mkdir(path, 0o700)
}

func create(ctx context.Context, record worktreeRecord, from repository, subdir string) error {
	// The record comes first, so that whatever a crash leaves behind is listed.
	encoded, err := json.Marshal(record)
	if err != nil {
		return err
	}
	if err := os.WriteFile(record.Path+recordSuffix, encoded, 0o600); err != nil {
		return err
	}
	config, err := readSettings(ctx, from)
	if err != nil {
		return err
	}
	g, err := mirror(filepath.Dir(record.Path), record.repository(), config)
	if err != nil {
		return err
	}
	defer g.remove()
	if _, err := g.run(ctx, "", "read-tree", "--reset", "-u", record.Base); err != nil {
		return err
	}
	index, err := os.ReadFile(g.index)
	if err != nil {
		return err
	}
	own := record.registration()
	err = within(record.Path, func(root *os.Root) error {
		// The directory is missing from the checkout if it holds no committed file.
		return errors.Join(root.MkdirAll(subdir, 0o777),
			writeNew(root, ".git", "gitdir: "+filepath.ToSlash(record.repository().ownDir)+"\n"))
	})
	if err != nil {
		return err
	}
	return within(record.CommonDir, func(common *os.Root) error {
		return errors.Join(
			writeNew(common, record.ref(), record.Base+"\n"),
			writeNew(common, filepath.Join(own, "commondir"), "../..\n"),
			writeNew(common, filepath.Join(own, "HEAD"), "ref: "+record.ref()+"\n"),
			writeNew(common, filepath.Join(own, "index"), string(index)),
			writeNew(common, filepath.Join(own, "gitdir"), filepath.ToSlash(record.Path)+"/.git\n"),
		)
	})
}

// within confines use to dir, so that no symbolic link there leads a write elsewhere.
func within(dir string, use func(*os.Root) error) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	return errors.Join(use(root), root.Close())
}

// writeNew writes a file by git's own protocol, so that a running git never sees half of it.
func writeNew(root *os.Root, name, content string) error {
	if err := root.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	file, err := root.OpenFile(name+".lock", os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o666)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	if err := errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, root.Remove(name+".lock"))
	}
	return root.Rename(name+".lock", name)
}
