package history

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"
	"github.com/tidwall/gjson"

	"dsh-mcp/e2e/internal/rig"
	"dsh-mcp/internal/model"
)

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
	recorded := p.turnAt(index)
	lines := recorded.lines
	replacements := []string{
		quote(t, recordedPrompt), quote(t, session.Turns[index].Prompt),
		quote(t, answerMark), quote(t, session.Turns[index].Answer),
		quote(t, model.Title), quote(t, session.Title),
		fmt.Sprintf(`"turn":%d`, typicalTurn), fmt.Sprintf(`"turn":%d`, index+1),
	}
	for _, id := range recorded.ids {
		replacements = append(replacements, id, uuid.NewString())
	}
	replacer := strings.NewReplacer(replacements...)
	shift := firstSeq - gjson.Get(lines[0], "seq").Int()
	for _, line := range lines {
		separator := '{'
		gjson.Parse(replacer.Replace(line)).ForEach(func(key, value gjson.Result) bool {
			switch key.Str {
			case "seq":
				value.Raw = fmt.Sprint(value.Int() + shift)
			case "time":
				value.Raw = fmt.Sprint(session.At.UnixMilli())
			case "sourceEventSeqs":
				var seqs []string
				for _, seq := range value.Array() {
					seqs = append(seqs, fmt.Sprint(seq.Int()+shift))
				}
				value.Raw = "[" + strings.Join(seqs, ",") + "]"
			}
			events, separator = fmt.Appendf(events, "%c%s:%s", separator, key.Raw, value.Raw), ','
			return true
		})
		events = append(events, "}\n"...)
	}
	return events, firstSeq + int64(len(lines))
}

// Message is a prompt or an answer in a written log.
type Message struct {
	Seq        int64
	Role, Text string
}

// Messages returns those of the log that [Template.Write] gives a session, and that log's length.
func (p *Template) Messages(session *Session) (messages []Message, nextSeq int64) {
	for i, turn := range session.Turns {
		recorded := p.turnAt(i)
		messages = append(messages,
			Message{nextSeq + recorded.promptAt, "user", turn.Prompt}, Message{nextSeq + recorded.answerAt, "assistant", turn.Answer})
		nextSeq += int64(len(recorded.lines))
	}
	return messages, nextSeq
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
