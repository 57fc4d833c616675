package fold

import (
	"slices"

	"dsh-mcp/cordis"
)

// Span is a time in which a tool call could change files.
type Span struct {
	CallID string
	// To is zero while the call runs.
	From, To int64
	// Paths are what a file tool writes: as the Harness resolved them, or else as the model gave them.
	Paths []string
	// Anywhere means that the call may change other files too.
	Anywhere bool
	// Approved means that it was let out of its sandbox.
	Approved bool
	// Cut means that a crash ended the call, some time after To.
	Cut bool
	// Job names the background job that the call started, and that goes on after To.
	Job string
}

// passiveTools are the Harness's tools that change no file. What a subagent does is in its own log.
var passiveTools = map[string]bool{
	"read": true, "read_image": true, "glob": true, "grep": true, "lsp": true, "str_replace_editor": true, "skill": true,
	"web_search": true, "web_fetch": true, "todo_write": true, askTool: true, planTool: true,
	"job_list": true, "job_output": true, "job_kill": true, "create_goal": true, "get_goal": true, "update_goal": true,
	"subagent": true, "subagent_fork": true, "send_message": true, "list_agents": true, "interrupt_agent": true, "wait_agent": true, "report": true,
}

// beginSpan notes that a call has begun to run, at first or after an approval.
func (t *Turn) beginSpan(call *Call, span Span) {
	span.CallID = call.ID
	if edit, ok := parseFileCall(&call.ToolCall); ok {
		span.Paths = []string{edit.target}
	} else if passiveTools[call.Name] {
		return
	}
	span.Anywhere = span.Paths == nil
	t.Running = append(slices.Clip(t.Running), span)
}

// takeSpan removes a call from those that run.
func (t *Turn) takeSpan(callID string) (Span, bool) {
	at := slices.IndexFunc(t.Running, func(span Span) bool { return span.CallID == callID })
	if at < 0 {
		return Span{}, false
	}
	span := t.Running[at]
	t.Running = slices.Concat(t.Running[:at], t.Running[at+1:])
	return span, true
}

// endSpan notes a call's result. A file tool that reports a failure has written nothing.
func (t *Turn) endSpan(event *cordis.Event, job string) {
	result := event.Result
	span, ok := t.takeSpan(result.CallID)
	span.To, span.Cut, span.Job = event.Time, result.Code == outcomeUnknown, job
	if len(result.Wrote) > 0 || result.IsError && !span.Cut {
		span.Paths = nil
		for _, file := range result.Wrote {
			span.Paths = append(span.Paths, file.Path)
		}
	}
	if ok && (span.Anywhere || span.Paths != nil) {
		t.Spans = append(t.Spans, span)
	}
	if !span.Cut {
		t.Written = append(t.Written, span.Paths...)
	}
}

// pauseSpan notes that a call waits for an approval. The Harness's own tools have done nothing by then.
func (l *Log) pauseSpan(callID string) {
	if turn, call := l.OpenTurn(), l.calls[callID]; turn != nil && call != nil && soloTools[call.Name] {
		turn.takeSpan(callID)
	}
}

func (l *Log) resumeSpan(callID string, event *cordis.Event) {
	if turn, call := l.OpenTurn(), l.calls[callID]; turn != nil && call != nil && soloTools[call.Name] && event.Approval.Outcome != Rejected {
		turn.beginSpan(call, Span{From: event.Time, Approved: true})
	}
}

// endSpans ends the calls that the turn left without a result.
func (t *Turn) endSpans() {
	for _, span := range t.Running {
		span.To, span.Cut = t.EndedAt, t.End.Reason == cordis.EndInterrupted
		t.Spans = append(t.Spans, span)
	}
	t.Running = nil
}
