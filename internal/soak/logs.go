package soak

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Logs is what the Harness's session logs say.
type Logs struct {
	// Messages has, by key, each time that a prompt entered an inbox.
	Messages map[string][]*Message
	// Permissions has each session's last preset.
	Permissions map[string]string
	// turns has, by key, the turns that a prompt caused, its subagents' too.
	turns map[string][]*Turn
	// lastKey has the newest prompt to enter each session's inbox.
	lastKey map[string]string
	// decided has each approval's outcome.
	decided map[string]string
}

// Message is a prompt, or something that the Harness or the sidecar tells the agent.
type Message struct {
	// Turn took it.
	Turn      *Turn
	Withdrawn bool

	sessionID string
	// key is set for a caller's prompt, and cause for a message that names the work of one.
	key, cause string
	fromUser   bool
}

// Turn is one turn of a session or a subagent.
type Turn struct {
	// End is empty for a turn that a crash left open.
	End    string
	Answer string

	abortedBy string
	subagent  bool
	took      []*Message
	// permissions and models are those that it worked under.
	permissions, models []string
	lastAt              int64
}

// ReadLogs reads session logs as rc.8 stores them, one JSON object to a line.
func ReadLogs(texts []string) *Logs {
	logs := &Logs{
		Messages: map[string][]*Message{}, Permissions: map[string]string{},
		turns: map[string][]*Turn{}, lastKey: map[string]string{}, decided: map[string]string{},
	}
	for _, text := range texts {
		r := reader{Logs: logs, inboxes: map[string][]*Message{}}
		for line := range strings.Lines(text) {
			r.read(gjson.Parse(line))
		}
		r.attribute()
	}
	return logs
}

// reader reads one session's log.
type reader struct {
	*Logs
	sessionID, sandbox string
	subagent           bool
	inboxes            map[string][]*Message
	all                []*Turn
	open               *Turn
}

func (r *reader) read(event gjson.Result) {
	data, kind := event.Get("data"), event.Get("type").Str
	switch kind {
	case "session":
		r.sessionID, r.subagent = event.Get("id").Str, event.Get("origin").Str == "subagent"
	case "permission/preset":
		r.Permissions[r.sessionID] = data.Get("preset").Str
	case "sandbox/mode":
		r.sandbox = data.Get("mode").Str
	case "approval/decided":
		r.decided[data.Get("id").Str] = data.Get("outcome").Str
	case "agent/inbox/spliced":
		r.splice(data)
	case "turn/start":
		r.open = &Turn{subagent: r.subagent}
		r.all = append(r.all, r.open)
	case "assistant/message":
		r.open.Answer = data.Get(`message.content.#(type=="text").text`).Str
		r.open.models = append(r.open.models, data.Get("message.source.model").Str)
	case "turn/end":
		r.open.End, r.open.abortedBy = data.Get("reason.kind").Str, data.Get("reason.reason.kind").Str
	}
	if slices.Contains([]string{"turn/start", "assistant/message", "tool/call"}, kind) {
		r.open.permissions = append(r.open.permissions, r.sandbox)
		r.open.lastAt = event.Get("time").Int()
	}
}

func (r *reader) splice(data gjson.Result) {
	target, start := data.Get("target").Str, int(data.Get("start").Int())
	end := start + int(data.Get("removedCount").Int())
	for _, removed := range r.inboxes[target][start:end] {
		if removed.Withdrawn = data.Get("outcome").Exists(); !removed.Withdrawn {
			removed.Turn, r.open.took = r.open, append(r.open.took, removed)
		}
	}
	var inserted []*Message
	for _, raw := range data.Get("inserted").Array() {
		added := &Message{sessionID: r.sessionID, fromUser: raw.Get("source.kind").Str == "user"}
		if match := keyInPrompt.FindStringSubmatch(raw.Get("content.0.text").Str); match != nil {
			added.key, r.lastKey[r.sessionID] = match[1], match[1]
			r.Messages[added.key] = append(r.Messages[added.key], added)
		} else if match := keyInWork.FindStringSubmatch(raw.Get("content").Raw); match != nil {
			added.cause = match[1]
		}
		inserted = append(inserted, added)
	}
	r.inboxes[target] = slices.Replace(r.inboxes[target], start, end, inserted...)
}

// attribute gives each turn to the prompts that it took, or else to those whose work started it, or
// else to those of the turn before it.
func (r *reader) attribute() {
	var owners []string
	for _, turn := range r.all {
		if keys := turn.named(func(m *Message) string { return m.key }); keys != nil {
			owners = keys
		} else if causes := turn.named(func(m *Message) string { return m.cause }); causes != nil {
			owners = causes
		}
		for _, key := range owners {
			r.turns[key] = append(r.turns[key], turn)
		}
	}
}

// named returns the different keys that field finds in the messages that the turn took.
func (t *Turn) named(field func(*Message) string) (keys []string) {
	for _, m := range t.took {
		if key := field(m); key != "" && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

func (t *Turn) state() state {
	switch {
	case t.End == "completed":
		return completed
	case t.abortedBy == "user":
		return cancelled
	default:
		return failed
	}
}
