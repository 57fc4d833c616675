package clock_test

import (
	"testing"
	"testing/synctest"
	"time"

	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/base/clock/clocktest"
)

func TestOnlyAJumpIsReported(t *testing.T) {
	for _, c := range []struct{ after, moved, want time.Duration }{
		{time.Second, 8 * time.Hour, 8 * time.Hour},
		{time.Second, -100 * time.Millisecond, -100 * time.Millisecond},
		{time.Second, 16 * time.Millisecond, 0},
		{time.Hour, -time.Second, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			wall := clocktest.New(t)
			var jumps clock.Jumps
			_, first := jumps.Read()
			time.Sleep(c.after)
			wall.Jump(c.moved)
			_, second := jumps.Read()
			if _, third := jumps.Read(); first != 0 || second != c.want || third != 0 {
				t.Errorf("%+v: the readings gave %v, %v and %v", c, first, second, third)
			}
		})
	}
}
