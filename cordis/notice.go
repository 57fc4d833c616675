package cordis

// NoticeKind tells which fields of a [Notice] are set.
type NoticeKind string

// What [Host.Watch] delivers.
const (
	// NoticeEvent carries Event, just logged in the session.
	NoticeEvent NoticeKind = "event"
	// NoticeLive carries the Header of a session that was created or woken.
	NoticeLive NoticeKind = "live"
	// NoticeCold says that the session has left the Harness's memory.
	NoticeCold NoticeKind = "cold"
	// NoticeStatus carries Running.
	NoticeStatus NoticeKind = "status"
	// NoticeWork says that the session's [Work] may have changed without an event in its log.
	NoticeWork NoticeKind = "work"
	// NoticeAsked carries a Request that opened, or changed.
	NoticeAsked NoticeKind = "asked"
	// NoticeSettled carries the Key and Outcome of a request that closed.
	NoticeSettled NoticeKind = "settled"
	// NoticeReset opens every subscription, and follows any loss of notices. The receiver forgets
	// what it knew: each live session and open request is announced again straight after it.
	NoticeReset NoticeKind = "reset"
)

// Notice is one thing that happened in the Harness.
type Notice struct {
	Kind      NoticeKind `json:"kind"`
	SessionID string     `json:"sessionId,omitempty"`
	Event     *Event     `json:"event,omitempty"`
	Header    *Header    `json:"header,omitempty"`
	// Running is set with [NoticeStatus] and [NoticeLive].
	Running bool     `json:"running,omitempty"`
	Request *Request `json:"request,omitempty"`
	Key     string   `json:"key,omitempty"`
	Outcome string   `json:"outcome,omitempty"`
}

// Request is an open approval or, if it has Questions, an open question.
type Request struct {
	// Key names the request to [Host.Answer], and stays the same across subscriptions.
	Key string `json:"key"`
	// ApprovalID is the id in the approval's log events.
	ApprovalID string `json:"approvalId,omitempty"`
	ToolName   string `json:"toolName,omitempty"`
	// CallID is the tool call that asks. The old line gives none for questions.
	CallID    string     `json:"callId,omitempty"`
	Reason    string     `json:"reason,omitempty"`
	Questions []Question `json:"questions,omitempty"`
	// Unattended means that every other answerer has declined: the request stays open only until
	// the watcher answers or passes.
	Unattended bool `json:"unattended,omitempty"`
}

// Question is one question of a [Request].
type Question struct {
	ID          string   `json:"id"`
	Question    string   `json:"question"`
	Header      string   `json:"header,omitempty"`
	Detail      string   `json:"detail,omitempty"`
	Options     []Option `json:"options,omitempty"`
	MultiSelect bool     `json:"multiSelect,omitempty"`
	Intent      *Intent  `json:"intent,omitempty"`
}

// Option is a choice that a [Question] offers.
type Option struct {
	Label       string `json:"label"`
	Description string `json:"description,omitempty"`
}

// Intent marks a question that is really a decision: Kind is "plan-review" or "approval", and
// Approve is the label that says yes.
type Intent struct {
	Kind    string `json:"kind"`
	Approve string `json:"approve,omitempty"`
}

// Verdict is how an [Answer] settles a request.
type Verdict string

// The ways to settle a request.
const (
	// VerdictAllow grants an approval, once.
	VerdictAllow Verdict = "allow"
	// VerdictRefuse rejects an approval, or makes a question's tool call fail.
	VerdictRefuse Verdict = "refuse"
	// VerdictReply answers a question with Replies.
	VerdictReply Verdict = "reply"
	// VerdictPass lets an unattended request end as if nobody were watching.
	VerdictPass Verdict = "pass"
)

// Answer settles the request with Key.
type Answer struct {
	Key     string  `json:"key"`
	Verdict Verdict `json:"verdict"`
	// Replies has one entry for each question, in the order asked.
	Replies []Reply `json:"replies,omitempty"`
}

// Reply answers one [Question].
type Reply struct {
	ID       string   `json:"id"`
	Selected []string `json:"selected"`
	Custom   string   `json:"custom,omitempty"`
}
