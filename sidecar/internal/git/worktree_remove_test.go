package git

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git/gittype"
)

// leftOf lists what remains of worktrees, in our directory and in the repository.
func leftOf(t *testing.T, home, dir string) string {
	t.Helper()
	return shell(t, home, "ls") + shell(t, dir, "git branch --list 'dsh/*'; find .git -name 'dsh-*' -o -name '*.lock'; git fsck --no-dangling")
}

func TestInspectFindsWhatRemovingWouldLose(t *testing.T) {
	const committed = "echo x >>a; git commit -qm x a\n"
	files := func(names ...string) WorktreeWork { return WorktreeWork{Files: names} }
	for name, c := range map[string]struct {
		inWorktree, inRepo string
		want               WorktreeWork
		problem            string
	}{
		"untouched":          {inWorktree: "git status; git -C mod status"},
		"touched":            {inWorktree: "touch a"},
		"merged":             {inWorktree: committed, inRepo: "git merge -q $B; git pack-refs --all"},
		"ignored file":       {inWorktree: "mkdir out.log; touch out.log/report", want: files("out.log/report")},
		"edited":             {inWorktree: "echo x >>a; echo x >>mine; chmod +x sub/c", want: files("a", "mine", "sub/c")},
		"edited unseen":      {inWorktree: "git update-index --assume-unchanged a; echo x >>a", want: files("a")},
		"staged":             {inWorktree: "git mv a z", want: files("a", "z")},
		"untracked":          {inWorktree: "git config status.showUntrackedFiles no; touch new", want: files("new")},
		"inside a submodule": {inWorktree: "echo x >>mod/m", want: files("mod/m")},
		"committed":          {inWorktree: committed, inRepo: "git pack-refs --all", want: WorktreeWork{SinceBase: []string{"a"}, Commits: true}},
		"detached commit":    {inWorktree: "git checkout -q --detach;" + committed, want: WorktreeWork{SinceBase: []string{"a"}, Commits: true, OffBranch: true}},
		"left its branch":    {inWorktree: committed + "git checkout -q --detach main", want: WorktreeWork{Commits: true}},
		"locked":             {inRepo: `git worktree lock "$W"`, problem: "it is locked"},
		"deleted":            {inRepo: `rm -rf "$W"`, want: WorktreeWork{Missing: true}},
		"removed by git":     {inWorktree: committed, inRepo: `git worktree remove -f "$W"`, want: WorktreeWork{Missing: true, Commits: true}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, home := workspace(t, smallRepo+addSubmodule+"echo mine >>b; echo mine >mine"), t.TempDir()
			worktrees := NewWorktrees(home)
			w := makeOne(t, worktrees, dir, "")
			shell(t, w.Path, c.inWorktree)
			shell(t, dir, "W='"+w.Path+"' B="+w.Branch+"\n"+c.inRepo)
			work, err := worktrees.Inspect(t.Context(), w.Path)
			if (err == nil) != (c.problem == "") || err != nil && !strings.Contains(err.Error(), c.problem) {
				t.Fatalf("Inspect: %v, want %q", err, c.problem)
			}
			same(t, "work", work, c.want)
			_, err = worktrees.Discard(t.Context(), w.Path+"/..", false)
			same(t, "removing another path is refused", fault.Is(err, fault.NotFound), true)
			_, err = worktrees.Discard(t.Context(), w.Path, false)
			check(t, err)
			same(t, "left", leftOf(t, home, dir), "")
		})
	}
}

func TestWhatOurOwnCommandsWriteIsNoWork(t *testing.T) {
	worktrees := NewWorktrees(t.TempDir())
	w := makeOne(t, worktrees, filepath.Join(workspace(t, smallRepo), "sub"), "")
	failed := errors.New("the command's own error")
	exempt := func(script string) {
		err := worktrees.Exempt(t.Context(), w.Cwd, func() error { shell(t, w.Path, script); return failed })
		same(t, "the error is passed on", errors.Is(err, failed), true)
	}
	exempt("echo x >setup.log; echo x >later.log; echo x >>b; echo x >lock; rm sub/c")
	shell(t, w.Path, "echo agent >report.log; echo agent >>later.log; echo agent >>a")
	exempt("echo x >verify.log; echo x >>setup.log; echo formatted >>a; touch report.log")
	work, err := worktrees.Inspect(t.Context(), w.Path)
	check(t, err)
	same(t, "work", work.Files, []string{"a", "later.log", "report.log"})
}

func TestAWorktreeWithoutAManifestIsJudgedByGit(t *testing.T) {
	worktrees := NewWorktrees(t.TempDir())
	w := makeOne(t, worktrees, workspace(t, smallRepo+addSubmodule), "HEAD")
	shell(t, w.Path, "rm -rf '"+w.Path+manifestSuffix+"' mod; mkdir mod") // as 0.1.0 made them
	for _, step := range []struct{ script, want string }{{"true", ""}, {"echo x >>a; rm b; touch new x.log", "a b new x.log"}} {
		shell(t, w.Path, step.script)
		work, err := worktrees.Inspect(t.Context(), w.Path)
		check(t, err)
		same(t, "work", strings.Join(work.Files, " "), step.want)
	}
}

func TestDiscardRemovesAnythingButCommitsAndWhatLinksLeadTo(t *testing.T) {
	eachKind(t, func(t *testing.T, start string) {
		dir, home := workspace(t, start+smallRepo), t.TempDir()
		worktrees := NewWorktrees(home)
		made, err := worktrees.Make(t.Context(), dir, "", 2)
		check(t, err)
		shell(t, made[0].Path, "mkdir -p cache/deep; touch cache/deep/x; ln -s '"+dir+"' cache/link; mkfifo pipe; chmod 555 cache/deep; chmod 0 cache; rm .git")
		shell(t, made[1].Path, "echo x >>a"+commit)
		before := contents(t, dir)
		for i, want := range []string{"", made[1].Branch} {
			kept, err := worktrees.Discard(t.Context(), made[i].Path, true)
			check(t, err)
			same(t, "kept branch", kept, want)
			same(t, "removed", worktrees.Removed(made[i].Cwd), true)
		}
		same(t, "left", leftOf(t, home, dir), "  "+made[1].Branch+"\n")
		same(t, "the checkout", contents(t, dir), before)
	})
}

func TestAFailedRemovalIsAnErrorAndCanBeRepeated(t *testing.T) {
	dir, home := workspace(t, smallRepo), t.TempDir()
	worktrees := NewWorktrees(home)
	w := makeOne(t, worktrees, dir, "")
	shell(t, dir, "git pack-refs --all; touch .git/packed-refs.lock")
	if _, err := worktrees.Discard(t.Context(), w.Path, false); err == nil || !strings.Contains(err.Error(), "git is busy") {
		t.Fatalf("Discard: %v", err)
	}
	all, err := worktrees.All()
	check(t, err)
	same(t, "still listed", all, []gittype.Worktree{w})
	shell(t, dir, "rm .git/packed-refs.lock")
	_, err = worktrees.Discard(t.Context(), w.Path, false)
	check(t, err)
	same(t, "left", leftOf(t, home, dir), "")
}

func TestRemovalSparesWhatTheUserHasTakenOver(t *testing.T) {
	eachKind(t, func(t *testing.T, start string) {
		for _, takeOver := range []string{`git worktree move "$W" ../mine`, `git -C "$W" checkout -q --detach; git checkout -q $B; ln -s "$PWD" ../mine`} {
			dir := workspace(t, start+smallRepo)
			worktrees := NewWorktrees(t.TempDir())
			w := makeOne(t, worktrees, dir, "")
			shell(t, dir, "W='"+w.Path+"' B="+w.Branch+"\n"+takeOver)
			_, err := worktrees.Discard(t.Context(), w.Path, false)
			check(t, err)
			same(t, "the user's checkout", shell(t, dir, "git -C ../mine rev-parse HEAD"), w.Base+"\n")
		}
	})
}

func TestRecoverLeavesNothingOfAHalfMadeWorktree(t *testing.T) {
	dir, home := workspace(t, smallRepo), t.TempDir()
	worktrees := NewWorktrees(home)
	whole := makeOne(t, worktrees, dir, "")
	before := leftOf(t, home, dir)
	repo, _, err := findRepository(dir)
	check(t, err)
	// A crash comes before the record, after it, or when all is there but the mark is not yet removed.
	check(t, os.Mkdir(filepath.Join(home, "abcdefghij"+partialSuffix), 0o700))
	reserved, err := worktrees.reserve(repo, ".")
	check(t, err)
	shell(t, reserved.Path, "mkdir sub; touch sub/c")
	_, err = worktrees.makeAll(t.Context(), repo, ".", "", 2)
	check(t, err)

	all, err := worktrees.All()
	check(t, err)
	same(t, "listed", all, []gittype.Worktree{whole})
	check(t, NewWorktrees(home).Recover(t.Context()))
	same(t, "left", leftOf(t, home, dir), before)
}

func TestACancelledMakeLeavesNothing(t *testing.T) {
	dir, home := workspace(t, smallRepo), t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() {
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			if records, _ := filepath.Glob(filepath.Join(home, "*"+manifestSuffix)); len(records) > 0 {
				cancel()
			}
		}
	}()
	if _, err := NewWorktrees(home).Make(ctx, dir, "", 1000); !errors.Is(err, context.Canceled) {
		t.Fatalf("Make: %v", err)
	}
	same(t, "left", leftOf(t, home, dir), "")
}
