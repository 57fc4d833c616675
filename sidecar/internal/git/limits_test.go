package git

import "testing"

func TestFilesThatGitIsToldNotToWatchAreNotSeen(t *testing.T) {
	dir := workspace(t, smallRepo+"git update-index --assume-unchanged a; git update-index --skip-worktree b")
	same(t, "files", track(t, dir, "echo x | tee -a a b sub/c").files, "sub/c:modified")
}

func TestAWorktreesSubmodulesAreEmpty(t *testing.T) {
	worktree, err := NewWorktrees(t.TempDir()).Add(t.Context(), workspace(t, smallRepo+addSubmodule))
	check(t, err)
	same(t, "the submodule", shell(t, worktree.Path, "ls -A mod"), "")
}
