package toolkit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// MaxNesting is how deep the objects and arrays of a message may lie.
const MaxNesting = 128

var (
	errTooDeep = rpcError(jsonrpc.CodeInvalidRequest, "the message is nested deeper than the limit of %d levels", MaxNesting)
	errNotUTF8 = rpcError(jsonrpc.CodeParseError, "the message is not UTF-8, so its text would be garbled; send it as UTF-8")
)

const (
	byteOrderMark = "\ufeff"

	methodInitialize = "initialize"
	methodDiscover   = "server/discover"
	methodListen     = "subscriptions/listen"
	methodListTools  = "tools/list"
	methodCall       = "tools/call"
	methodRead       = "resources/read"
	methodResources  = "resources/list"
	methodTemplates  = "resources/templates/list"
	methodSetLevel   = "logging/setLevel"
	methodPing       = "ping"
)

// Message is one JSON-RPC request or notification, or a client's response to a request of ours.
type Message struct {
	Method string
	// id is nil for a notification.
	id     json.RawMessage
	params map[string]any
	// respondsTo is set for a response, whose result is in params.
	respondsTo string
}

// ParseMessage reads a request's body. It asks for no more than a method, as dsh-mcp-server did.
func ParseMessage(body []byte) (*Message, *jsonrpc.Error) {
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte(byteOrderMark)))
	if len(body) == 0 {
		return nil, rpcError(jsonrpc.CodeInvalidRequest, "the body is empty; send one JSON-RPC message")
	}
	if tooDeep(body) {
		return nil, errTooDeep
	}
	if !utf8.Valid(body) {
		return nil, errNotUTF8
	}
	var value any
	if err := decode(body, &value); err != nil {
		return nil, rpcError(jsonrpc.CodeParseError, "the body is not valid JSON: %v", err)
	}
	fields, _ := value.(map[string]any)
	method, _ := fields["method"].(string)
	if id, _ := fields["id"].(string); method == "" && strings.HasPrefix(id, OwnRequestPrefix) {
		result, _ := fields["result"].(map[string]any)
		return &Message{respondsTo: id, params: result}, nil
	}
	if method == "" {
		return nil, rpcError(jsonrpc.CodeInvalidRequest, "send one JSON-RPC message with a method; batches are not served")
	}
	message := &Message{Method: method}
	message.params, _ = fields["params"].(map[string]any)
	if id := fields["id"]; id != nil {
		message.id = mustEncode(id)
	}
	return message, nil
}

// IsInitialize reports whether this is an older client's handshake.
func (m *Message) IsInitialize() bool { return m.Method == methodInitialize }

// ClientInfo returns the name and version that the message gives its sender, if any.
func (m *Message) ClientInfo() (name, version string) {
	info, _ := m.meta()[mcp.MetaKeyClientInfo].(map[string]any)
	if sent, ok := m.params["clientInfo"].(map[string]any); ok && m.IsInitialize() {
		info = sent
	}
	return scalar(info["name"]), scalar(info["version"])
}

// OffersRoots reports whether this is the handshake of an older client that lists its roots.
func (m *Message) OffersRoots() bool {
	return m.IsInitialize() && dig(m.params, "capabilities", "roots") != nil
}

// idForSDK returns a stand-in for an id that the SDK would change: any but a string or an int64.
func (m *Message) idForSDK() json.RawMessage {
	number, err := strconv.ParseInt(string(m.id), 10, 64)
	if m.id[0] == '"' || err == nil && strconv.FormatInt(number, 10) == string(m.id) {
		return m.id
	}
	return json.RawMessage("0")
}

func (m *Message) meta() map[string]any {
	meta, _ := m.params["_meta"].(map[string]any)
	return meta
}

func (m *Message) param(name string) string {
	value, _ := m.params[name].(string)
	return value
}

func rpcError(code int64, format string, args ...any) *jsonrpc.Error {
	return &jsonrpc.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// ErrorReply encodes a JSON-RPC error. A nil id is written as null.
func ErrorReply(id json.RawMessage, failure *jsonrpc.Error) []byte {
	return mustEncode(members{{"jsonrpc", "2.0"}, {"id", id}, {"error", failure}})
}
