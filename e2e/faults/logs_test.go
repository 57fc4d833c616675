//go:build linux

package faults_test

import (
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
)

// truth is what the Harness's logs on disk say. It shares no code with the sidecar's own reading.
type truth struct {
	// messages has, by key, each time that a prompt entered an inbox.
	messages map[string][]*message
	// permissions has each session's last preset.
	permissions map[string]string
	// decided has each approval's outcome.
	decided map[string]string
}

type message struct {
	key, sessionID string
	// turn took it, under the preset in permission.
	turn       *turn
	permission string
	withdrawn  bool
}

type turn struct {
	keys []string
	// end is empty for a turn that a crash left open.
	end, abortedBy string
	answer         string
}

func readLogs(t *testing.T, h *rig.Harness) *truth {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(h.Home, "sessions", "*", "*", "session.jsonl.zstd"))
	rig.Must(t, err)
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	rig.Must(t, err)
	defer decoder.Close()
	logs := &truth{messages: map[string][]*message{}, permissions: map[string]string{}, decided: map[string]string{}}
	for _, path := range paths {
		// A killed Harness may have written half a frame.
		text, err := decoder.DecodeAll([]byte(rig.ReadFile(t, path)), nil)
		if !errors.Is(err, io.ErrUnexpectedEOF) {
			rig.Must(t, err)
		}
		logs.add(string(text))
	}
	return logs
}

func (logs *truth) add(log string) {
	var sessionID string
	var open *turn
	inboxes := map[string][]*message{}
	for line := range strings.Lines(log) {
		event := gjson.Parse(line)
		switch data := event.Get("data"); event.Get("type").Str {
		case "session":
			sessionID = event.Get("id").Str
		case "permission/preset":
			logs.permissions[sessionID] = data.Get("preset").Str
		case "approval/decided":
			logs.decided[data.Get("id").Str] = data.Get("outcome").Str
		case "turn/start":
			open = &turn{}
		case "assistant/message":
			open.answer = data.Get(`message.content.#(type=="text").text`).Str
		case "turn/end":
			open.end, open.abortedBy = data.Get("reason.kind").Str, data.Get("reason.reason.kind").Str
		case "agent/inbox/spliced":
			target := data.Get("target").Str
			inboxes[target] = logs.splice(inboxes[target], data, sessionID, open)
		}
	}
}

func (logs *truth) splice(inbox []*message, data gjson.Result, sessionID string, open *turn) []*message {
	start := int(data.Get("start").Int())
	end := start + int(data.Get("removedCount").Int())
	for _, removed := range inbox[start:end] {
		if removed.withdrawn = data.Get("outcome").Exists(); !removed.withdrawn {
			removed.turn, removed.permission = open, logs.permissions[sessionID]
			open.keys = append(open.keys, removed.key)
		}
	}
	var inserted []*message
	for _, raw := range data.Get("inserted").Array() {
		added := &message{sessionID: sessionID}
		if match := keyInPrompt.FindStringSubmatch(raw.Get("content.0.text").Str); match != nil {
			added.key = match[1]
			logs.messages[added.key] = append(logs.messages[added.key], added)
		}
		inserted = append(inserted, added)
	}
	return slices.Replace(inbox, start, end, inserted...)
}

func (t *turn) state() state {
	switch {
	case t.end == "completed":
		return completed
	case t.abortedBy == "user":
		return cancelled
	default:
		return failed
	}
}
