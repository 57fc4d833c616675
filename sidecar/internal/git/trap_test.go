package git

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// setTraps configures, through an include, every kind of program that git would run. Each leaves its
// name in $T/fired.
const setTraps = `
mkdir -p "$T/fired" "$T/hooks"
printf '#!/bin/sh\ntouch "%s/fired/$1"; exit 1\n' "$T" >"$T/trap"
for hook in post-checkout post-index-change reference-transaction; do
	printf '#!/bin/sh\ntouch "%s/fired/%s"\n' "$T" $hook >"$T/hooks/$hook"
done
chmod +x "$T/trap" "$T"/hooks/*
name() { git config --file "$T/config" "$1" "$T/$2"; }
name core.hooksPath hooks
name core.fsmonitor 'trap fsmonitor'
name filter.pair.clean 'trap clean'
name filter.pair.smudge 'trap smudge'
name filter.long.process 'trap process'
name diff.text.textconv 'trap textconv'
name diff.own.command 'trap driver'
git config include.path "$T/config"
git -C mod config include.path "$T/config"
`

func fired(t *testing.T, traps string) string {
	t.Helper()
	return strings.Join(strings.Fields(shell(t, traps, "ls fired")), " ")
}

func TestNothingThatTheRepositoryConfiguresRuns(t *testing.T) {
	traps := t.TempDir()
	dir := workspace(t, smallRepo+addSubmodule+
		`printf 'a filter=pair diff=text\nb filter=long diff=own\n' >.gitattributes; echo 'm filter=pair' >mod/.gitattributes`+commit+
		"T='"+traps+"'"+setTraps)
	t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(traps, "config"))

	r := track(t, dir, "echo x >>a; echo x >>b; echo M >mod/m")
	same(t, "files", r.files, "a:modified!filtered b:modified!filtered mod/m:modified!filtered")
	pending, err := PendingWork(t.Context(), dir, "")
	check(t, err)
	same(t, "pending", pending.Files, []PendingFile{
		{"a", "modified"}, {"b", "modified"}, {"mod/m", "perhaps modified in a submodule"}, {"mod/.gitattributes", "untracked in a submodule"},
	})
	worktrees := NewWorktrees(t.TempDir())
	worktree := makeOne(t, worktrees, dir, "")
	shell(t, worktree.Path, "touch -t 202001010000 a b")
	work, err := worktrees.Inspect(t.Context(), worktree.Path)
	check(t, err)
	same(t, "work", work.Files, []string{"a", "b"})
	for _, w := range []string{worktree.Path, makeOne(t, worktrees, dir, "HEAD").Path} {
		_, err = worktrees.Discard(t.Context(), w, true)
		check(t, err)
	}
	same(t, "traps that we fired", fired(t, traps), "")

	// A trap that fails can end git early, so the later ones get a turn without the filters.
	shell(t, dir, "git diff b || true; git diff a || true; git worktree add ../plain || true; "+
		"echo 'b diff=own' >.gitattributes; git diff b || true; git checkout -qb plain-git")
	same(t, "traps that plain git fired", fired(t, traps),
		"clean driver fsmonitor post-checkout post-index-change process reference-transaction smudge textconv")
}

func TestMissingObjectsAreNotFetched(t *testing.T) {
	traps := t.TempDir()
	dir := workspace(t, smallRepo+"T='"+traps+`'; mkdir "$T/fired"
git config core.repositoryformatversion 1; git config extensions.partialClone origin
git config remote.origin.url "$T"; git config remote.origin.uploadpack "touch '$T/fired/fetch'; false"
touch -t 202001010000 b; git update-index --refresh
rm -f .git/objects/$(git rev-parse HEAD:b | sed 's|..|&/|')`)
	same(t, "files", track(t, dir, "echo x | tee -a a b").files, "a:modified b:modified!unknown")
	home := t.TempDir()
	_, err := NewWorktrees(home).Make(t.Context(), dir, "HEAD", 1)
	refused(t, err, "nothing is fetched")
	same(t, "left by the failed Make", shell(t, home, "ls")+shell(t, dir, "git branch --list 'dsh/*'"), "")
	same(t, "traps that we fired", fired(t, traps), "")
	shell(t, dir, "env -u GIT_NO_LAZY_FETCH git diff || true")
	same(t, "traps that plain git fired", fired(t, traps), "fetch")
}

func TestTheRepositoryCannotPointUsElsewhere(t *testing.T) {
	dir := workspace(t, smallRepo+`mkdir ../other; echo x >../other/private; git config core.worktree ../../other`)
	other := filepath.Join(dir, "../other")
	before := contents(t, other)
	if status := shell(t, dir, "git status --short"); !strings.Contains(status, "private") {
		t.Fatalf("plain git was not led away: %s", status)
	}
	same(t, "files", track(t, dir, "echo x >>b; touch ../other/private").files, "b:modified")
	worktrees := NewWorktrees(t.TempDir())
	_, err := worktrees.Discard(t.Context(), makeOne(t, worktrees, dir, "").Path, false)
	check(t, err)

	check(t, os.Remove(filepath.Join(dir, ".git/worktrees")))
	check(t, os.Symlink(other, filepath.Join(dir, ".git/worktrees")))
	if _, err := worktrees.Make(t.Context(), dir, "", 1); err == nil || !strings.Contains(err.Error(), "path escapes") {
		t.Errorf("Make: %v, want it to refuse the link out of the git directory", err)
	}
	same(t, "the other directory", contents(t, other), before)
}
