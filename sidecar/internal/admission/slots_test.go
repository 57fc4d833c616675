package admission

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
)

func TestSlotsGoInOrderAndSkipThoseWhoLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSlots(1)
		release := s.Take(&run.Record{CallerID: "first"})
		served := make(chan string, 3)
		for _, waiter := range []struct {
			id    string
			limit time.Duration
		}{{"second", time.Hour}, {"hasty", time.Second}, {"third", time.Hour}} {
			go func() {
				ctx, cancel := context.WithTimeout(t.Context(), waiter.limit)
				defer cancel()
				own, err := s.acquire(ctx, access.Caller{ID: waiter.id}, "")
				if fault.Is(err, fault.Busy) {
					served <- "refused " + waiter.id
					return
				}
				served <- waiter.id
				own.free()
			}()
			synctest.Wait()
		}
		time.Sleep(time.Minute)
		release()
		release()
		synctest.Wait()
		if got, want := []string{<-served, <-served, <-served}, []string{"refused hasty", "second", "third"}; !slices.Equal(got, want) {
			t.Errorf("served %q, want %q", got, want)
		}
		if s.InUse() != 0 || len(s.byCaller) != 0 {
			t.Errorf("%d slots and the callers %v are left", s.InUse(), s.byCaller)
		}
	})
}
