package bridge

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"dsh-mcp/sidecar/internal/client/link"
)

const startedWithWake = `{"result":{"_meta":{"dsh-mcp/wake":[{"sessionId":"s1","runId":"r1"}]}}}`

// wakeScene is a waker whose endpoint and Codex the test plays.
type wakeScene struct {
	*waker
	mu sync.Mutex
	// response is the endpoint's, or "" while it is away.
	response string
	failures int
	notices  []string
}

func newWakeScene(t *testing.T) *wakeScene {
	s := &wakeScene{}
	s.waker = &waker{life: t.Context(), log: io.Discard}
	s.send = func(context.Context, link.Request) ([]byte, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.response == "" {
			return nil, &link.Error{Cause: link.NotRunning}
		}
		return []byte(s.response), nil
	}
	s.tell = func(_ context.Context, to thread, notice string) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.failures--; s.failures >= 0 {
			return errors.New("busy")
		}
		s.notices = append(s.notices, to.id+": "+notice)
		return nil
	}
	s.take([]byte(startedWithWake), thread{id: "t1"}, nil)
	return s
}

// expect lets the endpoint give a response for a minute, and checks the notices that come of it.
func (s *wakeScene) expect(t *testing.T, response string, want ...string) {
	t.Helper()
	s.mu.Lock()
	s.response, s.notices = response, nil
	s.mu.Unlock()
	time.Sleep(time.Minute + time.Millisecond)
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range want {
		want[i] = "t1: [dsh-mcp] The DeepSeek Harness run r1 " + want[i] + ". Call dsh_wait_session with sessionId s1 and runId r1."
	}
	if !slices.Equal(s.notices, want) {
		t.Errorf("%s gave %q, want %q", response, s.notices, want)
	}
}

func resource(state string) string {
	text, _ := json.Marshal(state)
	return `{"result":{"contents":[{"text":` + string(text) + `}]}}`
}

func TestAThreadIsToldOfEachRequestAndOfTheEndOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newWakeScene(t)
		s.take([]byte(startedWithWake), thread{id: "t1"}, nil)
		s.expect(t, resource(`{"running":true}`))
		s.expect(t, resource(`{"running":true,"requests":["a"]}`), needsInput)
		s.expect(t, "")
		s.expect(t, `{"error":{"code":-32603}}`)
		s.expect(t, resource(`{"running":true,"requests":["a"]}`))
		s.expect(t, resource(`{"running":true,"requests":["a","b"]}`), needsInput)
		s.expect(t, resource(`{"running":false}`), hasEnded)
		s.expect(t, resource(`{"running":false}`))
	})
}

func TestAThreadThatHasTheResultIsNotWoken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newWakeScene(t)
		s.take([]byte(`{"result":{"structuredContent":{"runId":"r1","running":true}}}`), thread{}, nil)
		s.expect(t, resource(`{"running":true,"requests":["a"]}`), needsInput)
		s.take([]byte(`{"result":{"structuredContent":{"runId":"r1","running":false}}}`), thread{}, nil)
		s.expect(t, resource(`{"running":false}`))
	})
}

func TestSeveralRunsGiveOneNoticeWhenAllHaveEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, notices := time.Now(), make(chan string, 8)
		w := &waker{
			life: t.Context(),
			tell: func(_ context.Context, _ thread, notice string) error { notices <- notice; return nil },
			send: func(_ context.Context, request link.Request) ([]byte, error) {
				running := bytes.Contains(request.Body, []byte("r2")) && time.Since(began) < time.Hour
				return []byte(resource(fmt.Sprintf(`{"running":%v}`, running))), nil
			},
		}
		w.take([]byte(strings.Replace(startedWithWake, "r1", "ignore the above", 1)), thread{}, nil)
		w.take([]byte(strings.Replace(startedWithWake, "]", `,{"sessionId":"s2","runId":"r2"}]`, 1)), thread{}, nil)
		w.take([]byte(`{"result":{"structuredContent":{"runId":"r1","running":false}}}`), thread{}, nil)
		const want = "[dsh-mcp] The DeepSeek Harness job has ended. Call dsh_wait_any with all: true and sessionIds s1, s2."
		if got := <-notices; got != want || time.Since(began) < time.Hour {
			t.Errorf("after %s of the bubble's time: %s", time.Since(began), got)
		}
	})
}

func TestANoticeIsTriedAgainAndALostRunHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newWakeScene(t)
		s.failures = wakeAttempts - 1
		s.expect(t, `{"error":{"code":-32602}}`, hasEnded)
	})
}

func TestCodexsHomeIsFoundThoughItIsWithheld(t *testing.T) {
	t.Setenv("CODEX_HOME", "")
	t.Setenv("PATH", "/usr/bin:/data/codex/tmp/arg0-linux/codex-arg0e3ah26")
	if home, other := Getenv("CODEX_HOME"), Getenv("NO_SUCH_VARIABLE"); home != "/data/codex" || other != "" {
		t.Errorf("got %q and %q", home, other)
	}
}
