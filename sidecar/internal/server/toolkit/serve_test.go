package toolkit

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/auth/access"
	"dsh-mcp/sidecar/internal/fault"
)

const modernMeta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`

type (
	doInput  struct{ What string }
	doOutput struct {
		Note string `json:"note,omitempty"`
		Said string `json:"said"`
	}
)

func do(ctx context.Context, call *Call, in doInput) (doOutput, error) {
	switch in.What {
	case "panic":
		panic("boom")
	case "fail":
		return doOutput{}, fault.New(fault.Busy, "%s; try later", strings.Repeat("x", 20000))
	case "report":
		call.Progress("thinking")
	case "sleep":
		time.Sleep(25 * time.Second)
	case "hang":
		<-ctx.Done()
	case "ask":
		if call.Answers == nil {
			return doOutput{}, &AskError{State: "s", Forms: map[string]Form{"k": {Message: "Which?", Fields: []Param{Enum("pick", "", "a", "b")}}}}
		}
		return doOutput{Said: call.State + scalar(call.Answers["k"].Fields["pick"])}, nil
	}
	return doOutput{Note: "Own.", Said: "<" + in.What + call.Caller.ID + ">"}, nil
}

func sampleSet() *Set {
	return &Set{
		Name: "sample", Version: "1",
		Tools: []Tool{
			Define(Tool{Name: "zdo", Params: []Param{String("what", "")}}, do),
			Define(Tool{Name: "brief", TextOnly: true, Hints: ReadOnly}, do),
		},
		Resources: []Resource{{URI: "x://item/{id}", Name: "Item", Read: func(_ context.Context, _ *Call, id string) (any, error) {
			return id, map[string]error{"gone": fault.New(fault.NotFound, "gone"), "off": &cordis.Error{Code: cordis.CodeUnavailable}}[id]
		}}},
	}
}

func handlerOf(set *Set) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		message, _ := ParseMessage(body)
		set.Serve(w, r, message, access.Caller{ID: "!"})
	}
}

func post(ctx context.Context, set *Set, body string, header ...string) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", strings.NewReader(body))
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	recorder := httptest.NewRecorder()
	handlerOf(set)(recorder, request)
	return recorder
}

func call(what, more string) string {
	return `{"id":1,"method":"tools/call","params":{"name":"zdo","arguments":{"what":"` + what + `"}` + more + `}}`
}

func TestWireContract(t *testing.T) {
	set := sampleSet()
	modern := []string{versionHeader, "2026-07-28", methodHeader, "tools/call"}
	for _, c := range []struct {
		body   string
		header []string
		status int
		want   string
	}{
		{`{"method":"notifications/whatever"}`, nil, 202, ""},
		{call("fail", ""), nil, 200, "x; try later"},
		{`{"id":null,"method":"ping"}`, nil, 202, ""},
		{`{"id":"a","method":"ping"}`, []string{versionHeader, "2024-10-07", "Accept", "text/html"}, 200, `{"jsonrpc":"2.0","id":"a","result":{}}`},
		{`{"id":"a","method":"ping"}`, []string{versionHeader, "1999"}, 400, `"id":"a","error":{"code":-32022,"message":"unsupported protocol version \"1999\"`},
		{`{"method":"notifications/initialized"}`, []string{versionHeader, "2999-01-01"}, 400, `"supported":["2026-07-28",`},
		{`{"id":1,"method":"initialize"}`, []string{versionHeader, "2999-01-01"}, 200, `"protocolVersion":"2025-06-18"`},
		{`{"id":0,"method":"ping"}`, []string{versionHeader, "2026-07-28"}, 200, `"id":0,"result":{}`},
		{`{"id":1,"method":"logging/setLevel"}`, nil, 200, `"result":{}`},
		{`{"id":1,"method":"initialize"}`, nil, 200, `"protocolVersion":"2025-06-18"`},
		{`{"id":1,"method":"initialize","params":{"protocolVersion":"2024-10-07","clientInfo":7}}`, nil, 200, `"protocolVersion":"2024-10-07"`},
		{`{"id":1,"method":"initialize","params":{"protocolVersion":"2026-07-28"}}`, nil, 200, `"protocolVersion":"2026-07-28"`},
		{`{"id":1,"method":"initialize"}`, nil, 200, `"capabilities":{"experimental":{"codex/sandbox-state-meta":{}},"logging":{},"resources":{"listChanged":false,"subscribe":false},"tools":{"listChanged":false}}`},
		{`{"id":1,"method":"prompts/list"}`, nil, 200, `"code":-32601`},
		{`{"id":1,"method":"server/discover"}`, nil, 200, `"code":-32601`},
		{`{"id":1,"method":"tools/list"}`, nil, 200, `"name":"zdo"},{"annotations"`},
		{`{"id":1,"method":"tools/call"}`, nil, 200, `"code":-32602`},
		{`{"id":1,"method":"tools/call","params":{"name":"zdo","arguments":[]}}`, nil, 200, `"code":-32602`},
		{`{"id":1,"method":"tools/call","params":{"name":"brif"}}`, nil, 200, `"code":-32602,"message":"unknown tool \"brif\"; did you mean brief?`},
		{`{"id":1,"method":"resources/templates/list"}`, nil, 200, `"uriTemplate":"x://item/{id}"`},
		{`{"id":1,"method":"resources/read","params":{"uri":"x://item/a%2Fb"}}`, nil, 200, `"text":"\"a/b\""`},
		{`{"id":1,"method":"resources/read","params":{"uri":"x://other"}}`, nil, 200, `"code":-32002`},
		{`{"id":1,"method":"resources/read","params":{"uri":"x://item/gone"}}`, nil, 200, `"code":-32602`},
		{`{"id":1,"method":"resources/read","params":{"uri":"x://item/off"}}`, nil, 200, `"code":-32603`},
		{call("panic", ""), nil, 200, `zdo failed: dsh-mcp has a bug (boom)`},
		{call("ask", ""), nil, 200, `"isError":true`},
		{call("fail", ""), nil, 200, `{"code":"CONCURRENCY_LIMIT","retryable":true}`},
		{call("x", ","+modernMeta), nil, 200, `"resultType":"complete"`},
		{call("x", ","+modernMeta), append(modern, nameHeader, "zdo"), 200, `"resultType":"complete"`},
		{call("x", ","+modernMeta), append(modern, nameHeader, "brief"), 400, `"code":-32020`},
		{`{"id":1,"method":"nope","params":{` + modernMeta + `}}`, nil, 404, `"code":-32601`},
	} {
		got := post(t.Context(), set, c.body, c.header...)
		if got.Code != c.status || !strings.Contains(got.Body.String(), c.want) || got.Body.Len() > 10000 {
			t.Errorf("%s\n got %d %.400s\nwant %d %s", c.body, got.Code, got.Body, c.status, c.want)
		}
		if kind := got.Header().Get("Content-Type"); c.status != 202 && kind != "application/json; charset=utf-8" {
			t.Errorf("%s is answered as %q", c.body, kind)
		}
	}
}

func TestSilentCallsAreKeptAliveInEitherForm(t *testing.T) {
	for accept, prefix := range map[string]string{
		"*/*":                                 `  {"jsonrpc"`,
		"application/json, text/event-stream": ": keep-alive\n\n: keep-alive\n\nevent: message\ndata: {\"jsonrpc\"",
	} {
		synctest.Test(t, func(t *testing.T) {
			got := post(t.Context(), sampleSet(), call("sleep", ""), "Accept", accept)
			if !strings.HasPrefix(got.Body.String(), prefix) || !got.Flushed {
				t.Errorf("with Accept %q: %q", accept, got.Body)
			}
		})
	}
}

func TestProgressIsRepeatedWhileACallIsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := post(t.Context(), sampleSet(), call("sleep", `,"_meta":{"progressToken":9007199254740993}`), "Accept", streamType).Body.String()
		if strings.Count(got, `"progressToken":9007199254740993`) != 2 || !strings.Contains(got, `"progress":2`) {
			t.Error(got)
		}
	})
}

// The bubble reports a deadlock if the handler outlives its caller.
func TestADisconnectEndsTheHandler(t *testing.T) {
	for _, more := range []string{"", "," + modernMeta} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			began := time.Now()
			body := post(ctx, sampleSet(), call("hang", more)).Body.String()
			if !strings.Contains(body, `"retryable":true`) && !strings.Contains(body, "hang!") {
				t.Errorf("a client that is still there gets %q", body)
			}
			if lasted := time.Since(began); lasted != time.Second {
				t.Errorf("the call lasted %v of the bubble's time", lasted)
			}
		})
	}
}

func TestTheOfficialClient(t *testing.T) {
	server := httptest.NewServer(handlerOf(sampleSet()))
	defer server.Close()
	progress := make(chan string, 1)
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) { progress <- r.Params.Message },
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"pick": "b"}}, nil
		},
	})
	session, err := client.Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: server.URL}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = session.Close() }()
	for _, c := range []struct{ tool, arguments, want string }{
		{"zdo", `{"what":"report","whatt":1}`, "{\n  \"said\": \"<report!>\",\n  \"note\": \"Own. Unknown argument \\\"whatt\\\" was ignored; did you mean what?\"\n}"},
		{"zdo", `{"what":"ask"}`, "{\n  \"said\": \"sb\"\n}"},
		{"brief", `{}`, `{"note":"Own.","said":"<!>"}`},
	} {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Meta: mcp.Meta{"progressToken": "p"}, Name: c.tool, Arguments: json.RawMessage(c.arguments)})
		if err != nil {
			t.Fatal(err)
		}
		if got := result.Content[0].(*mcp.TextContent).Text; got != c.want || (result.StructuredContent == nil) != (c.tool == "brief") {
			t.Errorf("%s gives %s and %v", c.arguments, got, result.StructuredContent)
		}
	}
	if got := <-progress; got != "thinking" {
		t.Errorf("progress %q", got)
	}
}

func TestAnswerNeedsNoTransport(t *testing.T) {
	got := sampleSet().Answer(t.Context(), []byte(`{"id":1,"method":"server/discover","params":{`+modernMeta+`}}`))
	if !strings.Contains(string(got), `"supportedVersions":["2026-07-28"`) {
		t.Error(string(got))
	}
}

func TestStdioSurvivesBadLinesAndDrains(t *testing.T) {
	input := byteOrderMark + `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}` + "\r\n\njunk\n" +
		`{"id":"long","params":"` + strings.Repeat("x", 9000) + "\"}\n" +
		"{\"id\":\"latin\",\"method\":\"caf\xe9\"}\n" +
		`{"id":"deep","params":` + strings.Repeat("[", MaxNesting) + strings.Repeat("]", MaxNesting) + "}\n" +
		strings.Replace(call("x", ""), "{", `{"jsonrpc":"2.0",`, 1)
	var output strings.Builder
	if err := sampleSet().ServeStdio(t.Context(), strings.NewReader(input), &output, access.Caller{ID: "me"}, 5000); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`"serverInfo"`, "a line was skipped", `xme`,
		`"id":"long","error":{"code":-32600,"message":"the line is longer than the limit of 5000 bytes`,
		`"id":"latin","error":{"code":-32700,"message":"the message is not UTF-8`,
		`"id":"deep","error":{"code":-32600,"message":"the message is nested deeper than the limit of 128`,
	} {
		if !strings.Contains(output.String(), want) {
			t.Errorf("no %s in %s", want, &output)
		}
	}
}

func TestStdioCancellationEndsTheHandler(t *testing.T) {
	in, client := io.Pipe()
	replies, out := io.Pipe()
	done := make(chan error)
	set := sampleSet()
	ended := make(chan error, 1)
	set.Tools[0] = Define(Tool{Name: "zdo"}, func(ctx context.Context, call *Call, _ struct{}) (struct{}, error) {
		call.Progress("begun")
		<-ctx.Done()
		ended <- ctx.Err()
		return struct{}{}, nil
	})
	go func() { done <- set.ServeStdio(t.Context(), in, out, access.Caller{}, 5000) }()
	meta := strings.Replace(modernMeta, "{", `{"progressToken":1,`, 1)
	_, _ = io.WriteString(client, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"zdo",`+meta+"}}\n")
	if line, _ := bufio.NewReader(replies).ReadString('\n'); !strings.Contains(line, "begun") {
		t.Fatal(line)
	}
	go func() { _, _ = io.Copy(io.Discard, replies) }()
	_, _ = io.WriteString(client, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`+"\n")
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	if err := errors.Join(client.Close(), <-done, out.Close()); err != nil {
		t.Error(err)
	}
}

// Whatever is sent, a request gets one reply, which bears its id.
func FuzzAnswer(f *testing.F) {
	for _, seed := range []string{
		call("x", ","+modernMeta), `[{}]`, `{"id":{},"method":"ping"}`, `{"id":1.5,"method":"tools/list","params":{"_meta":1}}`, "\"\\",
		`{"id":-0,"method":"ping"}`, `{"id":1e30,"method":"initialize"}`, `{"id":"<\u2028>","method":"resources/read","params":{"uri":"x://item/%zz"}}`,
		`{"id":2.5,"method":"subscriptions/listen","params":{"notifications":{},` + modernMeta + `}}`,
		call("x", `,"inputResponses":{"k":{"action":"accept","content":{}}},"requestState":"s",`+modernMeta),
	} {
		f.Add(seed)
	}
	set := sampleSet()
	set.Tools[0] = Define(Tool{Name: "zdo", Params: sampleParams}, func(context.Context, *Call, struct{}) (struct{}, error) { return struct{}{}, nil })
	f.Fuzz(func(t *testing.T, body string) {
		var id any
		if message, _ := ParseMessage([]byte(body)); message != nil && decode(message.id, &id) != nil {
			return // It is a notification.
		}
		var reply map[string]any
		got := set.Answer(t.Context(), []byte(body))
		if decode(got, &reply) != nil || !reflect.DeepEqual(reply["id"], id) || (reply["result"] == nil) == (reply["error"] == nil) {
			t.Errorf("%q", got)
		}
	})
}

// Any session id survives the trip through a resource's URI, and no URI gives an empty one.
func FuzzResourceVariable(f *testing.F) {
	for _, seed := range []string{"session-1", "../a/b", "%2e%2e", "a?b#c", "会话 +", "%", "\x00\xff", ""} {
		f.Add(seed)
	}
	template := Resource{URI: "dsh://session/{sessionId}"}
	f.Fuzz(func(t *testing.T, id string) {
		if got, ok := template.match("dsh://session/" + url.PathEscape(id)); got != id || ok != (id != "") {
			t.Errorf("%q came back as %q, %v", id, got, ok)
		}
		if got, ok := template.match(id); ok && (got == "" || !strings.HasPrefix(id, "dsh://session/")) {
			t.Errorf("the URI %q names the session %q", id, got)
		}
	})
}

func BenchmarkCheapCall(b *testing.B) {
	set := sampleSet()
	for b.Loop() {
		post(b.Context(), set, call("x", ""))
	}
}
