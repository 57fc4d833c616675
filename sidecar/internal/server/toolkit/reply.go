package toolkit

import (
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

// reply is an HTTP response that stays undecided between JSON and an event stream until
// something has to be sent.
type reply struct {
	mayStream bool

	mu        sync.Mutex
	w         http.ResponseWriter // nil once the request is over
	begun     bool
	keepAlive *time.Timer
}

func startReply(w http.ResponseWriter, mayStream bool) *reply {
	r := &reply{w: w, mayStream: mayStream}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keepAlive = time.AfterFunc(heartbeat, func() {
		if mayStream {
			r.send([]byte(": keep-alive\n\n"))
		} else {
			r.send([]byte{' '}) // JSON may start with white space.
		}
	})
	return r
}

func (r *reply) notify(method string, params any) { r.send(event(notification(method, params))) }

func event(message []byte) []byte {
	return slices.Concat([]byte("event: message\ndata: "), message, []byte("\n\n"))
}

// send writes something ahead of the answer.
func (r *reply) send(part []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.w == nil {
		return
	}
	if !r.begun {
		r.begin(http.StatusOK, r.mayStream)
	}
	r.write(part)
	_ = http.NewResponseController(r.w).Flush()
	r.keepAlive.Reset(heartbeat)
}

func (r *reply) finish(answer *recording) {
	r.mu.Lock()
	defer r.mu.Unlock()
	body := answer.body.Bytes()
	if !r.begun {
		r.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		r.begin(answer.status, answer.header.Get("Content-Type") == streamType)
	} else if r.mayStream {
		body = event(body)
	}
	r.write(body)
	r.w = nil
}

// abandon makes sure that nothing is written after the handler has returned.
func (r *reply) abandon() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.w = nil
	r.keepAlive.Stop()
}

func (r *reply) begin(status int, stream bool) {
	r.begun = true
	header := r.w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("Content-Type", jsonType+"; charset=utf-8")
	if stream {
		header.Set("Content-Type", streamType)
		header.Set("X-Accel-Buffering", "no")
	}
	r.w.WriteHeader(status)
}

// write drops errors: a lost client, or one so slow that the shim hangs up on it, also ends the
// request's context, which ends the call.
func (r *reply) write(part []byte) { _, _ = r.w.Write(part) }
