//go:build unix

package store

import (
	"cmp"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"dsh-mcp/sidecar/internal/run"
)

var allVerdicts = []run.Verdict{"", run.Completed, run.Failed}

func TestNewestRunsPagesWhatAScanFinds(t *testing.T) {
	s, random := open(t, newPath(t)), rand.New(rand.NewPCG(1, 2))
	folders := []string{"/", "/a", "/a/b", "/a-b", "/ab", "/a/汉字", "/a%", "/z"}
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	var all []run.Record
	for i := range 200 {
		record := run.Record{
			ID: fmt.Sprintf("%03d", i), SessionID: pick("s", "s", "s", ""), CallerID: pick("x", "y"), Folder: pick(folders...),
			StartedAt: 1 + random.Int64N(30),
		}
		must(t, add(t, s, record))
		if verdict := allVerdicts[random.IntN(3)]; verdict != "" {
			record.Outcome = &run.Outcome{Verdict: verdict}
			must(t, add(t, s, record))
		}
		all = append(all, record)
	}
	slices.SortFunc(all, func(a, b run.Record) int {
		return cmp.Or(cmp.Compare(b.StartedAt, a.StartedAt), cmp.Compare(b.ID, a.ID))
	})
	for range 150 {
		filter := RunFilter{
			Verdicts: allVerdicts[random.IntN(3):], CallerID: pick("", "", "x", "nobody"), Folder: pick("", pick(folders...)),
			IDPrefix: pick("", "", "", "1", "05"), Since: random.Int64N(20),
		}
		var want, got []string
		for _, r := range all {
			verdict := cmp.Or(r.Outcome, &run.Outcome{}).Verdict
			if r.SessionID != "" && slices.Contains(filter.Verdicts, verdict) && cmp.Or(filter.CallerID, r.CallerID) == r.CallerID &&
				strings.HasPrefix(r.Folder+"/", strings.TrimSuffix(filter.Folder, "/")+"/") && strings.HasPrefix(r.ID, filter.IDPrefix) &&
				(verdict == "" || r.StartedAt >= filter.Since) {
				want = append(want, r.ID+" "+r.Folder)
			}
		}
		for after, more := (RunCursor{}), true; more; {
			page, err := s.NewestRuns(t.Context(), filter, after, 17)
			must(t, err)
			for _, listed := range page {
				got, after = append(got, listed.ID+" "+listed.Folder), RunCursor{listed.StartedAt, listed.Serial}
			}
			more = len(page) == 17
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%+v:\n got %v\nwant %v", filter, got, want)
		}
	}
}

func TestAnOldRunInAWorktreeIsListedUnderItsOrigin(t *testing.T) {
	path := newPath(t)
	db, err := sql.Open("sqlite", path)
	must(t, err)
	_, err = db.Exec(migrations[0] + `PRAGMA user_version = 1;
		INSERT INTO runs SELECT NULL, key, value ->> 'sessionId', '', '', key + 1, 1, 0, 1, json_set(value, '$.outcome.verdict', 'completed')
		FROM json_each('[{"sessionId":"a","cwd":"/w/1/sub","worktree":{"path":"/w/1","cwd":"/w/1/sub","repo":"/repo"}},
			{"sessionId":"a","cwd":"/w/1/sub"}, {"sessionId":"b","cwd":"/repo"}, {"sessionId":"c","cwd":"/other"}]')`)
	must(t, cmp.Or(err, db.Close()))
	listed, err := open(t, path).NewestRuns(t.Context(), RunFilter{Verdicts: allVerdicts, Folder: "/repo"}, RunCursor{}, 9)
	must(t, err)
	var folders []string
	for _, r := range listed {
		folders = append(folders, r.Folder)
	}
	if want := []string{"/repo", "/repo/sub", "/repo/sub"}; !slices.Equal(folders, want) {
		t.Errorf("got %v, want %v", folders, want)
	}
}
