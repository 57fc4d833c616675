package fake

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"dsh-mcp/cordis"
)

// Conn is one sidecar's connection to the Harness. It outlasts a crash: calls fail until the restart,
// and its watchers then get a reset.
type Conn struct {
	h    *Harness
	open context.Context
	cut  context.CancelFunc
}

var _ cordis.Host = (*Conn)(nil)

// Connect returns a new connection.
func (h *Harness) Connect() *Conn {
	c := &Conn{h: h}
	c.open, c.cut = context.WithCancel(context.Background())
	return c
}

// Close cuts the connection, as a sidecar's death does: no further call arrives, and no reply or notice.
func (c *Conn) Close() { c.cut() }

func (c *Conn) isClosed() bool { return c.open.Err() != nil }

// Call is a call of a [cordis.Host] method.
type Call struct {
	// Method is its name, such as "Prompt".
	Method    string
	SessionID string
}

// Fault is what goes wrong with one call. Where something is lost, the caller gets [cordis.ErrUnreachable].
type Fault struct {
	// Delay holds the call on its way. If its context ends meanwhile, it never arrives.
	Delay time.Duration
	// Lose keeps it from arriving.
	Lose bool
	// Refuse is returned in place of carrying it out.
	Refuse error
	// Then runs once it has been carried out, before the reply.
	Then       func()
	DelayReply time.Duration
	LoseReply  bool
}

type hook struct{ decide func(Call) *Fault }

// Intercept shows each call to decide, which returns its fault or nil. decide may block, to hold the
// call, and may use the Harness. The first hook with a fault wins.
func (h *Harness) Intercept(decide func(Call) *Fault) (remove func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	added := &hook{decide}
	h.hooks = append(h.hooks, added)
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.hooks = slices.DeleteFunc(h.hooks, func(other *hook) bool { return other == added })
	}
}

// Once gives the next call of a method a fault.
func (h *Harness) Once(method string, fault Fault) {
	var spent atomic.Bool
	h.Intercept(func(call Call) *Fault {
		if call.Method == method && !spent.Swap(true) {
			return &fault
		}
		return nil
	})
}

func (h *Harness) faultFor(call Call) *Fault {
	h.mu.Lock()
	hooks := slices.Clone(h.hooks)
	h.mu.Unlock()
	for _, hook := range hooks {
		if fault := hook.decide(call); fault != nil {
			return fault
		}
	}
	return &Fault{}
}

// do carries a call to the Harness, where work runs with the lock, and its outcome back.
func (c *Conn) do(ctx context.Context, method, sessionID string, work func() error) error {
	lost := func() error { return errors.Join(cordis.ErrUnreachable, ctx.Err()) }
	if c.isClosed() {
		return lost()
	}
	fault := c.h.faultFor(Call{Method: method, SessionID: sessionID})
	pause(ctx, fault.Delay)
	err := func() error {
		c.h.mu.Lock()
		defer c.h.mu.Unlock()
		switch {
		case fault.Lose || ctx.Err() != nil || c.isClosed() || c.h.process.Err() != nil:
			return lost()
		case fault.Refuse != nil:
			return fault.Refuse
		}
		return work()
	}()
	if fault.Then != nil {
		fault.Then()
	}
	if pause(ctx, fault.DelayReply); fault.LoseReply || ctx.Err() != nil || c.isClosed() {
		return lost()
	}
	return err
}

// get is do for a call that has a result.
func get[T any](ctx context.Context, c *Conn, method, sessionID string, work func() (T, error)) (T, error) {
	var result, none T
	err := c.do(ctx, method, sessionID, func() (err error) {
		result, err = work()
		return err
	})
	if err != nil {
		return none, err
	}
	return result, nil
}

type watcher struct {
	ctx     context.Context
	conn    *Conn
	deliver func([]cordis.Notice)
}

func (c *Conn) Watch(ctx context.Context, deliver func([]cordis.Notice)) error {
	return c.do(ctx, "Watch", "", func() error {
		deliver(c.h.opening())
		c.h.watchers = append(c.h.watchers, &watcher{ctx, c, deliver})
		return nil
	})
}

// DropNotices loses every notice until resume is called, which sends a reset.
func (h *Harness) DropNotices() (resume func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.dropping++
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.dropping--
		h.notify(h.opening()...)
	}
}

func (h *Harness) notify(notices ...cordis.Notice) {
	if h.dropping > 0 || h.process.Err() != nil {
		return
	}
	h.watchers = slices.DeleteFunc(h.watchers, func(w *watcher) bool { return w.ctx.Err() != nil || w.conn.isClosed() })
	for _, w := range h.watchers {
		w.deliver(slices.Clone(notices))
	}
}

// opening brings a watcher that knows nothing up to date.
func (h *Harness) opening() []cordis.Notice {
	notices := []cordis.Notice{{Kind: cordis.NoticeReset}}
	for _, s := range h.sessions {
		if s.live {
			notices = append(notices, s.liveNotice())
		}
	}
	for _, r := range h.requests {
		notices = append(notices, r.notice())
	}
	return notices
}
