// Package mirror keeps what the sidecar knows of the Harness's sessions current from its event
// feed: the list, the folded logs in use, and the open approvals and questions.
package mirror

import (
	"context"
	"sync"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/clock"
	"dsh-mcp/sidecar/internal/harness/fold"
)

// Hooks hear of changes. They are called with the registry locked, so they must return at once
// and not call it.
type Hooks struct {
	// Asked gets each request that opens.
	Asked func(*Request)
	// Wrote gets the id of a session that has a new message.
	Wrote func(sessionID string)
	// Outdated says that the list should be loaded again, in the background.
	Outdated func()
}

// Registry mirrors one Harness. It is safe for concurrent use.
type Registry struct {
	host  cordis.Host
	hooks Hooks
	// loading admits one load of the list at a time.
	loading chan struct{}

	mu       sync.Mutex
	roster   roster
	listed   *List
	logs     map[string]*entry
	requests map[string]*Request
	signals  map[string]*signal
	// epoch counts resets, and watchingSince is the time of the last. resetAt is that on the monotonic clock.
	epoch         int
	watchingSince int64
	resetAt       time.Time
}

// New returns a registry that knows nothing until [Registry.Watch].
func New(host cordis.Host, hooks Hooks) *Registry {
	return &Registry{
		host: host, hooks: hooks, loading: make(chan struct{}, 1), roster: newRoster(), listed: &List{},
		watchingSince: clock.NowMs(), resetAt: time.Now(),
		logs: map[string]*entry{}, requests: map[string]*Request{}, signals: map[string]*signal{},
	}
}

// Watch subscribes to the Harness until ctx ends.
func (r *Registry) Watch(ctx context.Context) error { return r.host.Watch(ctx, r.deliver) }

func (r *Registry) deliver(notices []cordis.Notice) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range notices {
		notice := &notices[i]
		id := notice.SessionID
		switch notice.Kind {
		case cordis.NoticeReset:
			r.reset()
		case cordis.NoticeEvent:
			r.applyEvent(id, notice.Event)
		case cordis.NoticeLive:
			id = notice.Header.ID
			r.roster.wake(*notice.Header, notice.Running)
			r.outdate(id)
		case cordis.NoticeCold:
			r.roster.edit(id, func(row *Row) { row.Live, row.Running = false, false })
			r.outdate(id)
		case cordis.NoticeStatus:
			r.roster.edit(id, func(row *Row) { row.Running = notice.Running })
			// An agent may stop without logging its turn's end, which only a read can make sure of.
			if entry := r.logs[id]; entry != nil && !notice.Running && (entry.log == nil || entry.holding || entry.log.OpenTurn() != nil) {
				entry.stale = true
			}
		case cordis.NoticeAsked:
			r.ask(id, notice.Request)
		case cordis.NoticeSettled:
			id = r.settle(notice.Key, notice.Outcome)
		}
		r.wake(id)
	}
}

func (r *Registry) reset() {
	r.epoch++
	r.watchingSince, r.resetAt = clock.NowMs(), time.Now()
	r.roster.forget()
	for _, entry := range r.logs {
		// A Harness that was killed may have lost events that we saw.
		entry.stale, entry.rebuild = true, true
	}
	for key := range r.requests {
		r.settle(key, "")
	}
	for _, signal := range r.signals {
		signal.fire()
	}
	r.hooks.Outdated()
}

func (r *Registry) applyEvent(id string, event *cordis.Event) {
	if member := r.roster.members[id]; member != nil {
		member.fedAt = time.Now()
	}
	r.roster.observe(id, event)
	if entry := r.logs[id]; entry != nil {
		entry.observe(event)
	}
	if _, ok := fold.MessageOf(event); ok {
		r.hooks.Wrote(id)
	}
}

// wake tells those who follow the session, or one of its ancestors, that it has changed.
func (r *Registry) wake(id string) {
	for ancestor := range r.roster.lineage(id) {
		if signal := r.signals[ancestor]; signal != nil {
			signal.fire()
		}
	}
}

// signal is a broadcast: each channel that it hands out closes at the next fire.
type signal struct {
	next chan struct{}
	// holders counts the open sessions that share it.
	holders int
}

func (s *signal) wait() <-chan struct{} {
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

func (s *signal) fire() {
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}
