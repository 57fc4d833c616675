package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/git/gittype"
)

const addSubmodule = `git init -q mod; (cd mod; echo m >m; echo n >n` + commit + `)
git submodule -q add ./mod mod; git submodule -q absorbgitdirs 2>/dev/null` + commit

func TestDiffTurnsTheFilesBeforeIntoTheFilesAfter(t *testing.T) {
	for name, c := range map[string]struct{ setup, cwd, run, want string }{
		"edits":               {run: "echo x >>a; rm b; echo n >sub/n; : >empty", want: "a:modified b:deleted empty:added sub/n:added"},
		"same size":           {run: "echo B >b", want: "b:modified"},
		"mode":                {run: "chmod +x b", want: "b:modified"},
		"symbolic links":      {run: "ln -s a link; rm b; ln -s a b", want: "b:modified link:added"},
		"file and directory":  {run: "rm -r b sub; mkdir b; echo x >b/x; echo y >sub", want: "b:deleted b/x:added sub:added sub/c:deleted"},
		"directory to link":   {run: "mv sub real; ln -s real sub", want: "real/c:added sub:added sub/c:deleted"},
		"named pipe":          {run: "rm b; mkfifo b pipe", want: "b:deleted"},
		"binary":              {run: `printf 'x\0\377' >bin; printf '\0' >>a`, want: "a:modified bin:added"},
		"Latin-1":             {setup: `printf 'caf\351\n' >l`, run: `printf 'th\351\n' >>l; echo x >>a; echo z >z`, want: "a:modified l:modified z:added"},
		"commits":             {run: "echo x >>a; git mv b d" + commit + "echo y >>sub/c", want: "a:modified b:deleted d:added sub/c:modified"},
		"already dirty":       {setup: "echo x >>a; echo u >u; echo s >s; git add s; rm b; echo i >i; git add -N i", run: "echo y >>a", want: "a:modified"},
		"dirt reverted":       {setup: "echo x >>a; echo u >u", run: "git stash -qu", want: "a:modified u:deleted"},
		"subdirectory":        {cwd: "sub", run: "echo x >>c; echo x >>../b", want: "b:modified sub/c:modified"},
		"no commit":           {setup: "rm -rf .git; git init -q", run: "echo x >>b", want: "b:modified"},
		"nothing at all":      {setup: "rm -rf .git .gitignore *; git init -q", run: "echo x >b", want: "b:added"},
		"SHA-256":             {setup: "rm -rf .git; git init -q --object-format=sha256" + commit, run: `echo x >>a; rm b; printf '\0' >z`, want: "a:modified b:deleted z:added"},
		"split index":         {setup: "git update-index --split-index --untracked-cache", run: "echo x >>b", want: "b:modified"},
		"sparse index":        {setup: "git sparse-checkout set --sparse-index none", run: "echo x >>b", want: "b:modified"},
		"CRLF as stored":      {setup: `printf 'x\r\n' >w` + commit, run: `printf 'y\r\n' >>w`, want: "w:modified"},
		"autocrlf":            {setup: "git config core.autocrlf true; rm a b; git checkout -q .", run: `printf 'x\r\n' >>a; touch b`, want: "a:modified"},
		"eol attribute":       {setup: "echo '* text eol=crlf' >.gitattributes" + commit + "rm a b; git checkout -q .", run: `printf 'x\r\n' >>a; touch b`, want: "a:modified"},
		"tracked but ignored": {setup: "echo x >k.log; git add -f k.log" + commit + "rm k.log", run: "echo y >k.log", want: "k.log:added"},
		"newly ignored":       {setup: "echo x >secret", run: "echo secret >>.gitignore", want: ".gitignore:modified"},
		"conflict": {
			setup: "git checkout -qb other; echo 1 >b" + commit + "git checkout -q main; echo 2 >b" + commit + "git merge other || true",
			run:   "echo 3 >b", want: "b:modified",
		},
		"odd names": {
			run:  "for n in ' s p ' '-x' ':(top)*' 'q\"\\' 'n\nl' '中'; do echo x >\"./$n\"; done",
			want: " s p :added -x:added :(top)*:added n\nl:added q\"\\:added 中:added",
		},
		"submodule":             {setup: addSubmodule + "echo old >>mod/n", run: "cd mod; echo x >>m; echo y >new", want: "mod/m:modified mod/new:added"},
		"commit in a submodule": {setup: addSubmodule, run: "cd mod; echo x >>m" + commit, want: "mod/m:modified"},
		"inside a submodule":    {setup: addSubmodule, cwd: "mod", run: "echo x >>m", want: "m:modified"},
		"new repository":        {setup: "mkdir app; echo o >app/o", run: "cd app; git init -q; echo x >x", want: "app/x:added"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := workspace(t, smallRepo+c.setup)
			shell(t, dir, "cp -Rp . ../copy")
			r := track(t, filepath.Join(dir, c.cwd), c.run)
			same(t, "files", r.files, c.want)
			same(t, "valid UTF-8", utf8.ValidString(r.diff), true)
			copied := filepath.Join(dir, "../copy", strings.TrimPrefix(r.after.Root, dir))
			apply(t, copied, r.diff)
			same(t, "patched files", contents(t, copied), contents(t, r.after.Root))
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
		only, err := r.tracker.Diff(t.Context(), r.before, r.after, []string{"b", "*"})
		check(t, err)
		want, _, _ := strings.Cut(r.diff, "diff --git a/latin")
		same(t, "diff of b", only, want)
	}
}

func TestSnapshotsLeaveTheRepositoryAlone(t *testing.T) {
	dir := workspace(t, smallRepo+addSubmodule+"echo s >>a; git stash -q; echo staged >>b; git add b; touch sub/c")
	before := contents(t, filepath.Join(dir, ".git"))
	same(t, "files", track(t, dir, "echo x >>a; echo n >n; echo x >>mod/m").files, "a:modified mod/m:modified n:added")
	same(t, ".git", contents(t, filepath.Join(dir, ".git")), before)
}

func TestHugeFilesAreListedWithoutADiff(t *testing.T) {
	grow := func(name string) string { return fmt.Sprintf("dd if=/dev/null of=%s bs=1048576 seek=4096;", name) }
	r := track(t, workspace(t, smallRepo+grow("old")), grow("new")+grow("a")+"echo x >>b")
	same(t, "files", r.files, "a:modified! b:modified new:added!")
	same(t, "files in the diff", strings.Count(r.diff, "diff --git"), 1)

	shell(t, r.after.Root, "for n in 1 2 3; do yes $n$(printf %0999d 0) | head -c 12000000 >text$n; done")
	after, err := r.tracker.Take(t.Context(), r.after.Root)
	check(t, err)
	if _, err := r.tracker.Diff(t.Context(), r.after, after, nil); !fault.Is(err, fault.LimitExceeded) {
		t.Errorf("a diff of 36 MB: %v, want a limit error", err)
	}
}

func TestTakeSaysWhyItCannot(t *testing.T) {
	tracker := NewTracker(t.TempDir())
	dir := workspace(t, smallRepo+"mkdir x.log")
	if _, err := tracker.Take(t.Context(), filepath.Join(dir, "x.log")); !errors.Is(err, ErrNotRepository) {
		t.Errorf("in an ignored directory: %v", err)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := tracker.Take(cancelled, dir); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
	t.Setenv("PATH", "")
	if _, err := tracker.Take(t.Context(), t.TempDir()); !errors.Is(err, ErrNotRepository) {
		t.Errorf("in a plain directory: %v", err)
	}
	if _, err := tracker.Take(t.Context(), dir); err == nil || !strings.Contains(err.Error(), "install git") {
		t.Errorf("without git: %v", err)
	}
}

func TestConcurrentTakesEachSeeTheirOwnWrite(t *testing.T) {
	dir := workspace(t, smallRepo)
	r := track(t, dir, "true")
	var group sync.WaitGroup
	for i := range 12 {
		group.Go(func() {
			name := fmt.Sprint("new", i)
			writeErr := os.WriteFile(filepath.Join(dir, name), nil, 0o600)
			after, err := r.tracker.Take(t.Context(), dir)
			if err != nil || writeErr != nil {
				t.Error(err, writeErr)
				return
			}
			if files, err := r.tracker.Files(t.Context(), r.before, after); !strings.Contains(summary(files), name+":added") {
				t.Errorf("%s is not in %v (%v)", name, files, err)
			}
		})
	}
	group.Wait()
}

func TestPruneDeletesOnlyWhatIsOldAndNotKept(t *testing.T) {
	r := track(t, workspace(t, smallRepo), "echo x >>b")
	pruneAndDiff := func(age time.Duration, keep ...*gittype.Snapshot) error {
		entries, err := os.ReadDir(r.tracker.dir)
		check(t, err)
		for _, entry := range entries {
			check(t, os.Chtimes(filepath.Join(r.tracker.dir, entry.Name()), time.Time{}, time.Now().Add(-age)))
		}
		check(t, r.tracker.Prune(t.Context(), keep))
		_, err = NewTracker(r.tracker.dir).Diff(t.Context(), r.before, r.after, nil)
		return err
	}
	check(t, pruneAndDiff(0))
	check(t, pruneAndDiff(2*pruneGrace, r.before, r.after))
	if err := pruneAndDiff(2 * pruneGrace); !fault.Is(err, fault.NotFound) {
		t.Errorf("after pruning: %v, want not found", err)
	}
	same(t, "files left", contents(t, r.tracker.dir), map[string]string{})
	again, err := r.tracker.Take(t.Context(), r.after.Root)
	check(t, err)
	diff, err := r.tracker.Diff(t.Context(), r.before, again, nil)
	check(t, err)
	same(t, "diff to a new snapshot", diff, r.diff)
}

func BenchmarkTenThousandFiles(b *testing.B) {
	dir := workspace(b, "git init -q; for d in $(seq 200); do mkdir $d; for f in $(seq 50); do echo $d $f >$d/$f; done; done; "+
		"find . -type f -exec touch -t 202001010000 {} +"+commit)
	tracker := NewTracker(b.TempDir())
	take := func(b *testing.B) {
		_, err := tracker.Take(b.Context(), dir)
		check(b, err)
	}
	b.Run("git status", func(b *testing.B) {
		for b.Loop() {
			shell(b, dir, "exec git status")
		}
	})
	b.Run("unchanged", func(b *testing.B) {
		take(b)
		for b.Loop() {
			take(b)
		}
	})
	b.Run("one file changed", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			check(b, os.WriteFile(filepath.Join(dir, "1/1"), fmt.Append(nil, i), 0o600))
			take(b)
		}
	})
}
