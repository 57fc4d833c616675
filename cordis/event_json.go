package cordis

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"

	"dsh-mcp/cordis/internal/wire"
)

// loggedEvent is an event as any Harness line logs it.
type loggedEvent struct {
	Type string     `json:"type"`
	Seq  int64      `json:"seq"`
	Time int64      `json:"time"`
	Data loggedData `json:"data"`
	// SurfaceOp is an object when the event rewrites earlier ones for the model, as compaction does.
	SurfaceOp json.RawMessage `json:"surfaceOp"`
}

// loggedData is the union of the carried events' data. For a user/message it is the message.
type loggedData struct {
	loggedMessage
	Turn        int           `json:"turn"`
	Message     loggedMessage `json:"message"`
	Usage       Usage         `json:"usage"`
	Interrupted bool          `json:"interrupted"`
	// Reason is an object in a turn/end and text in an approval/asked.
	Reason  json.RawMessage `json:"reason"`
	Outcome string          `json:"outcome"`

	Target       string          `json:"target"`
	Start        int             `json:"start"`
	RemovedCount int             `json:"removedCount"`
	Inserted     []loggedMessage `json:"inserted"`

	CallID    string          `json:"callId"`
	SubCallID string          `json:"subCallId"`
	Name      string          `json:"name"`
	ToolName  string          `json:"toolName"`
	Arguments json.RawMessage `json:"arguments"`
	Error     loggedFailure   `json:"error"`
	// Did is the shim's addition.
	Did struct {
		Command *CommandEnd   `json:"command"`
		Wrote   []WrittenFile `json:"wrote"`
	} `json:"did"`
	Meta struct {
		Diffs []Hunk `json:"diffs"`
	} `json:"meta"`

	Failure     loggedFailure `json:"failure"`
	Preset      string        `json:"preset"`
	AgentPreset string        `json:"agentPreset"`
	Cwd         string        `json:"cwd"`
	Title       string        `json:"title"`
}

// loggedMessage is a message or one of its content blocks, which nest.
type loggedMessage struct {
	ID      string          `json:"id"`
	Type    string          `json:"type"`
	Text    string          `json:"text"`
	Content []loggedMessage `json:"content"`
	Source  struct {
		Kind     string `json:"kind"`
		RPCID    string `json:"rpcId"`
		CallID   string `json:"callId"`
		Provider string `json:"provider"`
		Model    string `json:"model"`
	} `json:"source"`
	ToolCallID string `json:"toolCallId"`
	IsError    bool   `json:"isError"`
}

type loggedFailure struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// UnmarshalJSON reads an event in the shape that any Harness line logs. Type stays empty for one
// that is not carried, or that only rewrites earlier events.
func (e *Event) UnmarshalJSON(text []byte) error {
	var logged loggedEvent
	if err := wire.Decode(text, &logged); err != nil {
		return err
	}
	*e = Event{Seq: logged.Seq, Time: logged.Time}
	if !bytes.HasPrefix(logged.SurfaceOp, []byte("{")) {
		e.fill(logged.Type, &logged.Data)
	}
	return nil
}

func (e *Event) fill(loggedType string, data *loggedData) {
	e.Type, e.Turn = loggedType, data.Turn
	switch loggedType {
	case EventTurnStart, EventResumed, EventStreaming:
	case EventInbox:
		e.Splice = data.splice()
	case EventTurnEnd:
		e.End = data.turnEnd()
	case EventUserMessage:
		e.Message = data.message()
	case EventAssistant:
		e.Message = data.Message.message()
		e.Message.Usage, e.Message.Interrupted = data.Usage, data.Interrupted
		if strings.TrimSpace(e.Message.Text) == "" {
			e.Message.Reasoning = data.Message.join("reasoning")
		}
	case EventToolCall, "tool/code-dispatch-start", "tool/ptc-dispatch-start":
		e.Type = EventToolCall
		e.Call = &ToolCall{ID: cmp.Or(data.SubCallID, data.CallID), Name: data.Name, Arguments: data.arguments()}
	case EventToolResult, "tool/code-dispatch", "tool/ptc-dispatch":
		e.Type, e.Result = EventToolResult, data.result()
	case EventApprovalAsked, EventApprovalDecided:
		e.Approval = &Approval{ID: data.ID, ToolName: data.ToolName, CallID: data.CallID, Outcome: data.Outcome}
		_ = json.Unmarshal(data.Reason, &e.Approval.Reason)
	case EventRetry:
		e.Value = cmp.Or(data.Failure.Message, data.Failure.Code)
	case EventPermission:
		e.Value = data.Preset
	case EventAgentPreset:
		e.Value = data.AgentPreset
	case EventMoved:
		e.Value = data.Cwd
	case EventTitle:
		e.Value = data.Title
	default:
		e.Type, e.Turn = "", 0
	}
}

func (d *loggedData) splice() *Splice {
	splice := &Splice{NextStep: d.Target == "next-step", Start: d.Start, Removed: d.RemovedCount, Withdrawn: d.Outcome != ""}
	for _, message := range d.Inserted {
		splice.Inserted = append(splice.Inserted, Queued{MessageID: message.ID, RequestID: message.Source.RPCID})
	}
	return splice
}

func (d *loggedData) turnEnd() *TurnEnd {
	var reason struct {
		Kind   string
		Reason struct{ Kind string }
		Error  loggedFailure
	}
	_ = json.Unmarshal(d.Reason, &reason)
	return &TurnEnd{Reason: reason.Kind, AbortedBy: reason.Reason.Kind, Code: reason.Error.Code, Message: reason.Error.Message}
}

// arguments undoes the string in which a model's own calls are logged; calls from code have none.
func (d *loggedData) arguments() json.RawMessage {
	object := []byte(d.Arguments)
	var written string
	if json.Unmarshal(object, &written) == nil {
		object = []byte(strings.TrimSpace(written))
	}
	if !bytes.HasPrefix(object, []byte("{")) || !json.Valid(object) {
		return nil
	}
	return object
}

// result finds the outcome in the data itself (a call from code), in a block of the message (log
// formats 1 to 3) or in the message (format 4).
func (d *loggedData) result() *ToolResult {
	outcome := &d.Message
	if d.SubCallID != "" {
		outcome = &d.loggedMessage
	} else if len(outcome.Content) > 0 && outcome.Content[0].Type == "tool-result" {
		outcome = &outcome.Content[0]
	}
	return &ToolResult{
		CallID:  cmp.Or(d.SubCallID, outcome.ToolCallID, d.Message.Source.CallID),
		Text:    outcome.join("text"),
		IsError: outcome.IsError,
		Code:    d.Error.Code,
		Diffs:   d.Meta.Diffs,
		Command: d.Did.Command,
		Wrote:   d.Did.Wrote,
	}
}

func (m *loggedMessage) message() *Message {
	return &Message{Source: m.Source.Kind, Text: m.join("text"), CallID: m.Source.CallID, Provider: m.Source.Provider, Model: m.Source.Model}
}

// join concatenates the text of the blocks of one type.
func (m *loggedMessage) join(blockType string) string {
	var texts []string
	for _, block := range m.Content {
		if block.Type == blockType {
			texts = append(texts, block.Text)
		}
	}
	return strings.Join(texts, "")
}
