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

// summary writes files as "a:added b>c:renamed", with "!" and the reason after one that has no diff.
func summary(files []File) string {
	var words []string
	for _, file := range files {
		word := strings.TrimPrefix(file.From+">", ">") + file.Path + ":" + file.Status
		words = append(words, word+map[bool]string{true: "!" + file.Reason}[file.Undiffed])
	}
	return strings.Join(words, " ")
}

// run is what a watch saw of some scripts.
type run struct {
	store       *Store
	watch       *Watch
	changes     []gittype.Change
	files, diff string
}

func track(t testing.TB, cwd, script string, hidden ...string) *run {
	t.Helper()
	r := &run{store: NewStore(filepath.Join(t.TempDir(), "snapshots"))}
	var err error
	r.watch, err = r.store.BeginWatch(t.Context(), "run", cwd, Bounds{Private: hidden})
	check(t, err)
	return r.then(t, cwd, script)
}

// then runs a further script, and describes all that has changed since the first.
func (r *run) then(t testing.TB, cwd, script string) *run {
	t.Helper()
	shell(t, cwd, script)
	check(t, r.watch.Scan(t.Context()))
	var changes []gittype.Change
	for _, sighting := range r.watch.Sightings {
		changes = append(changes, sighting.Change)
	}
	var err error
	r.changes, err = r.watch.Complete(Combine(changes))
	check(t, err)
	r.files, r.diff = r.describe(t, r.changes)
	return r
}

func (r *run) describe(t testing.TB, changes []gittype.Change) (summed, diff string) {
	t.Helper()
	files, err := r.store.Files(t.Context(), changes)
	check(t, err)
	diff, err = r.store.Patch(t.Context(), r.watch.Root, files)
	check(t, err)
	return summary(files), diff
}

// textOf returns the kept bytes of a version, or "(lost)".
func textOf(t testing.TB, store *Store, version gittype.Version) string {
	t.Helper()
	if version.Lost {
		return "(lost)"
	}
	content, err := store.Read(version)
	check(t, err)
	return string(content)
}
