package git

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git/gittype"
)

// ErrUnmerged means that removing a worktree could lose work, committed or not.
var ErrUnmerged = errors.New("it holds work that is not merged")

// WorktreeState is a worktree with what removing it would lose. Where that cannot be found out, it
// counts as both dirty and unmerged.
type WorktreeState struct {
	gittype.Worktree
	// Dirty means uncommitted changes, untracked files or a checked-out submodule.
	Dirty bool `json:"dirty"`
	// Unmerged means commits that no tag, remote branch or branch outside dsh/ has.
	Unmerged bool `json:"unmerged"`
	// Missing means that the directory is gone.
	Missing bool `json:"missing"`
}

// List returns the worktrees that [Worktrees.Add] made, ordered by path.
func (w *Worktrees) List(ctx context.Context) ([]WorktreeState, error) {
	all, err := w.records()
	if err != nil {
		return nil, err
	}
	var states []WorktreeState
	for _, record := range all {
		state, _ := inspect(ctx, record) // Remove reports why a worktree cannot be inspected
		states = append(states, state)
	}
	return states, ctx.Err()
}

// Origin returns the directory of the user's checkout that dir, in a worktree, stands for.
func (w *Worktrees) Origin(dir string) (origin string, found bool) {
	all, _ := w.records() // what cannot be read is not found
	for _, record := range all {
		if relative := inside(record.Path, dir); relative != "" {
			return filepath.Join(record.Repo, relative), true
		}
	}
	return "", false
}

// Removed reports whether dir was in a worktree that is gone.
func (w *Worktrees) Removed(dir string) bool {
	home, err := realPath(w.dir)
	return err == nil && inside(home, dir) != "" && !exists(dir)
}

// Remove deletes a worktree, ignored files included, and its branch. Without force it returns
// [ErrUnmerged] rather than lose work.
func (w *Worktrees) Remove(ctx context.Context, path string, force bool) error {
	all, err := w.records()
	if err != nil {
		return err
	}
	i := slices.IndexFunc(all, func(r worktreeRecord) bool { return r.Path == filepath.Clean(path) })
	if i < 0 {
		return fault.New(fault.NotFound, "%s is not a worktree of ours; see `dsh-mcp worktree list`", path)
	}
	if !force {
		switch state, err := inspect(ctx, all[i]); {
		case err != nil:
			return fmt.Errorf("%w, or may: %w", ErrUnmerged, err)
		case state.Dirty:
			return fmt.Errorf("%w: uncommitted changes", ErrUnmerged)
		case state.Unmerged:
			return fmt.Errorf("%w: commits that no other branch has", ErrUnmerged)
		}
	}
	return w.destroy(all[i])
}

func (w *Worktrees) records() ([]worktreeRecord, error) {
	entries, err := os.ReadDir(w.dir)
	var all []worktreeRecord
	for _, entry := range entries {
		name, isRecord := strings.CutSuffix(entry.Name(), recordSuffix)
		var record worktreeRecord
		// A record that is still being written, or is damaged, must lead to no deletion.
		if isRecord && json.Unmarshal([]byte(readLine(filepath.Join(w.dir, entry.Name()))), &record) == nil &&
			filepath.Base(record.Path) == name && record.Branch == branchPrefix+name {
			all = append(all, record)
		}
	}
	return all, ignoreMissing(err)
}

func inspect(ctx context.Context, record worktreeRecord) (WorktreeState, error) {
	missing := !exists(record.Path)
	state := WorktreeState{Worktree: record.Worktree, Missing: missing}
	if missing && !exists(record.CommonDir) {
		return state, nil
	}
	err := findWork(ctx, record, &state)
	if err != nil {
		state.Dirty, state.Unmerged = !missing, true
	}
	return state, err
}

func findWork(ctx context.Context, record worktreeRecord, state *WorktreeState) error {
	repo, parent := record.repository(), filepath.Dir(record.Path)
	if exists(filepath.Join(repo.ownDir, "locked")) {
		return errors.New("it is locked; see `git worktree unlock`")
	}
	known, err := readRefs(repo.commonDir)
	if err != nil {
		return err
	}
	config, err := readSettings(ctx, repository{root: parent, ownDir: repo.commonDir})
	if err != nil {
		return err
	}
	if state.Missing {
		repo.root = parent // git needs some directory to start in
	}
	g, err := mirror(parent, repo, config)
	if err != nil {
		return err
	}
	defer g.remove()
	head := known.resolve(readLine(filepath.Join(repo.ownDir, "HEAD")))
	revisions := append(strings.Fields(head+" "+known.resolve(known[record.ref()])), "^"+record.Base)
	for name, value := range known {
		if id := known.resolve(value); id != "" && !strings.HasPrefix(name, headsPrefix+branchPrefix) {
			revisions = append(revisions, "^"+id)
		}
	}
	unmerged, err := g.run(ctx, strings.Join(revisions, "\n")+"\n", "rev-list", "--max-count=1", "--ignore-missing", "--stdin")
	state.Unmerged = unmerged != ""
	if err != nil || state.Missing {
		return err
	}
	if head == "" {
		return errors.New("its repository no longer knows it")
	}
	state.Dirty, err = isDirty(ctx, g, head)
	return err
}

func isDirty(ctx context.Context, g gitDir, head string) (bool, error) {
	submodules, err := g.submodules(ctx)
	if err != nil {
		return false, err
	}
	// A checked-out submodule's commits are stored with the worktree, and would go with it.
	for _, submodule := range submodules {
		if entries, _ := os.ReadDir(filepath.Join(g.workTree, submodule)); len(entries) > 0 {
			return true, nil
		}
	}
	if err := g.write("HEAD", head+"\n"); err != nil {
		return false, err
	}
	status, err := g.run(ctx, "", "status", "--porcelain", "--no-renames", "--ignore-submodules=all")
	return status != "", err
}

// destroy deletes the record last, so that a removal that fails can be tried again.
func (w *Worktrees) destroy(record worktreeRecord) error {
	w.removing.Lock()
	defer w.removing.Unlock()
	moved := wasMoved(record)
	if err := os.RemoveAll(record.Path); err != nil {
		return err
	}
	var err error
	if !moved && exists(record.CommonDir) {
		err = within(record.CommonDir, func(common *os.Root) error {
			if err := common.RemoveAll(record.registration()); err != nil || isCheckedOut(record) {
				return err
			}
			return deleteRef(common, record.ref())
		})
	}
	if err != nil {
		return err
	}
	return ignoreMissing(os.Remove(record.Path + recordSuffix))
}

// wasMoved reports whether the user has made the worktree their own with `git worktree move`.
func wasMoved(record worktreeRecord) bool {
	own := record.repository().ownDir
	link := readLine(filepath.Join(own, "gitdir"))
	return link != "" && resolve(own, link) != filepath.Join(record.Path, ".git")
}

// isCheckedOut reports whether any checkout of the repository is on the worktree's branch.
func isCheckedOut(record worktreeRecord) bool {
	dirs := []string{record.CommonDir}
	linked, _ := os.ReadDir(filepath.Join(record.CommonDir, "worktrees")) // there may be none
	for _, entry := range linked {
		dirs = append(dirs, filepath.Join(record.CommonDir, "worktrees", entry.Name()))
	}
	return slices.ContainsFunc(dirs, func(dir string) bool { return readLine(filepath.Join(dir, "HEAD")) == "ref: "+record.ref() })
}
