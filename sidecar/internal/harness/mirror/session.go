package mirror

import (
	"context"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// Logs that nobody has open are kept for the next reader, within these bounds.
const (
	maxIdleLogs   = 64
	maxIdleWeight = 12 << 20
)

// entry is one session's folded log.
type entry struct {
	log *fold.Log
	// reading admits one read from the Harness at a time; during it, live events wait in held.
	reading chan struct{}
	holding bool
	held    []*cordis.Event
	// stale means that events are missing from the end; rebuild, that those folded may be wrong.
	stale, rebuild bool
	usedAt         time.Time
}

func (e *entry) observe(event *cordis.Event) {
	switch {
	case e.holding:
		e.held = append(e.held, event)
	case !e.stale:
		e.log.Apply(event)
	}
}

// outdate notes that a session was loaded or unloaded, which logs events that the feed omits.
func (r *Registry) outdate(id string) {
	if entry := r.logs[id]; entry != nil {
		entry.stale = true
	}
}

// Session is an open session, whose log follows the feed until it is closed.
type Session struct {
	ID       string
	registry *Registry
	entry    *entry
	signal   *signal
}

// State is a session at one instant. It is valid only inside [Session.View].
type State struct {
	*fold.Log
	Live, Running bool
	// HeardAt is the last sign of life from the session or its subagents.
	HeardAt int64
	// Silent is how long ago that was. A jump of the clock changes it only if the feed was away.
	Silent time.Duration
}

// Open returns a session with everything that the Harness has logged so far. It wakes nothing.
func (r *Registry) Open(ctx context.Context, id string) (*Session, error) {
	r.mu.Lock()
	if r.logs[id] == nil {
		r.logs[id] = &entry{reading: make(chan struct{}, 1), stale: true, rebuild: true}
	}
	if r.signals[id] == nil {
		r.signals[id] = &signal{}
	}
	session := &Session{ID: id, registry: r, entry: r.logs[id], signal: r.signals[id]}
	session.signal.holders++
	r.mu.Unlock()
	if _, err := session.Refresh(ctx); err != nil {
		session.Close()
		return nil, err
	}
	return session, nil
}

// Peek shows a live session's log if that is in memory with all that the feed has brought, and asks
// the Harness nothing. It holds up the feed, so look must be quick.
func (r *Registry) Peek(id string, look func(*fold.Log)) (found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	entry, member := r.logs[id], r.roster.members[id]
	if found = entry != nil && !entry.stale && !entry.rebuild && !entry.holding && member != nil && member.Live; found {
		look(entry.log)
	}
	return found
}

// Close lets the session's log be dropped.
func (s *Session) Close() {
	r := s.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.signal.holders--; s.signal.holders > 0 {
		return
	}
	delete(r.signals, s.ID)
	s.entry.usedAt = time.Now()
	if s.entry.log == nil {
		delete(r.logs, s.ID)
	}
	r.evict()
}

func (r *Registry) evict() {
	for {
		var oldest string
		count, weight := 0, 0
		for id, entry := range r.logs {
			if r.signals[id] != nil {
				continue
			}
			count, weight = count+1, weight+entry.log.Weight
			if oldest == "" || entry.usedAt.Before(r.logs[oldest].usedAt) {
				oldest = id
			}
		}
		// The newest stays whatever its size, or paging through it would read it whole each time.
		if count <= 1 || (count <= maxIdleLogs && weight <= maxIdleWeight) {
			return
		}
		delete(r.logs, oldest)
	}
}

// Refresh reads what the log lacks, and reports whether the agent was running then. It is also
// a barrier: steps that the Harness takes in one go, such as ending a turn and starting the next,
// are all in view after it.
func (s *Session) Refresh(ctx context.Context) (running bool, err error) {
	select {
	case s.entry.reading <- struct{}{}:
		defer func() { <-s.entry.reading }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	for {
		read, done, err := s.readOnce(ctx)
		if done || err != nil {
			return read.Running, err
		}
	}
}

func (s *Session) readOnce(ctx context.Context) (read cordis.Log, done bool, err error) {
	r, entry := s.registry, s.entry
	query := cordis.LogQuery{SessionID: s.ID}
	r.mu.Lock()
	rebuild, stale := entry.rebuild, entry.stale
	var known int64
	if entry.log != nil {
		known = entry.log.NextSeq
	}
	if !rebuild {
		query.FromSeq = known
	}
	entry.holding, entry.stale, entry.rebuild = true, false, false
	r.mu.Unlock()

	read, err = r.Read(ctx, query)
	var fresh *fold.Log
	if err == nil && rebuild {
		fresh = fold.New(read.Header)
		fresh.Extend(read)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	held := entry.held
	entry.holding, entry.held = false, nil
	// Reading the same log anew is no change, or a reader would wake itself for ever.
	defer s.signal.fireIf(stale || len(held) > 0 || read.NextSeq != known || err != nil)
	switch {
	case err != nil:
		entry.stale, entry.rebuild = true, entry.rebuild || rebuild
		return read, false, err
	case read.NextSeq < query.FromSeq || entry.rebuild:
		entry.stale, entry.rebuild = true, true
		return read, false, nil
	case rebuild:
		entry.log = fresh
	default:
		entry.log.Extend(read)
	}
	// A cold read makes up the end of an open turn, which another Harness may still be writing.
	if last := entry.log.LastTurn(); !read.Live && last != nil && last.End != nil {
		entry.rebuild = last.End.Reason == cordis.EndInterrupted
	}
	if entry.stale {
		return read, false, nil
	}
	for _, event := range held {
		entry.log.Apply(event)
	}
	return read, true, nil
}

func (s *signal) fireIf(changed bool) {
	if changed {
		s.fire()
	}
}

// Next brings the log up to date if the feed has a gap, and returns a channel that closes at the
// next change to the session or its subagents. Call it before [Session.View].
func (s *Session) Next(ctx context.Context) (<-chan struct{}, error) {
	for {
		s.registry.mu.Lock()
		stale, next := s.entry.stale, s.signal.wait()
		s.registry.mu.Unlock()
		if !stale {
			return next, nil
		}
		if _, err := s.Refresh(ctx); err != nil {
			return nil, err
		}
	}
}

// View calls look with the session's state. It holds up the feed, so look must be quick.
func (s *Session) View(look func(State)) {
	r := s.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	state := State{Log: s.entry.log, HeardAt: s.entry.log.LastEventAt}
	family := r.roster.descendants(s.ID)
	if member := r.roster.members[s.ID]; member != nil {
		state.Live, state.Running, family = member.Live, member.Running, append(family, member)
	}
	for _, member := range family {
		state.HeardAt = max(state.HeardAt, member.heardAt)
	}
	state.Silent = time.Since(r.resetAt) + time.Duration(max(0, r.watchingSince-state.HeardAt))*time.Millisecond
	for _, member := range family {
		state.Silent = min(state.Silent, time.Since(member.fedAt))
	}
	look(state)
}

// Header returns the session's header.
func (s *Session) Header() (header cordis.Header) {
	s.View(func(state State) { header = state.Header })
	return header
}
