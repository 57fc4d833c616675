package engine

import (
	"context"
	"slices"
	"strings"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/base/textcut"
	"dsh-mcp/sidecar/internal/fault"
)

// maxChoicesChars keeps a list of valid choices within an error that clients show whole.
const maxChoicesChars = 4000

// Describe reports the Harness's line, defaults and missing services.
func (e *Engine) Describe(ctx context.Context) (cordis.Description, error) {
	return e.host.Describe(ctx)
}

// Models lists the models on offer. Its default is what a new session of ours gets.
func (e *Engine) Models(ctx context.Context) (cordis.ModelCatalog, error) {
	catalog, err := e.host.Models(ctx)
	if e.config.DefaultModel != nil {
		catalog.Default = *e.config.DefaultModel
	}
	return catalog, err
}

// AgentPresets lists the agent presets.
func (e *Engine) AgentPresets(ctx context.Context) (cordis.AgentPresetCatalog, error) {
	return e.host.AgentPresets(ctx)
}

// PermissionPresets lists the permission presets.
func (e *Engine) PermissionPresets(ctx context.Context) (cordis.PermissionCatalog, error) {
	return e.host.PermissionPresets(ctx)
}

// Tools lists the tools that the Harness offers to its models.
func (e *Engine) Tools(ctx context.Context) ([]cordis.Tool, error) { return e.host.Tools(ctx) }

// choose returns the choice that name means, forgiving letter case where that is unambiguous.
func choose(code fault.Code, what, name string, choices []string) (string, error) {
	if slices.Contains(choices, name) {
		return name, nil
	}
	alike := slices.DeleteFunc(slices.Clone(choices), func(choice string) bool { return !strings.EqualFold(choice, name) })
	switch {
	case len(alike) == 1:
		return alike[0], nil
	case len(choices) == 0:
		return "", fault.New(code, "unknown %s %q; there are none to choose from, so leave it out", what, name)
	default:
		return "", fault.New(code, "unknown %s %q; the valid choices are: %s", what, name,
			textcut.Ellipsis(strings.Join(choices, ", "), maxChoicesChars))
	}
}

func (e *Engine) agentPresetNamed(ctx context.Context, name string) (string, error) {
	catalog, err := e.host.AgentPresets(ctx)
	if err != nil {
		return "", err
	}
	ids := make([]string, len(catalog.Presets))
	for i, preset := range catalog.Presets {
		ids[i] = preset.ID
	}
	return choose(cordis.CodeAgentPresetNotFound, "agent preset", name, ids)
}

// modelNamed checks a choice, which the Harness would take on trust and fail on later.
func modelNamed(catalog cordis.ModelCatalog, choice cordis.ModelChoice) (cordis.ModelChoice, cordis.Model, error) {
	names := make([]string, len(catalog.Models))
	for i, model := range catalog.Models {
		names[i] = model.Provider + "/" + model.ID
	}
	wanted := choice.Model
	if choice.Provider != "" {
		wanted = choice.Provider + "/" + choice.Model
	}
	name, err := choose(cordis.CodeModelUnavailable, "model", wanted, names)
	if reason, failed := catalog.Failures[choice.Provider]; err != nil && failed {
		err = fault.New(cordis.CodeModelUnavailable, "provider %q could not list its models (%s): %v", choice.Provider, reason, err)
	}
	if err != nil {
		return choice, cordis.Model{}, err
	}
	model := catalog.Models[slices.Index(names, name)]
	choice.Provider, choice.Model = model.Provider, model.ID
	if choice.ReasoningEffort != "" {
		choice.ReasoningEffort, err = choose(cordis.CodeModelUnavailable, "reasoning effort for "+name,
			choice.ReasoningEffort, model.Efforts)
	}
	return choice, model, err
}
