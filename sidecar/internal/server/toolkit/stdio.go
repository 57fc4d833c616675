package toolkit

import (
	"bufio"
	"context"
	"io"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/base/rpcline"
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
	for {
		line, err := rpcline.Read(in, int(maxLine))
		if err != nil {
			return
		}
		if len(line.Text) == 0 && !line.Overlong {
			continue
		}
		message, failure := decodeLine(line, maxLine)
		if failure != nil {
			_ = l.writeLine(ErrorReply(rpcline.OuterID(line.Text), failure))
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

func decodeLine(line rpcline.Line, maxLine int64) (jsonrpc.Message, *jsonrpc.Error) {
	if line.Overlong {
		return nil, rpcError(jsonrpc.CodeInvalidRequest, "the line is longer than the limit of %d bytes; send fewer or smaller images", maxLine)
	}
	if tooDeep(line.Text) {
		return nil, errTooDeep
	}
	if !utf8.Valid(line.Text) {
		return nil, errNotUTF8
	}
	message, err := jsonrpc.DecodeMessage(line.Text)
	if err != nil {
		return nil, rpcError(jsonrpc.CodeParseError, "a line was skipped: %.200v", err)
	}
	return message, nil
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
