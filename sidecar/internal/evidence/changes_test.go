//go:build unix

package evidence_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/auth/access"
	. "dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/evidence"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fake"
	"dsh-mcp/sidecar/internal/run"
	"dsh-mcp/sidecar/internal/store"
)

func TestWhateverAFileToolWroteIsNamed(t *testing.T) {
	b := newBench(t, smallRepo+"ln -s sub/c link")
	outside := filepath.Join(b.TempDir(), "outside")
	request := b.Task(model.Read(".env"), model.Write(".env", "SECRET=2\n"), model.Write(outside, "SECRET"), model.Write(".git/SECRET", "x"),
		model.Read("link"), model.Write("link", "through\n"), model.Read("b"), model.Write("b", "b\n"))
	request.PermissionPreset = access.FullAccess
	record := b.Complete(request)
	Equal(b.Bench, strings.Join(record.Outcome.Digest.FilesChanged, " "), ".env .git/SECRET "+outside+" sub/c")
	page := b.want(record, ".env:tool!ignored .git/SECRET:tool!ignored "+outside+":tool!outside sub/c:tool")
	b.lacks(page.Diff, "SECRET")
	b.Contains(strings.Join(page.Notes, " "), "ignored or private: .env")

	_, changes, err := b.Evidence.ChangesOf(t.Context(), record)
	b.Must(err)
	before, err := b.Evidence.Snapshots.Read(changes[0].Before)
	b.Must(err)
	Equal(b.Bench, string(before), "SECRET=1\n")
}

func TestANestedRepositorysOwnRulesKeepAFileOutOfTheDiff(t *testing.T) {
	b := newBench(t, smallRepo+"git init -q inner; echo key >inner/.gitignore")
	b.lacks(b.want(b.run(model.Write("inner/key", "SECRET"), model.Write("inner/plain", "x")), "inner/key:tool!ignored inner/plain:tool").Diff, "SECRET")
}

func TestOurOwnFilesAreNeverShown(t *testing.T) {
	b := newBench(t, "true")
	// The test's folders, ours among them, are side by side.
	b.Cwd = filepath.Dir(b.Cwd)
	b.user("git init -q")
	token := filepath.Join(b.Dir, "token")
	record := b.run(model.Bash("echo x >mine; echo SECRET >"+token+"2"), model.Write(token, "SECRET"))
	b.lacks(b.want(record, filepath.Base(b.Dir)+"/token:tool!ignored mine:command").Diff, "SECRET")
}

func TestALimitedTokenSeesNothingOutsideItsRoots(t *testing.T) {
	b := newBench(t, smallRepo)
	request := b.Task(model.Bash("echo agent >>c; touch begun; until [ -e ../.git/go ]; do sleep 0.01; done"))
	request.Cwd = filepath.Join(b.Cwd, "sub")
	secret, err := b.Auth.CreateToken(t.Context(), "ci", access.WorkspaceWrite, []string{request.Cwd})
	b.Must(err)
	b.Caller, _ = b.Auth.TokenHolder(t.Context(), secret)
	request.Caller = b.Caller
	record := b.Start(request)
	b.await("the command", func() bool { return b.Exists("sub/begun") })
	b.user("echo SECRET | tee -a a sub2; touch .git/go")
	Equal(b.Bench, fmt.Sprint(b.Ended(record, run.Completed).Outcome.Digest.FilesChanged), "[sub/begun sub/c]")
	b.want(record, "sub/begun:command sub/c:command")
}

func TestAStoredDiffOutlastsItsRepositoryAndGoesWithItsRun(t *testing.T) {
	b := newBench(t, smallRepo+"echo dirty >untouched")
	request := b.Task(model.Bash("echo agent >>c"))
	request.Cwd = filepath.Join(b.Cwd, "sub")
	record := b.Complete(request)
	diff := b.want(record, "sub/c:command").Diff
	b.user("rm -rf .git sub")
	kept := func() string {
		b.Restart()
		b.user("find '" + b.Dir + "/snapshots' -exec touch -c -t 202001010000 {} + || true")
		b.Must(b.Evidence.Prune(t.Context()))
		return strings.TrimSpace(b.user("find '" + b.Dir + "/snapshots' -type f | wc -l"))
	}
	Equal(b.Bench, kept(), "3") // the list, and two versions
	page := b.want(record, "sub/c:command")
	Equal(b.Bench, page.Diff+page.Root, diff+b.Cwd)
	b.Must(b.Store.Write(t.Context(), func(tx *store.Tx) error { return tx.DeleteRun(record.ID) }))
	Equal(b.Bench, kept(), "0")
}

func TestOneRunOrSomePathsOrOnlyTheCounts(t *testing.T) {
	b := newBench(t, smallRepo)
	first := b.run(model.Bash("echo one | tee -a b sub/c"))
	b.user("echo mine >>b")
	second := b.Complete(b.Next(first, model.Bash("echo two >>b; mv a sub/moved")))
	b.want(first, "b:shared sub/c:command a>sub/moved:command")
	for _, c := range []struct {
		query evidence.Query
		want  string
	}{
		{evidence.Query{RunID: first.ID}, "b:command sub/c:command"},
		{evidence.Query{RunID: second.ID}, "b:command a>sub/moved:command"},
		{evidence.Query{Paths: []string{"./sub/"}}, "sub/c:command a>sub/moved:command"},
		{evidence.Query{Paths: []string{"a", filepath.Join(b.Cwd, "b")}}, "b:shared a>sub/moved:command"},
	} {
		page := b.changes(first, c.query)
		Equal(b.Bench, filesOf(page), c.want)
		Equal(b.Bench, strings.Count(page.Diff, "diff --git"), 2)
	}
	b.Contains(fmt.Sprint(b.changes(first, evidence.Query{Paths: []string{"su"}}).Notes), "No changed file is at su")
	stat := b.changes(first, evidence.Query{Stat: true})
	Equal(b.Bench, fmt.Sprint(stat.FileCount, stat.Insertions, stat.Deletions, stat.Diff), "3 4 0")
	_, err := b.Evidence.Changes(t.Context(), b.Caller, evidence.Query{SessionID: first.SessionID, RunID: "other"})
	b.WantError(err, fault.NotFound, "has no run")
}

func TestPagesFitAndLaterOnesCompareNothingAgain(t *testing.T) {
	b := newBench(t, smallRepo)
	records := []*run.Record{
		b.run(model.Bash(`touch $(seq -f f%g 200); yes '"长"' | head -n 9000 | tr -d '\n' >line`)),
		b.run(model.Bash(`yes $(printf '\033\033\033') | head -n 9000 >escapes`)),
	}
	const size = 10_000
	var queries []evidence.Query
	var pages [][]evidence.Page
	read := func(i int) {
		page, err := b.Evidence.Changes(t.Context(), b.Caller, queries[i])
		b.Must(err)
		if encoded, _ := json.MarshalIndent(page, "", "  "); len(encoded) > size {
			t.Errorf("a page has %d bytes", len(encoded))
		}
		queries[i].Cursor, pages[i] = page.NextCursor, append(pages[i], page)
	}
	var want []evidence.Page
	for i, record := range records {
		want, queries, pages = append(want, b.changes(record, evidence.Query{})), append(queries, evidence.Query{SessionID: record.SessionID, PageBytes: size}), append(pages, nil)
		read(i)
	}
	_, err := b.Evidence.Changes(t.Context(), b.Caller, evidence.Query{SessionID: records[0].SessionID, Cursor: queries[1].Cursor})
	b.WantError(err, fault.Invalid, "start again")

	b.Must(os.RemoveAll(b.Evidence.Snapshots.ObjectDir()))
	defer b.Harness.Intercept(func(call fake.Call) *fake.Fault {
		if call.Method == "Log" {
			t.Error("a later page read the log")
		}
		return nil
	})()
	for turn := 0; queries[0].Cursor+queries[1].Cursor != ""; turn++ {
		if queries[turn%2].Cursor != "" {
			read(turn % 2)
		}
	}
	for i := range records {
		var whole evidence.Page
		for _, page := range pages[i] {
			whole.Files, whole.Diff = append(whole.Files, page.Files...), whole.Diff+page.Diff
		}
		if len(pages[i]) < 5 || filesOf(whole) != filesOf(want[i]) || whole.Diff != want[i].Diff || len(whole.Diff) != want[i].DiffBytes {
			t.Errorf("%d pages join to %d files and %d bytes, want %d and %d", len(pages[i]), len(whole.Files), len(whole.Diff), want[i].FileCount, want[i].DiffBytes)
		}
	}
}

func TestEditsFromThePageJoinThoseOfTheRuns(t *testing.T) {
	b := newBench(t, smallRepo)
	record := b.run(model.Bash("echo run >>a"))
	b.Harness.TypeOnPage(t, record.SessionID, model.Script(model.Read("a"), model.Edit("a", "17\n", "page\n"), model.Write("new", "x"), model.Bash("touch unseen")))
	b.await("the turn", func() bool {
		turns := b.Harness.Turns(record.SessionID)
		return len(turns) == 2 && turns[1].End != ""
	})
	page := b.want(record, "a:tool new:tool")
	b.Contains(page.Diff, "+page", "+run")
	b.Contains(fmt.Sprint(page.Notes), "from the Harness page")
	Equal(b.Bench, filesOf(b.changes(record, evidence.Query{RunID: record.ID})), "a:command")
}

func TestWithoutGitTheDiffIsAsTheRunLeftTheFiles(t *testing.T) {
	b := newBench(t, "seq 30 >edited; echo gone >gone")
	record := b.run(model.Read("edited"), model.Edit("edited", "17\n", "seventeen\n"), model.Write("a dir/新", "x"), model.Write("temporary", "x"),
		model.Read("gone"), model.Edit("gone", "gone", "going"), model.Bash("rm gone temporary"))
	b.user("echo mine >>edited")
	page := b.want(record, "a dir/新:tool edited:tool gone:tool")
	Equal(b.Bench, page.Source, evidence.FromFileTools)
	b.Contains(page.Diff, "-17\n+seventeen\n", "-gone\n")
	b.lacks(page.Diff, "mine")
}
