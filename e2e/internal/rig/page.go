package rig

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"
)

// Page does what the Harness's web page does, through the same API. It lasts for one boot.
type Page struct {
	api     Client
	ctx     context.Context
	connect sync.Once

	mu    sync.Mutex
	cards []Card
}

// Page opens the page until t ends.
func (h *Harness) Page(t T) *Page {
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	return &Page{api: NewClient(h.URL, ""), ctx: ctx}
}

// Try calls a method such as "session.list" and returns {ok, value} or {ok, error}.
func (p *Page) Try(t T, method string, payload Object) gjson.Result {
	t.Helper()
	if payload == nil {
		payload = Object{}
	}
	envelope := Object{"type": "client-request", "rpcId": rand.Text(), "method": method, "payload": payload}
	reply := p.api.At("/api/"+method).Post(t, string(mustJSON(envelope)))
	if !reply.Get("result").Exists() {
		t.Fatalf("%s: HTTP %d %s", method, reply.Status, reply.Body)
	}
	return reply.Get("result")
}

// Call calls a method that must succeed, and returns its value.
func (p *Page) Call(t T, method string, payload Object) gjson.Result {
	t.Helper()
	result := p.Try(t, method, payload)
	if !result.Get("ok").Bool() {
		t.Fatalf("%s: %s", method, result.Get("error"))
	}
	return result.Get("value")
}

// NewSession creates a session and returns its id.
func (p *Page) NewSession(t T, cwd string) string {
	t.Helper()
	return p.Call(t, "session.create", Object{"cwd": cwd}).Get("sessionId").Str
}

// Prompt queues a prompt.
func (p *Page) Prompt(t T, sessionID, text string) {
	t.Helper()
	p.send(t, sessionID, "queue", text)
}

// Steer sends a prompt into the running turn.
func (p *Page) Steer(t T, sessionID, text string) {
	t.Helper()
	p.send(t, sessionID, "steer", text)
}

func (p *Page) send(t T, sessionID, mode, text string) {
	t.Helper()
	p.Call(t, "session.prompt", Object{"sessionId": sessionID, "mode": mode, "content": []Object{{"type": "text", "text": text}}})
}

// Cancel stops the running turn.
func (p *Page) Cancel(t T, sessionID string) {
	t.Helper()
	p.Call(t, "session.cancel", Object{"sessionId": sessionID})
}

// History returns a session's events, {type, seq, time, data} each: those of the given types, or all.
func (p *Page) History(t T, sessionID string, types ...string) []gjson.Result {
	t.Helper()
	events := p.Call(t, "session.history", Object{"sessionId": sessionID, "maxMessages": 100000}).Get("events.#.event").Array()
	return slices.DeleteFunc(events, func(event gjson.Result) bool {
		return len(types) > 0 && !slices.Contains(types, event.Get("type").Str)
	})
}

// Turn is a turn that has ended.
type Turn struct {
	Reason string // completed, aborted, error, max-tokens, ...
	Text   string // of its last assistant message
}

// AwaitTurn waits for the end of a session's turn, counted from 1.
func (p *Page) AwaitTurn(t T, sessionID string, number int) Turn {
	t.Helper()
	var turn Turn
	Await(t, fmt.Sprintf("the end of turn %d", number), func() bool {
		for _, event := range p.History(t, sessionID, "assistant/message", "turn/end") {
			switch data := event.Get("data"); {
			case data.Get("turn").Int() != int64(number):
			case event.Get("type").Str == "turn/end":
				turn.Reason = data.Get("reason.kind").Str
			default:
				turn.Text = data.Get(`message.content.#(type=="text").text`).Str
			}
		}
		return turn.Reason != ""
	})
	return turn
}

// Card is an approval or a question on the page. Its embedded value is the request: approvalId and reason, or questions.
type Card struct {
	gjson.Result
	rpcID string
}

// AwaitCard waits until the page shows a card for the session.
func (p *Page) AwaitCard(t T, sessionID string) Card {
	t.Helper()
	var card Card
	Await(t, "a card on the page", func() (found bool) {
		card, found = p.find(t, func(shown Card) bool { return shown.Get("sessionId").Str == sessionID })
		return found
	})
	return card
}

// AwaitWithdrawn waits until the page no longer shows a card that its AwaitCard returned.
func (p *Page) AwaitWithdrawn(t T, card Card) {
	t.Helper()
	Await(t, "the card to go", func() bool {
		_, found := p.find(t, func(shown Card) bool { return shown.rpcID == card.rpcID })
		return !found
	})
}

// Decide answers an approval, and reports whether the Harness took the answer.
func (p *Page) Decide(t T, card Card, allow bool) bool {
	t.Helper()
	outcome := "rejected"
	if allow {
		outcome = "allowed-once"
	}
	return p.Respond(t, card, Object{"approvalId": card.Get("approvalId").Str, "outcome": outcome})
}

// Choose answers a card of one question, and reports whether the Harness took the answer.
func (p *Page) Choose(t T, card Card, labels ...string) bool {
	t.Helper()
	return p.Respond(t, card, Object{"answer": Object{"answers": []Object{{"id": card.Get("questions.0.id").Str, "selected": labels}}}})
}

// Respond answers a card with any value, to which it adds sessionId, and reports whether the Harness took it.
func (p *Page) Respond(t T, card Card, value Object) bool {
	t.Helper()
	value["sessionId"] = card.Get("sessionId").Str
	envelope := Object{"type": "client-response", "rpcId": card.rpcID, "result": Object{"ok": true, "value": value}}
	return p.api.At("/api/respond").Post(t, string(mustJSON(envelope))).Get("accepted").Bool()
}

func (p *Page) find(t T, matches func(Card) bool) (Card, bool) {
	t.Helper()
	// A late connection misses nothing: the Harness replays open requests to it.
	p.connect.Do(func() {
		socket, _, err := websocket.Dial(p.ctx, p.api.At("/api/events.mux").URL, nil) //nolint:bodyclose // Dial closes it
		Must(t, err)
		socket.SetReadLimit(-1)
		go p.follow(socket)
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(p.cards, matches); i >= 0 {
		return p.cards[i], true
	}
	return Card{}, false
}

func (p *Page) follow(socket *websocket.Conn) {
	defer func() { _ = socket.CloseNow() }()
	for {
		_, frame, err := socket.Read(p.ctx)
		if err != nil {
			return
		}
		p.apply(gjson.ParseBytes(frame))
	}
}

func (p *Page) apply(frame gjson.Result) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch payload := frame.Get("payload"); payload.Get("type").Str {
	case "approval/requested", "question/requested":
		p.cards = append(p.cards, Card{Result: payload, rpcID: frame.Get("rpcId").Str})
	case "approval/resolved":
		p.cards = slices.DeleteFunc(p.cards, func(card Card) bool { return card.Get("approvalId").Str == payload.Get("approvalId").Str })
	case "question/resolved":
		p.cards = slices.DeleteFunc(p.cards, func(card Card) bool { return card.rpcID == payload.Get("questionRpcId").Str })
	}
}
