// Package history gives a Harness a large past in seconds. It records one real session, and writes
// copies of its log, with other text and any number of turns, in the Harness's own format.
package history

import (
	"bytes"
	"encoding/json"
	"fmt"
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
	answerMark  = "@answer@"
)

var recordedPrompt = model.Prompt("@prompt@", model.Say(answerMark))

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
	first, later []string
	// cache is the Harness's file of titles, and cached its record of this session.
	cache, cached string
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
	file := filepath.Join(dir, "session.jsonl.zstd")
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
			p.first = append(p.first, line)
		} else if prompts == typicalTurn {
			p.later = append(p.later, line)
		}
	}
}

// Write stores the logs of sessions in each Harness's home. Without [Template.CacheTitles], the
// Harness's own list lacks their titles.
func (p *Template) Write(t rig.T, sessions []Session, harnesses ...*rig.Harness) {
	t.Helper()
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest))
	rig.Must(t, err)
	for _, session := range sessions {
		header := decode(t, p.header)
		header["id"], header["createdAt"] = session.ID, session.At.UnixMilli()
		// The header is a frame of its own, which is all that a listing reads.
		log := encoder.EncodeAll(encode(t, header), nil)
		nextSeq := int64(0)
		for i := range session.Turns {
			var events []byte
			events, nextSeq = p.turn(t, &session, i, nextSeq)
			log = encoder.EncodeAll(events, log)
		}
		for _, h := range harnesses {
			rig.WriteFile(t, filepath.Join(h.Home, "sessions", p.project, session.ID, logName), string(log))
		}
	}
}

// turn returns the lines of a session's turn, numbered from firstSeq, and the seq after them.
func (p *Template) turn(t rig.T, session *Session, index int, firstSeq int64) (events []byte, nextSeq int64) {
	lines := p.later
	if index == 0 {
		lines = p.first
	}
	replacements := []string{
		quote(t, recordedPrompt), quote(t, session.Turns[index].Prompt),
		quote(t, answerMark), quote(t, session.Turns[index].Answer),
		quote(t, model.Title), quote(t, session.Title),
		fmt.Sprintf(`"turn":%d`, typicalTurn), fmt.Sprintf(`"turn":%d`, index+1),
	}
	for _, line := range lines {
		for _, id := range gjson.GetMany(line, "data.id", "data.message.id", "data.source.rpcId") {
			if id.Exists() {
				replacements = append(replacements, id.Str, uuid.NewString())
			}
		}
	}
	replacer := strings.NewReplacer(replacements...)
	shift := firstSeq - gjson.Get(lines[0], "seq").Int()
	for _, line := range lines {
		event := rig.Object{}
		gjson.Parse(replacer.Replace(line)).ForEach(func(key, value gjson.Result) bool {
			switch key.Str {
			case "seq":
				event[key.Str] = value.Int() + shift
			case "time":
				event[key.Str] = session.At.UnixMilli()
			case "sourceEventSeqs":
				var seqs []int64
				for _, seq := range value.Array() {
					seqs = append(seqs, seq.Int()+shift)
				}
				event[key.Str] = seqs
			default:
				event[key.Str] = json.RawMessage(value.Raw)
			}
			return true
		})
		events = append(events, encode(t, event)...)
	}
	return events, firstSeq + int64(len(lines))
}

// CacheTitles writes the file from which a Harness lists its stored sessions. None may be running.
func (p *Template) CacheTitles(t rig.T, sessions []Session, harnesses ...*rig.Harness) {
	t.Helper()
	records := map[string]json.RawMessage{}
	for _, session := range sessions {
		at := fmt.Sprint(session.At.UnixMilli())
		records[session.ID] = json.RawMessage(strings.NewReplacer(
			quote(t, model.Title), quote(t, session.Title),
			gjson.Get(p.cached, "identity.createdAt").Raw, at,
			gjson.Get(p.cached, "rows.sessionListMetadata.val.lastPromptAt").Raw, at,
		).Replace(p.cached))
	}
	cache := decode(t, p.cache)
	cache["tables"] = rig.Object{"sessions": records}
	for _, h := range harnesses {
		rig.WriteFile(t, cacheFile(h), string(encode(t, cache)))
	}
}

func decode(t rig.T, text string) (object rig.Object) {
	rig.Must(t, json.Unmarshal([]byte(text), &object))
	return object
}

// encode returns one line of JSON.
func encode(t rig.T, value any) []byte {
	var line bytes.Buffer
	rig.Must(t, json.NewEncoder(&line).Encode(value))
	return line.Bytes()
}

func quote(t rig.T, text string) string { return strings.TrimSpace(string(encode(t, text))) }
