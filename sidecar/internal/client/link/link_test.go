package link

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"dsh-mcp/sidecar/internal/fault"
)

const okResponse = `{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"{\"n\":1}"}]}}`

const retryable = `"error":{"code":-32000,"message":"try again","data":{"retryable":true}}}`

// scripted serves one step a request, and counts the requests.
func scripted(t *testing.T, steps ...http.HandlerFunc) (*Client, *atomic.Int32) {
	t.Helper()
	var served atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		steps[min(int(served.Add(1)), len(steps))-1](w, r)
	}))
	t.Cleanup(server.Close)
	return New(func() (Target, error) { return Target{URL: server.URL, Token: "secret-token"}, nil }, "test"), &served
}

func replying(status int, mediaType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", mediaType)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func hangingUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

var succeeding = replying(http.StatusOK, "application/json", okResponse)

func TestARequestThatWasNotAdmittedIsSentAgain(t *testing.T) {
	for name, first := range map[string]http.HandlerFunc{
		"sidecar restarting": replying(http.StatusServiceUnavailable, "application/json", `{"id":null,`+retryable),
		"stale token":        replying(http.StatusUnauthorized, "text/plain", "no"),
		"route not mounted":  replying(http.StatusMethodNotAllowed, "text/plain", ""),
		"the Harness's page": replying(http.StatusOK, "text/html", "<html>"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, served := scripted(t, first, succeeding)
			if result, err := c.Do(t.Context(), Call{Tool: "change"}); err != nil || string(result) != `{"n":1}` || served.Load() != 2 {
				t.Errorf("got %s, %v after %d requests", result, err, served.Load())
			}
		})
	}
}

func TestTimeSpentOnAReloadLeavesATryForTheNewToken(t *testing.T) {
	staleToken := replying(http.StatusUnauthorized, "text/plain", "no")
	held := func(answer http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			<-time.After(absentPatience)
			answer(w, r)
		}
	}
	for name, steps := range map[string][]http.HandlerFunc{
		"held for the next sidecar": {held(staleToken), succeeding},
		"turned away before":        {held(replying(http.StatusServiceUnavailable, "application/json", `{"id":null,`+retryable)), staleToken, succeeding},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, served := scripted(t, steps...)
			if _, err := c.Do(t.Context(), Call{Tool: "change"}); err != nil || int(served.Load()) != len(steps) {
				t.Errorf("got %v after %d requests", err, served.Load())
			}
		})
	}
}

func TestATokenThatStaysRefusedIsGivenUp(t *testing.T) {
	c, _ := scripted(t, succeeding, replying(http.StatusUnauthorized, "text/plain", "no"))
	read := Call{Tool: "read", Repeatable: true}
	if _, err := c.Do(t.Context(), read); err != nil {
		t.Fatal(err)
	}
	if _, err := c.Do(t.Context(), read); CauseOf(err) != BadToken {
		t.Errorf("got %v", err)
	}
}

func TestOnlyARepeatableCallIsSentAgainAfterItMayHaveRun(t *testing.T) {
	for name, first := range map[string]http.HandlerFunc{
		"hang-up":          hangingUp,
		"bad gateway":      replying(http.StatusBadGateway, "text/plain", "the sidecar died"),
		"broken stream":    replying(http.StatusOK, "text/event-stream", ": keep-alive\n\ndata: {\"id\":1,"),
		"sidecar died":     replying(http.StatusServiceUnavailable, "application/json", `{"id":1,`+retryable),
		"died in a stream": replying(http.StatusOK, "text/event-stream", `data: {"id":1,`+retryable+"\n\n"),
		"only padding":     replying(http.StatusOK, "application/json", "  "),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, served := scripted(t, first, succeeding)
			if _, err := c.Do(t.Context(), Call{Tool: "change"}); !MayHaveRun(err) || served.Load() != 1 {
				t.Errorf("a change gave %v after %d requests", err, served.Load())
			}
			c, served = scripted(t, first, succeeding)
			if _, err := c.Do(t.Context(), Call{Tool: "read", Repeatable: true}); err != nil || served.Load() != 2 {
				t.Errorf("a read gave %v after %d requests", err, served.Load())
			}
		})
	}
}

func TestAHarnessThatGoesBetweenTwoCallsIsWaitedFor(t *testing.T) {
	c, _ := scripted(t, succeeding)
	up, misses := c.link.locate, 0
	c.link.locate = func() (Target, error) {
		if misses--; misses >= 0 {
			return Target{}, linkErrorf(NotRunning, 0, "not running")
		}
		return up()
	}
	for _, step := range []struct {
		name   string
		call   Call
		misses int
		want   string
	}{
		{"it was never there", Call{Tool: "read", Repeatable: true}, 2, "not running"},
		{"it is there", Call{Tool: "read", Repeatable: true}, 0, "<nil>"},
		{"it has gone", Call{Tool: "read", Repeatable: true}, 2, "<nil>"},
		{"a change does not wait", Call{Tool: "change"}, 2, "not running"},
	} {
		misses = step.misses
		if _, err := c.Do(t.Context(), step.call); fmt.Sprint(err) != step.want {
			t.Errorf("%s: got %v, want %s", step.name, err, step.want)
		}
	}
}

func TestRefusalsKeepTheirOwnWords(t *testing.T) {
	for status, kind := range map[int]string{http.StatusTooManyRequests: "RATE_LIMIT", http.StatusServiceUnavailable: KindMisconfigured} {
		c, served := scripted(t, replying(status, "application/json",
			fmt.Sprintf(`{"id":null,"error":{"code":-32000,"message":"not now","data":{"code":%q}}}`, kind)))
		_, err := c.Do(t.Context(), Call{Tool: "read", Repeatable: true})
		if refusal, ok := errors.AsType[*RefusalError](err); !ok || refusal.Kind() != kind || refusal.Message != "not now" || served.Load() != 1 {
			t.Errorf("%d gave %#v after %d requests", status, err, served.Load())
		}
	}
	c, _ := scripted(t, replying(http.StatusOK, "application/json",
		`{"id":1,"result":{"isError":true,"content":[{"text":"read failed: gone"}],"_meta":{"dsh-mcp/error":{"code":"NOT_FOUND"}}}}`))
	if _, err := c.Do(t.Context(), Call{Tool: "read", Repeatable: true}); !fault.Is(err, fault.NotFound) || err.Error() != "gone" {
		t.Errorf("a tool's failure gave %#v", err)
	}
}

func TestProgressArrivesBeforeTheResult(t *testing.T) {
	c, _ := scripted(t, replying(http.StatusOK, "text/event-stream",
		": keep-alive\r\n\r\nevent: message\r\ndata: {\"method\":\"notifications/progress\",\r\ndata: \"params\":{\"message\":\"working\"}}\r\n\r\ndata: "+okResponse+"\n\n"))
	var seen []string
	_, err := c.Do(t.Context(), Call{Tool: "wait", Progress: func(message string) { seen = append(seen, message) }})
	if err != nil || !slices.Equal(seen, []string{"working"}) {
		t.Errorf("progress %q, error %v", seen, err)
	}
}

func TestARedirectIsNotFollowed(t *testing.T) {
	c, served := scripted(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	}, succeeding)
	_, err := c.Do(t.Context(), Call{Tool: "read"})
	if err == nil || !strings.Contains(err.Error(), "307") || served.Load() != 1 {
		t.Errorf("got %v after %d requests", err, served.Load())
	}
}

func TestASilentEndpointIsGivenUp(t *testing.T) {
	c, _ := scripted(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	if _, err := NewLink(c.link.locate, time.Millisecond).Send(t.Context(), Request{}); !MayHaveRun(err) {
		t.Errorf("got %v", err)
	}
}
