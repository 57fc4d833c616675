package link

import (
	"sync/atomic"
	"time"

	"dsh-mcp/sidecar/internal/base/process"
)

// Sighting remembers the Harness that was last seen to serve an endpoint.
type Sighting struct{ pid atomic.Int64 }

// Saw records the Harness's process id.
func (s *Sighting) Saw(pid int) { s.pid.Store(int64(pid)) }

func (s *Sighting) last() int { return int(s.pid.Load()) }

// Patience returns how long to wait for files that are missing. A Harness that lives on without
// them is reloading the row; for any other, the answer is otherwise.
func (s *Sighting) Patience(otherwise time.Duration) time.Duration {
	if pid := s.last(); pid > 0 && !process.Gone(pid) {
		return restartPatience
	}
	return otherwise
}
