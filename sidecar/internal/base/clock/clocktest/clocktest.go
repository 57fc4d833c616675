// Package clocktest makes the wall clock jump inside one [testing/synctest] bubble.
//
// Bubbles run in parallel and share package clock. So each one that has a [Clock] first sleeps until
// a month of its own, and a jump holds for that month only.
package clocktest

import (
	"sync/atomic"
	"testing"
	"time"

	"dsh-mcp/sidecar/internal/base/clock"
)

const month = 30 * 24 * time.Hour

var (
	// first is later than any other bubble gets. The last month ends before the real present.
	first  = time.Date(2005, time.January, 1, 0, 0, 0, 0, time.UTC)
	months [200]atomic.Pointer[Clock]
)

func init() {
	clock.Offset.Store(new(func(now time.Time) time.Duration {
		if at := int(now.Sub(first) / month); !now.Before(first) && at < len(months) {
			if c := months[at].Load(); c != nil {
				return time.Duration(c.offset.Load())
			}
		}
		return 0
	}))
}

// Clock is one bubble's wall clock.
type Clock struct{ offset atomic.Int64 }

// New must be called before anything else in the bubble.
func New(t testing.TB) *Clock {
	t.Helper()
	c := &Clock{}
	for at := range months {
		if months[at].CompareAndSwap(nil, c) {
			t.Cleanup(func() { months[at].Store(nil) })
			time.Sleep(time.Until(first.Add(time.Duration(at) * month)))
			return c
		}
	}
	t.Fatal("too many bubbles have a clock at once")
	return nil
}

// Jump sets the clock forward, or with a negative duration back. No timer notices.
func (c *Clock) Jump(by time.Duration) { c.offset.Add(int64(by)) }
