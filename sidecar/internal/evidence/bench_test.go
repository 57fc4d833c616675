//go:build unix

package evidence_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/evidence"
	"dsh-mcp/sidecar/internal/run"
)

// TestMain keeps the developer's own git settings out of the tests.
func TestMain(m *testing.M) {
	for _, setting := range []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "XDG_CONFIG_HOME=" + os.DevNull} {
		name, value, _ := strings.Cut(setting, "=")
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// bench is an engine on the clock that stamps files.
type bench struct{ *enginetest.Bench }

const (
	commit    = "\ngit add -A; git -c user.name=test -c user.email=test@example.invalid commit -qm commit\n"
	smallRepo = "git init -q; mkdir sub; seq 20 >a; echo b >b; echo c >sub/c; echo .env >.gitignore; echo SECRET=1 >.env" + commit
)

// newBench returns a bench in whose folder the user has run a script.
func newBench(t *testing.T, script string) bench {
	t.Helper()
	t.Parallel()
	b := bench{enginetest.New(t, "")}
	b.user(script)
	return b
}

// user runs a script as the user, apart from what comes before and after by more than a tick of the files' clock.
func (b bench) user(script string) string {
	b.T.Helper()
	const tick = 15 * time.Millisecond
	time.Sleep(tick)
	defer time.Sleep(tick)
	cmd := exec.CommandContext(b.T.Context(), "sh", "-ec", script)
	cmd.Dir = b.Cwd
	out, err := cmd.CombinedOutput()
	if err != nil {
		b.T.Fatalf("%s\n%v: %s", script, err, out)
	}
	return string(out)
}

func (b bench) run(steps ...model.Step) *run.Record {
	b.T.Helper()
	return b.Complete(b.Task(steps...))
}

// changes joins all the pages of a session's changes.
func (b bench) changes(record *run.Record, query evidence.Query) (whole evidence.Page) {
	b.T.Helper()
	query.SessionID, query.PageBytes = record.SessionID, 24_000
	for more := true; more; more = query.Cursor != "" {
		page, err := b.Evidence.Changes(b.T.Context(), b.Caller, query)
		b.Must(err)
		whole.Summary, whole.Files, whole.Diff = page.Summary, append(whole.Files, page.Files...), whole.Diff+page.Diff
		query.Cursor = page.NextCursor
	}
	return whole
}

// want checks a session's files, written as "a:tool b>c:command", with "!" and the reason after one that has no diff.
func (b bench) want(record *run.Record, files string) evidence.Page {
	b.T.Helper()
	page := b.changes(record, evidence.Query{})
	enginetest.Equal(b.Bench, filesOf(page), files)
	return page
}

func filesOf(page evidence.Page) string {
	var words []string
	for _, file := range page.Files {
		word := strings.TrimPrefix(file.From+">", ">") + file.Path + ":" + file.By
		words = append(words, word+map[bool]string{true: "!" + file.Reason}[file.Undiffed])
	}
	return strings.Join(words, " ")
}

func (b bench) lacks(text, part string) {
	b.T.Helper()
	if strings.Contains(text, part) {
		b.T.Errorf("%q is in:\n%s", part, text)
	}
}

// await polls until a condition holds.
func (b bench) await(what string, holds func() bool) {
	b.T.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.T.Fatalf("waited in vain for %s", what)
		}
	}
}
