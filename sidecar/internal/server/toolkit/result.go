package toolkit

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/fault"
)

// MetaKeyError is where a failed call's _meta has {code, retryable} and any ids, for programs.
const MetaKeyError = "dsh-mcp/error"

// maxErrorUnits leaves room for a format's own words under the 10,000 characters that clients show.
const maxErrorUnits = 8000

// Failure is a failed call, for a [Set] to word.
type Failure struct {
	Tool string
	Err  error
	// Message is Err's, cut to a safe length and followed by the call's notes.
	Message string
}

func (s *Set) failed(tool string, err error, notes []string) *mcp.CallToolResult {
	message := err.Error()
	if textcut.Len(message) > maxErrorUnits {
		// What is long is a value that the message quotes, and the way out comes after it.
		message = textcut.Head(message, maxErrorUnits/2) + "…" + textcut.Tail(message, maxErrorUnits/2)
	}
	if len(notes) > 0 {
		message += "\n" + textcut.Ellipsis(strings.Join(notes, " "), maxErrorUnits/8)
	}
	cause := *fault.Of(err)
	if _, ok := errors.AsType[*ArgumentError](err); ok {
		cause.Code = fault.Invalid
	}
	result := &mcp.CallToolResult{IsError: true, Meta: mcp.Meta{MetaKeyError: struct {
		fault.Error
		Message   string `json:"message,omitempty"`
		Retryable bool   `json:"retryable"`
	}{Error: cause, Retryable: cause.Retryable()}}}

	text := tool + " failed: " + message
	if s.FormatError != nil {
		switch worded := s.FormatError(Failure{Tool: tool, Err: err, Message: message}).(type) {
		case string:
			text = worded
		default:
			data := mustEncode(worded)
			text, result.StructuredContent = string(data), json.RawMessage(data)
		}
	}
	result.Content = []mcp.Content{&mcp.TextContent{Text: text}}
	return result
}

func succeeded(tool *Tool, out any, notes []string) (*mcp.CallToolResult, error) {
	data, err := encode(out)
	if err == nil && len(notes) > 0 {
		data, err = withNote(data, strings.Join(notes, " "))
	}
	if err != nil {
		return nil, err
	}
	if tool.TextOnly {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(data)}}}, nil
	}
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: indent(data)}}, StructuredContent: json.RawMessage(data)}, nil
}

// withNote appends to an object's note and keeps its fields in order.
func withNote(object []byte, note string) ([]byte, error) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if opening, err := decoder.Token(); err != nil || opening != json.Delim('{') {
		return nil, errors.New("the result is not a JSON object")
	}
	var fields members
	for decoder.More() {
		name, err := decoder.Token()
		var value json.RawMessage
		if err := errors.Join(err, decoder.Decode(&value)); err != nil {
			return nil, err
		}
		var own string
		if name == "note" && json.Unmarshal(value, &own) == nil {
			note = strings.TrimSpace(own + " " + note)
		}
		fields = append(fields, member{name.(string), value})
	}
	fields = slices.DeleteFunc(fields, func(m member) bool { return m.name == "note" })
	return encode(append(fields, member{"note", note}))
}
