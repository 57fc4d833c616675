package cordis

import (
	"context"
	"io"
	"net/http"
	"testing"
	"testing/synctest"

	"google.golang.org/grpc"
)

// controlStream hands over the messages that a test sends, and drops what it is sent.
type controlStream struct {
	grpc.ServerStream
	messages chan incoming
}

func (controlStream) Context() context.Context { return context.Background() }
func (controlStream) SendMsg(any) error        { return nil }

func (c controlStream) RecvMsg(into any) error {
	message, open := <-c.messages
	if !open {
		return io.EOF
	}
	*into.(*incoming) = message
	return nil
}

func TestARequestWaitsForTheNoticesBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stream := controlStream{messages: make(chan incoming)}
		socket, s, handled := newSocket(stream, func() {}), &sidecar{}, make(chan bool, 1)
		s.socket.Store(socket)
		s.routes.Store("/mcp", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { handled <- true }))
		request := func(afterBatch int64) {
			go func() {
				_ = s.serveRequest(stream, &requestHead{Route: "/mcp", URL: "/mcp", AfterBatch: afterBatch, End: true})
			}()
		}
		go socket.receive()

		request(2)
		stream.messages <- incoming{Notices: []Notice{{Kind: NoticeReset}}}
		stream.messages <- incoming{ID: 1}
		if synctest.Wait(); len(handled) > 0 {
			t.Fatal("it was handled after one batch and a reply")
		}
		stream.messages <- incoming{Notices: []Notice{{Kind: NoticeReset}}}
		if synctest.Wait(); len(handled) == 0 {
			t.Fatal("it still waits after both batches")
		}
		<-handled

		// A batch that does not come holds nothing up for ever.
		request(3)
		<-handled
		close(stream.messages)
	})
}
