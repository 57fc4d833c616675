// Package clock reads the wall clock, which stamps the Harness's events and our records. It jumps
// when the machine wakes from sleep or somebody sets it, so timers and durations stay with package time.
package clock

import (
	"sync/atomic"
	"time"
)

// Offset, once a test has set it, says how far the wall clock is from package time's.
var Offset atomic.Pointer[func(time.Time) time.Duration]

// Now returns the time, without a monotonic reading.
func Now() time.Time { return wall(time.Now()) }

// NowMs returns the time in epoch milliseconds.
func NowMs() int64 { return Now().UnixMilli() }

func wall(now time.Time) time.Time {
	if offset := Offset.Load(); offset != nil {
		now = now.Add((*offset)(now))
	}
	return now.Round(0)
}

// Jumps measures the wall clock against the monotonic one. The zero value begins at its first reading.
type Jumps struct{ steady, wall time.Time }

// Read returns the time, and how far the clock has jumped since the last reading.
func (j *Jumps) Read() (now time.Time, jumped time.Duration) {
	last := *j
	// A thread that is paused between the two clocks gets a wall time that is too early.
	*j = read()
	if again := read(); again.jumpSince(*j) > 0 {
		*j = again
	}
	// Clocks tick coarsely on Windows, and NTP slews one of them by up to 0.05%.
	tolerance := 50*time.Millisecond + j.steady.Sub(last.steady)/1000
	if jumped = j.jumpSince(last); last.steady.IsZero() || jumped.Abs() <= tolerance {
		jumped = 0
	}
	return j.wall, jumped
}

func read() Jumps {
	now := time.Now()
	return Jumps{steady: now, wall: wall(now)}
}

func (j *Jumps) jumpSince(earlier Jumps) time.Duration {
	return j.wall.Sub(earlier.wall) - j.steady.Sub(earlier.steady)
}
