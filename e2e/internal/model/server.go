package model

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"

	"github.com/tidwall/gjson"
)

// Server is the model on a loopback port. It is safe for concurrent use.
type Server struct {
	// URL is the value for DEEPSEEK_BASE_URL.
	URL string

	http     *httptest.Server
	mu       sync.Mutex
	gates    map[string]*Gate
	requests []Request
}

// Request is one request of an agent's turn. Those for titles and summaries are not recorded.
type Request struct {
	SessionID string
	Model     string
	Effort    string   // "off" when thinking is disabled
	Prompt    string   // the newest prompt, script and all
	Images    []string // that prompt's images, as data URLs
	Tools     []string
}

// Start starts a server.
func Start() *Server {
	s := &Server{gates: map[string]*Gate{}}
	s.http = httptest.NewServer(http.HandlerFunc(s.serve))
	s.URL = s.http.URL
	return s
}

// Close hangs up on held replies and stops the server.
func (s *Server) Close() {
	s.http.CloseClientConnections()
	s.http.Close()
}

// Requests returns a session's requests so far, or every session's if sessionID is empty.
func (s *Server) Requests(sessionID string) []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.requests), func(r Request) bool {
		return sessionID != "" && r.SessionID != sessionID
	})
}

// Gate returns the gate at which Hold(name) waits.
func (s *Server) Gate(name string) *Gate {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.gates[name] == nil {
		s.gates[name] = newGate(name)
	}
	return s.gates[name]
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	data, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	body := gjson.ParseBytes(data)
	out := reply{server: s, w: w, sessionID: r.Header.Get("X-Deepseek-Harness-Session-Id")}
	switch {
	case r.Header.Get("X-Deepseek-Harness-Compact") != "":
		out.play(r.Context(), []Step{Say(Summary)})
	case !body.Get("tools").Exists():
		out.play(r.Context(), []Step{Say(Title)})
	default:
		messages := parseConversation(body.Get("messages"))
		s.record(out.sessionID, body, messages.last(message.isPrompt))
		out.lastResult = messages.last(func(m message) bool { return m.role == "tool" }).text
		out.play(r.Context(), messages.nextReply())
	}
}

func (s *Server) record(sessionID string, body gjson.Result, prompt message) {
	request := Request{
		SessionID: sessionID,
		Model:     body.Get("model").Str,
		Effort:    body.Get("reasoning_effort").Str,
		Prompt:    prompt.text,
		Images:    prompt.images,
	}
	if body.Get("thinking.type").Str == "disabled" {
		request.Effort = "off"
	}
	for _, name := range body.Get("tools.#.function.name").Array() {
		request.Tools = append(request.Tools, name.Str)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, request)
}
