package cordis

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
)

// ToolOffer is a tool that the sidecar serves to one session's agent.
type ToolOffer struct {
	SessionID   string `json:"sessionId"`
	Name        string `json:"name"`
	Description string `json:"description"`
	// Parameters is the JSON Schema of an object. The Harness shows it to the model and checks nothing.
	Parameters json.RawMessage `json:"parameters"`
}

// ToolReply is the result of one call of a [ToolOffer].
type ToolReply struct {
	Text    string `json:"text"`
	IsError bool   `json:"isError,omitempty"`
	// EndTurn ends the turn as completed, with no further word from the model.
	EndTurn bool `json:"endTurn,omitempty"`
}

// ToolHandler serves a [ToolOffer], within 30 s. Its arguments have been through JavaScript, so
// numbers have a float64's precision; the logged [ToolCall] has them as the model wrote them.
type ToolHandler func(arguments json.RawMessage) ToolReply

var (
	// workflowTools run model-written code in a context that is meant to reach only subagents.
	workflowTools = []string{"workflow", "ralph"}
	// hostTools run code with all the Harness's rights, or start agents that have rules of their own.
	hostTools = []string{"run_code", "cordis_define", "cordis_run", "cordis_stop", "cordis_undefine", "subagent_codex", "subagent_claude_code"}

	fileTools  = []string{"write", "edit", "str_replace_editor", "apply_patch"}
	shellTools = []string{"bash", "pwsh"}
	// harmlessTools are those of the Harness's own that "standard" may lack, and that keep to the sandbox.
	harmlessTools = []string{
		"read", "read_image", "glob", "grep", "lsp", "web_search", "web_fetch", "skill", "todo_write",
		"session_search", "session_trace", "session_event_search", "session_event_trace", "session_event_read",
		"terminal_open", "terminal_send", "terminal_read", "terminal_signal", "terminal_close", "terminal_list",
		"cordis_inspect_list", "cordis_inspect_query", "cordis_inspect_self",
	}
)

// presetFacts is what the shim can tell of an agent preset.
type presetFacts struct {
	Tools []string `json:"tools"`
	// Standard is the tools of the stock preset, which differ from one Harness to the next.
	Standard      []string `json:"standard"`
	FilesConfined bool     `json:"filesConfined"`
	ShellConfined bool     `json:"shellConfined"`
}

// escapes is true of a tool that we do not know, since nothing in the Harness marks one as confined.
func (f *presetFacts) escapes(name string) bool {
	switch {
	case slices.Contains(hostTools, name):
		return true
	case slices.Contains(fileTools, name):
		return !f.FilesConfined
	case slices.Contains(shellTools, name):
		return !f.ShellConfined
	}
	return !strings.HasPrefix(name, "mcp__") && !slices.Contains(harmlessTools, name) && !slices.Contains(f.Standard, name)
}

func (h *socketHost) Unconfined(ctx context.Context, agentPreset string) ([]string, error) {
	facts, err := call[presetFacts](ctx, h.socket, "presetFacts", fields{"preset": agentPreset})
	var names []string
	for _, name := range facts.Tools {
		if facts.escapes(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, err
}

func (h *socketHost) WithholdCode(ctx context.Context, sessionID string, withhold bool) error {
	var names []string
	if withhold {
		// A schedule would start a turn when the run's limits have been lifted.
		names = slices.Concat(workflowTools, hostTools, []string{"plugin_manager", "schedule_create"})
	}
	return do(ctx, h.socket, "withhold", fields{"sessionId": sessionID, "names": names})
}

func (h *socketHost) LetSubagentsAsk(ctx context.Context, sessionID, note string) error {
	// The Harness would take two braces for a variable, and fail the subagent's turn.
	return do(ctx, h.socket, "letSubagentsAsk", fields{"sessionId": sessionID, "note": strings.ReplaceAll(note, "{", "{ ")})
}

func (h *socketHost) OfferTool(ctx context.Context, tool ToolOffer, handle ToolHandler) error {
	offer := h.lastID.Add(1)
	h.offers.Store(offer, handle)
	withdraw := func() {
		_ = do(context.WithoutCancel(ctx), h.socket, "withdrawTool", fields{"offer": offer})
		h.offers.Delete(offer)
	}
	if err := do(ctx, h.socket, "offerTool", fields{"offer": offer, "tool": tool}); err != nil {
		go withdraw()
		return err
	}
	context.AfterFunc(ctx, withdraw)
	return nil
}

// toolUse is an agent's call of an offered tool.
type toolUse struct {
	ID        int64           `json:"id"`
	Offer     int64           `json:"offer"`
	Arguments json.RawMessage `json:"arguments"`
}

func (s *socket) serveTool(use *toolUse) {
	reply := ToolReply{Text: "This tool has been withdrawn.", IsError: true}
	if handle, offered := s.offers.Load(use.Offer); offered {
		reply = handle.(ToolHandler)(use.Arguments)
	}
	// If the reply is lost, the shim fails the call by itself.
	_ = do(context.Background(), s, "replyTool", fields{"use": use.ID, "reply": reply})
}
