//go:build unix

package evidence_test

import (
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dsh-mcp/cordis"
	. "dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/evidence"
	"dsh-mcp/sidecar/internal/run"
)

// storedByFirstRelease returns a bench with the store and the snapshots that 0.1.0 wrote for two runs
// of one session, after the user has run a script beside their repository. changes.diff is what it then gave.
func storedByFirstRelease(t *testing.T, script string) (b bench, session *run.Record) {
	t.Helper()
	t.Parallel()
	b = bench{New(t, `{"keepRunsDays": 0}`)}
	b.Kill()
	archive, err := filepath.Abs("testdata/stored-by-0.1.0.tar.gz")
	b.Must(err)
	b.user("tar -xozf '" + archive + "'; rm -rf '" + b.Dir + "'/*; mv state/* '" + b.Dir + "';" + script)
	header, err := b.Harness.Connect().Create(t.Context(), cordis.NewSession{Cwd: b.Cwd})
	b.Must(err)

	// Only the folder and the session's id differ from when they were written.
	db, err := sql.Open("sqlite", filepath.Join(b.Dir, "runs.db"))
	b.Must(err)
	_, err = db.ExecContext(t.Context(), `UPDATE runs SET session_id = ?1, doc = replace(replace(doc, session_id, ?1), '/tmp/fixture', ?2)`, header.ID, b.Cwd)
	b.Must(err)
	b.Must(db.Close())
	b.Open()
	return b, &run.Record{SessionID: header.ID}
}

func TestTheDiffsOfTheFirstReleaseStayReadable(t *testing.T) {
	b, session := storedByFirstRelease(t, "")
	const files = "a.txt:command b.txt:command blob:command huge:command!large new.txt:command sub/c.txt>sub/d.txt:command"
	page := b.want(session, files)
	Equal(b.Bench, page.Root+" "+page.Source, filepath.Join(b.Cwd, "repo")+" git")
	// It had a rename as a deletion and an addition, which come last.
	theirs, _, _ := strings.Cut(b.user("cat changes.diff"), "diff --git a/sub/c.txt")
	ours, _, _ := strings.Cut(page.Diff, "diff --git a/sub/c.txt")
	Equal(b.Bench, ours, theirs)

	runs, err := b.Store.RunsIn(t.Context(), session.SessionID, 1)
	b.Must(err)
	Equal(b.Bench, filesOf(b.changes(session, evidence.Query{RunID: runs[0].ID})), "a.txt:command b.txt:command huge:command!large")

	b.Must(b.Evidence.Prune(t.Context()))
	Equal(b.Bench, b.Evidence.Snapshots.HasTrees(), false)
	b.Must(os.RemoveAll(page.Root))
	Equal(b.Bench, b.want(session, files).Diff, page.Diff)
}

func TestTheFirstReleasesSnapshotsWaitForARepositoryThatIsAway(t *testing.T) {
	b, session := storedByFirstRelease(t, "mv repo away")
	b.Contains(strings.Join(b.want(session, "").Notes, " "), "has been moved or deleted")
	b.Contains(b.Evidence.Prune(t.Context()).Error(), "has been moved or deleted")
	b.user("mv away repo")
	b.Contains(b.changes(session, evidence.Query{}).Diff, "+agent\n+second\n")
}
