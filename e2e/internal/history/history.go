// Package history gives a Harness a large past in seconds. It records one real session, and writes
// copies of its log, with other text and any number of turns, in the Harness's own format.
package history

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"
	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

const (
	logName = "session.jsonl.zstd"
	// The Harness logs its request's header in the first two turns, so the third is the typical one.
	typicalTurn = 3
	promptMark  = "@prompt@"
	answerMark  = "@answer@"
)

var recordedPrompt = model.Prompt(promptMark, model.Say(answerMark))

// Turn is a prompt and its answer.
type Turn struct{ Prompt, Answer string }

// Session is a session to write.
type Session struct {
	ID, Title string
	// At is when all of it happened.
	At    time.Time
	Turns []Turn
}

// NewID returns a session id of the Harness's form.
func NewID() string { return "session-" + uuid.NewString() }

// Template is a recorded session.
type Template struct {
	// project is the directory, under the home's sessions, that goes with the recorded cwd.
	project      string
	header       string
	first, later recordedTurn
	// cache is the Harness's file of titles, and cached its record of this session.
	cache, cached string
}

// recordedTurn is the lines of one turn in a log.
type recordedTurn struct {
	lines []string
	// ids are those that each copy needs its own of.
	ids []string
	// promptAt and answerAt say which lines are the messages.
	promptAt, answerAt int64
}

func (r *recordedTurn) add(line string) {
	switch kind := gjson.Get(line, "type").Str; {
	case kind == "user/message" && strings.Contains(line, promptMark):
		r.promptAt = int64(len(r.lines))
	case kind == "assistant/message":
		r.answerAt = int64(len(r.lines))
	}
	for _, id := range gjson.GetMany(line, "data.id", "data.message.id", "data.source.rpcId") {
		if id.Exists() {
			r.ids = append(r.ids, id.Str)
		}
	}
	r.lines = append(r.lines, line)
}

func (p *Template) turnAt(index int) *recordedTurn {
	if index == 0 {
		return &p.first
	}
	return &p.later
}

// Record runs a short session in cwd, which the copies share. It stops the Harness, and leaves its
// home without sessions.
func Record(t rig.T, h *rig.Harness, cwd string) *Template {
	t.Helper()
	page := h.Page(t)
	id := page.NewSession(t, cwd)
	for turn := 1; turn <= typicalTurn; turn++ {
		page.Prompt(t, id, recordedPrompt)
		page.AwaitTurn(t, id, turn)
		rig.Await(t, "the model's title", func() bool { return len(page.History(t, id, "session/title")) == 2 })
	}
	template := &Template{}
	rig.Await(t, "the Harness to store the last turn", func() bool {
		data, _ := os.ReadFile(cacheFile(h)) // absent at first
		template.cache, template.cached = string(data), gjson.GetBytes(data, "tables.sessions."+id+"|@ugly").Raw
		return gjson.Get(template.cached, "rows.sessionStats.val.turns").Int() == typicalTurn
	})
	h.Stop(t)

	dir := Dir(t, h, id)
	template.project = filepath.Base(filepath.Dir(dir))
	template.split(t, rig.ReadFile(t, filepath.Join(dir, logName)))
	rig.Must(t, os.RemoveAll(dir))
	rig.Must(t, os.Remove(cacheFile(h)))
	return template
}

// Dir returns the directory that holds a stored session.
func Dir(t rig.T, h *rig.Harness, id string) string {
	t.Helper()
	var dirs []string
	rig.Await(t, "session "+id+" to be stored", func() bool {
		dirs, _ = filepath.Glob(filepath.Join(h.Home, "sessions", "*", id)) // the pattern is sound
		return len(dirs) == 1
	})
	return dirs[0]
}

// Damage spoils the log in a session's [Dir], past its header.
func Damage(t rig.T, dir string) {
	t.Helper()
	file := filepath.Join(dir, logName)
	log := []byte(rig.ReadFile(t, file))
	log[len(log)/2] ^= 0xff
	rig.WriteFile(t, file, string(log))
}

func cacheFile(h *rig.Harness) string {
	return filepath.Join(h.Home, "storages", "session_projcache.json")
}

func (p *Template) split(t rig.T, compressed string) {
	decoder, err := zstd.NewReader(nil)
	rig.Must(t, err)
	defer decoder.Close()
	log, err := decoder.DecodeAll([]byte(compressed), nil)
	rig.Must(t, err)
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	p.header = lines[0]
	prompts := 0
	for _, line := range lines[1:] {
		if gjson.Get(line, "data.inserted.0").Exists() {
			prompts++
		}
		if prompts <= 1 {
			p.first.add(line)
		} else if prompts == typicalTurn {
			p.later.add(line)
		}
	}
}
