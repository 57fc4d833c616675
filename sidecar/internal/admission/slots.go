package admission

import (
	"context"
	"slices"
	"sync"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/keylock"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/run"
)

// Slots bounds the sessions that are at work. The runs of one session go one after another, so
// they share a slot. Callers get one in the order in which they ask.
type Slots struct {
	mu       sync.Mutex
	limit    int
	taken    map[*slot]bool
	queue    []*slot
	byCaller map[string]int
	// starting is locked, by its first run's id, while a call for attempts may yet fail.
	starting keylock.Locks[string]
}

type slot struct {
	sessionID string
	runs      int
	granted   chan struct{}
}

// share is one run's part in a slot.
type share struct {
	slots *Slots
	slot  *slot
	// free may be called any number of times.
	free func()
}

// NewSlots returns so many free slots.
func NewSlots(limit int) *Slots {
	return &Slots{limit: limit, taken: map[*slot]bool{}, byCaller: map[string]int{}}
}

// acquire waits for a slot until ctx ends. A free slot is taken even if it has ended. sessionID
// is empty for a new session.
func (s *Slots) acquire(ctx context.Context, caller access.Caller, sessionID string) (share, error) {
	s.mu.Lock()
	if limits := caller.Limits; limits != nil && limits.MaxTurns > 0 && s.byCaller[caller.ID] >= limits.MaxTurns {
		s.mu.Unlock()
		return share{}, fault.New(fault.Busy, "%s may have %d turns at once and has that many; nothing was created. "+
			"Retry when one has ended", caller.Name, limits.MaxTurns)
	}
	own := s.join(caller.ID, sessionID)
	s.grant()
	s.mu.Unlock()

	select {
	case <-own.slot.granted:
	case <-ctx.Done():
	}
	s.mu.Lock()
	granted := s.taken[own.slot]
	s.mu.Unlock()
	if !granted {
		own.free()
		return share{}, fault.New(fault.Busy, "all %d turn slots (maxConcurrentTurns) stayed busy; nothing was created. "+
			"Retry when a turn has ended, or raise maxConcurrentTurns", s.limit)
	}
	return own, nil
}

// Take takes a slot whatever the limit, for a run that is under way already.
func (s *Slots) Take(record *run.Record) (free func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := s.join(record.CallerID, record.SessionID)
	if !s.taken[own.slot] {
		s.take(own.slot)
	}
	return own.free
}

// Await is for a run that was admitted without a slot, and waits for one until ctx ends.
func (s *Slots) Await(ctx context.Context, record *run.Record) (free func(), err error) {
	if record.Attempt != nil {
		unlock, err := s.starting.Lock(ctx, record.Attempt.RunIDs[0])
		if err != nil {
			return nil, err
		}
		unlock()
	}
	own, err := s.acquire(ctx, access.Caller{ID: record.CallerID}, record.SessionID)
	return own.free, err
}

// InUse counts the slots that are taken.
func (s *Slots) InUse() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.taken)
}

// join gives a run a share in its session's slot, or else in a new one that is queued.
func (s *Slots) join(callerID, sessionID string) share {
	var joined *slot
	for taken := range s.taken {
		if sessionID != "" && taken.sessionID == sessionID {
			joined = taken
		}
	}
	if joined == nil {
		joined = &slot{sessionID: sessionID, granted: make(chan struct{})}
		s.queue = append(s.queue, joined)
	}
	joined.runs++
	s.byCaller[callerID]++
	return share{slots: s, slot: joined, free: sync.OnceFunc(func() { s.leave(callerID, joined) })}
}

func (s *Slots) leave(callerID string, left *slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byCaller[callerID]--; s.byCaller[callerID] == 0 {
		delete(s.byCaller, callerID)
	}
	if left.runs--; left.runs == 0 {
		delete(s.taken, left)
		s.queue = slices.DeleteFunc(s.queue, func(queued *slot) bool { return queued == left })
		s.grant()
	}
}

func (s *Slots) grant() {
	for len(s.taken) < s.limit && len(s.queue) > 0 {
		s.take(s.queue[0])
	}
}

func (s *Slots) take(next *slot) {
	s.queue = slices.DeleteFunc(s.queue, func(queued *slot) bool { return queued == next })
	s.taken[next] = true
	close(next.granted)
}

// bind tells a new session's slot the session's id, so that its later runs share it.
func (h share) bind(sessionID string) {
	if h.slot != nil {
		h.slots.mu.Lock()
		defer h.slots.mu.Unlock()
		h.slot.sessionID = sessionID
	}
}
