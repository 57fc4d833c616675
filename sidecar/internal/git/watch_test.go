package git

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

const addSubmodule = `git init -q mod; (cd mod; echo m >m; echo n >n` + commit + `)
git submodule -q add ./mod mod; git submodule -q absorbgitdirs 2>/dev/null` + commit

func TestDiffTurnsTheFilesBeforeIntoTheFilesAfter(t *testing.T) {
	for name, c := range map[string]struct{ setup, cwd, run, want string }{
		"edits":                  {run: "echo x >>a; rm b; echo n >sub/n; : >empty", want: "a:modified b:deleted empty:added sub/n:added"},
		"same size":              {run: "echo B >b", want: "b:modified"},
		"mode":                   {run: "chmod +x b", want: "b:modified"},
		"symbolic links":         {run: "ln -s a link; rm b; ln -s a b", want: "b:modified link:added"},
		"file and directory":     {run: "rm -r b sub; mkdir b; echo x >b/x; echo y >sub", want: "b:deleted b/x:added sub:added sub/c:deleted"},
		"directory to link":      {run: "mv sub real; ln -s real sub", want: "sub/c>real/c:renamed sub:added"},
		"named pipe":             {run: "rm b; mkfifo b pipe", want: "b:deleted"},
		"binary":                 {run: `printf 'x\0\377' >bin; printf '\0' >>a`, want: "a:modified bin:added"},
		"Latin-1":                {setup: `printf 'caf\351\n' >l`, run: `printf 'th\351\n' >>l; echo x >>a; echo z >z`, want: "a:modified l:modified z:added"},
		"commits":                {run: "echo x >>a; git mv b d" + commit + "echo y >>sub/c", want: "a:modified b>d:renamed sub/c:modified"},
		"already dirty":          {setup: "echo x >>a; echo u >u; echo s >s; git add s; rm b; echo i >i; git add -N i", run: "echo y >>a", want: "a:modified"},
		"dirt reverted":          {setup: "echo x >>a; echo u >u", run: "git stash -qu", want: "a:modified u:deleted"},
		"subdirectory":           {cwd: "sub", run: "echo x >>c; echo x >>../b", want: "b:modified sub/c:modified"},
		"no commit":              {setup: "rm -rf .git; git init -q", run: "echo x >>b", want: "b:modified"},
		"nothing at all":         {setup: "rm -rf .git .gitignore *; git init -q", run: "echo x >b", want: "b:added"},
		"SHA-256":                {setup: "rm -rf .git; git init -q --object-format=sha256" + commit, run: `echo x >>a; rm b; printf '\0' >z`, want: "a:modified b:deleted z:added"},
		"split index":            {setup: "git update-index --split-index --untracked-cache", run: "echo x >>b", want: "b:modified"},
		"sparse index":           {setup: "git sparse-checkout set --sparse-index none", run: "echo x >>b", want: "b:modified"},
		"CRLF as stored":         {setup: `printf 'x\r\n' >w` + commit, run: `printf 'y\r\n' >>w`, want: "w:modified"},
		"autocrlf":               {setup: "git config core.autocrlf true; rm a b; git checkout -q .", run: `printf 'x\r\n' >>a; touch b`, want: "a:modified"},
		"eol attribute":          {setup: "echo '* text eol=crlf' >.gitattributes" + commit + "rm a b; git checkout -q .", run: `printf 'x\r\n' >>a; touch b`, want: "a:modified"},
		"tracked but ignored":    {setup: "echo x >k.log; git add -f k.log" + commit + "rm k.log", run: "echo y >k.log", want: "k.log:added"},
		"newly ignored":          {setup: "echo x >secret", run: "echo secret >>.gitignore", want: ".gitignore:modified"},
		"edited and ignored":     {setup: "echo x >u", run: "echo y >>u; echo u >>.gitignore", want: ".gitignore:modified u:modified"},
		"renamed and edited":     {run: "mv a sub/z; echo x >>sub/z", want: "a>sub/z:renamed"},
		"not watched by git":     {setup: "git update-index --assume-unchanged a; git update-index --skip-worktree b", run: "echo x | tee -a a b", want: "a:modified b:modified"},
		"stale index":            {setup: "touch -t 202001010000 a b", run: "echo x >>a; touch b", want: "a:modified"},
		"CRLF never checked out": {setup: `echo '* text=auto' >.gitattributes; printf 'x\r\n' >w; touch -t 202001010000 w` + commit, run: `printf 'y\r\n' >>w`, want: "w:modified"},
		"name not in UTF-8":      {run: `echo x >$(printf 'caf\351')`, want: "caf\351:added"},
		"submodule removed":      {setup: addSubmodule, run: "rm -rf mod", want: "mod/m:deleted mod/n:deleted"},
		"conflict": {
			setup: "git checkout -qb other; echo 1 >b" + commit + "git checkout -q main; echo 2 >b" + commit + "git merge other || true",
			run:   "echo 3 >b", want: "b:modified",
		},
		"odd names": {
			run:  "for n in ' s p ' '-x' ':(top)*' 'q\"\\' 'n\nl' '中'; do echo x >\"./$n\"; done",
			want: " s p :added -x:added :(top)*:added n\nl:added q\"\\:added 中:added",
		},
		"submodule":                 {setup: addSubmodule + "echo old >>mod/n", run: "cd mod; echo x >>m; echo y >new", want: "mod/m:modified mod/new:added"},
		"commit in a submodule":     {setup: addSubmodule, run: "cd mod; echo x >>m" + commit, want: "mod/m:modified"},
		"inside a submodule":        {setup: addSubmodule, cwd: "mod", run: "echo x >>m", want: "m:modified"},
		"submodule to link":         {setup: addSubmodule + "git submodule -q deinit mod", run: "rmdir mod; ln -s sub mod", want: "mod:added"},
		"submodule not checked out": {setup: addSubmodule + "git submodule -q deinit mod; echo o >mod/old; echo o >mod/same", run: "echo x | tee -a mod/old mod/new", want: "mod/new:added mod/old:modified"},
		"outside a sparse checkout": {setup: "git sparse-checkout set --sparse-index none", run: "mkdir sub; echo x >sub/c", want: "sub/c:added"},
		"missing and not watched":   {setup: "git update-index --assume-unchanged a; git update-index --skip-worktree b; rm a b", run: "echo x >a; echo y >b", want: "a:added b:added"},
		"file to repository":        {run: "rm b; git init -q b; echo x >b/x", want: "b:deleted b/x:added"},
		"repository to folder":      {setup: "git init -q in; (cd in; echo i >i" + commit + ")", run: "rm -rf in/.git; echo x >in/x", want: "in/x:added"},
		"new repository":            {setup: "mkdir app; echo o >app/o", run: "cd app; git init -q; echo x >x", want: "app/x:added"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := workspace(t, smallRepo+c.setup)
			shell(t, dir, "cp -Rp . ../copy")
			r := track(t, filepath.Join(dir, c.cwd), c.run)
			same(t, "files", r.files, c.want)
			same(t, "valid UTF-8", utf8.ValidString(r.diff), true)
			copied := filepath.Join(dir, "../copy", strings.TrimPrefix(r.watch.Root, dir))
			apply(t, copied, r.diff)
			same(t, "patched files", contents(t, copied), contents(t, r.watch.Root))
		})
	}
}

func TestDiffShowsOnlyTheRunsOwnLines(t *testing.T) {
	dir := workspace(t, smallRepo+"echo mine >>b; echo local >>.git/info/exclude; git worktree add -q ../linked; echo mine >>../linked/b")
	for _, cwd := range []string{dir, filepath.Join(dir, "../linked")} {
		r := track(t, cwd, `echo 它的 >>b; echo x >x.log; echo x >local; printf '\351' >latin`)
		same(t, "files", r.files, "b:modified latin:added")
		if !strings.Contains(r.diff, "\n mine\n+它的\n") {
			t.Errorf("the diff is not the run's part, as text:\n%s", r.diff)
		}
	}
}

func TestFilesCountLines(t *testing.T) {
	r := track(t, workspace(t, smallRepo), `mv a z; echo x >>z; printf 'B\nC\n' >b; printf '\0' >bin`)
	files, err := r.store.Files(t.Context(), r.changes)
	check(t, err)
	var counts []string
	for _, file := range files {
		counts = append(counts, fmt.Sprintf("%s +%d -%d", file.Path, file.Insertions, file.Deletions))
	}
	same(t, "counts", counts, []string{"b +2 -1", "bin +0 -0", "z +1 -0"})
}

func TestWatchesLeaveTheRepositoryAlone(t *testing.T) {
	dir := workspace(t, smallRepo+addSubmodule+"echo s >>a; git stash -q; echo staged >>b; git add b; touch sub/c")
	before := contents(t, filepath.Join(dir, ".git"))
	same(t, "files", track(t, dir, "echo x >>a; echo n >n; echo x >>mod/m").files, "a:modified mod/m:modified n:added")
	same(t, ".git", contents(t, filepath.Join(dir, ".git")), before)
}

// settle lets the clock that stamps files move on.
const settle = "\nsleep 0.03\n"

func TestWhatWasPrivateStaysOutOfTheDiff(t *testing.T) {
	const private = `printf '.env\nkeys/\n/sub/key\n' >.gitignore` + commit + "mkdir keys home; for f in .env keys/k sub/key home/token; do echo SECRET >$f; done" + settle
	for name, c := range map[string]struct{ run, want string }{
		"no longer ignored":  {": >.gitignore", ".gitignore:modified"},
		"and then edited":    {": >.gitignore; echo x >>.env", ".env:modified!ignored .gitignore:modified"},
		"staged by force":    {"git add -f .env keys; echo x >>b", "b:modified"},
		"moved into sight":   {"mv sub lib", "sub/c>lib/c:renamed lib/key:added!ignored"},
		"renamed into sight": {"mv .env env; mv b d", "b>d:renamed env:added!ignored"},
		"linked into sight":  {"ln .env env; ln b d", "d:added env:added!ignored"},
		"a hidden directory": {"echo SECRET >home/log; echo x >>home/token; echo x >homely", "homely:added"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := workspace(t, smallRepo+private)
			r := track(t, dir, c.run, filepath.Join(dir, "home"))
			same(t, "files", r.files, c.want)
			same(t, "the secret is in the diff", strings.Contains(r.diff, "SECRET"), false)
		})
	}
}

// The two filters work as Git LFS and git-crypt do.
const filters = `
cat >../lfs <<'END'
cat >.git/incoming; sum=$( (sha256sum || shasum -a 256) <.git/incoming 2>/dev/null | cut -c-64)
size=$(wc -c <.git/incoming); dir=.git/lfs/objects/$(echo $sum | cut -c1-2)/$(echo $sum | cut -c3-4)
mkdir -p $dir; mv .git/incoming $dir/$sum
printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n' $sum $size
END
git config filter.lfs.clean 'sh ../lfs'; git config filter.crypt.clean 'tr a-z n-za-m'
printf '*.bin filter=lfs\n*.key filter=crypt\n' >.gitattributes
for f in data.bin same.bin my.key same.key; do echo secret $f >$f; done; touch -t 202001010000 *.bin *.key` + commit

func TestFilteredFilesKeepTheirTrueBytes(t *testing.T) {
	r := track(t, workspace(t, smallRepo+filters), "echo more | tee -a data.bin my.key; touch same.*; : >.gitattributes")
	same(t, "files", r.files, ".gitattributes:modified data.bin:modified!filtered my.key:modified!filtered")
	same(t, "files in the diff", strings.Count(r.diff, "diff --git"), 1)
	for _, change := range r.changes[1:] {
		same(t, "before", textOf(t, r.store, change.Before), "secret "+change.Path+"\n")
		same(t, "after", textOf(t, r.store, change.After), "secret "+change.Path+"\nmore\n")
	}

	r = track(t, workspace(t, smallRepo+filters+"rm -r .git/lfs"), "echo more >>data.bin; touch same.bin; mv my.key moved.key")
	same(t, "files without LFS's copies", r.files, "data.bin:modified!filtered my.key>moved.key:renamed")
	same(t, "before", textOf(t, r.store, r.changes[0].Before), "(lost)")
}

// sized makes a file of that many MiB, which takes no room.
func sized(name string, mebibytes int) string {
	return fmt.Sprintf("echo %s >%[1]s; dd if=/dev/null of=%[1]s bs=1048576 seek=%d;", name, mebibytes)
}

func TestLargeFilesLoseNoOtherAndDestroyNothing(t *testing.T) {
	t.Parallel()
	dir := workspace(t, smallRepo+sized("tracked", 17)+sized("deleted", 30)+"touch -t 202001010000 tracked deleted"+commit+
		sized("untracked", 17)+sized("huge", 4096)+"cp -Rp .git a b tracked untracked ..")
	r := track(t, dir, "mv tracked 'moved 中'; mv untracked sub; mv huge sub; rm deleted; echo x >>b;"+sized("new", 4097))
	same(t, "files", r.files, "b:modified deleted:deleted!large tracked>moved 中:renamed new:added!large huge>sub/huge:renamed untracked>sub/untracked:renamed")
	same(t, "the deleted file is kept", len(textOf(t, r.store, r.changes[1].Before)), 30<<20)

	copied := filepath.Dir(dir)
	shell(t, copied, "echo stand-in >huge")
	apply(t, copied, r.diff)
	shell(t, copied, "cmp 'moved 中' w*/'moved 中'; cmp sub/untracked w*/sub/untracked; cmp b w*/b; test ! -e tracked")
}

func TestADiffPastItsLimitLosesItsLargestFiles(t *testing.T) {
	t.Parallel()
	r := track(t, workspace(t, smallRepo), "echo x >>b; for n in 1 2 3; do yes $n$(printf %0999d 0) | head -c 12000000 >text$n; done")
	same(t, "files", r.files, "b:modified text1:added!large text2:added!large text3:added!large")
	same(t, "files in the diff", strings.Count(r.diff, "diff --git"), 1)
}

func TestSightingsEncloseTheWrite(t *testing.T) {
	for name, script := range map[string]string{
		"edit": "echo x >>a", "old time": "echo x >>a; touch -t 200001010000 a", "deletion": "rm -r sub", "move": "mv sub lib",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := workspace(t, smallRepo+settle)
			r := track(t, dir, "true")
			began := time.Now()
			shell(t, dir, script)
			ended := time.Now()
			r.then(t, dir, settle)
			if len(r.watch.Sightings) == 0 {
				t.Fatal("nothing was seen")
			}
			for _, s := range r.watch.Sightings {
				if s.From.After(began) || s.To.Before(began) || s.To.After(ended.Add(time.Duration(tick(1)))) {
					t.Errorf("%s is dated %v to %v, and was written from %v to %v", s.Path, s.From, s.To, began, ended)
				}
			}
		})
	}
}

func TestAWatchOutlivesItsProcess(t *testing.T) {
	dir := workspace(t, smallRepo+"echo mine >>b")
	r := track(t, dir, "echo x >>a")
	r.store = NewStore(r.store.dir)
	var err error
	r.watch, err = r.store.ResumeWatch("run", nil)
	check(t, err)
	same(t, "files", r.then(t, dir, "echo y >>b").files, "a:modified b:modified")
	same(t, "before", textOf(t, r.store, r.changes[1].Before), "b\nmine\n")
	same(t, "outages", len(r.watch.Outages), 1)
}

func TestBeginWatchSaysWhyItCannot(t *testing.T) {
	store := NewStore(t.TempDir())
	dir := workspace(t, smallRepo+"mkdir x.log")
	refused := func(cwd, reason string, hidden ...string) {
		t.Helper()
		if _, err := store.BeginWatch(t.Context(), "run", cwd, Bounds{Private: hidden}); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, want %q", err, reason)
		}
	}
	refused(filepath.Join(dir, "x.log"), "ignores x.log")
	refused(dir, "are private", dir)
	old := t.TempDir()
	check(t, os.WriteFile(filepath.Join(old, "git"), []byte("#!/bin/sh\necho git version 2.31.8\n"), 0o700))
	t.Setenv("PATH", old)
	refused(dir, "2.32 or later")
	t.Setenv("PATH", "")
	refused(t.TempDir(), ErrNotRepository.Error())
	refused(dir, "install git")
	names, err := store.Watches()
	check(t, err)
	same(t, "watches left", len(names), 0)
}

func TestAnotherUsersRepositoryNeedsSafeDirectory(t *testing.T) {
	dir := workspace(t, smallRepo)
	if os.Chown(dir, os.Geteuid()+1, -1) != nil {
		t.Skip("only root can give a directory away")
	}
	if _, err := NewStore(t.TempDir()).BeginWatch(t.Context(), "run", dir, Bounds{}); err == nil || !strings.Contains(err.Error(), "safe.directory") {
		t.Errorf("got %v, want a refusal that names the setting", err)
	}
	t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(t.TempDir(), "config"))
	shell(t, "/", "git config --global safe.directory '*'")
	same(t, "files", track(t, dir, "echo x >>b").files, "b:modified")
}

func TestSavedChangesNeedNoRepositoryAndNothingElseIsKept(t *testing.T) {
	dir := workspace(t, smallRepo+"echo dirty >untouched")
	r := track(t, dir, "echo x >>b")
	objects := func() int {
		shell(t, r.store.dir, "find . -exec touch -t 202001010000 {} +")
		check(t, r.store.Sweep(t.Context()))
		return len(contents(t, r.store.ObjectDir()))
	}
	same(t, "objects of the watch", objects(), 3)
	check(t, errors.Join(r.store.Save("list", r.changes), r.store.RemoveWatch("run"), os.RemoveAll(dir)))
	same(t, "objects of the list", objects(), 2)
	changes, err := r.store.Load("list")
	check(t, err)
	_, diff := r.describe(t, changes)
	same(t, "diff", diff, r.diff)
	check(t, r.store.Drop("list"))
	same(t, "objects of nothing", objects(), 0)
}

func BenchmarkTenThousandFiles(b *testing.B) {
	dir := workspace(b, "git init -q; for d in $(seq 200); do mkdir $d; for f in $(seq 50); do echo $d $f >$d/$f; done; done; "+
		"find . -type f -exec touch -t 202001010000 {} +"+commit)
	r := track(b, dir, "true")
	b.Run("git status", func(b *testing.B) {
		for b.Loop() {
			shell(b, dir, "exec git status")
		}
	})
	b.Run("begin", func(b *testing.B) {
		for b.Loop() {
			_, err := r.store.BeginWatch(b.Context(), "other", dir, Bounds{})
			check(b, err)
		}
	})
	b.Run("scan", func(b *testing.B) {
		for b.Loop() {
			check(b, r.watch.Scan(b.Context()))
		}
	})
}

func TestANewFileIsNotTakenForAnOldOneAfterTheClockWasSetBack(t *testing.T) {
	t.Parallel()
	dir := workspace(t, smallRepo)
	r := track(t, dir, "true")
	r.watch.BeganAt += int64(time.Hour)
	r.watch.ScannedAt += int64(time.Hour)
	same(t, "files", r.then(t, dir, "echo x >new").files, "new:added")
	same(t, "surfaced", r.changes[0].Surfaced, false)
}
