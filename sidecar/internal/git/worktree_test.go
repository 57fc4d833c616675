package git

import (
	"errors"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git/gittype"
)

func makeOne(t testing.TB, worktrees *Worktrees, cwd, base string) gittype.Worktree {
	t.Helper()
	made, err := worktrees.Make(t.Context(), cwd, base, 1)
	check(t, err)
	return made[0]
}

// repoKinds are the ways in which a repository can store its objects and refs.
var repoKinds = map[string]string{
	"sha1": "", "sha256": "export GIT_DEFAULT_HASH=sha256;", "reftable": "export GIT_DEFAULT_REF_FORMAT=reftable;",
}

func eachKind(t *testing.T, test func(t *testing.T, start string)) {
	for name, start := range repoKinds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name == "reftable" && exec.CommandContext(t.Context(), "git", "init", "--ref-format=reftable", t.TempDir()).Run() != nil {
				t.Skip("reftable needs git 2.45")
			}
			test(t, start)
		})
	}
}

const usersWork = `echo staged >>a; git add a; echo unstaged >>a; rm b; echo new >sub/new; ln -s a link; echo x >run; chmod +x run
echo later >later; git add -N later
`

func TestWorktreesMadeAtOnceAreOrdinaryAndApart(t *testing.T) {
	eachKind(t, func(t *testing.T, start string) {
		dir := workspace(t, start+smallRepo+"git pack-refs --all; echo dirty >>b; mkdir new")
		worktrees := NewWorktrees(t.TempDir())
		made, errs := make([][]gittype.Worktree, 3), make([]error, 3)
		var group sync.WaitGroup
		for i := range made {
			group.Go(func() { made[i], errs[i] = worktrees.Make(t.Context(), filepath.Join(dir, "new"), "", 1) })
		}
		group.Wait()
		check(t, errors.Join(errs...))
		for _, w := range made {
			same(t, "git's view", shell(t, w[0].Cwd, "git branch --show-current; git rev-parse HEAD --show-prefix; git status --short; echo x >x"+commit),
				w[0].Branch+"\n"+w[0].Base+"\nnew/\n M ../b\n")
		}
		same(t, "the repository", shell(t, dir, "git fsck; git worktree prune -v; git branch --show-current; git status --short"), "main\n M b\n")
		same(t, "worktrees that git lists", strings.Count(shell(t, dir, "git worktree list"), "[dsh/"), len(made))
		nested := makeOne(t, worktrees, made[0][0].Path, "HEAD~1")
		same(t, "the base of a worktree's worktree", nested.Base, made[0][0].Base)
	})
}

func TestAWorktreeHoldsTheUsersFilesAsTheyAre(t *testing.T) {
	for name, setup := range map[string]string{
		"clean":               smallRepo,
		"work of every kind":  smallRepo + usersWork,
		"before any commit":   "git init -q; echo a >a; git add a; echo b >b",
		"detached":            smallRepo + "git checkout -q --detach",
		"hidden edits":        smallRepo + "git update-index --assume-unchanged a; git update-index --skip-worktree b; echo x >>a; echo x >>b",
		"an edit in one tick": smallRepo + "echo B >b",
		"a file became a dir": smallRepo + "rm -r b sub; mkdir b; echo x >b/x; echo x >sub",
		"a dir became a link": smallRepo + "mv sub ../sub; ln -s ../sub sub",
		"split index":         smallRepo + "git update-index --split-index --index-version 4 --untracked-cache;" + usersWork,
		"line ends":           smallRepo + "git config core.autocrlf true; rm a; git checkout -q a",
		"a filter":            smallRepo + rot13 + "echo secret >s.rot" + commit,
		"a merge under way":   smallRepo + "git checkout -qb x; echo x >b" + commit + "git checkout -q main; echo y >b" + commit + "git merge x || true",
		"submodule":           smallRepo + addSubmodule + "echo x >>mod/m; echo new >mod/new",
		"an unused submodule": smallRepo + addSubmodule + "git submodule -q deinit mod; echo x >mod/mine",
		"nested repository":   smallRepo + "git init -q inner; echo x >inner/x",
		"sparse":              smallRepo + "mkdir far; echo f >far/f" + commit + "git sparse-checkout set --sparse-index sub",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const view = "git status --short; git diff; git diff --cached; git ls-files -tv 2>/dev/null; git sparse-checkout list 2>&1 || true"
			dir := workspace(t, setup)
			index := shell(t, dir, "cksum .git/index")
			worktrees := NewWorktrees(t.TempDir())
			made, err := worktrees.Make(t.Context(), dir, "", 2)
			check(t, err)
			same(t, "the user's index", shell(t, dir, "cksum .git/index"), index)
			for _, w := range made {
				same(t, "files", contents(t, w.Path), contents(t, dir))
				same(t, "git's view", shell(t, w.Path, view), shell(t, dir, view))
				work, err := worktrees.Inspect(t.Context(), w.Path)
				check(t, err)
				same(t, "work", work, WorktreeWork{})
				_, err = worktrees.Discard(t.Context(), w.Path, true) // the second must not need the first
				check(t, err)
			}
		})
	}
}

const rot13 = `git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'; echo '*.rot filter=rot' >.gitattributes
`

func TestGitNeedNotReadTheCopiedFiles(t *testing.T) {
	dir := workspace(t, smallRepo+rot13+"echo secret >s.rot"+commit+"touch -t 202001010000 a b sub/c s.rot .git?*; git status; echo B >b")
	w := makeOne(t, NewWorktrees(t.TempDir()), dir, "")
	same(t, "files that git cannot tell by their times", shell(t, w.Path, "git diff-files --name-only"), "b\n")
}

func TestGitCryptFindsItsKeysInAWorktree(t *testing.T) {
	dir := workspace(t, smallRepo+"mkdir .git/git-crypt; echo key >.git/git-crypt/keys")
	const readKeys = `cat "$(git rev-parse --git-dir)/git-crypt/keys"`
	worktrees := NewWorktrees(t.TempDir())
	made, err := worktrees.Make(t.Context(), dir, "", 2)
	check(t, err)
	for _, w := range made {
		same(t, "the worktree's keys", shell(t, w.Path, readKeys), "key\n")
		_, err = worktrees.Discard(t.Context(), w.Path, false) // the second must not need the first
		check(t, err)
	}
	same(t, "the user's keys", shell(t, dir, readKeys), "key\n")
}

func TestIgnoredFilesAreCopiedOnlyIfNamed(t *testing.T) {
	dir := workspace(t, smallRepo+`printf '.env\nsecret\nnode_modules\nbuild\n' >>.gitignore
printf '\357\273\277.env\r\n# packages\r\nnode_modules/\r\n!x.log\r\nplain\r\n' >.worktreeinclude`+commit+`
mkdir -p node_modules/.bin build sub/build; git init -q node_modules/pkg; ln -s ../pkg/cli node_modules/.bin/cli
for f in .env sub/.env secret x.log node_modules/pkg/cli build/out sub/build/out plain; do echo x >$f; done`)
	for base, plain := range map[string]string{"": "./plain\n", "main": ""} {
		made, err := NewWorktrees(t.TempDir()).Make(t.Context(), filepath.Join(dir, "sub"), base, 2)
		check(t, err)
		for _, w := range made {
			same(t, "copied", shell(t, w.Path, "find . ! -type d | LC_ALL=C sort | grep -vE '^./(a|b|sub/c|.git|.gitignore|.worktreeinclude)$'"),
				"./.env\n./node_modules/.bin/cli\n./node_modules/pkg/cli\n"+plain+"./sub/.env\n")
			same(t, "left behind", w.LeftBehind, []string{"build", "secret", "sub/build", "x.log"})
		}
	}
}

func TestAnIncludedLinkLeadsToTheWorktreesOwnFile(t *testing.T) {
	dir := workspace(t, smallRepo+`printf 'node_modules\nbuild\n' >>.gitignore; echo node_modules >.worktreeinclude`+commit+`
mkdir node_modules build; echo built >build/out; ln -s "$PWD/sub" "$PWD/build" node_modules`)
	made, err := NewWorktrees(t.TempDir()).Make(t.Context(), dir, "", 2)
	check(t, err)
	for _, w := range made {
		same(t, "through the links", shell(t, w.Path, "echo changed >sub/c; cat node_modules/sub/c node_modules/build/out"), "changed\nbuilt\n")
	}
}

func TestALongListOfWhatIsLeftBehindSaysThatItIsCut(t *testing.T) {
	dir := workspace(t, smallRepo+"echo '*.log' >.gitignore; for n in $(seq 10 62); do echo x >$n.log; done")
	w := makeOne(t, NewWorktrees(t.TempDir()), dir, "")
	same(t, "its end", w.LeftBehind[maxNamed-1:], []string{"59.log", "… and 3 more"})
}

func TestPrivateDirectoriesAndOtherWorktreesAreNotCopied(t *testing.T) {
	dir := workspace(t, smallRepo+"mkdir -p home/deep; echo token >home/deep/token; git worktree add -q other")
	worktrees := NewWorktrees(filepath.Join(dir, "sub", "worktrees"), filepath.Join(dir, "home"))
	makeOne(t, worktrees, dir, "")
	w := makeOne(t, worktrees, dir, "")
	same(t, "files", shell(t, w.Path, "ls . sub | xargs"), ".: a b sub sub: c\n")
	same(t, "left behind", w.LeftBehind, []string{"other"})
}

func TestAnIncludedFileIsNotWrittenThroughALinkOfTheBase(t *testing.T) {
	outside := t.TempDir()
	dir := workspace(t, smallRepo+"echo '*.log' >.worktreeinclude; ln -s '"+outside+"' out"+commit+"rm out; mkdir out; echo x >out/x.log")
	makeOne(t, NewWorktrees(t.TempDir()), dir, "HEAD")
	same(t, "outside", shell(t, outside, "ls"), "")
}

func TestABaseIsCheckedOutWithoutTheUsersWork(t *testing.T) {
	eachKind(t, func(t *testing.T, start string) {
		dir := workspace(t, start+smallRepo+addSubmodule+"git tag -am old old; git branch side; (cd mod; echo newer >m"+commit+"); echo newer >b"+commit+usersWork)
		id := strings.TrimSpace(shell(t, dir, "git rev-parse side"))
		for _, base := range []string{"old", " side ", "HEAD~1", id[:8]} {
			w := makeOne(t, NewWorktrees(t.TempDir()), dir, base)
			same(t, "base "+base, w.Base, id)
			same(t, "files of "+base, shell(t, w.Path, "git status --short; git rev-parse HEAD; cat b mod/m; ls | xargs"), id+"\nb\nm\na b mod sub\n")
		}
	})
}

func TestFilteredFilesOfABaseGetTheirTrueContent(t *testing.T) {
	const lfs = `keep() { id=$(echo $2 | sha256sum | cut -c-64); d=.git/lfs/objects/$(echo $id | cut -c1-2)/$(echo $id | cut -c3-4); mkdir -p $d; echo $2 >$d/$id
printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 4\n' $id >$1; }; echo '*.bin filter=lfs' >>.gitattributes
`
	dir := workspace(t, smallRepo+rot13+lfs+"echo same >same.rot; echo old >changed.rot; keep data.bin old"+commit+"echo new >changed.rot; keep data.bin new"+commit)
	worktrees := NewWorktrees(t.TempDir())
	w := makeOne(t, worktrees, dir, "HEAD~1")
	same(t, "contents", shell(t, w.Path, "cat same.rot data.bin changed.rot"), "same\nold\nbyq\n")
	same(t, "as stored", w.AsStored, []string{"changed.rot"})

	shell(t, dir, "rm -r .git/lfs")
	_, err := worktrees.Make(t.Context(), dir, "HEAD~1", 1)
	refused(t, err, "lfs fetch origin "+w.Base)
}

func refused(t *testing.T, err error, reason string) {
	t.Helper()
	if !fault.Is(err, fault.Invalid) || !strings.Contains(err.Error(), reason) {
		t.Fatalf("%v, want an invalid argument that says %q", err, reason)
	}
}

func TestAPartialCloneNeedsNoFetchUnlessItsBaseDoes(t *testing.T) {
	origin := t.TempDir()
	shell(t, origin, smallRepo+"git config uploadpack.allowFilter true; mkdir far; echo f >far/f"+commit+"echo newer >b"+commit)
	t.Setenv("GIT_NO_LAZY_FETCH", "0")
	dir := workspace(t, "git clone -q --sparse --filter=blob:none 'file://"+origin+"' .; git sparse-checkout set sub")
	const objects = "git count-objects -v"
	before := shell(t, dir, objects)
	home := t.TempDir()
	worktrees := NewWorktrees(home)
	_, err := worktrees.Make(t.Context(), dir, "HEAD~1", 1)
	refused(t, err, "nothing is fetched")
	same(t, "left by the refusal", shell(t, home, "ls")+shell(t, dir, "git branch --list 'dsh/*'"), "")
	for _, base := range []string{"", "origin/main"} {
		same(t, "the sparse files", shell(t, makeOne(t, worktrees, dir, base).Path, "git status --short; git sparse-checkout list; ls | xargs"), "sub\na b sub\n")
	}
	same(t, "objects", shell(t, dir, objects), before)

	shell(t, home, regexp.MustCompile("`(.*)`").FindStringSubmatch(err.Error())[1])
	same(t, "after the command that was named", shell(t, makeOne(t, worktrees, dir, "HEAD~1").Path, "cat b; ls | xargs"), "b\na b sub\n")
}

func TestMakeSaysWhyItCannot(t *testing.T) {
	for _, c := range []struct{ setup, base, want string }{
		{"true", "", "not in a git repository"},
		{smallRepo + "git branch dsh", "", "rename it"},
		{"git init -q", "HEAD", `base "HEAD" is no commit`},
		{smallRepo, "--all", `base "--all" is no commit`},
		{smallRepo, "HEAD:a", "is no commit"},
		{smallRepo, "^HEAD", "is no commit"},
		{smallRepo + "git rev-parse HEAD >.git/shallow", "HEAD~9", "fetch --unshallow"},
		{smallRepo + addSubmodule + "git update-index --cacheinfo 160000,$(git rev-parse HEAD),mod; git commit -qm x", "HEAD", "mod' fetch`"},
	} {
		home := t.TempDir()
		_, err := NewWorktrees(home).Make(t.Context(), workspace(t, c.setup), c.base, 1)
		refused(t, err, c.want)
		same(t, "left", shell(t, home, "ls"), "")
	}
}
