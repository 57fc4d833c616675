//go:build unix

package host

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
)

// open sends a request's head that promises a body of some length, and leaves the rest to the test.
func (s *standIn) open(t *testing.T, job string, length int) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(s.base, "http://"))
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, "POST /mcp?%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", job, length)
	rig.Must(t, err)
	return conn
}

func expectStatus(t *testing.T, conn net.Conn, want int) {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	rig.Must(t, err)
	if _ = response.Body.Close(); response.StatusCode != want {
		t.Errorf("HTTP %d, want %d", response.StatusCode, want)
	}
}

func TestHTTP(t *testing.T) {
	t.Parallel()
	s := probedStandIn(t)
	first := s.ready(t)
	waiting := func(count int64) {
		t.Helper()
		s.await(t, fmt.Sprint(count, " waiting calls"), func(state gjson.Result) bool { return state.Get("waiting").Int() == count })
	}

	t.Run("the request is the client's own", func(t *testing.T) {
		state := s.job("state").With("Host", "named.example").Post(t, "")
		rig.Expect(t, state.Result, "host", "named.example")
		if !strings.HasPrefix(state.Get("remoteAddr").Str, "127.0.0.1:") {
			t.Errorf("the peer is %s", state.Get("remoteAddr"))
		}
	})
	t.Run("bodies of any size cross whole", func(t *testing.T) {
		for _, size := range []int{0, 1, 16 << 10, 16<<10 + 1, 64 << 10, 3 << 20} {
			body := strings.Repeat("é\xff0", size/4+1)[:size]
			if got := s.job("echo").Post(t, body).Body; got != body {
				t.Errorf("%d bytes came back as %d others", size, len(got))
			}
		}
	})
	t.Run("an early refusal reaches the client", func(t *testing.T) {
		for job, want := range map[string]int{"refuse": http.StatusUnauthorized, "nibble": http.StatusRequestEntityTooLarge} {
			if got := s.job(job).Post(t, strings.Repeat("x", 20<<20)).Status; got != want {
				t.Errorf("%s: HTTP %d", job, got)
			}
		}
		expectStatus(t, s.open(t, "refuse", 1<<30), http.StatusUnauthorized)
	})
	t.Run("a panic costs one request", func(t *testing.T) {
		expectStatus(t, s.open(t, "panic", 0), http.StatusInternalServerError)
		s.awaitOutput(t, "on purpose")
	})
	t.Run("many calls wait, and all end with their clients", func(t *testing.T) {
		conns := make([]net.Conn, 1200)
		for i := range conns {
			conns[i] = s.open(t, "wait", 0)
		}
		waiting(1200)
		s.call(t, "Archived")
		for _, conn := range conns {
			rig.Must(t, conn.Close())
		}
		waiting(0)
	})
	t.Run("slow senders and readers time out", func(t *testing.T) {
		s.control(t, "hurry")
		expectStatus(t, s.open(t, "echo", 10), http.StatusRequestTimeout)
		reader := s.open(t, "flood", 0)
		_, err := reader.Read(make([]byte, 1))
		rig.Must(t, err)
		waiting(0)
	})

	last := s.await(t, "the goroutines to end", func(state gjson.Result) bool { return state.Get("goroutines").Int() <= first.Get("goroutines").Int()+2 })
	rig.Expect(t, last, "pid", first.Get("pid").Int())
}
