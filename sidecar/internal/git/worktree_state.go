package git

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
)

// WorktreeWork is what a worktree holds that removing it would lose.
type WorktreeWork struct {
	// Files differ both from what the worktree was given and from its last commit. Ignored and
	// deleted files are among them.
	Files []string
	// SinceBase, if there are Commits, lists the same against the commit that the branch started at.
	SinceBase []string
	// Commits means commits that no tag, remote branch or branch outside dsh/ has. OffBranch means
	// that the worktree's own branch lacks some of them too.
	Commits, OffBranch bool
	// Missing means that the directory is gone.
	Missing bool
}

// Inspect finds the work in the worktree at path. If it fails, there may be any.
func (w *Worktrees) Inspect(ctx context.Context, path string) (WorktreeWork, error) {
	record, err := w.recordAt(path)
	if err != nil {
		return WorktreeWork{}, err
	}
	repo, work := record.repository(), WorktreeWork{Missing: !exists(path)}
	if work.Missing && !exists(record.CommonDir) {
		return work, nil
	}
	if exists(filepath.Join(repo.ownDir, "locked")) {
		return work, errors.New("it is locked; see `git worktree unlock`")
	}
	store, err := record.refStore(ctx, w.dir)
	if err != nil {
		return work, err
	}
	known, err := store.readRefs(ctx)
	if err != nil {
		return work, err
	}
	branch, head := known.resolve("ref: "+record.ref()), known.resolve("ref: HEAD")
	if work.Commits, err = store.hasOwnCommits(ctx, known, record.Base, []string{head, branch}); err != nil {
		return work, err
	}
	if work.Commits {
		work.OffBranch, err = store.hasOwnCommits(ctx, known, record.Base+" "+branch, []string{head})
	}
	if err != nil || work.Missing {
		return work, err
	}
	if known["HEAD"] == "" {
		return work, errors.New("its repository no longer knows it")
	}
	if work.Files, err = changedFiles(ctx, store, head); err == nil && work.Commits {
		work.SinceBase, err = changedFiles(ctx, store, record.Base)
	}
	return work, err
}

// refStore works also once the worktree's directory is gone.
func (r worktreeRecord) refStore(ctx context.Context, scratch string) (refStore, error) {
	config, err := readSettings(ctx, repository{root: filepath.Dir(r.Path), ownDir: r.CommonDir})
	return refStore{r.repository(), config, scratch}, err
}

// hasOwnCommits reports whether tips lead to a commit that neither the user's refs have, nor the
// commits in kept, which spaces separate.
func (s refStore) hasOwnCommits(ctx context.Context, known refs, kept string, tips []string) (bool, error) {
	others := strings.Fields(kept)
	if tips = slices.DeleteFunc(tips, func(id string) bool { return id == "" || slices.Contains(others, id) }); len(tips) == 0 {
		return false, nil
	}
	for name, value := range known {
		if id := known.resolve(value); id != "" && name != "HEAD" && !strings.HasPrefix(name, headsPrefix+branchPrefix) {
			others = append(others, id)
		}
	}
	g, err := mirror(s.scratch, s.repo, s.config)
	if err != nil {
		return false, err
	}
	defer g.remove()
	g.workTree = g.path
	own, err := g.run(ctx, strings.Join(append([]string{strings.Join(tips, "\n")}, others...), "\n^")+"\n",
		"rev-list", "--max-count=1", "--ignore-missing", "--stdin")
	return own != "", err
}

// changedFiles lists the files that are neither as they were given, nor as commit has them.
func changedFiles(ctx context.Context, store refStore, commit string) ([]string, error) {
	now, err := scanFiles(ctx, store.repo.root, nil)
	if err != nil {
		return nil, err
	}
	given := loadManifest(store.repo.root)
	touched := given.differing(now)
	if len(touched) == 0 {
		return nil, nil
	}
	committed, differing, err := compareWith(ctx, store, commit)
	if err != nil {
		return nil, err
	}
	touched = slices.DeleteFunc(touched, func(name string) bool {
		_, present := now[name]
		return !differing[name] && (committed[name] || !present)
	})
	for name := range differing {
		// Without a manifest, only git knows what was deleted.
		if _, present := now[name]; !present && len(given) == 0 && !isDir(filepath.Join(store.repo.root, name)) {
			touched = append(touched, name)
		}
	}
	return slices.Sorted(slices.Values(touched)), nil
}

// compareWith returns the files that git watches, and those that differ from commit.
func compareWith(ctx context.Context, store refStore, commit string) (watched, differing map[string]bool, err error) {
	g, err := mirror(store.scratch, store.repo, store.config)
	if err != nil {
		return nil, nil, err
	}
	defer g.remove()
	if commit != "" {
		if err := g.write("HEAD", commit+"\n"); err != nil {
			return nil, nil, err
		}
	}
	tracked, err := g.list(ctx, "ls-files", "-z", "-v")
	if err != nil {
		return nil, nil, err
	}
	status, err := g.list(ctx, "status", "-z", "--porcelain", "--no-renames", "--untracked-files=no", "--ignore-submodules=all")
	watched, differing = map[string]bool{}, map[string]bool{}
	for _, entry := range tracked {
		// Other letters mark the files that git was told not to look at.
		if name, ok := strings.CutPrefix(entry, "H "); ok {
			watched[name] = true
		}
	}
	for _, entry := range status {
		differing[entry[len("XY "):]] = true
	}
	return watched, differing, err
}
