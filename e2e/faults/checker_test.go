//go:build linux

package faults_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/soak"
)

// readLogs reads the Harness's logs on disk.
func readLogs(t *testing.T, h *rig.Harness) *soak.Logs {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(h.Home, "sessions", "*", "*", "session.jsonl.zstd"))
	rig.Must(t, err)
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	rig.Must(t, err)
	defer decoder.Close()
	var texts []string
	for _, path := range paths {
		// A killed Harness may have written half a frame.
		text, err := decoder.DecodeAll([]byte(rig.ReadFile(t, path)), nil)
		if !errors.Is(err, io.ErrUnexpectedEOF) {
			rig.Must(t, err)
		}
		texts = append(texts, string(text))
	}
	return soak.ReadLogs(texts)
}

// usage is what a Harness and its sidecar hold at rest.
type usage struct{ goroutines, sockets int }

// spareGoroutines allows for pooled database connections and gRPC's workers, which come and go.
const spareGoroutines = 6

func usageOf(t *testing.T, h *rig.Harness) usage {
	t.Helper()
	// The sockets come first, or the connection that asks would be among them.
	sockets := socketsOf(h.PID()) + socketsOf(sidecarOf(t, h))
	return usage{sockets: sockets, goroutines: int(healthOf(t, h.MCP(t).With("Connection", "close")).Get("goroutines").Int())}
}

// checkRest waits until a Harness that nobody calls holds no more than it did at first.
func checkRest(t *testing.T, h *rig.Harness, first usage, patience time.Duration) (found soak.Violations) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(200 * time.Millisecond) {
		found = nil
		now := usageOf(t, h)
		if now.goroutines > first.goroutines+spareGoroutines {
			found.Add(soak.NothingRemains, "%d goroutines, from %d", now.goroutines, first.goroutines)
		}
		if now.sockets > first.sockets {
			found.Add(soak.NothingRemains, "%d sockets, from %d", now.sockets, first.sockets)
		}
		if found == nil || time.Now().After(deadline) {
			return found
		}
	}
}

var crashLine = regexp.MustCompile(`.*(The sidecar (exited with status|was ended by SIG[^K])|a background task failed|panic).*`)

// checkRemains waits until nothing is left of a Harness that has ended. tmp was its TMPDIR.
func checkRemains(h *rig.Harness, tmp string, patience time.Duration) (found soak.Violations) {
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		found = nil
		for _, left := range processesIn(h.Cwd) {
			found.Add(soak.NothingRemains, "process %+v", left)
		}
		entries, _ := os.ReadDir(tmp) // it lasts as long as the test
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), "dsh-mcp-") {
				found.Add(soak.NothingRemains, "socket directory %s", entry.Name())
			}
		}
		if found == nil || time.Now().After(deadline) {
			break
		}
	}
	for _, line := range crashLine.FindAllString(h.Output(), -1) {
		found.Add(soak.NoExit, "%s", line)
	}
	return found
}

func checkRunning(h *rig.Harness) (found soak.Violations) {
	if !h.Running() {
		found.Add(soak.NoExit, "the Harness has exited")
	}
	return found
}
