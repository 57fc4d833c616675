package engine

import (
	"context"
	"slices"
	"sync"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
)

// slots bounds the turns that are under way. Callers get a slot in the order in which they ask.
type slots struct {
	mu       sync.Mutex
	limit    int
	taken    int
	byCaller map[string]int
	queue    []chan struct{}
}

func newSlots(limit int) *slots { return &slots{limit: limit, byCaller: map[string]int{}} }

// acquire waits for a slot until ctx ends. A free slot is taken even if it has ended.
func (s *slots) acquire(ctx context.Context, caller access.Caller) (release func(), err error) {
	s.mu.Lock()
	if limits := caller.Limits; limits != nil && limits.MaxTurns > 0 && s.byCaller[caller.ID] >= limits.MaxTurns {
		s.mu.Unlock()
		return nil, fault.New(fault.Busy, "%s may have %d turns at once and has that many; nothing was created. "+
			"Retry when one has ended", caller.Name, limits.MaxTurns)
	}
	s.byCaller[caller.ID]++
	turn := make(chan struct{})
	s.queue = append(s.queue, turn)
	s.admit()
	s.mu.Unlock()

	select {
	case <-turn:
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if at := slices.Index(s.queue, turn); at >= 0 {
		s.queue = slices.Delete(s.queue, at, at+1)
		s.leave(caller.ID)
		return nil, fault.New(fault.Busy, "all %d turn slots (maxConcurrentTurns) stayed busy; nothing was created. "+
			"Retry when a turn has ended, or raise maxConcurrentTurns", s.limit)
	}
	return s.releaser(caller.ID), nil
}

// force takes a slot whatever the limit, for a turn that is running already.
func (s *slots) force(callerID string) (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken++
	s.byCaller[callerID]++
	return s.releaser(callerID)
}

func (s *slots) releaser(callerID string) func() {
	return sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.taken--
		s.leave(callerID)
		s.admit()
	})
}

func (s *slots) leave(callerID string) {
	if s.byCaller[callerID]--; s.byCaller[callerID] == 0 {
		delete(s.byCaller, callerID)
	}
}

func (s *slots) admit() {
	for ; s.taken < s.limit && len(s.queue) > 0; s.taken++ {
		close(s.queue[0])
		s.queue = s.queue[1:]
	}
}

func (s *slots) inUse() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.taken
}
