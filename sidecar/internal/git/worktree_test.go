package git

import (
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git/gittype"
)

func stateOf(t *testing.T, worktrees *Worktrees) WorktreeState {
	t.Helper()
	states, err := worktrees.List(t.Context())
	if err != nil || len(states) != 1 {
		t.Fatalf("List = %v, %v; want one worktree", states, err)
	}
	return states[0]
}

func TestWorktreesAddedAtOnceAreOrdinaryAndApart(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		dir := workspace(t, "export GIT_DEFAULT_HASH="+format+"; "+smallRepo+"git pack-refs --all; echo dirty >>b; mkdir new")
		worktrees := NewWorktrees(t.TempDir())
		made, errs := make([]gittype.Worktree, 4), make([]error, 4)
		var group sync.WaitGroup
		for i := range made {
			group.Go(func() { made[i], errs[i] = worktrees.Add(t.Context(), filepath.Join(dir, "new")) })
		}
		group.Wait()
		check(t, errors.Join(errs...))
		for _, w := range made {
			same(t, "git's view", shell(t, w.Cwd, "git branch --show-current; git rev-parse HEAD --show-prefix; git status --short; cat ../b"),
				w.Branch+"\n"+w.Base+"\nnew/\nb\n")
			same(t, "files", track(t, w.Cwd, "echo x >x"+commit).files, "new/x:added")
		}
		same(t, "the repository", shell(t, dir, "git fsck; git worktree prune -v; git branch --show-current; git status --short"), "main\n M b\n")
		same(t, "worktrees that git lists", strings.Count(shell(t, dir, "git worktree list"), "[dsh/"), len(made))
	}
}

func TestRemoveKeepsWorkUnlessForced(t *testing.T) {
	const work = "echo x >>a" + commit
	for name, c := range map[string]struct {
		inWorktree, inRepo string
		want               WorktreeState
	}{
		"untouched":       {},
		"ignored file":    {inWorktree: "touch x.log"},
		"merged":          {inWorktree: work, inRepo: "git merge -q $B; git pack-refs --all"},
		"edited":          {inWorktree: "echo x >>a", want: WorktreeState{Dirty: true}},
		"staged":          {inWorktree: "git mv a z", want: WorktreeState{Dirty: true}},
		"untracked":       {inWorktree: "git config status.showUntrackedFiles no; touch new", want: WorktreeState{Dirty: true}},
		"submodule":       {inWorktree: addSubmodule, inRepo: "git tag kept $B", want: WorktreeState{Dirty: true}},
		"committed":       {inWorktree: work, inRepo: "git pack-refs --all", want: WorktreeState{Unmerged: true}},
		"detached commit": {inWorktree: "git checkout -q --detach;" + work, want: WorktreeState{Unmerged: true}},
		"left its branch": {inWorktree: work + "git checkout -q --detach main", want: WorktreeState{Unmerged: true}},
		"locked":          {inRepo: `git worktree lock "$W"`, want: WorktreeState{Dirty: true, Unmerged: true}},
		"deleted":         {inRepo: `rm -r "$W"`, want: WorktreeState{Missing: true}},
		"removed by git":  {inWorktree: work, inRepo: `git worktree remove "$W"`, want: WorktreeState{Missing: true, Unmerged: true}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, home := workspace(t, smallRepo), t.TempDir()
			worktrees := NewWorktrees(home)
			w, err := worktrees.Add(t.Context(), dir)
			check(t, err)
			shell(t, w.Path, c.inWorktree)
			shell(t, dir, "W='"+w.Path+"' B="+w.Branch+"\n"+c.inRepo)
			c.want.Worktree = w
			err = worktrees.Remove(t.Context(), w.Path+"/..", true)
			same(t, "removing another path is refused", fault.Is(err, fault.NotFound), true)
			hasWork := c.want.Dirty || c.want.Unmerged
			if hasWork {
				same(t, "refused", errors.Is(worktrees.Remove(t.Context(), w.Path, false), ErrUnmerged), true)
			}
			same(t, "state", stateOf(t, worktrees), c.want)
			check(t, worktrees.Remove(t.Context(), w.Path, hasWork))
			same(t, "left", shell(t, home, "ls")+shell(t, dir, "git branch; find .git -name 'dsh-*' -o -name '*.lock'; git fsck --no-dangling"), "* main\n")
		})
	}
}

func TestRemoveSparesWhatTheUserHasTakenOver(t *testing.T) {
	for _, takeOver := range []string{`git worktree move "$W" ../mine`, `git -C "$W" checkout -q --detach; git checkout -q $B; ln -s "$PWD" ../mine`} {
		dir := workspace(t, smallRepo)
		worktrees := NewWorktrees(t.TempDir())
		w, err := worktrees.Add(t.Context(), dir)
		check(t, err)
		shell(t, dir, "W='"+w.Path+"' B="+w.Branch+"\n"+takeOver)
		check(t, worktrees.Remove(t.Context(), w.Path, false))
		same(t, "the user's checkout", shell(t, dir, "git -C ../mine rev-parse HEAD"), w.Base+"\n")
	}
}

func TestAddSaysWhyItCannot(t *testing.T) {
	for setup, want := range map[string]string{
		"true":                            "not in a git repository",
		"git init -q":                     "has none yet",
		smallRepo + "git branch dsh":      "rename it",
		smallRepo + "mkdir .git/reftable": "reftable",
	} {
		_, err := NewWorktrees(t.TempDir()).Add(t.Context(), workspace(t, setup))
		if !fault.Is(err, fault.Invalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want an invalid argument that says %q", err, want)
		}
	}
}
