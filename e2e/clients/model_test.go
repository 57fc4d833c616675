//go:build unix

package clients_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// clientModel stands in for a client's own model. It holds each request of the agent's
// conversation until the test says what to reply.
type clientModel struct {
	url      string
	requests chan *request
}

// request is one request to the model, in any of the three APIs.
type request struct {
	body    gjson.Result
	dialect dialect
	reply   chan reply
}

// tool is a tool as the client offers it to its model.
type tool struct{ namespace, name string }

// reply is a call of a tool or, without one, the end of the turn.
type reply struct {
	id        string
	tool      tool
	arguments any
}

func (r reply) argumentsJSON() string {
	encoded, _ := json.Marshal(r.arguments) // The tests pass plain values.
	return string(encoded)
}

func startModel(t *testing.T) *clientModel {
	m := &clientModel{requests: make(chan *request)}
	server := httptest.NewServer(m)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	m.url = server.URL
	return m
}

func (m *clientModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// The server is the clients' proxy too, so that whatever they try to reach elsewhere ends here.
	if r.Method != http.MethodPost || r.URL.IsAbs() {
		http.Error(w, "this test is offline", http.StatusForbidden)
		return
	}
	if strings.Contains(strings.ToLower(r.URL.Path), "count") {
		_, _ = io.WriteString(w, `{"input_tokens":1,"totalTokens":1}`)
		return
	}
	body, _ := io.ReadAll(r.Body)
	asked := &request{body: gjson.ParseBytes(body), dialect: dialectOf(r.URL.Path), reply: make(chan reply, 1)}
	answer := reply{id: "aside"}
	// A request without tools is for a title or a summary.
	if len(asked.tools()) > 0 {
		select {
		case m.requests <- asked:
		case <-r.Context().Done():
			return
		}
		select {
		case answer = <-asked.reply:
		case <-r.Context().Done():
			return
		}
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range asked.dialect.events(answer) {
		if name, named := event["type"]; named {
			_, _ = fmt.Fprintf(w, "event: %s\n", name)
		}
		data, _ := json.Marshal(event)
		_, _ = fmt.Fprintf(w, "data: %s\n\n", data)
	}
}

func (r *request) tools() []tool { return r.dialect.tools(r.body) }

// offers finds a tool by its own name, whatever prefix the client gives it.
func (r *request) offers(name string) (tool, bool) {
	tools := r.tools()
	if i := slices.IndexFunc(tools, func(offered tool) bool { return strings.HasSuffix(offered.name, name) }); i >= 0 {
		return tools[i], true
	}
	return tool{}, false
}

// result returns the text of the newest tool result.
func (r *request) result() string {
	results := r.dialect.results(r.body)
	if len(results) == 0 {
		return ""
	}
	return strings.Join(textsOf(results[len(results)-1]), "\n")
}

// says returns all the text that the request shows the model.
func (r *request) says() string { return strings.Join(textsOf(r.body), "\n") }

func textsOf(value gjson.Result) (texts []string) {
	if value.Type == gjson.String {
		return []string{value.Str}
	}
	if value.Type == gjson.JSON {
		value.ForEach(func(_, inner gjson.Result) bool {
			texts = append(texts, textsOf(inner)...)
			return true
		})
	}
	return texts
}
