package engine_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"dsh-mcp/internal/model"
	et "dsh-mcp/sidecar/internal/engine/enginetest"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
)

func TestCensus(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		b.Complete(b.Task())
		b.Reboot(time.Second)
		b.Start(b.Task(model.Sleep(time.Hour)))
		census := b.Census(b.T.Context())
		et.Equal(b, fmt.Sprint(census.ActiveTurns, *census.Sessions, *census.Live, census.Owned), "1 2 1 2")
	})
}

func TestPruningSparesWhatIsUnfinished(t *testing.T) {
	et.Test(t, `{"keepRuns": 1}`, func(b *et.Bench) {
		long := b.Start(b.Task(model.Sleep(2 * time.Hour)))
		old, newest := b.Complete(b.Task()), b.Complete(b.Task())
		time.Sleep(61 * time.Minute)
		_, err := b.Reports.Run(b.T.Context(), b.Caller, old.ID)
		b.WantError(err, fault.NotFound, "pruned")
		b.Ended(newest, run.Completed)
		b.Ended(long, run.Completed)
	})
}

func TestADamagedStoreIsSetAside(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		earlier := b.Complete(b.Task())
		b.Kill()
		b.Must(os.WriteFile(filepath.Join(b.Dir, "runs.db"), []byte("These are not the bytes of a database, though there are enough of them."), 0o600))
		b.Open()
		health := b.StoreHealth(b.T.Context())
		et.Equal(b, health.OK, true)
		b.Contains(health.Warning, "runs.db.damaged-")
		b.Complete(b.Next(earlier))
	})
}

func TestRunsAreTakenUpOnceTheStoreCanBeRead(t *testing.T) {
	et.Test(t, "", func(b *et.Bench) {
		first := b.Complete(b.Task())
		leased := b.Next(first, model.Sleep(time.Minute))
		leased.Exclusive, leased.PermissionPreset = true, "read-only"
		b.Start(leased)
		b.Kill()
		path := filepath.Join(b.Dir, "runs.db")
		b.Must(os.Rename(path, path+".away"))
		b.Must(os.Mkdir(path, 0o700))
		b.Open()
		time.Sleep(10 * time.Second)
		b.Contains(b.StoreHealth(b.T.Context()).Error, path)
		b.Refused(b.Task(), fault.StoreFailed, path)

		b.Must(os.Remove(path))
		b.Must(os.Rename(path+".away", path))
		time.Sleep(2 * time.Minute)
		et.Equal(b, b.Permission(first.SessionID), "workspace-write")
	})
}
