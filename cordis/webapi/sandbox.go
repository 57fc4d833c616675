package webapi

import (
	"context"

	"dsh-mcp/cordis"
)

// stockEscapes is the tools of each stock preset that are outside the sandbox.
var stockEscapes = map[string][]string{
	"standard": nil,
	"minimal":  {"str_replace_editor"},
	"code":     {"run_code"},
	"cordis":   {"cordis_define", "cordis_run", "cordis_stop", "cordis_undefine"},
}

// Unconfined knows only the stock presets, since the API does not show a preset's tools.
func (h *host) Unconfined(ctx context.Context, agentPreset string) ([]string, error) {
	catalog, err := call[struct {
		Presets []struct {
			ID, Trust string
			IsDefault bool
		}
	}](ctx, h, "agentPreset.list", fields{})
	if err != nil {
		return nil, err
	}
	for _, preset := range catalog.Presets {
		if preset.ID != agentPreset && (agentPreset != "" || !preset.IsDefault) {
			continue
		}
		if tools, stock := stockEscapes[preset.ID]; stock && preset.Trust == "system" {
			return tools, nil
		}
		return nil, unavailable("tell whether a custom agent preset keeps to the sandbox")
	}
	return nil, &cordis.Error{Code: cordis.CodeAgentPresetNotFound, Message: "there is no agent preset " + agentPreset}
}

func (h *host) WithholdCode(_ context.Context, _ string, withhold bool) error {
	if !withhold {
		return nil
	}
	return unavailable("withhold tools")
}

func (h *host) LetSubagentsAsk(_ context.Context, _, note string) error {
	if note == "" {
		return nil
	}
	return unavailable("let subagents ask for approval")
}

func (h *host) OfferTool(context.Context, cordis.ToolOffer, cordis.ToolHandler) error {
	return unavailable("give an agent a tool")
}

func (h *host) Execute(context.Context, cordis.Execution) (cordis.Executed, error) {
	return cordis.Executed{}, unavailable("run a command in a session's sandbox")
}

func (h *host) SetCache(_ context.Context, _, dir string) error {
	if dir == "" {
		return nil
	}
	return unavailable("give a session a cache folder")
}
