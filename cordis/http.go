package cordis

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"runtime/debug"
	"strconv"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// responseChunk is how much of a response is gathered into one message.
const responseChunk = 64 << 10

// routeTable maps a path to its http.Handler.
type routeTable = sync.Map

type trustKey struct{}

// Trusted reports whether the Harness's connection trust admits r as coming from its owner.
func Trusted(r *http.Request) bool { return r.Context().Value(trustKey{}) != nil }

// requestHead begins a request. With End, Body is the whole body.
type requestHead struct {
	Route  string `json:"route"`
	Method string `json:"method"`
	URL    string `json:"url"`
	// Headers alternates names and values, so that a repeated header stays repeated.
	Headers    []string `json:"headers"`
	RemoteAddr string   `json:"remoteAddr"`
	Trusted    bool     `json:"trusted"`
	// AfterBatch is how many batches of notices the shim had sent when the request came.
	AfterBatch int64  `json:"afterBatch"`
	Body       []byte `json:"body"`
	End        bool   `json:"end"`
}

// responsePart asks for the request's body, or carries some of the response.
type responsePart struct {
	Read    bool        `json:"read,omitempty"`
	Status  int         `json:"status,omitempty"`
	Headers http.Header `json:"headers,omitempty"`
	Body    []byte      `json:"body,omitempty"`
	End     bool        `json:"end,omitempty"`
}

// serveHTTP answers a stream's requests in turn. Only one that came whole can have a successor.
func (s *sidecar) serveHTTP(stream grpc.ServerStream) error {
	for {
		var head requestHead
		if err := stream.RecvMsg(&head); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := s.serveRequest(stream, &head); err != nil || !head.End {
			return err
		}
	}
}

func (s *sidecar) serveRequest(stream grpc.ServerStream, head *requestHead) (err error) {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	w := &responseWriter{stream: stream, header: http.Header{}}
	defer func() {
		if cause := recover(); cause != nil {
			if failure, _ := cause.(error); !errors.Is(failure, http.ErrAbortHandler) {
				s.logger.Error("a request handler panicked", "route", head.Route, "cause", cause, "stack", string(debug.Stack()))
			}
			err = w.abort()
		}
	}()

	// A caller who has just acted on the Harness's page must find that in our answer.
	if socket := s.socket.Load(); socket != nil {
		socket.awaitBatch(ctx, head.AfterBatch)
	}
	handler, routed := s.routes.Load(head.Route)
	if r, err := head.request(ctx, &requestBody{w: w, rest: head.Body, ended: head.End}); err != nil {
		http.Error(w, "The request's target is not a valid URL.", http.StatusBadRequest)
	} else if routed {
		handler.(http.Handler).ServeHTTP(w, r)
	} else {
		http.NotFound(w, r)
	}
	return w.flush(true)
}

func (h *requestHead) request(ctx context.Context, body io.Reader) (*http.Request, error) {
	target, err := url.ParseRequestURI(h.URL)
	if err != nil {
		return nil, err
	}
	header := make(http.Header, len(h.Headers)/2)
	for i := 0; i+1 < len(h.Headers); i += 2 {
		header.Add(h.Headers[i], wireBytes(h.Headers[i+1]))
	}
	r := &http.Request{
		Method: h.Method, URL: target, RequestURI: h.URL, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: header, Host: header.Get("Host"), RemoteAddr: h.RemoteAddr,
		Body: io.NopCloser(body), ContentLength: -1,
	}
	if h.End {
		r.ContentLength = int64(len(h.Body))
	} else if length, err := strconv.ParseInt(header.Get("Content-Length"), 10, 64); err == nil {
		r.ContentLength = length
	}
	header.Del("Host")
	if h.Trusted {
		ctx = context.WithValue(ctx, trustKey{}, true)
	}
	return r.WithContext(ctx), nil
}

// wireBytes undoes Node's reading of a header as Latin-1, one character for each byte.
func wireBytes(value string) string {
	raw := make([]byte, 0, len(value))
	for _, character := range value {
		raw = append(raw, byte(character))
	}
	return string(raw)
}

// requestBody asks the shim for the body when it is first read.
type requestBody struct {
	w            *responseWriter
	rest         []byte
	asked, ended bool
}

func (b *requestBody) Read(p []byte) (int, error) {
	for len(b.rest) == 0 {
		if b.ended {
			return 0, io.EOF
		}
		if !b.asked {
			b.asked = true
			if err := b.w.send(responsePart{Read: true}); err != nil {
				return 0, err
			}
		}
		var part requestHead
		if err := b.w.stream.RecvMsg(&part); errors.Is(err, io.EOF) {
			// Only a part marked End completes a body: a cut upload must not pass for a whole one.
			return 0, io.ErrUnexpectedEOF
		} else if err != nil {
			return 0, err
		}
		b.rest, b.ended = part.Body, part.End
	}
	n := copy(p, b.rest)
	b.rest = b.rest[n:]
	return n, nil
}

// responseWriter sends a small response as one message. Writing blocks while the client lags.
type responseWriter struct {
	stream  grpc.ServerStream
	sending sync.Mutex
	// ended, guarded by sending, keeps a late write out of the stream's next response.
	ended  bool
	header http.Header
	next   responsePart
	// headed is set once the status is chosen, and begun once it has left.
	headed, begun bool
}

func (w *responseWriter) Header() http.Header { return w.header }

func (w *responseWriter) WriteHeader(code int) {
	if !w.headed && code >= http.StatusOK {
		w.headed, w.next.Status, w.next.Headers = true, code, w.header.Clone()
	}
}

func (w *responseWriter) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	for written := 0; written < len(p); {
		if len(w.next.Body) == responseChunk {
			if err := w.flush(false); err != nil {
				return written, err
			}
		}
		n := min(len(p)-written, responseChunk-len(w.next.Body))
		w.next.Body = append(w.next.Body, p[written:written+n]...)
		written += n
	}
	return len(p), nil
}

func (w *responseWriter) Flush() { _ = w.flush(false) }

func (w *responseWriter) flush(end bool) error {
	w.WriteHeader(http.StatusOK)
	part := w.next
	part.End = end
	w.next, w.begun = responsePart{}, true
	return w.send(part)
}

func (w *responseWriter) send(part responsePart) error {
	w.sending.Lock()
	defer w.sending.Unlock()
	if w.ended {
		return io.ErrClosedPipe
	}
	w.ended = part.End
	return w.stream.SendMsg(part)
}

// abort answers 500 in place of what a failed handler wrote, or breaks a response that has begun.
func (w *responseWriter) abort() error {
	if w.begun {
		return status.Error(codes.Internal, "the handler failed")
	}
	w.header, w.next, w.headed = http.Header{}, responsePart{}, false
	http.Error(w, "dsh-mcp failed on this request. The Harness's output has the cause.", http.StatusInternalServerError)
	return w.flush(true)
}
