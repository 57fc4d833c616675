package toolkit

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"dsh-mcp/sidecar/internal/auth/access"
)

const (
	versionHeader = "Mcp-Protocol-Version"
	methodHeader  = "Mcp-Method"
	nameHeader    = "Mcp-Name"
	streamType    = "text/event-stream"
)

var errCutOff = &jsonrpc.Error{Code: -32000, Message: "the call was cut off; try again", Data: json.RawMessage(`{"retryable":true}`)}

// Serve answers one message that the edge has admitted. The reply is plain JSON, unless the
// request accepts an event stream and the call has progress to send or runs for 10 s.
func (s *Set) Serve(w http.ResponseWriter, r *http.Request, message *Message, caller access.Caller) {
	if failure := checkVersion(r.Header.Get(versionHeader)); failure != nil && !message.IsInitialize() {
		out := startReply(w, false)
		defer out.abandon()
		out.finish(&recording{status: http.StatusBadRequest, body: *bytes.NewBuffer(ErrorReply(message.id, failure))})
		return
	}
	if message.id == nil {
		s.takeResponse(message)
		w.WriteHeader(http.StatusAccepted)
		return
	}
	mayStream := slices.ContainsFunc(r.Header.Values("Accept"), func(accept string) bool {
		return strings.Contains(strings.ToLower(accept), streamType)
	})
	out := startReply(w, mayStream)
	defer out.abandon()
	from := &origin{caller: caller, reply: out}
	from.readHeaders(r.Header)
	out.finish(s.exchange(r.Context(), r.Header, message, from))
}

// checkVersion refuses a revision that we do not speak, in the form from which a client picks another.
func checkVersion(version string) *jsonrpc.Error {
	if version == "" || slices.Contains(versions, version) {
		return nil
	}
	failure := rpcError(mcp.CodeUnsupportedProtocolVersion, "unsupported protocol version %s; MCP-Protocol-Version must be one of %s",
		quote(version), strings.Join(versions, ", "))
	failure.Data = mustEncode(mcp.UnsupportedProtocolVersionData{Supported: versions, Requested: version})
	return failure
}

// Answer returns the reply to a message, or nil for a notification. A set whose handlers have
// nothing behind them can still answer the handshakes and the lists in this way.
func (s *Set) Answer(ctx context.Context, body []byte) []byte {
	message, failure := ParseMessage(body)
	switch {
	case failure != nil:
		return ErrorReply(nil, failure)
	case message.id == nil:
		return nil
	}
	answer := s.exchange(ctx, nil, message, &origin{reply: &reply{}})
	if answer.header.Get("Content-Type") != streamType {
		return answer.body.Bytes()
	}
	// The SDK answers a listen with a stream, whose last line is the reply.
	stream := bytes.TrimSpace(answer.body.Bytes())
	return bytes.TrimPrefix(stream[bytes.LastIndexByte(stream, '\n')+1:], []byte("data: "))
}

// exchange restates a message in the form that the SDK insists on, and returns the SDK's answer.
func (s *Set) exchange(ctx context.Context, sent http.Header, message *Message, from *origin) *recording {
	s.prepare()
	header, stateless := restateHeader(sent, message)
	params, failure := s.restateParams(message, from)
	answer := &recording{header: http.Header{}, status: http.StatusOK}
	if failure == nil {
		from.request = ctx
		id := message.idForSDK()
		body := mustEncode(members{{"jsonrpc", "2.0"}, {"id", id}, {"method", message.Method}, {"params", params}})
		request := &http.Request{Method: http.MethodPost, Header: header, Body: io.NopCloser(bytes.NewReader(body))}
		s.handler.ServeHTTP(answer, request.WithContext(context.WithValue(ctx, originKey{}, from)))
		switch {
		case strings.HasPrefix(answer.header.Get("Content-Type"), "text/plain"):
			failure = rpcError(jsonrpc.CodeInvalidRequest, "%s", bytes.TrimSpace(answer.body.Bytes()))
		case answer.body.Len() == 0:
			// The SDK writes nothing once ctx has ended, but the client may still be there.
			answer.body.Write(ErrorReply(message.id, errCutOff))
		case !bytes.Equal(id, message.id):
			answer.body = *bytes.NewBuffer(bytes.Replace(answer.body.Bytes(), replyOpening(id), replyOpening(message.id), 1))
		}
	}
	if failure != nil {
		answer.header.Del("Content-Type")
		answer.body = *bytes.NewBuffer(ErrorReply(message.id, failure))
		if stateless {
			answer.status = http.StatusBadRequest
		}
		if stateless && failure.Code == jsonrpc.CodeMethodNotFound {
			answer.status = http.StatusNotFound
		}
	}
	return answer
}

func replyOpening(id json.RawMessage) []byte {
	return slices.Concat([]byte(`{"jsonrpc":"2.0","id":`), id, []byte{','})
}

// restateHeader holds a 2026-07-28 client to the headers of its revision. Older clients
// need none, and a message that comes with none gets them from its body.
func restateHeader(sent http.Header, message *Message) (header http.Header, stateless bool) {
	header = http.Header{"Content-Type": {jsonType}, "Accept": {jsonType, streamType}}
	version, _ := message.meta()[mcp.MetaKeyProtocolVersion].(string)
	switch {
	case sent.Get(methodHeader) != "" && sent.Get(versionHeader) >= firstStateless,
		version != "" && sent.Get(methodHeader)+sent.Get(versionHeader) != "":
		for _, name := range []string{versionHeader, methodHeader, nameHeader} {
			header[name] = sent[name]
		}
	case version != "":
		name := message.param("name") + message.param("uri")
		header.Set(versionHeader, version)
		header.Set(methodHeader, message.Method)
		header.Set(nameHeader, "=?base64?"+base64.StdEncoding.EncodeToString([]byte(name))+"?=")
	}
	return header, header.Get(versionHeader) >= firstStateless
}

// restateParams keeps what the method needs. Arguments go around the SDK, which would otherwise
// copy and parse every image several times.
func (s *Set) restateParams(message *Message, from *origin) (map[string]any, *jsonrpc.Error) {
	if !s.serves(message.Method) {
		return nil, rpcError(jsonrpc.CodeMethodNotFound, "unknown method %s", quote(message.Method))
	}
	params := map[string]any{}
	if meta := message.meta(); meta != nil {
		params["_meta"], from.progressToken = meta, meta["progressToken"]
	}
	switch message.Method {
	case methodInitialize:
		params["protocolVersion"] = message.param("protocolVersion")
	case methodListen, methodGetPrompt, methodGetTask, methodUpdateTask, methodCancelTask:
		maps.Copy(params, message.params)
	case methodRead:
		if params["uri"] = message.param("uri"); params["uri"] == "" {
			return nil, rpcError(jsonrpc.CodeInvalidParams, "resources/read needs a uri")
		}
	case methodCall:
		name := message.param("name")
		if name == "" {
			return nil, rpcError(jsonrpc.CodeInvalidParams, "tools/call needs a tool's name")
		}
		var isObject bool
		if from.arguments, isObject = message.params["arguments"].(map[string]any); !isObject && message.params["arguments"] != nil {
			return nil, errArguments
		}
		maps.Copy(params, message.params)
		delete(params, "arguments")
	}
	return params, nil
}

// recording is the SDK's answer, held back so that the reply can choose its form.
type recording struct {
	header http.Header
	status int
	body   bytes.Buffer
}

func (r *recording) Header() http.Header            { return r.header }
func (r *recording) WriteHeader(status int)         { r.status = status }
func (r *recording) Write(data []byte) (int, error) { return r.body.Write(data) }

// Flush lets the SDK write an event stream, which for us always ends at once.
func (r *recording) Flush() {}

func notification(method string, params any) json.RawMessage {
	return mustEncode(members{{"jsonrpc", "2.0"}, {"method", method}, {"params", params}})
}
