package bridge

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"dsh-mcp/sidecar/internal/client/link"
)

// message is what the bridge reads of a client's message. The endpoint gets the original bytes.
type message struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params struct {
		Name         string          `json:"name"`
		URI          string          `json:"uri"`
		TaskID       string          `json:"taskId"`
		RequestID    json.RawMessage `json:"requestId"`
		ClientInfo   clientInfo      `json:"clientInfo"`
		Capabilities struct {
			Roots *struct{} `json:"roots"`
		} `json:"capabilities"`
		Notifications struct {
			ToolsListChanged bool `json:"toolsListChanged"`
		} `json:"notifications"`
		Meta struct {
			ProtocolVersion string     `json:"io.modelcontextprotocol/protocolVersion"`
			ClientInfo      clientInfo `json:"io.modelcontextprotocol/clientInfo"`
			// Codex adds these.
			ThreadID string `json:"threadId"`
			Launcher struct {
				CodexExecutable string `json:"codexExecutable"`
			} `json:"codex/sandbox-launcher"`
		} `json:"_meta"`
	} `json:"params"`
	// A response has one of these.
	Result json.RawMessage `json:"result"`
	Error  json.RawMessage `json:"error"`

	raw []byte
}

type clientInfo struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// decode fails only if text is not JSON. A member of the wrong type is the endpoint's to refuse.
func decode(text []byte) (*message, error) {
	m := &message{raw: text}
	err := json.Unmarshal(text, m)
	if _, wrongType := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !wrongType {
		return nil, err
	}
	return m, nil
}

func (m *message) hasID() bool { return len(m.ID) > 0 && string(m.ID) != "null" }

// request returns m with the headers that revision 2026-07-28 wants to match the body. Requests
// of older revisions name no version, and need none.
func (m *message) request(notify func([]byte)) link.Request {
	header := http.Header{}
	if version := m.Params.Meta.ProtocolVersion; version != "" {
		header.Set("Mcp-Protocol-Version", headerValue(version))
		header.Set("Mcp-Method", headerValue(m.Method))
		switch m.Method {
		case "tools/call", "prompts/get":
			header.Set("Mcp-Name", headerValue(m.Params.Name))
		case "tasks/get", "tasks/update", "tasks/cancel":
			header.Set("Mcp-Name", headerValue(m.Params.TaskID))
		case "resources/read":
			header.Set("Mcp-Name", headerValue(m.Params.URI))
		}
	}
	return link.Request{Body: m.raw, Header: header, Notify: notify}
}

// headerValue wraps text in base64 if a header cannot carry it as it is.
func headerValue(text string) string {
	const prefix, suffix = "=?base64?", "?="
	unprintable := strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
	if !unprintable && text == strings.TrimSpace(text) && !strings.HasPrefix(text, prefix) {
		return text
	}
	return prefix + base64.StdEncoding.EncodeToString([]byte(text)) + suffix
}

// outgoing is a message that the bridge writes itself.
type outgoing map[string]any

func (o outgoing) encode() []byte {
	o["jsonrpc"] = "2.0"
	encoded, err := json.Marshal(o)
	if err != nil {
		panic(err) // Its parts are plain values and JSON that was checked when it was read.
	}
	return encoded
}

// errorResponse keeps the endpoint's own code and data, where err has them.
func errorResponse(id json.RawMessage, err error) []byte {
	refusal, refused := errors.AsType[*link.RefusalError](err)
	if !refused {
		refusal = &link.RefusalError{Code: link.CodeServerError, Message: err.Error()}
	}
	return outgoing{"id": id, "error": refusal}.encode()
}
