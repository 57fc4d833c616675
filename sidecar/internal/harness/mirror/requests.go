package mirror

import (
	"cmp"
	"slices"
	"sync"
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
	// deciding guards the rest. Deciding calls the Harness, which no mutex may be held across.
	deciding chan struct{}
	ruled    bool
	ruling   *cordis.Answer
}

// IsClosed reports whether the request is settled.
func (q *Request) IsClosed() bool {
	select {
	case <-q.Closed:
		return true
	default:
		return false
	}
}

// Tell records that a caller has been shown the request, and reports whether that was news.
func (q *Request) Tell(callerID string) bool {
	_, told := q.told.LoadOrStore(callerID, true)
	return !told
}

// Ruling returns the answer that the request gets with nobody asked, or nil. Only the first call
// that succeeds decides, so that all agree on it.
func (q *Request) Ruling(decide func() (*cordis.Answer, error)) (_ *cordis.Answer, err error) {
	q.deciding <- struct{}{}
	defer func() { <-q.deciding }()
	if !q.ruled {
		q.ruling, err = decide()
		q.ruled = err == nil
	}
	return q.ruling, err
}

func (r *Registry) ask(sessionID string, asked *cordis.Request) {
	request := r.requests[asked.Key]
	if request == nil {
		request = &Request{
			Request: *asked, SessionID: sessionID, SeenAt: clock.Now(), Seen: time.Now(),
			Abandoned: make(chan struct{}), Closed: make(chan struct{}), deciding: make(chan struct{}, 1),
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
