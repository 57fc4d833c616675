package webapi

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/coder/websocket"

	"dsh-mcp/cordis"
	"dsh-mcp/cordis/internal/wire"
)

const (
	firstRetry, slowestRetry = 100 * time.Millisecond, 2 * time.Second
	streamingGapMs           = 500
	// endLag is how long an idle session's turn/end may trail on the other stream.
	endLag = 2 * time.Second
)

// frame is a message of events.mux or events.host.
type frame struct {
	RPCID   string
	Payload struct {
		row
		cordis.Request
		Type, QuestionRPCID, Outcome string
		Event                        json.RawMessage
		LastSeq                      int64
		Jobs                         []listedJob
	}
}

// tracked is what a connection knows of one session.
type tracked struct {
	header cordis.Header
	// The two streams keep no order between them, so a session runs until both say otherwise.
	busy, turnOpen bool
	idleSince      time.Time
	live, running  bool
	streamedAt     int64
}

// connection is one subscription to both of the page's streams.
type connection struct {
	*host
	deliver        func([]cordis.Notice)
	events, status <-chan frame
	sessions       map[string]*tracked
	work           *workMirror
	// overdue fires when a turn's end may be late; it is nil while none is awaited.
	overdue <-chan time.Time
	close   func()
}

// Watch succeeds while the Harness is down too. Each time it is back there is a reset.
func (h *host) Watch(ctx context.Context, deliver func([]cordis.Notice)) error {
	c, _ := h.connect(ctx, deliver)
	if err := ctx.Err(); err != nil {
		return err
	}
	reset := func() { deliver([]cordis.Notice{{Kind: cordis.NoticeReset}}) }
	reset()
	go func() {
		for pause := firstRetry; ; pause = min(2*pause, slowestRetry) {
			if c != nil {
				c.follow()
				pause = firstRetry
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
			if c, _ = h.connect(ctx, deliver); c != nil {
				reset()
			}
		}
	}()
	return nil
}

func (h *host) connect(ctx context.Context, deliver func([]cordis.Notice)) (*connection, error) {
	ctx, cancel := context.WithCancel(ctx)
	c := &connection{host: h, deliver: deliver, sessions: map[string]*tracked{}, close: cancel}
	var rows []row
	var err error
	if c.status, err = h.open(ctx, "events.host"); err == nil {
		c.events, err = h.open(ctx, "events.mux")
	}
	if err == nil {
		rows, err = h.rows(ctx)
	}
	if err != nil {
		cancel()
		return nil, err
	}
	for _, r := range rows {
		c.sessions[r.SessionID] = &tracked{header: r.header(), busy: r.Running}
	}
	c.work = newWorkMirror(rows)
	h.mirror.Store(c.work)
	return c, nil
}

// open reads a stream into a channel, which is closed when the stream or ctx ends.
func (h *host) open(ctx context.Context, name string) (<-chan frame, error) {
	dialing, cancel := context.WithTimeout(ctx, wire.CallLimit)
	defer cancel()
	socket, _, err := websocket.Dial(dialing, h.base.JoinPath("api", name).String(), &websocket.DialOptions{HTTPClient: h.client}) //nolint:bodyclose // Dial closes it.
	if err != nil {
		return nil, err
	}
	socket.SetReadLimit(-1)
	frames := make(chan frame, 256)
	go func() {
		defer close(frames)
		defer func() { _ = socket.CloseNow() }()
		for {
			var next frame
			if _, text, err := socket.Read(ctx); err != nil || wire.Decode(text, &next) != nil {
				return
			}
			select {
			case frames <- next:
			case <-ctx.Done():
				return
			}
		}
	}()
	return frames, nil
}

// follow delivers notices until either stream ends.
func (c *connection) follow() {
	defer c.close()
	defer c.mirror.CompareAndSwap(c.work, nil)
	defer c.states.Clear()
	defer c.requests.Clear()
	for open := true; open; {
		var next frame
		select {
		case next, open = <-c.status:
			c.onStatus(next)
		case next, open = <-c.events:
			open = open && c.onEvent(next)
		case <-c.overdue:
			c.closeEndlessTurns()
		case <-c.work.changed:
			c.announceWork()
		}
	}
}

func (c *connection) notify(notice cordis.Notice) { c.deliver([]cordis.Notice{notice}) }

func (c *connection) announceWork() {
	for _, id := range c.work.takeChanged() {
		c.notify(cordis.Notice{Kind: cordis.NoticeWork, SessionID: id})
	}
}

func (c *connection) onStatus(f frame) {
	id := f.Payload.SessionID
	switch session := c.sessions[id]; {
	case f.Payload.Type == "host/session-added" && session == nil:
		c.sessions[id] = &tracked{header: f.Payload.header()}
	case f.Payload.Type == "host/session-status" && session != nil:
		session.busy, session.idleSince = f.Payload.Running, time.Now()
		c.awaitEnds()
		c.report(session)
	case f.Payload.Type == "host/session-removed" && session != nil:
		session.live, session.busy = false, false
		c.states.Delete(id)
		c.work.left(id)
		// Its last events may be on their way still, and this must follow them.
		if !session.turnOpen {
			c.notify(cordis.Notice{Kind: cordis.NoticeCold, SessionID: id})
		}
	}
}

// awaitEnds never puts off a look that is due, or other sessions' work could do so for ever.
func (c *connection) awaitEnds() {
	if c.overdue == nil {
		c.overdue = time.After(endLag / 4)
	}
}

// closeEndlessTurns covers a turn whose end the Harness failed to log.
func (c *connection) closeEndlessTurns() {
	c.overdue = nil
	for _, session := range c.sessions {
		switch {
		case !session.turnOpen || session.busy:
		case time.Since(session.idleSince) >= endLag:
			c.endTurn(session)
		default:
			c.awaitEnds()
		}
	}
}

func (c *connection) endTurn(session *tracked) {
	session.turnOpen = false
	c.report(session)
	if !session.live {
		c.notify(cordis.Notice{Kind: cordis.NoticeCold, SessionID: session.header.ID})
	}
}

func (c *connection) report(session *tracked) {
	if running := session.busy || session.turnOpen; session.live && running != session.running {
		session.running = running
		c.states.Store(session.header.ID, running)
		c.work.setRunning(session.header.ID, running)
		c.notify(cordis.Notice{Kind: cordis.NoticeStatus, SessionID: session.header.ID, Running: running})
	}
}

// onEvent reports whether the connection is still open.
func (c *connection) onEvent(f frame) bool {
	payload := &f.Payload
	id := payload.SessionID
	switch payload.Type {
	case "session/subscribed":
		// A new session's header comes on the other stream.
		for c.sessions[id] == nil {
			select {
			case next, open := <-c.status:
				if !open {
					return false
				}
				c.onStatus(next)
			case <-time.After(endLag):
				c.sessions[id] = &tracked{header: cordis.Header{ID: id}}
			}
		}
		session := c.sessions[id]
		session.live, session.running = true, session.busy
		c.states.Store(id, session.running)
		c.work.woke(session.header, payload.LastSeq+1, session.running)
		c.notify(cordis.Notice{Kind: cordis.NoticeLive, SessionID: id, Header: new(session.header), Running: session.running})
	case "session/event":
		c.onLogged(id, payload.Event)
	case "session/jobs":
		c.work.setJobs(id, payload.Jobs)
	case "approval/requested", "question/requested":
		payload.Key = cmp.Or(payload.ApprovalID, f.RPCID)
		c.requests.Store(payload.Key, f)
		c.notify(cordis.Notice{Kind: cordis.NoticeAsked, SessionID: id, Request: &payload.Request})
	case "approval/resolved", "question/resolved":
		key := cmp.Or(payload.ApprovalID, payload.QuestionRPCID)
		c.requests.Delete(key)
		c.notify(cordis.Notice{Kind: cordis.NoticeSettled, SessionID: id, Key: key, Outcome: payload.Outcome})
	}
	return true
}

func (c *connection) onLogged(id string, text json.RawMessage) {
	var event cordis.Event
	var logged workEvent
	if wire.Decode(text, &event) != nil || wire.Decode(text, &logged) != nil {
		return
	}
	// A new session's first events come before it is announced.
	session := cmp.Or(c.sessions[id], &tracked{})
	if logged.Type == "assistant/chunk" && (event.Time-session.streamedAt >= streamingGapMs || event.Time < session.streamedAt) {
		session.streamedAt, event.Type = event.Time, cordis.EventStreaming
	}
	if event.Type == cordis.EventTurnStart {
		session.turnOpen, session.idleSince = true, time.Now()
		c.awaitEnds()
		c.report(session)
	}
	c.work.logged(id, &event, &logged)
	if event.Type != "" {
		c.notify(cordis.Notice{Kind: cordis.NoticeEvent, SessionID: id, Event: new(trim(event, cordis.LogQuery{}))})
	}
	if event.Type == cordis.EventTurnEnd {
		c.endTurn(session)
	}
}
