package mirror

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/clock"
)

// Request is an approval or a question that the Harness holds open.
type Request struct {
	cordis.Request
	SessionID string
	// SeenAt is when the feed brought it, on the wall clock, and Seen the same on the monotonic one.
	SeenAt, Seen time.Time
	// Abandoned closes when every other answerer has declined.
	Abandoned chan struct{}
	// Closed closes when the request is settled. Outcome is then set, unless we lost track of it.
	Closed  chan struct{}
	Outcome string

	abandon sync.Once
	told    sync.Map
	// ruled closes when ruling is set. Deciding calls the Harness, which no mutex may be held across.
	ruled  chan struct{}
	asked  atomic.Bool
	ruling *cordis.Answer
}

// Tell records that a caller has been shown the request, and reports whether that was news.
func (q *Request) Tell(callerID string) bool {
	_, told := q.told.LoadOrStore(callerID, true)
	return !told
}

// Ruling returns the answer that the request gets with nobody asked, or nil. Only the first call
// decides, so that all agree on it.
func (q *Request) Ruling(decide func() *cordis.Answer) *cordis.Answer {
	if !q.asked.Swap(true) {
		defer close(q.ruled)
		q.ruling = decide()
	} else {
		<-q.ruled
	}
	return q.ruling
}

func (r *Registry) ask(sessionID string, asked *cordis.Request) {
	request := r.requests[asked.Key]
	if request == nil {
		request = &Request{
			Request: *asked, SessionID: sessionID, SeenAt: clock.Now(), Seen: time.Now(),
			Abandoned: make(chan struct{}), Closed: make(chan struct{}), ruled: make(chan struct{}),
		}
		r.requests[asked.Key] = request
		r.hooks.Asked(request)
	}
	if asked.Unattended {
		request.abandon.Do(func() { close(request.Abandoned) })
	}
}

// Settle closes a request that we have answered, ahead of the Harness's notice.
func (r *Registry) Settle(key, outcome string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wake(r.settle(key, outcome))
}

func (r *Registry) settle(key, outcome string) (sessionID string) {
	request := r.requests[key]
	if request == nil {
		return ""
	}
	delete(r.requests, key)
	request.Outcome = outcome
	close(request.Closed)
	return request.SessionID
}

// Requests returns the open requests of a session and its subagents, or with "" all, oldest first.
func (r *Registry) Requests(sessionID string) []*Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	var open []*Request
	for _, request := range r.requests {
		if sessionID == "" || slices.Contains(slices.Collect(r.roster.lineage(request.SessionID)), sessionID) {
			open = append(open, request)
		}
	}
	slices.SortFunc(open, func(a, b *Request) int { return cmp.Or(a.Seen.Compare(b.Seen), cmp.Compare(a.Key, b.Key)) })
	return open
}
