package toolkit

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"dsh-mcp/sidecar/internal/access"
)

// drainTimeout is how long calls in flight may still answer at the end of input.
const drainTimeout = 2 * time.Second

// ServeStdio serves one client, a message a line, until its input or ctx ends. A line that is
// unreadable or longer than maxLine gets an error, and the service goes on.
func (s *Set) ServeStdio(ctx context.Context, in io.Reader, out io.Writer, caller access.Caller, maxLine int64) error {
	s.prepare()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pipe := &lines{out: out, incoming: make(chan jsonrpc.Message), closed: make(chan struct{}), answered: make(chan struct{}, 1)}
	go pipe.read(bufio.NewReader(in), maxLine)
	session, err := s.server.Connect(context.WithValue(ctx, originKey{}, &origin{caller: caller}), pipe, nil)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = pipe.Close() })()
	return session.Wait()
}

// lines replaces the SDK's stdio transport, which ends at the first bad line and drops the
// replies in flight at the end of input.
type lines struct {
	incoming chan jsonrpc.Message
	closed   chan struct{}
	closing  sync.Once
	answered chan struct{}

	mu       sync.Mutex
	out      io.Writer
	inFlight int
}

func (l *lines) Connect(context.Context) (mcp.Connection, error) { return l, nil }
func (l *lines) SessionID() string                               { return "" }

func (l *lines) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

func (l *lines) Read(context.Context) (jsonrpc.Message, error) {
	select {
	case message := <-l.incoming:
		return message, nil
	case <-l.closed:
		return nil, io.EOF
	}
}

func (l *lines) Write(_ context.Context, message jsonrpc.Message) error {
	data, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return err
	}
	err = l.writeLine(data)
	if _, isReply := message.(*jsonrpc.Response); isReply {
		l.count(-1)
		select {
		case l.answered <- struct{}{}:
		default:
		}
	}
	return err
}

func (l *lines) writeLine(data []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err := l.out.Write(append(data, '\n'))
	return err
}

func (l *lines) count(change int) (inFlight int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inFlight += change
	return l.inFlight
}

func (l *lines) read(in *bufio.Reader, maxLine int64) {
	defer l.drain()
	for more := true; more; {
		var line []byte
		var tooLong bool
		line, tooLong, more = readLine(in, maxLine)
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte(byteOrderMark)))
		if len(line) == 0 && !tooLong {
			continue
		}
		message, err := jsonrpc.DecodeMessage(line)
		if tooLong {
			err = rpcError(0, "it is longer than the limit of %d bytes", maxLine)
		}
		if err != nil {
			_ = l.writeLine(ErrorReply(nil, rpcError(jsonrpc.CodeParseError, "a line was skipped: %.200v", err)))
			continue
		}
		if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() {
			l.count(1)
		}
		select {
		case l.incoming <- message:
		case <-l.closed:
			return
		}
	}
}

func readLine(in *bufio.Reader, limit int64) (line []byte, tooLong, more bool) {
	for {
		part, err := in.ReadSlice('\n')
		if tooLong = tooLong || int64(len(line)+len(part)) > limit; tooLong {
			line = nil
		} else {
			line = append(line, part...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, tooLong, err == nil
		}
	}
}

func (l *lines) drain() {
	defer func() { _ = l.Close() }()
	deadline := time.After(drainTimeout)
	for l.count(0) > 0 {
		select {
		case <-l.answered:
		case <-deadline:
			return
		case <-l.closed:
			return
		}
	}
}
