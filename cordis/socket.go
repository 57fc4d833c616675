package cordis

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"dsh-mcp/cordis/internal/wire"
)

// fields are the arguments of a host call.
type fields map[string]any

// outgoing is a host call or, with Cancel, the end of its caller's interest.
type outgoing struct {
	ID     int64  `json:"id"`
	Method string `json:"method,omitempty"`
	Args   any    `json:"args,omitempty"`
	Cancel bool   `json:"cancel,omitempty"`
}

// incoming is a batch of notices, the reply to call ID, a use of an offered tool, or the row's disposal.
type incoming struct {
	Notices []Notice        `json:"notices"`
	ID      int64           `json:"id"`
	Value   json.RawMessage `json:"value"`
	Error   *Error          `json:"error"`
	Use     *toolUse        `json:"use"`
	Dispose bool            `json:"dispose"`
}

// socket is the control stream. One goroutine handles all that arrives, so that a call returns
// only after the notices that preceded its reply have been delivered.
type socket struct {
	stream  grpc.ServerStream
	dispose func()
	outbox  chan outgoing
	closed  chan struct{}
	lastID  atomic.Int64
	// disposed means that the Harness may be taking its services down.
	disposed atomic.Bool
	// pending maps a call's id to the func(incoming) that takes its reply.
	pending sync.Map
	// offers maps the number of each offered tool to its ToolHandler.
	offers sync.Map
	// watchers belongs to the receiving goroutine.
	watchers  []watcher
	lastBatch atomic.Pointer[batch]
}

// batch stands for a batch of notices that has been delivered. They count from 1.
type batch struct {
	number int64
	// followed closes once the next has been delivered.
	followed chan struct{}
}

type watcher struct {
	ctx     context.Context
	deliver func([]Notice)
}

func newSocket(stream grpc.ServerStream, dispose func()) *socket {
	s := &socket{stream: stream, dispose: dispose, outbox: make(chan outgoing, 64), closed: make(chan struct{})}
	s.lastBatch.Store(&batch{followed: make(chan struct{})})
	return s
}

// send writes calls until the stream ends or hangUp is closed.
func (s *socket) send(hangUp <-chan struct{}) {
	for {
		select {
		case message := <-s.outbox:
			if s.stream.SendMsg(message) != nil {
				return
			}
		case <-hangUp:
			return
		case <-s.closed:
			return
		}
	}
}

// receive reads until the stream ends, which disposes of the activation.
func (s *socket) receive() {
	defer close(s.closed)
	defer s.dispose()
	for {
		var message incoming
		if s.stream.RecvMsg(&message) != nil {
			return
		}
		switch {
		case message.Dispose:
			s.disposed.Store(true)
			s.dispose()
		case message.Use != nil:
			go s.serveTool(message.Use)
		case message.ID != 0:
			if take, waiting := s.pending.LoadAndDelete(message.ID); waiting {
				take.(func(incoming))(message)
			}
		default:
			s.broadcast(message.Notices)
		}
	}
}

func (s *socket) broadcast(notices []Notice) {
	active := s.watchers[:0]
	for _, w := range s.watchers {
		if w.ctx.Err() == nil {
			w.deliver(notices)
			active = append(active, w)
		}
	}
	s.watchers = active
	last := s.lastBatch.Load()
	s.lastBatch.Store(&batch{last.number + 1, make(chan struct{})})
	close(last.followed)
}

// awaitBatch returns once the watchers have had that many batches of notices. It gives up in time,
// since a sidecar that is far behind must still answer.
func (s *socket) awaitBatch(ctx context.Context, number int64) {
	const limit = 5 * time.Second
	if s.lastBatch.Load().number >= number {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for last := s.lastBatch.Load(); last.number < number; last = s.lastBatch.Load() {
		select {
		case <-last.followed:
		case <-s.closed:
			return
		case <-ctx.Done():
			return
		}
	}
}

// exchange makes one call. inOrder, if set, sees the reply on the receiving goroutine.
func (s *socket) exchange(ctx context.Context, method string, args any, inOrder func(incoming)) (json.RawMessage, error) {
	ctx, cancel := wire.Bound(ctx, wire.CallLimit)
	defer cancel()
	if ctx.Err() != nil {
		return nil, abandoned(ctx, method)
	}
	id, replies := s.lastID.Add(1), make(chan incoming, 1)
	s.pending.Store(id, func(reply incoming) {
		if inOrder != nil {
			inOrder(reply)
		}
		replies <- reply
	})
	defer s.pending.Delete(id)

	outbox := s.outbox
	for {
		select {
		case outbox <- outgoing{ID: id, Method: method, Args: args}:
			outbox = nil
		case reply := <-replies:
			if reply.Error != nil {
				return nil, s.refused(method, reply.Error)
			}
			return reply.Value, nil
		case <-s.closed:
			return nil, fmt.Errorf("%s: %w: the plugin socket is closed", method, ErrUnreachable)
		case <-ctx.Done():
			select {
			case s.outbox <- outgoing{ID: id, Cancel: true}:
			default:
			}
			return nil, abandoned(ctx, method)
		}
	}
}

// refused tells a refusal from a Harness that is shutting down, which must not be taken as final.
func (s *socket) refused(method string, refusal *Error) error {
	if s.disposed.Load() && (refusal.Code == CodeUnavailable || refusal.Code == codeInternal) {
		return stopping(method, refusal.Message)
	}
	return refusal
}

func stopping(method, detail string) error {
	return fmt.Errorf("%s: %w: it is stopping or reloading (%s)", method, ErrUnreachable, detail)
}

func abandoned(ctx context.Context, method string) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("%s: %w: %w", method, ErrUnreachable, ctx.Err())
	}
	return fmt.Errorf("%s: %w", method, ctx.Err())
}

// call makes a host call and decodes its value.
func call[T any](ctx context.Context, s *socket, method string, args any) (T, error) {
	var value T
	raw, err := s.exchange(ctx, method, args, nil)
	if err != nil {
		return value, err
	}
	if err := wire.Decode(raw, &value); err != nil {
		return value, fmt.Errorf("decoding the reply to %s: %w", method, err)
	}
	return value, nil
}

// do makes a host call that has no value.
func do(ctx context.Context, s *socket, method string, args any) error {
	_, err := s.exchange(ctx, method, args, nil)
	return err
}
