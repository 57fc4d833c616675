package model

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Server is the model on a loopback port. It is safe for concurrent use.
type Server struct {
	Model
	// URL is the value for DEEPSEEK_BASE_URL.
	URL string
	// OnlyScripts, set before the first request, ignores prompts that have no script. It is for a
	// Harness whose own messages we cannot tell from prompts.
	OnlyScripts bool

	http *httptest.Server
}

// Start starts a server.
func Start() *Server {
	s := &Server{}
	s.http = httptest.NewServer(http.HandlerFunc(s.serve))
	s.URL = s.http.URL
	return s
}

// Close hangs up on held replies and stops the server.
func (s *Server) Close() {
	s.http.CloseClientConnections()
	s.http.Close()
}

// finisher is a [Writer] for one of the two APIs.
type finisher interface {
	Writer
	finish(Reply)
}

func (s *Server) ignores(m Message) bool {
	return s.OnlyScripts && m.Role == User && !scriptPattern.MatchString(m.Text)
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	data, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	body, sessionID := gjson.ParseBytes(data), r.Header.Get("X-Deepseek-Harness-Session-Id")
	parse, out := parseConversation, finisher(&response{w: w})
	if strings.HasSuffix(r.URL.Path, "/messages") {
		parse, out = parseMessages, &messagesResponse{response: response{w: w}}
	}
	var reply Reply
	switch {
	case r.Header.Get("X-Deepseek-Harness-Compact") != "":
		reply = s.play(r.Context(), sessionID, nil, []Step{Say(Summary)}, out)
	case !body.Get("tools").Exists():
		reply = s.play(r.Context(), sessionID, nil, []Step{Say(Title)}, out)
	default:
		messages := slices.DeleteFunc(parse(body.Get("messages")), s.ignores)
		s.record(sessionID, body, messages)
		reply = s.Answer(r.Context(), sessionID, messages, out)
	}
	if r.Context().Err() == nil {
		out.finish(reply)
	}
}

func (s *Server) record(sessionID string, body gjson.Result, messages Conversation) {
	prompt := messages.last(Message.isPrompt)
	request := Request{
		SessionID: sessionID,
		Model:     body.Get("model").Str,
		Effort:    body.Get("reasoning_effort").Str,
		Prompt:    prompt.Text,
		Images:    prompt.images,
		Context:   messages.last(func(m Message) bool { return strings.HasPrefix(m.Text, contextOpening) }).Text,
	}
	if body.Get("thinking.type").Str == "disabled" {
		request.Effort = "off"
	}
	for _, name := range body.Get("tools.#.function.name").Array() {
		request.Tools = append(request.Tools, name.Str)
	}
	s.Record(request)
}
