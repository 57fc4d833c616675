package git

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"dsh-mcp/sidecar/internal/git/gittype"

	"github.com/google/go-cmp/cmp"
)

// TestMain keeps the developer's own git settings out of the tests.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{
		"GIT_CONFIG_GLOBAL": os.DevNull, "GIT_CONFIG_NOSYSTEM": "1", "XDG_CONFIG_HOME": os.DevNull,
		"GIT_AUTHOR_NAME": "test", "GIT_AUTHOR_EMAIL": "test@example.invalid",
		"GIT_COMMITTER_NAME": "test", "GIT_COMMITTER_EMAIL": "test@example.invalid",
	} {
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

func shell(t testing.TB, dir, script string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s\n%v: %s", script, err, out)
	}
	return string(out)
}

// workspace returns a new directory, with an awkward name, in which script has run.
func workspace(t testing.TB, script string) string {
	t.Helper()
	parent, err := realPath(t.TempDir())
	check(t, err)
	dir := filepath.Join(parent, `w: "中"`)
	check(t, os.Mkdir(dir, 0o700))
	shell(t, dir, script)
	return dir
}

const (
	commit    = "\ngit add -A; git commit -qm commit\n"
	smallRepo = "git init -q -b main; mkdir sub; seq 20 >a; echo b >b; echo c >sub/c; echo '*.log' >.gitignore" + commit
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// contents describes each file under dir, but for those in a .git below it.
func contents(t testing.TB, dir string) map[string]string {
	t.Helper()
	found := map[string]string{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		full := filepath.Join(dir, name)
		switch {
		case err != nil:
		case entry.Name() == ".git" && entry.IsDir():
			return fs.SkipDir
		case entry.Type() == fs.ModeSymlink:
			found[name], err = os.Readlink(full)
		case entry.Type().IsRegular() && entry.Name() != ".git":
			content, info, err := readMetadata(full)
			check(t, err)
			found[name] = (info.Mode() & 0o100).String() + string(content)
		}
		return err
	}))
	return found
}

func apply(t testing.TB, dir, diff string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "git", "apply", "--whitespace=nowarn")
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(diff)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("git apply: %v: %s\n%s", err, out, diff)
	}
}

// summary writes files as "a:added b:modified", with "!" after one that has no diff.
func summary(files []File) string {
	var words []string
	for _, file := range files {
		words = append(words, file.Path+":"+file.Status+map[bool]string{true: "!"}[file.Undiffed])
	}
	return strings.Join(words, " ")
}

// run is a script's run between two snapshots.
type run struct {
	tracker       *Tracker
	before, after *gittype.Snapshot
	files, diff   string
}

func track(t testing.TB, cwd, script string) run {
	t.Helper()
	r := run{tracker: NewTracker(filepath.Join(t.TempDir(), "snapshots"))}
	var err error
	r.before, err = r.tracker.Take(t.Context(), cwd)
	check(t, err)
	shell(t, cwd, script)
	r.after, err = r.tracker.Take(t.Context(), cwd)
	check(t, err)
	files, err := r.tracker.Files(t.Context(), r.before, r.after)
	check(t, err)
	r.files = summary(files)
	r.diff, err = r.tracker.Diff(t.Context(), r.before, r.after, nil)
	check(t, err)
	return r
}
