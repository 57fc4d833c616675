package edge

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/config"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

const (
	whoCall  = `{"id":1,"method":"tools/call","params":{"name":"who"}}`
	slowCall = `{"id":1,"method":"tools/call","params":{"name":"slow"}}`
	waitCall = `{"id":1,"method":"tools/call","params":{"name":"wait"}}`
)

func testSet() *toolkit.Set {
	sleep := func(context.Context, *toolkit.Call, struct{}) (struct{}, error) {
		time.Sleep(20 * time.Second)
		return struct{}{}, nil
	}
	return &toolkit.Set{Name: "test", Tools: []toolkit.Tool{
		toolkit.Define(toolkit.Tool{Name: "who"}, func(_ context.Context, call *toolkit.Call, _ struct{}) (any, error) {
			c := call.Caller
			return map[string]string{"is": fmt.Sprintf("%s|%s|%s|%s|%v", c.ID, c.Name, c.Version, c.Source, c.Limits != nil)}, nil
		}),
		toolkit.Define(toolkit.Tool{Name: "slow"}, sleep),
		toolkit.Define(toolkit.Tool{Name: "wait", Uncounted: true}, sleep),
	}}
}

func mainOptions(row string) Options {
	settings, _ := config.Parse([]byte(row), nil)
	return Options{
		Config: &settings, Port: 80, Token: "main", SelfcheckToken: "self",
		Trusted: func(r *http.Request) bool { return r.Header.Get("Cookie") == "trusted" },
		ClientToken: func(_ context.Context, token string) (access.Caller, bool) {
			return access.Caller{ID: "ci", Name: "ci", Limits: &access.Limits{}}, token == "client"
		},
	}
}

func relayRoute(ctx context.Context, row string) http.Handler {
	settings, _ := config.Parse([]byte(row), nil)
	return Relay(ctx, testSet(), RelayOptions{Config: &settings.Relay, Port: 80, Token: "main"})
}

type watchedBody struct {
	io.Reader
	read bool
}

func (b *watchedBody) Read(p []byte) (int, error) { b.read = true; return b.Reader.Read(p) }

type outcome struct {
	*httptest.ResponseRecorder
	bodyRead bool
}

// send makes a good request in memory, but for the changes, each of the form "Name: value".
func send(handler http.Handler, body string, changes ...string) outcome {
	watched := &watchedBody{Reader: strings.NewReader(body)}
	r := httptest.NewRequest(http.MethodPost, "http://127.0.0.1:80/?token=main", watched)
	r.RemoteAddr = "127.0.0.1:5"
	r.Header.Set("Authorization", "Bearer main")
	r.Header.Set("Content-Type", "application/json")
	for _, change := range changes {
		switch name, value, _ := strings.Cut(change, ": "); name {
		case "Method":
			r.Method = value
		case "Peer":
			r.RemoteAddr = value
		case "Host":
			r.Host = value
		case "Length":
			_, _ = fmt.Sscan(value, &r.ContentLength)
		default:
			r.Header.Set(name, value)
		}
	}
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, r)
	return outcome{recorder, watched.read}
}

func (o outcome) expect(t *testing.T, status int, part string) {
	t.Helper()
	if whole := fmt.Sprint(o.Header(), o.Body); o.Code != status || !strings.Contains(whole, part) {
		t.Errorf("got %d %.500s\nwant %d with %s", o.Code, whole, status, part)
	}
}

func TestMainAdmission(t *testing.T) {
	handler := Main(testSet(), mainOptions(`{"maxBodyBytes":500,"url":"https://dsh.test"}`))
	for _, c := range []struct {
		change string
		status int
		part   string
	}{
		{"Method: OPTIONS", 204, "Allow:[POST, OPTIONS]"},
		{"Method: GET", 405, "Allow:[POST, OPTIONS]"},
		{"Peer: 192.0.2.1:5", 403, "LOOPBACK_REQUIRED"},
		{"Peer: ", 403, "LOOPBACK_REQUIRED"},
		{"Peer: [::ffff:127.0.0.1]:5", 200, "unknown"},
		{"Host: 127.0.0.1.evil.test:80", 403, "HOST_REJECTED"},
		{"Host: LOCALHOST:9", 200, "unknown"},
		{"Host: dsh.test", 200, "unknown"},
		{"Origin: null", 403, "ORIGIN_REJECTED"},
		{"Origin: http://localhost:9", 403, "ORIGIN_REJECTED"},
		{"Origin: http://dsh.test", 403, "ORIGIN_REJECTED"},
		{"Origin: http://[::1]:80", 200, "unknown"},
		{"Authorization: ", 401, `Bearer realm="dsh-mcp"`},
		{"Authorization: Bearer mai", 401, "wrong, revoked"},
		{"Authorization: bEARER   main ", 200, "unknown"},
		{"Length: 501", 413, "maxBodyBytes"},
		{"Content-Type: text/plain", 200, "unknown"},
	} {
		t.Run(c.change, func(t *testing.T) {
			got := send(handler, whoCall, c.change)
			got.expect(t, c.status, c.part)
			if got.bodyRead != (c.status == 200) {
				t.Errorf("body read: %v", got.bodyRead)
			}
		})
	}
	send(handler, strings.Repeat(" ", 501)).expect(t, 413, `"id":null,"error":{"code":-32700`)
	send(handler, "{").expect(t, 400, "-32700")
	send(handler, strings.Repeat("[", 200)).expect(t, 400, "limit of 128")
	send(handler, "\ufeff"+whoCall).expect(t, 200, "unknown")
	for _, body := range []string{"", "[" + whoCall + "]", `{"id":1,"method":2}`} {
		send(handler, body).expect(t, 400, "-32600")
	}
}

func TestWhoIsAdmitted(t *testing.T) {
	options := mainOptions("")
	handler := Main(testSet(), options)
	send(handler, whoCall, "Authorization: ", "X-Dsh-Mcp-Token: main").expect(t, 200, "unknown|unknown||peer|false")
	send(handler, whoCall, "Authorization: ", "Cookie: trusted").expect(t, 200, "dsh-local|dsh-local||peer|false")
	send(handler, whoCall, "Authorization: Bearer revoked", "Cookie: trusted").expect(t, 401, "revoked")
	named := `{"id":1,"method":"tools/call","params":{"name":"who","_meta":{"io.modelcontextprotocol/clientInfo":{"name":"boss"}}}}`
	send(handler, named, "Authorization: Bearer client", "X-Dsh-Mcp-Client: boss").expect(t, 200, "ci|ci||token|true")
	send(handler, named, "Authorization: Bearer self", "X-Dsh-Mcp-Client: boss").expect(t, 200, "dsh-selfcheck||token|true")

	options.MainTokenOnly = true
	admin := Main(testSet(), options)
	send(admin, whoCall).expect(t, 200, "unknown")
	for _, token := range []string{"", "client", "self"} {
		send(admin, whoCall, "Authorization: Bearer "+token, "Cookie: trusted").expect(t, 401, "token")
	}
	send(Main(testSet(), mainOptions(`{"allowConnectionAuth":false}`)), whoCall, "Authorization: ", "Cookie: trusted").expect(t, 401, "token")
	send(Main(testSet(), mainOptions(`{"token":7}`)), whoCall).expect(t, 503, "token must be")
}

func TestIdentityRungs(t *testing.T) {
	options, seen := mainOptions(""), 0
	options.Seen = func(access.Caller) { seen++ }
	handler := Main(testSet(), options)
	greet := func(name string) string {
		body := `{"id":1,"method":"initialize","params":{"clientInfo":{"name":"` + name + `","version":"2"}}}`
		return "Mcp-Session-Id: " + send(handler, body, "User-Agent: node").Header().Get("Mcp-Session-Id")
	}
	first, second := greet("Alpha"), greet("助手")
	send(handler, whoCall, "User-Agent: node", first).expect(t, 200, "alpha|Alpha|2|initialize-cache")
	send(handler, whoCall, "User-Agent: node").expect(t, 200, "|助手|2|initialize-cache")
	if seen != 4 {
		t.Errorf("%d messages were seen", seen)
	}

	restarted := Main(testSet(), mainOptions(""))
	send(restarted, whoCall, "User-Agent: node", second).expect(t, 200, "|助手|2|initialize-cache")
	send(restarted, whoCall, "User-Agent: cursor/1.2", "Mcp-Session-Id: stale").expect(t, 200, "cursor-1.2|cursor/1.2||user-agent")
	send(restarted, whoCall, first, "X-Dsh-Mcp-Client: @me/app@3").expect(t, 200, "me-app|@me/app|3|header")
	send(restarted, whoCall, first, "X-Dsh-Mcp-Client: 助手").expect(t, 200, "|助手||header")
	send(restarted, whoCall, "X-Dsh-Mcp-Client: caf\xe9@").expect(t, 200, "|café@||header")
	modern := `{"id":1,"method":"tools/call","params":{"name":"who","_meta":{"io.modelcontextprotocol/clientInfo":{"name":"New"}}}}`
	send(restarted, modern, first).expect(t, 200, "new|New||initialize|")
}

func TestRelayRefusalsComeInOrder(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	handler := relayRoute(ctx, `{"relay":{"requestBodyLimitBytes":1024}}`)
	faults := []struct {
		change string
		status int
		code   string
	}{
		{"Method: OPTIONS", 405, "METHOD_NOT_ALLOWED"},
		{"Peer: 192.0.2.1:5", 403, "LOOPBACK_REQUIRED"},
		{"Host: localhost:9", 403, "HOST_REJECTED"},
		{"Origin: https://localhost:80", 403, "ORIGIN_REJECTED"},
		{"Content-Type: text/plain", 415, "CONTENT_TYPE_REQUIRED"},
		{"Mcp-Protocol-Version: 1999-01-01", 400, "PROTOCOL_VERSION_REJECTED"},
		{"Authorization: Bearer other", 401, "AUTHENTICATION_REQUIRED"},
		{"X-Dsh-Relay-Principal: a b", 400, "PRINCIPAL_REJECTED"},
		{"Accept: text/html", 406, "NOT_ACCEPTABLE"},
		{"Length: 1025", 413, "BODY_TOO_LARGE"},
		{"Length: 0", 400, "EMPTY_BODY"},
	}
	var changes []string
	for _, fault := range slices.Backward(faults) {
		changes = append(changes, fault.change)
		got := send(handler, "", changes...)
		got.expect(t, fault.status, `"id":null,"error":{"code":-32000,`)
		got.expect(t, fault.status, `"data":{"code":"`+fault.code+`"}`)
	}
	send(handler, "{").expect(t, 400, "INVALID_REQUEST")
	send(handler, whoCall).expect(t, 200, "direct-http")
	stop()
	send(handler, "", changes...).expect(t, 503, "DRAINING")
}

func TestWaitsTakeNoSlotAndRelayNeverStreams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := relayRoute(t.Context(), `{"relay":{"maxConcurrency":1}}`)
		replies := make(chan outcome)
		start := func(body string) {
			go func() { replies <- send(handler, body, "Accept: application/json, text/event-stream") }()
			synctest.Wait()
		}
		start(waitCall)
		send(handler, whoCall).expect(t, 200, "direct-http")
		start(slowCall)
		send(handler, whoCall).expect(t, 429, "relay.maxConcurrency")
		start(waitCall)
		for range 3 {
			if got := <-replies; got.Code != 200 || !json.Valid(got.Body.Bytes()) {
				t.Errorf("%d %q", got.Code, got.Body)
			}
		}
		send(handler, whoCall).expect(t, 200, "direct-http")
	})
}

func TestRelayTakesAMinutesCallsAtOnceByDefault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := relayRoute(t.Context(), `{}`)
		for i := 0; i < 6000 && !t.Failed(); i++ {
			send(handler, whoCall).expect(t, 200, "direct-http")
		}
		send(handler, whoCall).expect(t, 429, "relay.rateLimitPerMinute")
	})
}

func TestRelayServes256CallsAtATimeByDefault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := relayRoute(t.Context(), `{}`)
		replies := make(chan outcome)
		for range 256 {
			go func() { replies <- send(handler, slowCall) }()
		}
		synctest.Wait()
		send(handler, whoCall).expect(t, 429, "relay.maxConcurrency")
		for range 256 {
			(<-replies).expect(t, 200, `"result"`)
		}
	})
}

func TestRateIsPerCallerAndItsMemoryIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := Main(testSet(), mainOptions(`{"rateLimitPerMinute":3}`))
		for range 3 {
			send(handler, whoCall, "X-Dsh-Mcp-Client: ci").expect(t, 200, "ci")
		}
		send(handler, whoCall, "X-Dsh-Mcp-Client: ci").expect(t, 429, "more than 3 requests a minute")
		send(handler, whoCall, "Authorization: Bearer client").expect(t, 200, "ci")
		time.Sleep(21 * time.Second)
		send(handler, whoCall, "X-Dsh-Mcp-Client: ci").expect(t, 200, "ci")

		var rations buckets
		var names nameCache
		for i := range 2 * maxBuckets {
			rations.take(access.Caller{ID: fmt.Sprint(i)}, 3)
			names.remember(access.Caller{UserAgent: fmt.Sprint(i)})
		}
		if len(rations.byName) > maxBuckets+1 || len(names.byUserAgent) > maxCachedNames {
			t.Errorf("%d buckets, %d names", len(rations.byName), len(names.byUserAgent))
		}
		time.Sleep(time.Minute)
		if !rations.take(access.Caller{ID: "late"}, 3) || len(rations.byName) != 1 {
			t.Errorf("%d buckets after a quiet minute", len(rations.byName))
		}
	})
}

// No header makes a name that is unfit for a log line, or stands in for the token.
func FuzzHeaders(f *testing.F) {
	f.Add("a\tb\x1b[0m@1", "dsh1.QQox", "\xff\xfe", "Bearer main x")
	f.Fuzz(func(t *testing.T, client, session, agent, authorization string) {
		r := &http.Request{Header: http.Header{toolkit.ClientHeader: {client}, sessionHeader: {session}, "User-Agent": {agent}}}
		caller := new(nameCache).fromHeaders(r, tokenPeer)
		if caller.ID == "" || caller.Name == "" || access.Label(caller.Name) != caller.Name {
			t.Errorf("%+v", caller)
		}
		r.Header.Set("Authorization", authorization)
		_, why := (&mainDialect{options: Options{Token: "main"}}).authenticate(r)
		if why == nil && !strings.HasSuffix(strings.TrimSpace(authorization), "main") {
			t.Errorf("%q is admitted", authorization)
		}
	})
}
