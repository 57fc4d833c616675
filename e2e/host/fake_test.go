//go:build unix

package host

import (
	"net/http/httptest"
	"testing"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
	"dsh-mcp/sidecar/sidecartest"
)

// TestInMemoryHarness holds the Harness of the fast tests to the contract of the real one.
func TestInMemoryHarness(t *testing.T) {
	t.Parallel()
	h := sidecartest.NewHarness(t)
	watcher := &probe{host: h.Connect()}
	rig.Must(t, watcher.host.Watch(t.Context(), watcher.record))
	server := httptest.NewServer(watcher)
	t.Cleanup(server.Close)
	s := subject{remote: remote{server.URL + "/"}, line: "apiProxy", model: &h.Model}

	s.cold = s.start(t, model.Say("stored"))
	s.ended(t, s.cold)
	s.call(t, "SetPermission", s.cold, "read-only", true)
	h.Restart()
	contract(t, s)
	lab{remote: s.remote, model: s.model}.inParallel(t, "work", workContract)
}
