package relay

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"
	"sync"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/admission"
	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/server/toolkit"
	"dsh-mcp/sidecar/internal/store"
)

type promptInput struct {
	Task    string
	Content []cordis.Part
}

func (t *tools) contentOf(in promptInput) ([]cordis.Part, error) {
	if (in.Task == "") == (len(in.Content) == 0) {
		return nil, fault.New(fault.Invalid, "give exactly one of task or content, not blank")
	}
	var content []cordis.Part
	if in.Task != "" {
		content = append(content, cordis.Part{Type: cordis.PartText, Text: in.Task})
	}
	for i, part := range in.Content {
		switch {
		case part.Type == cordis.PartImage && (part.Text != "" || part.MediaType == "" || part.Data == ""):
			return nil, fault.New(fault.Invalid, "content[%d] is an image, which takes mediaType and data, and no text", i)
		case part.Type == cordis.PartImage:
			content = append(content, part)
		case part.Data != "":
			return nil, fault.New(fault.Invalid, "content[%d] is text, which takes no data; give the image a part of its own", i)
		case part.Text != "":
			content = append(content, cordis.Part{Type: cordis.PartText, Text: part.Text})
		}
	}
	if text, _ := admission.TextOf(content); textcut.Len(text) > t.Config.Relay.MaxTaskCharacters {
		return nil, fault.New(fault.LimitExceeded, "the prompt has %d characters, over the limit of %d (DSH_RELAY_MAX_TASK_CHARACTERS); "+
			"put the material in a file and name the file", textcut.Len(text), t.Config.Relay.MaxTaskCharacters)
	}
	return content, nil
}

// JSON.stringify leaves these two as they are.
var asJavaScript = strings.NewReplacer(`\\`, `\\`, `\u2028`, "\u2028", `\u2029`, "\u2029")

// keyOf fingerprints a request by Relay's formula, so that a key from its state still replays.
// That formula sees only the joined text and the number of images, so anything more than one
// text adds a digest of the whole content.
func keyOf(call *toolkit.Call, value string, fields object, content []cordis.Part) admission.Key {
	if content != nil {
		text, images := admission.TextOf(content)
		fields["summary"], fields["imageCount"] = text, images
		if images > 0 || len(content) > 1 {
			fields["content"] = store.Hash(content)
		}
	}
	var sorted bytes.Buffer
	encoder := json.NewEncoder(&sorted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(fields) // Strings and numbers always encode.
	sum := sha256.Sum256([]byte(asJavaScript.Replace(strings.TrimSuffix(sorted.String(), "\n"))))
	return admission.Key{Scope: call.Caller.Name, Value: value, Hash: hex.EncodeToString(sum[:])}
}

const (
	maxRememberedTasks = 10000
	maxRememberedBytes = 4 << 20
)

// taskMemory has the prompts of the newest runs, which the store does not keep unless told to.
type taskMemory struct {
	mu    sync.Mutex
	byRun map[string]string
	order []string
	bytes int
}

func (m *taskMemory) remember(runID, text string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, known := m.byRun[runID]; known {
		return
	}
	if m.byRun == nil {
		m.byRun = map[string]string{}
	}
	m.byRun[runID], m.order, m.bytes = text, append(m.order, runID), m.bytes+len(text)
	for len(m.order) > maxRememberedTasks || m.bytes > maxRememberedBytes {
		m.bytes -= len(m.byRun[m.order[0]])
		delete(m.byRun, m.order[0])
		m.order = m.order[1:]
	}
}

func (m *taskMemory) recall(runID string) (string, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	text, known := m.byRun[runID]
	return text, known
}
