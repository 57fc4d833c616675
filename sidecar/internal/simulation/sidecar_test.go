package simulation

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"

	"dsh-mcp/internal/soak"
	"dsh-mcp/sidecar/internal/engine"
	"dsh-mcp/sidecar/internal/harness/fake"
	"dsh-mcp/sidecar/internal/relay"
	"dsh-mcp/sidecar/internal/server/dshtools"
	"dsh-mcp/sidecar/internal/server/edge"
)

const (
	token = "a-made-up-token-for-both-routes-of-the-simulation"
	port  = 3080
)

var errDown = errors.New("the sidecar is down")

// sidecar stands for one process. A goroutine cannot be killed, so a dead one goes on until it has
// closed, but nothing of it reaches the Harness, the store or a caller.
type sidecar struct {
	conn *fake.Conn
	// active ends at a reload or a kill, and alive at a kill.
	active, alive   context.Context //nolint:containedctx // They stand for the process.
	dispose, finish context.CancelFunc

	routes   atomic.Pointer[routes]
	inFlight atomic.Int32
}

type routes map[soak.Vocabulary]http.Handler

func newSidecar(h *fake.Harness) *sidecar {
	s := &sidecar{conn: h.Connect()}
	s.alive, s.finish = context.WithCancel(context.Background())
	s.active, s.dispose = context.WithCancel(s.alive)
	return s
}

func (s *sidecar) kill() {
	s.conn.Close()
	s.finish()
}

// serve is the sidecar's whole life.
func (s *sidecar) serve(w *world) {
	defer s.kill()
	settings, feed := w.settings, relay.NewFeed()
	runs, err := engine.Open(s.active, engine.Options{Host: s.conn, Config: &settings, Dir: w.stateDir, Logger: w.logger, Observer: feed})
	if err != nil {
		return
	}
	defer runs.Close()
	tools := dshtools.New(dshtools.Options{Engine: runs, Config: &settings})
	tools.Logger = w.logger
	relayTools := relay.Open(s.active, relay.Options{Engine: runs, Config: &settings, Feed: feed, Logger: w.logger})
	s.routes.Store(&routes{
		soak.Main:  edge.Main(tools, edge.Options{Config: &settings, Port: port, Token: token}),
		soak.Relay: edge.Relay(s.active, relayTools, edge.RelayOptions{Config: &settings.Relay, Port: port, Token: token}),
	})
	<-s.active.Done()
	s.routes.Store(nil)
	// Calls in flight get a moment to answer.
	for limit := time.Now().Add(2 * time.Second); s.inFlight.Load() > 0 && s.alive.Err() == nil && time.Now().Before(limit); {
		time.Sleep(time.Millisecond)
	}
}

func (s *sidecar) post(ctx context.Context, tools soak.Vocabulary, caller, body string) (status int, reply string, err error) {
	served := s.routes.Load()
	if served == nil {
		return 0, "", errDown
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	defer context.AfterFunc(s.alive, hangUp)()
	request := httptest.NewRequestWithContext(ctx, http.MethodPost, "http://127.0.0.1:3080/", strings.NewReader(body))
	request.RemoteAddr = "127.0.0.1:1"
	request.Header = http.Header{
		"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		"X-Dsh-Mcp-Client": {caller}, "X-Dsh-Relay-Principal": {caller},
	}
	response, answered := httptest.NewRecorder(), make(chan struct{})
	s.inFlight.Add(1)
	go func() {
		defer close(answered)
		defer s.inFlight.Add(-1)
		(*served)[tools].ServeHTTP(response, request)
	}()
	select {
	case <-answered:
		return response.Code, response.Body.String(), errors.Join(ctx.Err(), s.alive.Err())
	case <-ctx.Done():
		return 0, "", ctx.Err()
	}
}
