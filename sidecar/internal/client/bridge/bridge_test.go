package bridge

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode"
	"unicode/utf8"
)

// echo answers each request with its method. A "hang" waits to be cancelled, a "slow" takes 1 s.
func echo(m *message) answerer {
	return func(ctx context.Context, notify func([]byte)) ([]byte, error) {
		switch m.Method {
		case "hang":
			<-ctx.Done()
			notify([]byte(`{"method":"late"}`))
			return nil, ctx.Err()
		case "slow":
			time.Sleep(time.Second)
		}
		return []byte("{\n\"id\": " + string(m.ID) + ",\n\"result\": \"" + m.Method + "\"}"), nil
	}
}

// converse returns the sorted lines that input is answered with, and how long the bridge lasted
// on the fake clock.
func converse(t *testing.T, lineLimit int, input string) (lines []string, lasted time.Duration) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		b := newBridge(Streams{In: strings.NewReader(input), Out: &out, Log: io.Discard}, echo)
		b.lineLimit = lineLimit
		began := time.Now()
		if err := b.run(t.Context()); err != nil {
			t.Error(err)
		}
		lasted = time.Since(began)
		synctest.Wait()
		lines = slices.Sorted(strings.Lines(out.String()))
	})
	return lines, lasted
}

func TestFraming(t *testing.T) {
	const next = `{"id":9,"method":"next"}`
	long := strings.Repeat("x", 200<<10)
	for name, c := range map[string]struct {
		line string
		want []string
	}{
		"BOM and CRLF":      {"\ufeff" + `{"id":"a","method":"m"}` + "\r\n\r", []string{`{"id":"a","result":"m"}`}},
		"a huge id":         {`{"id":12345678901234567890,"method":"m"}`, []string{`{"id":12345678901234567890,`}},
		"odd parameters":    {`{"id":1,"method":"m","params":[1]}`, []string{`"result":"m"`}},
		"not JSON":          {`Welcome!`, nil},
		"a notification":    {`{"method":"notifications/initialized"}`, nil},
		"a null id":         {`{"id":null,"method":"m"}`, nil},
		"a stray response":  {`{"id":1,"result":{}}`, nil},
		"a batch":           {`[{"id":1,"method":"m"}]`, []string{`-32600`, `batches`, `"id":null`}},
		"no method":         {`{"id":1}`, []string{`-32600`, `"id":1`}},
		"too long":          {`{"jsonrpc":"2.0","id":7,"method":"m","params":{"a":"` + long + `"}}`, []string{`limit of 100000 bytes`, `"id":7`}},
		"too long, id last": {`{"method":"m","params":{"id":3,"a":"` + long + `"},"jsonrpc":"2.0","id":"z"}`, []string{`"id":"z"`}},
		"too long, no id":   {`{"method":"m","params":{"id":3,"a":"` + long + `","id":4}}`, []string{`"id":null`}},
		"Latin-1":           {"{\"id\":4,\"method\":\"caf\xe9\"}", []string{`not UTF-8`, `"id":4`}},
		"a Latin-1 id":      {"{\"id\":\"0\xdb\"}", []string{`not UTF-8`, `"id":null`}},
		"too deep":          {`{"id":5,"method":"m","params":` + strings.Repeat("[", 20000), []string{`nested`, `"id":5`}},
	} {
		t.Run(name, func(t *testing.T) {
			lines, _ := converse(t, 100000, c.line+"\n"+next)
			others := slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return line == `{"id":9,"result":"next"}`+"\n" })
			if len(others) != len(lines)-1 || len(others) != min(len(c.want), 1) {
				t.Fatalf("answered with %q", lines)
			}
			for _, part := range c.want {
				if !strings.Contains(others[0], part) {
					t.Errorf("%q lacks %q", others[0], part)
				}
			}
		})
	}
}

func TestACancelledRequestGetsNothingMore(t *testing.T) {
	lines, lasted := converse(t, 1000, `{"id":1,"method":"hang"}
{"id":"1","method":"slow"}
{"method":"notifications/cancelled","params":{"requestId":1}}`)
	if want := []string{`{"id":"1","result":"slow"}` + "\n"}; !slices.Equal(lines, want) || lasted != time.Second {
		t.Errorf("answered with %q after %s", lines, lasted)
	}
}

func TestTheEndOfInputDrainsForUnderTwoSeconds(t *testing.T) {
	lines, lasted := converse(t, 1000, `{"id":1,"method":"hang"}
{"id":2,"method":"slow"}
{"id":3,"method":"slow"}`)
	if len(lines) != 2 || lasted >= 2*time.Second {
		t.Errorf("answered with %q after %s", lines, lasted)
	}
}

func TestHeadersOfTheNewRevisionMatchTheBody(t *testing.T) {
	const meta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}`
	for text, want := range map[string]string{
		`{"method":"tools/call","params":{"name":"dsh_status"}}`:               "||",
		`{"method":"tools/list","params":{` + meta + `}}`:                      "2026-07-28|tools/list|",
		`{"method":"tools/call","params":{"name":"dsh_status",` + meta + `}}`:  "2026-07-28|tools/call|dsh_status",
		`{"method":"resources/read","params":{"uri":"dsh://会话",` + meta + `}}`: "2026-07-28|resources/read|=?base64?ZHNoOi8v5Lya6K+d?=",
	} {
		m, err := decode([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		header := m.request(nil).Header
		if got := header.Get("Mcp-Protocol-Version") + "|" + header.Get("Mcp-Method") + "|" + header.Get("Mcp-Name"); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func FuzzHeaderValue(f *testing.F) {
	for _, seed := range []string{"plain", " a", "a\r\nX: y", "=?base64?YQ==?=", "会话"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		value := headerValue(text)
		read := value
		if encoded, wrapped := strings.CutPrefix(value, "=?base64?"); wrapped {
			decoded, _ := base64.StdEncoding.DecodeString(strings.TrimSuffix(encoded, "?="))
			read = string(decoded)
		}
		if read != text || strings.ContainsFunc(value, func(r rune) bool { return r > unicode.MaxASCII || unicode.IsControl(r) }) {
			t.Errorf("%q went as %q", text, value)
		}
	})
}

// Whatever a line holds, the bridge writes only JSON-RPC in UTF-8, answers a request once under its
// id, and goes on to the next line.
func FuzzAccept(f *testing.F) {
	for _, seed := range []string{
		`{"id":{"a":[1]},"method":"m","params":{"_meta":7}}`, `{"id":1,"method":5}`, `{"ID":1,"Method":"m"}`, `{"id":1,"id":2,"method":"m"}`,
		`{"id":"dsh-mcp-1","result":{"roots":[]}}`, "\ufeff" + `{"id":"a","method":"m"}` + "\r", `{"id":-0.0e1,"method":"m","params":{"capabilities":{"roots":1}}}`,
		`{"jsonrpc":"2.0","id":7,"method":"m","params":{"a":"` + strings.Repeat("x", 200) + `"}}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		const limit, next = 200, `{"id":"next","method":"m"}`
		if strings.Contains(line, "\n") || strings.Contains(line, "next") {
			return
		}
		var out bytes.Buffer
		b := newBridge(Streams{In: strings.NewReader(line + "\n" + next), Out: &out, Log: io.Discard}, func(m *message) answerer {
			return func(context.Context, func([]byte)) ([]byte, error) { return nil, errors.New(m.Method) }
		})
		b.lineLimit = limit
		if err := b.run(t.Context()); err != nil {
			t.Fatal(err)
		}
		var ids []any
		for written := range strings.Lines(out.String()) {
			var response map[string]any
			if !utf8.ValidString(written) || decodeExactly(written, &response) != nil || response["jsonrpc"] != "2.0" {
				t.Fatalf("wrote %q", written)
			}
			ids = append(ids, response["id"])
		}
		others := slices.DeleteFunc(slices.Clone(ids), func(id any) bool { return id == "next" })
		if len(others) != len(ids)-1 || len(others) > 1 {
			t.Fatalf("answered the ids %v", ids)
		}
		var request map[string]any
		if len(line) > limit || !utf8.ValidString(line) || !json.Valid([]byte(line)) || decodeExactly(line, &request) != nil {
			return
		}
		if method, _ := request["method"].(string); method != "" && method != "notifications/cancelled" && request["id"] != nil && !reflect.DeepEqual(others, []any{request["id"]}) {
			t.Errorf("the request %v was answered under the ids %v", request["id"], others)
		}
	})
}

func decodeExactly(text string, into any) error {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(into)
}
