package main

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"time"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
)

// inboxOf boots a Harness whose store has that many copies of one run, a minute apart and in ten
// folders. One in three is cancelled, and those in the last folder are the oldest.
func inboxOf(l *lab, runs int) *host {
	h := l.newHost(rig.Object{"keepRuns": 0, "keepRunsDays": 0})
	h.boot()
	h.runPrompt(h.Cwd, trivialPrompt)
	h.Stop(l.t)
	db, err := sql.Open("sqlite", filepath.Join(h.StateDir(), "runs.db"))
	rig.Must(l.t, err)
	_, err = db.Exec(`
		WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < ?1 - 1)
		INSERT INTO runs (id, session_id, service_id, repository, started_at, finished_at, unsettled, written_at, caller_id, folder, verdict, doc)
		SELECT id || n, session_id, '', '', started_at - n * 60000, finished_at - n * 60000, 0, written_at, caller_id,
			folder || iif(n > ?1 - 100, 'old', n % 9) || '/', iif(n % 3, verdict, 'cancelled'),
			json_set(doc, '$.id', id || n, '$.startedAt', started_at - n * 60000, '$.outcome.verdict', iif(n % 3, verdict, 'cancelled'))
		FROM runs CROSS JOIN copies WHERE serial = 1`, runs)
	rig.Must(l.t, err)
	rig.Must(l.t, db.Close())
	h.boot()
	return h
}

func inbox(l *lab) []row {
	few, many := inboxOf(l, 1000), inboxOf(l, 100_000)
	defer few.Stop(l.t)
	defer many.Stop(l.t)
	compare := func(want int64, arguments func(cwd string) rig.Object) []time.Duration {
		page := func(h *host) sampler {
			return burst(20, h.call("dsh_list_runs", arguments(h.Cwd), func(result gjson.Result) bool { return result.Get("runs.#").Int() == want }))
		}
		return l.interleave(2, 11, page(many), page(few))
	}
	plain := compare(20, func(string) rig.Object { return rig.Object{} })
	filtered := [][]time.Duration{
		compare(20, func(cwd string) rig.Object { return rig.Object{"cwd": cwd} }),
		compare(20, func(cwd string) rig.Object { return rig.Object{"cwd": filepath.Join(cwd, "old")} }),
		compare(20, func(cwd string) rig.Object { return rig.Object{"cwd": cwd, "since": "1d", "status": "cancelled"} }),
		compare(0, func(string) rig.Object { return rig.Object{"status": "error"} }),
		compare(0, func(string) rig.Object { return rig.Object{"status": "needsInput"} }),
	}
	var rows []row
	for _, took := range filtered {
		rows = append(rows, ratio(fmt.Sprintf("The same, with the worst of %d filters", len(filtered)), took[0], "1,000 runs", took[1], 1.5))
	}
	return []row{ratio("First page of dsh_list_runs, at 100,000 runs", plain[0], "1,000 runs", plain[1], 1.5), worst(rows)}
}
