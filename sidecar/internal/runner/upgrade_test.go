package runner_test

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/internal/auth/access"
	. "dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/run"
)

// Version 0.1.0 left its queued prompts in the Harness's inbox, and had no states.
func TestRunsThatVersion010LeftUnfinishedAreFinished(t *testing.T) {
	Test(t, "", func(b *Bench) {
		b.Kill()
		ctx, host := b.T.Context(), b.Harness.Connect()
		header, err := host.Create(ctx, cordis.NewSession{Cwd: b.Cwd})
		b.Must(err)
		_, err = host.SetPermission(ctx, header.ID, access.ReadOnly, true)
		b.Must(err)
		for _, prompt := range [][2]string{{"first", model.Script(model.Sleep(time.Minute), model.Say("One."))}, {"second", model.Script(model.Say("Two."))}} {
			b.Must(host.Prompt(ctx, cordis.Prompt{SessionID: header.ID, RequestID: prompt[0], Content: []cordis.Part{{Type: cordis.PartText, Text: prompt[1]}}}))
		}

		b.Dir = b.TempDir()
		empty, err := os.ReadFile("../store/testdata/format-1.db")
		b.Must(errors.Join(err, os.WriteFile(filepath.Join(b.Dir, "runs.db"), empty, 0o600)))
		db, err := sql.Open("sqlite", filepath.Join(b.Dir, "runs.db"))
		b.Must(err)
		_, err = db.Exec(`DELETE FROM runs`)
		b.Must(err)
		for id, fields := range map[string]string{
			"first":    `"admission":"accepted","prompts":[{"requestId":"first","doubtUntil":5}],"lease":{"previous":"workspace-write","granted":"read-only"}`,
			"second":   `"admission":"pending","prompts":[{"requestId":"second","doubtUntil":5}]`,
			"lost":     `"admission":"unknown","prompts":[{"requestId":"lost","doubtUntil":5}]`,
			"reserved": `"admission":"pending"`,
		} {
			_, err = db.Exec(`INSERT INTO runs (id, session_id, service_id, repository, started_at, unsettled, written_at, doc) VALUES (?, ?, '', '', 1, 1, ?, ?)`,
				id, header.ID, time.Now().UnixMilli(),
				fmt.Sprintf(`{"id":%q,"sessionId":%q,"callerId":"tester","startedAt":1,"cwd":%q,"takesSlot":true,%s}`, id, header.ID, b.Cwd, fields))
			b.Must(err)
		}
		b.Must(db.Close())

		b.Open()
		Equal(b, b.Ended(&run.Record{ID: "first"}, run.Completed).Outcome.Text(), "One.")
		Equal(b, b.Ended(&run.Record{ID: "second"}, run.Completed).Outcome.Text(), "Two.")
		b.Failed(&run.Record{ID: "lost"}, run.CodeNeverDelivered)
		b.Failed(&run.Record{ID: "reserved"}, run.CodeNeverDelivered)
		Equal(b, b.Permission(header.ID), access.WorkspaceWrite)
		b.WantQuiet()
	})
}
