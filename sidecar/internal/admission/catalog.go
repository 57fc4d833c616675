package admission

import (
	"context"
	"slices"

	"dsh-mcp/cordis"
	"dsh-mcp/sidecar/internal/fault"
)

func (a *Admitter) agentPresetNamed(ctx context.Context, name string) (string, error) {
	catalog, err := a.Host.AgentPresets(ctx)
	if err != nil {
		return "", err
	}
	ids := make([]string, len(catalog.Presets))
	for i, preset := range catalog.Presets {
		ids[i] = preset.ID
	}
	return fault.Choose(cordis.CodeAgentPresetNotFound, "agent preset", name, ids)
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
	name, err := fault.Choose(cordis.CodeModelUnavailable, "model", wanted, names)
	if reason, failed := catalog.Failures[choice.Provider]; err != nil && failed {
		err = fault.New(cordis.CodeModelUnavailable, "provider %q could not list its models (%s): %v", choice.Provider, reason, err)
	}
	if err != nil {
		return choice, cordis.Model{}, err
	}
	model := catalog.Models[slices.Index(names, name)]
	choice.Provider, choice.Model = model.Provider, model.ID
	if choice.ReasoningEffort != "" {
		choice.ReasoningEffort, err = fault.Choose(cordis.CodeModelUnavailable, "reasoning effort for "+name,
			choice.ReasoningEffort, model.Efforts)
	}
	return choice, model, err
}
