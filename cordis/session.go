package cordis

// Header is what a session starts with; [EventAgentPreset] and [EventMoved] change it. Times in this package are epoch milliseconds.
type Header struct {
	ID          string `json:"id"`
	CreatedAt   int64  `json:"createdAt"`
	Cwd         string `json:"cwd,omitempty"`
	AgentPreset string `json:"agentPreset,omitempty"`
	// ParentID names the session that forked or, for a subagent, spawned this one.
	ParentID string `json:"parentId,omitempty"`
	Subagent bool   `json:"subagent,omitempty"`
	// SeedLength counts the leading events that were copied from the parent.
	SeedLength int64 `json:"seedLength,omitempty"`
}

// Session is one row of the Harness's list, whose header lacks CreatedAt and SeedLength. On later
// lines a session that is not live may lack AgentPreset too; its log has it.
type Session struct {
	Header
	// Title is empty when the Harness has none at hand; the log may still hold one.
	Title string `json:"title,omitempty"`
	// UpdatedAt is the time of the last prompt, or else of creation.
	UpdatedAt int64 `json:"updatedAt"`
	Running   bool  `json:"running,omitempty"`
	Live      bool  `json:"live,omitempty"`
	Blank     bool  `json:"blank,omitempty"`
}

// LogQuery selects a session's events.
type LogQuery struct {
	SessionID string `json:"sessionId"`
	FromSeq   int64  `json:"fromSeq,omitempty"`
	// FileContents keeps the text in file tools' arguments and results, which is otherwise dropped.
	FileContents bool `json:"fileContents,omitempty"`
	// WholeResults keeps all the text of tool results, as the model saw it.
	WholeResults bool `json:"wholeResults,omitempty"`
	// OnePage lets the read end after about 512 KB, with [Log.More].
	OnePage bool `json:"onePage,omitempty"`
	// Durable first puts all that has been logged on disk, where the Harness offers a way.
	Durable bool `json:"durable,omitempty"`
}

// Log is a session's events from some point on, with its state at the same instant.
type Log struct {
	Header Header  `json:"header"`
	Events []Event `json:"events"`
	// NextSeq is the length of the whole log, counting events of types that are not carried.
	NextSeq int64 `json:"nextSeq"`
	// More means that the read ended early, and NextSeq is where to go on.
	More    bool `json:"more,omitempty"`
	Live    bool `json:"live,omitempty"`
	Running bool `json:"running,omitempty"`
}

// NewSession says where a session works: in Cwd, or in a workspace, or in the Harness's directory.
type NewSession struct {
	Cwd         string `json:"cwd,omitempty"`
	WorkspaceID string `json:"workspaceId,omitempty"`
	AgentPreset string `json:"agentPreset,omitempty"`
}

// Prompt is a user's message. RequestID comes back in the session's inbox events.
type Prompt struct {
	SessionID string `json:"sessionId"`
	RequestID string `json:"requestId"`
	// Steer joins the running turn instead of queueing behind it.
	Steer   bool   `json:"steer,omitempty"`
	Content []Part `json:"content"`
}

// Kinds of [Part].
const (
	PartText  = "text"
	PartImage = "image"
)

// Part is a piece of a prompt: text, or an image whose Data is base64.
type Part struct {
	Type      string `json:"type"`
	Text      string `json:"text,omitempty"`
	MediaType string `json:"mediaType,omitempty"`
	Data      string `json:"data,omitempty"`
	Name      string `json:"name,omitempty"`
}

// RevisionOldFormat is the revision of a log that the Harness would have to convert in order to read it.
const RevisionOldFormat = "old-format"
