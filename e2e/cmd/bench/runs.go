package main

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"
	_ "modernc.org/sqlite"

	"dsh-mcp/e2e/internal/history"
	"dsh-mcp/e2e/internal/rig"
)

func startAmongRuns(l *lab) []row {
	ours := func(h *host) sampler {
		return func() time.Duration {
			began := time.Now()
			run := h.mcp.Call(l.t, "dsh_run_prompt", rig.Object{"prompt": trivialPrompt, "cwd": h.Cwd, "wait": false})
			defer h.turnEnd(run.Get("sessionId").Str)
			return time.Since(began)
		}
	}
	native := func(h *host) sampler {
		return func() time.Duration {
			began := time.Now()
			defer h.turnEnd(h.startNatively(rig.Object{"cwd": h.Cwd}, trivialPrompt))
			return time.Since(began)
		}
	}
	few, many := l.few(), l.many()
	took := l.interleave(5, 41, ours(many.ours), native(many.stock), ours(few.ours), native(few.stock))
	return []row{{
		name:     "Starting a run among 2,000 stored runs, over 200",
		subject:  duration(took[0]) + " / " + duration(took[2]),
		baseline: "native " + duration(took[1]) + " / " + duration(took[3]),
		figure:   (took[0].Seconds() / took[2].Seconds()) / (took[1].Seconds() / took[3].Seconds()),
		limit:    1.1,
	}}
}

// storeRuns makes one real run, and gives each session a copy of its rows in the run store.
// It leaves the Harness stopped, and without that run's session.
func storeRuns(t rig.T, h *host, sessions []history.Session) {
	h.boot()
	sessionID := h.runPrompt(h.Cwd, trivialPrompt).Get("sessionId").Str
	h.Stop(t)
	rig.Must(t, os.RemoveAll(filepath.Join(h.Home, "sessions")))

	ctx := context.Background()
	db, err := sql.Open("sqlite", filepath.Join(h.StateDir(), "runs.db"))
	rig.Must(t, err)
	defer db.Close()
	tx, err := db.BeginTx(ctx, nil)
	rig.Must(t, err)
	var runID, operationID string
	rig.Must(t, tx.QueryRowContext(ctx, "SELECT run_id, id FROM operations").Scan(&runID, &operationID))
	for _, table := range []string{"runs", "operations", "owners"} {
		var columns string
		rig.Must(t, tx.QueryRowContext(ctx, "SELECT group_concat(name) FROM pragma_table_info(?) WHERE name != 'serial'", table).Scan(&columns))
		var values []string
		for column := range strings.SplitSeq(columns, ",") {
			values = append(values, fmt.Sprintf("replace(replace(replace(%s, ?1, ?2), ?3, ?4), ?5, ?6)", column))
		}
		copyFirst := fmt.Sprintf("INSERT INTO %[1]s (%[2]s) SELECT %[3]s FROM %[1]s WHERE rowid = 1", table, columns, strings.Join(values, ", "))
		for _, session := range sessions {
			derived := func(id string) string { return uuid.NewSHA1(uuid.Nil, []byte(session.ID+id)).String() }
			_, err := tx.ExecContext(ctx, copyFirst, sessionID, session.ID, runID, derived(runID), operationID, derived(operationID))
			rig.Must(t, err)
		}
	}
	rig.Must(t, tx.Commit())
}
