package cordis

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	dshmcp "dsh-mcp"
)

const (
	secretVariable = "DSH_MCP_CHANNEL_SECRET" //nolint:gosec // The variable's name, not its value.
	secretHeader   = "channel-secret"

	// drainLimit stays below the 4 s after which the shim kills, and the Harness's own 5 s.
	drainLimit = 3 * time.Second
	// responseGrace lets responses that are under way get out after activate has returned.
	responseGrace = time.Second
)

// Serve runs this process as the shim's go-plugin plugin, and calls activate once.
//
// activate blocks until its ctx ends, which happens when the row is disposed or the Harness is
// gone. After a disposal, host calls and HTTP requests in flight work until activate returns, for
// 3 s at most. If activate fails, its error is printed and the process exits with status 1; the
// shim then starts it again.
func Serve(activate func(ctx context.Context, a *Activation) error) {
	encoding.RegisterCodecV2(jsonCodec{})
	// A dead Harness breaks stderr, and writing to it must not cut the clean-up short.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	resumeWhenOrphaned()

	terminated, release := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGHUP)
	s := &sidecar{
		activate: activate,
		secret:   os.Getenv(secretVariable),
		stderr:   os.Stderr,
		logger:   hclog.NewInterceptLogger(&hclog.LoggerOptions{Level: hclog.Warn, Output: os.Stderr, DisableTime: true}),
		finished: make(chan error, 1),
		hangUp:   make(chan struct{}),
	}
	s.ctx, s.dispose = context.WithCancel(terminated)
	_ = os.Unsetenv(secretVariable)
	go s.watchParent()

	handshake := dshmcp.Handshake()
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: plugin.HandshakeConfig{
			ProtocolVersion:  handshake.ProtocolVersion,
			MagicCookieKey:   handshake.CookieKey,
			MagicCookieValue: handshake.CookieValue,
		},
		Plugins:    plugin.PluginSet{"sidecar": s},
		GRPCServer: s.newServer,
		Logger:     s.logger,
	})
	neverListened := s.ctx.Err() == nil && !s.started.Load()
	release()
	// The shim removes this directory once it has connected, unless it died first.
	_ = os.Remove(os.Getenv(plugin.EnvUnixSocketDir))

	if err := s.failure.Load(); err != nil {
		_, _ = fmt.Fprintln(s.stderr, *err)
		os.Exit(1)
	}
	if neverListened {
		// go-plugin has printed why, and then only returned.
		os.Exit(1)
	}
}

// sidecar is the one plugin that the process serves.
type sidecar struct {
	plugin.NetRPCUnsupportedPlugin

	activate func(context.Context, *Activation) error
	secret   string
	stderr   *os.File
	logger   hclog.Logger
	routes   routeTable
	socket   atomic.Pointer[socket]

	ctx      context.Context
	dispose  context.CancelFunc
	started  atomic.Bool
	finished chan error
	failure  atomic.Pointer[error]
	hangUp   chan struct{}
}

func (s *sidecar) newServer(options []grpc.ServerOption) *grpc.Server {
	return grpc.NewServer(append(options,
		grpc.MaxRecvMsgSize(math.MaxInt32),
		// Fixed windows spare each request the pings with which gRPC sizes its own.
		grpc.StaticStreamWindowSize(1<<20),
		grpc.StaticConnWindowSize(16<<20),
		grpc.NumStreamWorkers(4),
		// The shim's heartbeat is an HTTP/2 ping, which gRPC would otherwise punish.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Nanosecond, PermitWithoutStream: true}),
		grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			if err := s.admit(ctx); err != nil {
				return nil, err
			}
			return next(ctx, request)
		}),
		grpc.StreamInterceptor(func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			if err := s.admit(stream.Context()); err != nil {
				return err
			}
			return next(server, stream)
		}),
	)...)
}

// admit keeps other local users out where the channel is loopback TCP, as on Windows.
func (s *sidecar) admit(ctx context.Context) error {
	given := metadata.ValueFromIncomingContext(ctx, secretHeader)
	if s.secret == "" || len(given) != 1 || subtle.ConstantTimeCompare([]byte(given[0]), []byte(s.secret)) != 1 {
		return status.Error(codes.Unauthenticated, "wrong channel secret")
	}
	return nil
}

// GRPCServer registers the service of docs/plugin-socket.md.
func (s *sidecar) GRPCServer(_ *plugin.GRPCBroker, server *grpc.Server) error {
	stream := func(name string, handle func(grpc.ServerStream) error) grpc.StreamDesc {
		handler := func(_ any, stream grpc.ServerStream) error { return handle(stream) }
		return grpc.StreamDesc{StreamName: name, Handler: handler, ServerStreams: true, ClientStreams: true}
	}
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: "cordis.Sidecar",
		Streams:     []grpc.StreamDesc{stream("Control", s.control), stream("HTTP", s.serveHTTP)},
	}, nil)
	go s.stopWhenDisposed(server)
	return nil
}

// GRPCClient hands a Go host the bare connection; the shim is the only full client.
func (*sidecar) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return conn, nil
}

// control runs the activation that the stream's first message describes.
func (s *sidecar) control(stream grpc.ServerStream) error {
	if !s.started.CompareAndSwap(false, true) {
		return status.Error(codes.AlreadyExists, "a sidecar serves one activation")
	}
	// go-plugin points these at a stream that the shim never opens, where writes would block.
	os.Stdout, os.Stderr = s.stderr, s.stderr

	socket := newSocket(stream, s.dispose)
	s.socket.Store(socket)
	activation := &Activation{Host: &socketHost{socket}, Logger: s.logger, socket: socket, routes: &s.routes}
	if err := stream.RecvMsg(activation); err != nil {
		s.dispose()
		s.finished <- fmt.Errorf("reading the activation: %w", err)
		return err
	}
	go socket.receive()
	go func() {
		s.finished <- s.activate(s.ctx, activation)
		s.dispose()
	}()
	socket.send(s.hangUp)
	return nil
}

// stopWhenDisposed drains, and then makes plugin.Serve return.
func (s *sidecar) stopWhenDisposed(server *grpc.Server) {
	defer server.Stop()
	<-s.ctx.Done()
	if s.started.CompareAndSwap(false, true) {
		return
	}
	draining, cancel := context.WithTimeout(context.Background(), drainLimit)
	defer cancel()
	select {
	case err := <-s.finished:
		if err != nil && !errors.Is(err, context.Canceled) {
			s.failure.Store(&err)
		}
	case <-draining.Done():
		s.logger.Warn("stopping before all work had ended", "waited", drainLimit)
		return
	}

	time.AfterFunc(responseGrace, cancel)
	context.AfterFunc(draining, server.Stop)
	close(s.hangUp)
	// This returns once every stream has ended and its last frame has been written.
	server.GracefulStop()
}

// watchParent notices a dead Harness even before it has connected: go-plugin does not.
func (s *sidecar) watchParent() {
	if info, err := os.Stdin.Stat(); err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 {
		return
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	s.dispose()
}
