package dshtools

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"dsh-mcp/sidecar/internal/base/isotime"
	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/browse"
	"dsh-mcp/sidecar/internal/evidence"
	"dsh-mcp/sidecar/internal/fault"
	"dsh-mcp/sidecar/internal/harness/fold"
	"dsh-mcp/sidecar/internal/server/toolkit"
)

const (
	modeTail    = "tail"
	modeHead    = "head"
	modeOutline = "outline"
	modeEvents  = "events"

	mostMessages        = 5000
	defaultMessages     = 10
	defaultOutline      = 200
	defaultMessageChars = 2000
	longestEventWaitMs  = 45_000
	previewChars        = 120
)

type readInput struct {
	sessionInput
	Mode     string   `json:"mode"`
	Limit    *int     `json:"limit"`
	AfterSeq *int64   `json:"afterSeq"`
	Roles    []string `json:"roles"`
	MaxChars *int     `json:"maxChars"`
	Seq      *int64   `json:"seq"`
	Offset   int      `json:"offset"`
	Types    []string `json:"types"`
	Cursor   string   `json:"cursor"`
	WaitMs   int      `json:"waitMs"`

	// room is what a page holds unasked, in bytes of JSON.
	room int
}

type messageShape struct {
	Role      string  `json:"role"`
	Seq       int64   `json:"seq"`
	Truncated bool    `json:"truncated,omitempty"`
	Chars     int     `json:"chars,omitempty"`
	Text      *string `json:"text,omitempty"`
	Preview   *string `json:"preview,omitempty"`
}

type windowShape struct {
	AfterSeq     *int64 `json:"afterSeq,omitempty"`
	FirstSeq     *int64 `json:"firstSeq,omitempty"`
	LastSeq      *int64 `json:"lastSeq,omitempty"`
	NextAfterSeq *int64 `json:"nextAfterSeq"`
	ReachedEnd   bool   `json:"reachedEnd"`
}

type readResult struct {
	SessionID   string `json:"sessionId"`
	Cwd         string `json:"cwd,omitempty"`
	AgentPreset string `json:"agentPreset,omitempty"`
	ownership
	PermissionPreset  string         `json:"permissionPreset,omitempty"`
	CreatedAt         string         `json:"createdAt"`
	Mode              string         `json:"mode"`
	TotalMessages     int            `json:"totalMessages"`
	MatchedMessages   int            `json:"matchedMessages"`
	Returned          int            `json:"returned"`
	Roles             []string       `json:"roles,omitempty"`
	Window            windowShape    `json:"window"`
	NextOffset        int            `json:"nextOffset,omitempty"`
	Pending           *Pending       `json:"pending,omitempty"`
	TruncatedMessages int            `json:"truncatedMessages,omitempty"`
	Note              string         `json:"note,omitempty"`
	Messages          []messageShape `json:"messages"`
}

func (t *tools) readSession() toolkit.Tool {
	return toolkit.Define(toolkit.Tool{
		Name: "dsh_read_session", Title: "Read a session", Hints: toolkit.ReadOnly,
		Description: "Read a session's prompts and answers. Page forward by passing window.nextAfterSeq as afterSeq. " +
			"For one long message pass its seq, and then each nextOffset as offset. " +
			"mode events gives tool calls and their output, subagents' too; page it by passing nextCursor as cursor.",
		Params: []toolkit.Param{
			sessionIDParam(),
			toolkit.Enum("mode", "The last messages, the first, or one line of each.", modeTail, modeHead, modeOutline, modeEvents).Default(modeTail),
			toolkit.Integer("limit", "Most messages; 0 is all. Default: 10, or 200 for outline.").Range(0, mostMessages),
			toolkit.Integer("afterSeq", "Read forward from after this seq."),
			toolkit.List("roles", "Only these roles.", toolkit.Enum("", "", fold.RoleUser, fold.RoleAssistant)),
			toolkit.Integer("maxChars", "Cut each message to this length; 0 is uncut. Default: 2000, or about 24 KB with seq.").Range(0, 200_000),
			toolkit.Integer("seq", "Read only the message with this seq."),
			toolkit.Integer("offset", "With seq: where in the message to start.").Range(0, 1<<31-1),
			toolkit.List("types", "For events. Default: tool calls and results.", toolkit.Enum("", "", evidence.EventTypes...)),
			toolkit.String("cursor", "For events."),
			toolkit.Integer("waitMs", "For events: wait this long for news.").Range(0, longestEventWaitMs),
		},
	}, func(ctx context.Context, call *toolkit.Call, in readInput) (any, error) {
		if in.Mode == modeEvents {
			return t.readEvents(ctx, call, &in)
		}
		return t.read(ctx, call, in)
	})
}

func (t *tools) sessionResource(ctx context.Context, call *toolkit.Call, sessionID string) (any, error) {
	const messages, chars = 20, 4000
	result, err := t.read(ctx, call, readInput{sessionInput: sessionInput{sessionID}, Mode: modeTail, Limit: new(messages), MaxChars: new(chars)})
	result.Mine = nil
	return result, err
}

func (t *tools) read(ctx context.Context, call *toolkit.Call, in readInput) (readResult, error) {
	transcript, err := t.transcriptFor(ctx, call, &in)
	if err != nil {
		return readResult{}, err
	}
	result := describe(call, &transcript, &in)
	// The rest of a result takes little more than this.
	const frame = 700
	in.room = max(pageSize(call.Caller)-encodedSize(result)-frame, leastTextBytes)
	// No message has seq 0, which some clients send for an integer that they do not use.
	if in.Seq != nil && *in.Seq > 0 {
		return result, result.showPart(transcript.Messages, &in)
	}
	if in.Offset > 0 {
		call.Note("offset was ignored: it needs seq.")
	}
	result.showPage(transcript.Messages, &in)
	result.MatchedMessages += transcript.Earlier
	return result, nil
}

// transcriptFor asks only for the last messages where those will do.
func (t *tools) transcriptFor(ctx context.Context, call *toolkit.Call, in *readInput) (browse.Transcript, error) {
	count := *cmp.Or(in.Limit, new(defaultMessages))
	if in.Mode == modeTail && count > 0 && in.AfterSeq == nil && in.Seq == nil && len(in.Roles) == 0 {
		return t.Engine.Browse.Tail(ctx, call.Caller, in.SessionID, count)
	}
	return t.Engine.Browse.Transcript(ctx, call.Caller, in.SessionID)
}

func describe(call *toolkit.Call, transcript *browse.Transcript, in *readInput) readResult {
	header := transcript.Header
	result := readResult{
		SessionID: header.ID, Cwd: header.Cwd, AgentPreset: header.AgentPreset, ownership: ownershipOf(transcript.Owner, call.Caller),
		PermissionPreset: transcript.Permission, CreatedAt: isotime.FromMs(header.CreatedAt),
		Mode: in.Mode, TotalMessages: transcript.Earlier + len(transcript.Messages), Roles: in.Roles,
	}
	if len(transcript.Pending) > 0 {
		result.Pending = pendingOf(header.ID, transcript.Pending, defaultReasonChars)
	}
	return result
}

func indexOfSeq(messages []fold.Message, seq int64) (int, bool) {
	return slices.BinarySearchFunc(messages, seq, func(message fold.Message, seq int64) int { return cmp.Compare(message.Seq, seq) })
}

func (r *readResult) showPage(matched []fold.Message, in *readInput) {
	if in.AfterSeq != nil {
		at, found := indexOfSeq(matched, *in.AfterSeq)
		if found {
			at++
		}
		matched = matched[at:]
	}
	if len(in.Roles) > 0 {
		matched = slices.DeleteFunc(slices.Clone(matched), func(message fold.Message) bool { return !slices.Contains(in.Roles, message.Role) })
	}
	limit, maxChars := defaultMessages, *cmp.Or(in.MaxChars, new(defaultMessageChars))
	if in.Mode == modeOutline {
		limit = defaultOutline
	}
	limit = min(cmp.Or(*cmp.Or(in.Limit, &limit), len(matched)), len(matched))
	// With afterSeq the caller is reading on, so a tail would skip what lies between.
	fromEnd := in.Mode == modeTail && in.AfterSeq == nil
	if page := pageOf(matched, limit, fromEnd); in.Mode == modeOutline {
		r.Messages = outlineOf(page, min(previewChars, cmp.Or(maxChars, previewChars)))
	} else {
		r.Messages = messagesOf(page, maxChars)
	}
	for in.Limit == nil && in.MaxChars == nil && len(r.Messages) > 1 && encodedSize(readResult{Messages: r.Messages}) > in.room {
		r.Messages = pageOf(r.Messages, len(r.Messages)*9/10, fromEnd)
	}
	r.setWindow(matched, pageOf(matched, len(r.Messages), fromEnd), in.AfterSeq)
	for _, message := range r.Messages {
		if message.Truncated {
			r.TruncatedMessages++
		}
	}
	if r.TruncatedMessages > 0 {
		r.Note = fmt.Sprintf("%d message(s) were cut to %d characters. Pass a message's seq to read it whole.", r.TruncatedMessages, maxChars)
	}
}

func pageOf[T any](all []T, count int, fromEnd bool) []T {
	if fromEnd {
		return all[len(all)-count:]
	}
	return all[:count]
}

func (r *readResult) setWindow(matched, page []fold.Message, afterSeq *int64) {
	r.MatchedMessages, r.Returned = len(matched), len(page)
	r.Window = windowShape{AfterSeq: afterSeq, NextAfterSeq: afterSeq, ReachedEnd: true}
	if len(page) > 0 {
		last := &page[len(page)-1].Seq
		r.Window.FirstSeq, r.Window.LastSeq, r.Window.NextAfterSeq = &page[0].Seq, last, last
		r.Window.ReachedEnd = *last == matched[len(matched)-1].Seq
	}
}

// showPart gives one stretch of one message. The stretches join to the whole.
func (r *readResult) showPart(all []fold.Message, in *readInput) error {
	at, found := indexOfSeq(all, *in.Seq)
	if !found {
		return fault.New(fault.NotFound, `the session has no message with seq %d; mode "outline" lists them`, *in.Seq)
	}
	message := all[at]
	r.setWindow(all[at:at+1], all[at:at+1], nil)
	rest := textcut.From(message.Text, in.Offset)
	part := textcut.HeadJSON(rest, in.room)
	if in.MaxChars != nil {
		// Two units always hold a character, so that paging moves on.
		part = cmp.Or(textcut.Head(rest, cmp.Or(*in.MaxChars, len(rest))), textcut.Head(rest, 2))
	}
	shape := messageShape{Role: message.Role, Seq: message.Seq, Chars: textcut.Len(message.Text), Text: &part}
	if len(part) < len(rest) {
		shape.Truncated, r.TruncatedMessages = true, 1
		r.NextOffset = shape.Chars - textcut.Len(rest[len(part):])
		r.Note = "The message goes on; pass nextOffset as offset."
	} else if rest == "" {
		r.Note = fmt.Sprintf("offset %d is past the message's %d characters.", in.Offset, shape.Chars)
	}
	r.Messages = []messageShape{shape}
	return nil
}

// messagesOf cuts each message to maxChars, unless that is 0.
func messagesOf(messages []fold.Message, maxChars int) []messageShape {
	return mapped(messages, func(message *fold.Message) messageShape {
		shape := messageShape{Role: message.Role, Seq: message.Seq, Text: &message.Text}
		if head := textcut.Head(message.Text, maxChars); maxChars > 0 && len(head) < len(message.Text) {
			shape.Text, shape.Truncated, shape.Chars = &head, true, textcut.Len(message.Text)
		}
		return shape
	})
}

func outlineOf(messages []fold.Message, chars int) []messageShape {
	return mapped(messages, func(message *fold.Message) messageShape {
		line, _, _ := strings.Cut(message.Text, "\n")
		preview := textcut.Head(strings.TrimSuffix(line, "\r"), chars)
		return messageShape{Role: message.Role, Seq: message.Seq, Chars: textcut.Len(message.Text), Preview: &preview}
	})
}
