package profile

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"dsh-mcp/cordis/patch"
	"dsh-mcp/sidecar/internal/base/file"
	"dsh-mcp/sidecar/internal/endpoint"
)

func TestUpdateReportsWhatTheSidecarStates(t *testing.T) {
	const (
		old    = `{"keepRuns":1,"token":"computed"}`
		wanted = `{"keepRuns":2,"token":"computed"}`
		other  = `{"keepRuns":1,"searchIndex":false,"token":"computed"}`
	)
	for name, c := range map[string]struct {
		inFile string
		// stated is at the start, after a second, and once the file has been touched.
		stated   [3]string
		unloaded bool
		want     Reload
	}{
		"loaded at once":                    {inFile: "1", stated: [3]string{old, wanted}, want: Reloaded},
		"dropped behind another write":      {inFile: "1", stated: [3]string{old, other, wanted}, want: Reloaded},
		"only the other write ever loads":   {inFile: "1", stated: [3]string{old, other}, want: NotSeen},
		"repeated after it was dropped":     {inFile: "2", stated: [3]string{other, "", wanted}, want: Reloaded},
		"repeated while it is in effect":    {inFile: "2", stated: [3]string{wanted}, want: Unchanged},
		"it undoes a write that was lost":   {inFile: "1", stated: [3]string{wanted}, want: Reloaded},
		"between two loads":                 {inFile: "1", stated: [3]string{old, wanted}, unloaded: true, want: Reloaded},
		"stated by a sidecar that has gone": {inFile: "2", stated: [3]string{wanted}, unloaded: true, want: NotSeen},
		"no sidecar":                        {inFile: "1", want: NotRunning},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := Profile{Home: t.TempDir(), Name: "web"}
				path := filepath.Join(patch.ProfileDir(p.Home, p.Name), patch.FileName)
				must(t, file.Write(path, []byte("- id: dsh-mcp-server\n  config:\n    token: !!js process.env.T\n    keepRuns: "+c.inFile+"\n")))
				state := func(row string, unloaded bool) {
					loaded := endpoint.Loaded{InstanceID: time.Now().String(), PID: os.Getpid(), Digests: endpoint.Digests(json.RawMessage(row))}
					if unloaded {
						loaded.UnloadedAt = time.Now()
					}
					if row != "" {
						must(t, file.WriteJSON(endpoint.LoadedPath(p.Home, p.Name), loaded))
					}
				}
				state(c.stated[0], c.unloaded)
				harness := make(chan struct{})
				go func() {
					defer close(harness)
					time.Sleep(time.Second)
					state(c.stated[1], false)
					time.Sleep(touchEvery)
					// Only a touch gives the file a time from the test's clock.
					if info, err := os.Stat(path); err == nil && info.ModTime().Before(time.Now()) {
						state(c.stated[2], false)
					}
				}()
				outcome, err := p.Update(t.Context(), "keepRuns", func(s Settings) (Settings, error) { return s.Set("keepRuns", int64(2)) })
				if err != nil || outcome.Reload != c.want || outcome.Changed != (c.inFile != "2") {
					t.Errorf("%s, changed %v, %v; want %s", outcome.Reload, outcome.Changed, err, c.want)
				}
				<-harness
			})
		})
	}
}

func TestAgrees(t *testing.T) {
	value := map[string]any{"route": "/r", "maxImages": int64(86400000), "token": patch.Expression("x"), "roots": []any{"/a"}}
	for stated, want := range map[string]bool{
		`{"route":"/r","maxImages":86400000,"token":null,"roots":["/a"]}`:                true,
		`{"route":"/r","maxImages":86400000,"token":null,"roots":["/b"]}`:                false,
		`{"route":"/r","maxImages":86400000,"token":null,"roots":["/a"],"enabled":true}`: false,
		`{"route":"/r","token":null,"roots":["/a"]}`:                                     false,
		`false`: false,
	} {
		if got := agrees(value, endpoint.Digests(json.RawMessage(`{"relay":` + stated + `}`))["relay"]); got != want {
			t.Errorf("%s: %v", stated, got)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}
