package git

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestATrackedFileThatTheRulesWouldIgnoreIsFollowedWhenItMoves(t *testing.T) {
	const forced = "mkdir sub/data.log; seq 9 >sub/kept.log; echo d >sub/data.log/d; git add -f sub" + commit + "echo SECRET >sub/own.log" + settle
	for name, c := range map[string]struct{ run, want string }{
		"alone":           {"mv sub/kept.log .", "sub/kept.log>kept.log:renamed"},
		"with its folder": {"mv sub lib; echo x >>lib/kept.log", "sub/c>lib/c:renamed sub/data.log/d>lib/data.log/d:renamed sub/kept.log>lib/kept.log:renamed"},
		"a namesake":      {"rm sub/kept.log; echo x >kept.log", "sub/kept.log:deleted"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			same(t, "files", track(t, workspace(t, smallRepo+forced), c.run).files, c.want)
		})
	}
}

func TestAFileThatIsMovedDuringAScanIsRenamed(t *testing.T) {
	dir, bin := workspace(t, smallRepo+settle), t.TempDir()
	r := track(t, dir, "true")
	program, err := exec.LookPath("git")
	check(t, err)
	t.Setenv("REAL_GIT", program)
	// The move comes after git has looked for deleted files, and before it looks for new ones.
	check(t, os.WriteFile(filepath.Join(bin, "git"), []byte(`#!/bin/sh
case "$*" in
*diff-files*) "$REAL_GIT" "$@"; test -f z || mv a z; exit;;
*--others*) until test -f z; do sleep 0.01; done;;
esac
exec "$REAL_GIT" "$@"
`), 0o700))
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	same(t, "files", r.then(t, dir, "true").then(t, dir, "true").files, "a>z:renamed")
}

func TestLetterCaseCountsWhereItDoesOnTheDisk(t *testing.T) {
	t.Parallel()
	dir := workspace(t, smallRepo+"git config core.ignorecase true")
	if exists(filepath.Join(dir, "A")) {
		t.Skip("it does not count here")
	}
	same(t, "files", track(t, dir, "mv a A; mv sub SUB; echo x >X.LOG").files, "a>A:renamed sub/c>SUB/c:renamed")
	shell(t, dir, "rm X.LOG")
	same(t, "a worktree", contents(t, makeOne(t, NewWorktrees(t.TempDir()), dir, "").Path), contents(t, dir))
}

func TestAFileThatWasWrittenOutOfSightJustBeforeAScanIsDatedFromThen(t *testing.T) {
	t.Parallel()
	dir := workspace(t, smallRepo+settle)
	r := track(t, dir, "echo x >new.log")
	info, err := os.Lstat(filepath.Join(dir, "new.log"))
	check(t, err)
	written := changeTime(info)
	if written == 0 {
		t.Skip("files have no change time here")
	}
	r.watch.ScannedAt = written + tick(written)/2
	sighting := r.then(t, dir, ": >.gitignore").watch.Sightings[1]
	same(t, "path", sighting.Path, "new.log")
	same(t, "from", sighting.From.UnixNano(), written)
}
