package cordis

import "encoding/json"

// The types of [Event] that are carried, with the field that each sets.
const (
	EventInbox           = "agent/inbox/spliced"   // Splice
	EventTurnStart       = "turn/start"            // Turn
	EventTurnEnd         = "turn/end"              // Turn, End
	EventUserMessage     = "user/message"          // Message
	EventAssistant       = "assistant/message"     // Turn, Message
	EventToolCall        = "tool/call"             // Call; also a call made from inside run_code
	EventToolResult      = "tool/result"           // Result; likewise
	EventApprovalAsked   = "approval/asked"        // Approval
	EventApprovalDecided = "approval/decided"      // Approval
	EventRetry           = "llm/retry"             // Value: why the model call failed
	EventPermission      = "permission/preset"     // Value
	EventAgentPreset     = "agent-preset/selected" // Value
	EventTitle           = "session/title"         // Value
	// EventMoved says that the session works in the folder Value from here on. Later lines log it.
	EventMoved = "workspace-root/change"
	// EventResumed marks where a session was loaded or forked. Only [Host.Log] shows it.
	EventResumed = "session/end-seed"
	// EventStreaming is no logged event: it says, at most every few seconds, that the model is
	// still writing. Only [Host.Watch] shows it, and its Seq means nothing.
	EventStreaming = "assistant/streaming"
)

// Event is one entry of a session's log, in the same form for every Harness line.
type Event struct {
	Type string
	Seq  int64
	Time int64

	Turn     int
	Splice   *Splice
	Message  *Message
	End      *TurnEnd
	Call     *ToolCall
	Result   *ToolResult
	Approval *Approval
	Value    string
}

// Splice is an edit to one of a session's two inbox lists.
type Splice struct {
	// NextStep selects the list of steers instead of the list of queued prompts.
	NextStep bool
	Start    int
	Removed  int
	Inserted []Queued
	// Withdrawn means that the removed messages will not run. Otherwise the open turn took them.
	Withdrawn bool
}

// Queued is a message in an inbox. RequestID is empty for the Harness's own messages.
type Queued struct {
	MessageID string
	RequestID string
}

// Message is a user's or the assistant's message.
type Message struct {
	// Source is the kind of sender: "user" for a real prompt, "model", or a part of the Harness.
	Source string
	// Text joins the text blocks, untrimmed.
	Text string
	// Reasoning is set only for an assistant message that has no text.
	Reasoning string
	// CallID is the question that a late reply answers.
	CallID      string
	Provider    string
	Model       string
	Usage       Usage
	Interrupted bool
}

// Usage counts tokens. Input leaves out those read from or written to the cache.
type Usage struct {
	Input      int64 `json:"inputTokens"`
	Output     int64 `json:"outputTokens"`
	CacheRead  int64 `json:"cacheReadTokens"`
	CacheWrite int64 `json:"cacheWriteTokens"`
}

// Reasons for which a turn ends. Newer Harnesses may add more.
const (
	EndCompleted   = "completed"
	EndAborted     = "aborted"
	EndBlocked     = "blocked"
	EndError       = "error"
	EndInterrupted = "interrupted"
	EndMaxTokens   = "max-tokens"
)

// TurnEnd says why a turn ended.
type TurnEnd struct {
	Reason string `json:"reason"`
	// AbortedBy is the cause of an abort, such as "user" or "disposed".
	AbortedBy string `json:"abortedBy,omitempty"`
	Code      string `json:"code,omitempty"`
	Message   string `json:"message,omitempty"`
}

// ToolCall is a model's call of a tool.
type ToolCall struct {
	ID   string
	Name string
	// Arguments is a JSON object, or nil if the model wrote something else.
	Arguments json.RawMessage
}

// ToolResult ends a [ToolCall]. Long Text keeps only its start and its end, unless
// [LogQuery.WholeResults] is set.
type ToolResult struct {
	CallID  string
	Text    string
	IsError bool
	Code    string
	// Diffs is set only with [LogQuery.FileContents].
	Diffs []Hunk

	// Command and Wrote are the Harness's own word on what the call did. The log does not keep them:
	// they are missing after a restart of the Harness, in a fork's copied events, and through the web
	// API. Command is also missing for a persistent shell, and for a call that IsError.
	Command *CommandEnd
	Wrote   []WrittenFile
}

// CommandEnd is how a command ended or, with JobID, that it goes on as that [Job].
type CommandEnd struct {
	// ExitCode is nil unless the command exited by itself.
	ExitCode *int   `json:"exitCode,omitempty"`
	Signal   string `json:"signal,omitempty"`
	TimedOut bool   `json:"timedOut,omitempty"`
	JobID    string `json:"jobId,omitempty"`
}

// WrittenFile is a file that a file tool wrote.
type WrittenFile struct {
	// Path is absolute, with links resolved.
	Path    string `json:"path"`
	Created bool   `json:"created,omitempty"`
	// Deleted is also set for the source of a move.
	Deleted bool `json:"deleted,omitempty"`
	// Before is the text that the call replaced, in which CRLF has become LF. It is set only with
	// [LogQuery.FileContents], for write and edit, and for recent files of up to 1 MB.
	Before *string `json:"before,omitempty"`
}

// Hunk is a file tool's own record of one place that it changed.
type Hunk struct {
	Path    string `json:"path"`
	OldText string `json:"oldText"`
	NewText string `json:"newText"`
}

// Approval is the log's record of an approval being asked or, with Outcome, decided.
type Approval struct {
	ID       string `json:"id"`
	ToolName string `json:"toolName"`
	CallID   string `json:"callId"`
	Reason   string `json:"reason"`
	Outcome  string `json:"outcome"`
}
