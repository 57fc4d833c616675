package git

import "testing"

func TestFilesThatGitIsToldNotToWatchAreNotSeen(t *testing.T) {
	dir := workspace(t, smallRepo+"git update-index --assume-unchanged a; git update-index --skip-worktree b")
	same(t, "files", track(t, dir, "echo x | tee -a a b sub/c").files, "sub/c:modified")
}
